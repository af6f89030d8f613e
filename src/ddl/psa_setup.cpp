#include "ddl/psa_setup.hpp"

#include "catalog/artefacts.hpp"
#include "ddl/artefact_setup.hpp"
#include "ddl/row_columns.hpp"
#include "ddl/views.hpp"
#include "pg/names.hpp"
#include "source/unpacked_source.hpp"
#include "store/psa_desc.hpp"

namespace loadguard {
namespace {

struct Control {
    const char* name;
    const char* type;
    bool identifies;
    const char* comment;
};

constexpr Control kControls[] = {
    {kInscriptionTimestamp, "timestamptz", true, "When the record arrived."},
    {kInscriptionRecordId, "bigint", true, "Its place among the records that arrived then."},
    {kSourceTimestamp, "timestamptz", false, "When the change happened at the source, if the landing says."},
    {kChangeDataIndicator, "text NOT NULL DEFAULT 'C'", false, "'C' for a change, 'D' for a delete."},
    {kAuditTrailId, "bigint", false, "The landing's own reference to the run that delivered it."},
    {kChecksum, "uuid", false,
     "The landing's checksum, or else loadguard.checksum() of the tracked attributes."},
};

// What the landing supplies is stored as it came, but for text that stands for a time or a number.
std::string control_type(const Control& control, const TableDesc* landing) {
    const std::string_view name = control.name;
    const int position = landing != nullptr ? find_matching(*landing, control.name) : kNoColumn;
    if (position == kNoColumn || name == kChangeDataIndicator) return control.type;
    const Column& column = landing->columns[position];
    if (name == kChecksum || name == kAuditTrailId) return plain_type_sql(column);
    const bool keeps_type =
        name == kInscriptionTimestamp ? column.base_type == TIMESTAMPOID : !is_text_type(column.base_type);
    return keeps_type ? plain_type_sql(column) : control.type;
}

void add_control_columns(const Target& target, Oid landing_id) {
    Strings additions, comments;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        std::optional<TableDesc> landing;
        if (landing_id != InvalidOid)
            landing.emplace(mapped_source(target, TableDesc(landing_id, AccessShareLock)));
        for (const Control& control : kControls) {
            if (find_matching(desc, control.name) != kNoColumn) continue;
            if (control.identifies && pg::Query(format("SELECT FROM {} LIMIT 1", desc.name)).has_rows()) {
                throw Error(
                    ERRCODE_UNDEFINED_COLUMN,
                    format("cannot adopt {}, as it has rows but no column \"{}\"", desc.name, control.name))
                    .with_hint(
                        "Add and fill the column, or rename the one that says in which order the records "
                        "came.");
            }
            additions.push_back(format("ADD COLUMN {} {}", control.name,
                                       control_type(control, landing ? &*landing : nullptr)));
            comments.push_back(format("COMMENT ON COLUMN {}.{} IS {}", desc.name, control.name,
                                      pg::quote_text(control.comment)));
        }
    });
    if (!additions.empty())
        own_ddl(format("ALTER TABLE {} {}; {}", target.name, join(additions), join(comments, "; ")));
}

void require_replays_known(const Target& target, const TableDesc& desc, const SourceColumns& landing) {
    const bool has_timestamps = landing.of_target[find_matching(desc, kInscriptionTimestamp)] != kNoColumn;
    if (has_timestamps || target.mode == "full" || target.consume_source || !target.order_by.empty()) return;
    throw Error(
        ERRCODE_INVALID_PARAMETER_VALUE,
        format("{} has no inscription_timestamp, so a rerun could not tell which records it has loaded",
               target.source))
        .with_hint(
            "Register with consume_source => true, with order_by, or with mode => 'full' for a snapshot.");
}

// Without a landing, files are to bring the PSA's own columns, and no control columns.
SourceColumns columns_of_files(const TableDesc& psa) {
    SourceColumns columns;
    for (const Column& column : psa.columns)
        columns.of_target.push_back(is_control_column(column.name) ? kNoColumn : 0);
    return columns;
}

void choose_record_order(Target& target, Oid landing) {
    Strings order;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        const SourceColumns columns =
            landing != InvalidOid
                ? match_source(target, desc,
                               unpacked_source(target, desc, TableDesc(landing, AccessShareLock)))
                : columns_of_files(desc);
        if (landing != InvalidOid && target.source_path.empty()) require_replays_known(target, desc, columns);
        order = record_order_for(target, desc, columns);
    });
    if (order != target.record_order) store(target, "record_order", order);
}

// Gives the DDL that the table still needs, if any.
std::string missing_index_sql(const Target& target) {
    const TableDesc desc(target.relation, AccessShareLock);
    const PsaDesc psa(target, desc);
    require_appendable(psa, Triggers(desc.id));
    Positions identity = psa.key;
    for (const int column : {psa.timestamp, psa.record_id}) {
        if (contains(psa.key, column)) {
            throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                        format("the key of {} includes \"{}\"", desc.name, desc.columns[column].name))
                .with_hint("Name only the business key. The timestamp and record id are added to it.");
        }
        identity.push_back(column);
    }
    if (!find_key(desc, desc.names(identity))) {
        return format("ALTER TABLE {} ADD {} ({})", desc.name,
                      primary_key_names(desc).empty() ? "PRIMARY KEY" : "UNIQUE", desc.column_list(identity));
    }
    return find_timeline(psa)
               ? ""
               : format("CREATE UNIQUE INDEX ON {} ({})", desc.name, timeline_columns_sql(psa));
}

}  // namespace

void create_psa_table(const std::string& name, Oid landing_id, const Target& options) {
    Strings columns;
    pg::with_scratch([&] {
        const TableDesc landing = psa_shape(options, TableDesc(landing_id, AccessShareLock));
        Positions left_out;
        for (const std::string& column : joined(options.previous_key, {options.delete_flag}))
            left_out.push_back(find_matching(landing, column));
        const MappedName* watermark = find_mapped_name(options, options.watermark_column);
        if (watermark != nullptr && watermark->is_ignored() &&
            names_mapped_to(options, watermark->source).empty())
            left_out.push_back(find_matching(landing, options.watermark_column));
        for (int position = 0; position < landing.width(); position++) {
            const Column& column = landing.columns[position];
            if (!column.name.empty() && !contains(left_out, position) && !is_row_column(column.name) &&
                !is_control_column(column.name))
                columns.push_back(plain_definition(column));
        }
    });
    own_ddl(format("CREATE TABLE {} ({}) USING heap", name, join(columns)));
}

void set_up_psa(Target& target, const Target& before) {
    if (!before.record_order.empty() && target.key != before.key) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, format("cannot change the key of {}", target.name))
            .with_hint(
                "Which records were repeats was decided by the old key. Register a new PSA, and load it from "
                "this one.");
    }
    const Oid landing = pg::find_relation(target.source);
    add_control_columns(target, landing);
    add_row_columns(target);
    if (landing != InvalidOid || target.source.empty()) choose_record_order(target, landing);
    bool has_new_index = false;
    for (std::string sql = "?"; !sql.empty();) {
        pg::with_scratch([&] { sql = missing_index_sql(target); });
        if (!sql.empty()) own_ddl(sql);
        has_new_index = has_new_index || !sql.empty();
    }
    complete_artefacts(target);
    const bool has_views =
        target.artefact(Artefact::Latest) != InvalidOid && target.artefact(Artefact::Current) != InvalidOid;
    if (!has_views) define_views(target, {Artefact::Latest, Artefact::Current});
    if (!before.record_order.empty() && (has_new_index || target.record_order != before.record_order ||
                                         target.text.time_zone != before.text.time_zone))
        restore_views(target);
}

}  // namespace loadguard
