#include "source/unpacked_source.hpp"

#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace loadguard {
namespace {

// A landing often numbers its rows in a column "id", which is not the key of the row in the envelope.
void hide_namesakes_of_key(const Target& target, TableDesc& source) {
    const Strings mapped = mapped_names(target, source.names());
    for (int column = 0; column < source.width(); column++) {
        if (!is_named_in(target.key, mapped[column])) continue;
        std::string& name = source.columns[column].name;
        if (is_named_in(joined(target.order_by, {target.watermark_column}), mapped[column])) {
            throw Error(ERRCODE_AMBIGUOUS_COLUMN,
                        format("\"{}\" is both a column of {} and a key column of {}", name, source.name,
                               target.name))
                .with_hint("Rename the landing's column, and give the option its new name.");
        }
        name.clear();
    }
}

TableDesc beside_payloads(const Target& target, const TableDesc& landing) {
    TableDesc source = landing;
    source.columns[payload_column_of(target, landing)].name.clear();
    if (target.has_envelopes()) hide_namesakes_of_key(target, source);
    return source;
}

// The type that an envelope's field has, as far as its name tells.
Oid position_type(const Target& target, const std::string& column) {
    if (!target.has_envelopes()) return TEXTOID;
    const std::string name = joined(names_mapped_to(target, column), {column}).front();
    if (target.payload_format == "wal2json" && is_named_in({"lsn"}, name)) return PG_LSNOID;
    if (is_named_in({"timestamp"}, name)) return TIMESTAMPTZOID;
    const Strings counters = {"lsn", "xid", "txId", "pos", "row", "ts_ms", "ts_us", "ts_ns", "source.lsn"};
    return is_named_in(counters, name) ? INT8OID : TEXTOID;
}

// The rows of a plain copy are older than any event, so the positions that it lacks are NULL.
TableDesc with_null_positions(const Target& target, const TableDesc& desc, TableDesc copy) {
    for (const std::string& name : target.order_by) {
        const int stored = find_matching(desc, name);
        if (stored != kNoColumn && find_matching(mapped_source(target, copy), name) == kNoColumn)
            add_in_payload(copy, desc.columns[stored].without_domain());
    }
    return copy;
}

}  // namespace

void add_in_payload(TableDesc& source, const pg::Field& field) {
    Column column;
    static_cast<pg::Field&>(column) = field;
    column.base_type = field.type;
    column.base_typmod = field.typmod;
    column.in_payload = true;
    if (field.type == TEXTOID && field.collation == InvalidOid) column.collation = DEFAULT_COLLATION_OID;
    source.columns.push_back(column);
}

bool has_payloads(const Target& target, const TableDesc& source) {
    return !target.payload_column.empty() && find_matching(source, target.payload_column) != kNoColumn;
}

bool lacks_payloads(const Target& target, const TableDesc& source) {
    return !target.payload_column.empty() && find_matching(source, target.payload_column) == kNoColumn;
}

int payload_column_of(const Target& target, const TableDesc& landing) {
    const int column = require_matching(landing, target.payload_column, "payload_column");
    const Oid type = landing.columns[column].base_type;
    if (type == JSONOID || type == JSONBOID || (is_text_type(type) && type != NAMEOID)) return column;
    throw Error(ERRCODE_DATATYPE_MISMATCH,
                format("payload_column \"{}\" of {} is of type {}", target.payload_column, landing.name,
                       pg::type_sql(type, -1)))
        .with_hint("Name a json, jsonb or text column.");
}

bool can_come_from_payload(const Target& target, const Column& column) {
    if (column.generated || is_row_column(column.name)) return false;
    // The others say where a record belongs, which must be known for the whole landing.
    return !target.is_psa || !is_control_column(column.name) ||
           is_named_in({kSourceTimestamp, kAuditTrailId}, column.name);
}

TableDesc unpacked_source(const Target& target, const TableDesc& desc, const TableDesc& landing) {
    if (target.reads_plain_copy) return with_null_positions(target, desc, landing);
    if (target.payload_column.empty()) return landing;
    TableDesc source = beside_payloads(target, landing);
    const std::vector<int> fed_by = match_columns(target, desc, source).of_target;
    for (int column = 0; column < desc.width(); column++) {
        if (fed_by[column] == kNoColumn && can_come_from_payload(target, desc.columns[column]))
            add_in_payload(source, desc.columns[column].without_domain());
    }
    Strings steering = target.steering_columns();
    if (target.is_psa && target.delete_flag.empty() && !target.has_envelopes())
        steering.emplace_back(kChangeDataIndicator);
    for (const std::string& name : steering) {
        if (find_matching(mapped_source(target, source), name) == kNoColumn)
            add_in_payload(source, {name, position_type(target, name)});
    }
    return source;
}

TableDesc psa_shape(const Target& target, const TableDesc& landing) {
    if (target.payload_column.empty()) return mapped_source(target, landing);
    TableDesc shape = mapped_source(target, beside_payloads(target, landing));
    const Column& column = landing.columns[payload_column_of(target, landing)];
    PayloadReader payloads(target, column.base_type, {}, 0, shape.names());
    pg::Query(format("SELECT {} FROM {} s", pg::quote_name(column.name), landing.rows_sql))
        .planned(pg::Planning::Source)
        .for_each([&](pg::Row payload) { payloads.read(payload, 1); });
    for (const pg::Field& key : payloads.new_columns()) add_in_payload(shape, key);

    for (const std::string& name : target.key) {
        if (find_matching(shape, name) != kNoColumn) continue;
        throw Error(ERRCODE_UNDEFINED_COLUMN,
                    format("no payload in {} has the key column \"{}\" yet", landing.name, name))
            .with_hint("Create the table first, with the columns of its source, or land an event.");
    }
    for (const std::string& name : target.order_by) {
        if (find_matching(shape, name) == kNoColumn)
            add_in_payload(shape, {name, position_type(target, name)});
    }
    return shape;
}

}  // namespace loadguard
