#include "upgrade/old_events.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"
#include "source/json_reader.hpp"
#include "source/matching.hpp"
#include "store/stored_events.hpp"

namespace loadguard {
namespace {

// Rejects with the same operation and the same keys in source_row get the same note, but for its arrival.
constexpr const char* kSourceKeysSql =
    "coalesce(jsonb_path_query_array(source_row, 'strict $.keyvalue().key', '{}', true), '[]')";

// A PSA's reject has no indicator if its flag was no known word.
std::string has_unknown_flag_sql(const Target& target, const TableDesc& desc) {
    const int indicator = target.is_psa ? find_matching(desc, kChangeDataIndicator) : kNoColumn;
    if (indicator == kNoColumn) return "false";
    return format("({} IS NULL)", artefact_column_list(Artefact::Reject, desc, {indicator}));
}

std::string reject_class_sql(const std::string& has_unknown_flag) {
    return format("(operation = 'delete')::text || {}::text || {}::text", has_unknown_flag, kSourceKeysSql);
}

// As 0.1.0's retry did. Where that failed on an ambiguous name, only exact ones count.
std::vector<int> match_as_retry_did(const Target& target, const Strings& keys, const Strings& columns) {
    std::vector<int> matches;
    if (!pg::attempt([&] { matches = match_names(keys, columns, target.former_names); })) return matches;
    for (const std::string& column : columns) {
        const auto key = std::find(keys.begin(), keys.end(), column);
        matches.push_back(key != keys.end() ? static_cast<int>(key - keys.begin()) : kNoColumn);
    }
    return matches;
}

// No reject can have a value for a column that was added after the last load, whatever its keys are called.
Strings columns_known_to_loads(const Target& target, const TableDesc& desc) {
    Strings columns = desc.names();
    pg::catalog(
        "SELECT name FROM loadguard.added_columns WHERE target_id = $1 AND added_at > (SELECT max(ended_at)"
        " FROM loadguard.loads WHERE target_id = $1 AND status IN ('succeeded', 'aborted', 'dry_run'))",
        {target.id}, [&](pg::Row row) {
            columns.erase(std::remove(columns.begin(), columns.end(), row.as_text(0)), columns.end());
        });
    return columns;
}

EventNote note_of_reject(const Target& target, const Strings& columns, bool is_delete, const Strings& keys) {
    EventNote note;
    const bool has_flag =
        !target.delete_flag.empty() && match_as_retry_did(target, keys, {target.delete_flag})[0] != kNoColumn;
    if (is_delete) note.kind = target.is_psa || has_flag ? EventKind::Delete : EventKind::Absence;
    if (keys.empty()) return note;
    note.columns.resize(target.column_names.size());
    const std::vector<int> fed_by = match_as_retry_did(target, keys, columns);
    for (int column = 0; column < count_of(columns); column++) {
        const int id = target.column_id(columns[column]);
        if (id >= 0 && fed_by[column] != kNoColumn) note.columns[id] = keys[fed_by[column]];
    }
    return note;
}

// A table to look notes up in, as one JSON object: the UPDATE then joins nothing, and so runs on Citus too.
class NotesByName {
public:
    void add(const std::string& name, const EventNote& note) {
        rows_.add({pg::text_datum(name), note.to_jsonb()});
    }

    pg::Param param() {
        pg::Query("SELECT jsonb_object_agg(name, note) FROM notes").with("notes", rows_).into(object_);
        const pg::Row object = object_.at(0);
        return {JSONBOID, object.values[0], object.nulls[0]};
    }

private:
    pg::RowStore rows_{{"name", TEXTOID}, {"note", JSONBOID}};
    pg::RowStore object_{{"object", JSONBOID}};
};

Strings strings_in(pg::Row jsonb_array) {
    Jsonb* array = pg::call([&] { return DatumGetJsonbP(jsonb_array.values[0]); });
    return strings_of(members_in(&array->root).values, [](const JsonbValue& value) {
        return std::string(value.val.string.val, value.val.string.len);
    });
}

// A flagged delete was held with its own order_by values, and any other with those of the stored row.
std::string has_own_position_sql(const Target& target, const TableDesc& desc) {
    const Positions order = named_in_order_by(target, desc);
    if (order.empty()) return "false";
    const Strings same_key = strings_of(desc.positions_of(target.key), [&](int position) {
        return equals_sql(desc.columns[position], desc.column_list({position}, "t."),
                          artefact_column_list(Artefact::Delete, desc, {position}, "d."));
    });
    return format(
        "EXISTS (SELECT FROM {} t WHERE {} AND loadguard.checksum(ROW({})) <> loadguard.checksum(ROW({})))",
        only_sql(desc.id), join(same_key, " AND "), desc.column_list(order, "t."),
        artefact_column_list(Artefact::Delete, desc, order, "d."));
}

void note_held_deletes(const Target& target, const TableDesc& desc) {
    const auto note = [&](EventKind kind, const std::string& condition, const Strings& loads) {
        pg::Query update(
            format("UPDATE ONLY {} d SET _lg_event = $1 WHERE load_id = ANY ($2::bigint[]) AND {}",
                   target.artefact_name(Artefact::Delete), condition),
            {{JSONBOID, EventNote{kind, std::nullopt, {}}.to_jsonb(), false}, loads});
        if (!loads.empty()) as_owner_of(target.relation, [&] { update.run(); });
    };
    const bool has_flag = !target.delete_flag.empty();
    Strings flagged, others;
    pg::catalog("SELECT load_id, all_deletes_flagged FROM loadguard.held_changes WHERE target_id = $1",
                {target.id}, [&](pg::Row row) {
                    const bool is_flagged = target.is_psa || (has_flag && row.as_bool(1));
                    (is_flagged ? flagged : others).push_back(std::to_string(row.as_int64(0)));
                });
    note(EventKind::Delete, "true", flagged);
    if (has_flag) note(EventKind::Delete, has_own_position_sql(target, desc), others);
    note(EventKind::Absence, "_lg_event IS NULL", others);
}

}  // namespace

void note_old_rejects(const Target& target, const TableDesc& desc, const OldLog& log) {
    if (target.artefact(Artefact::Reject) == InvalidOid) return;
    const std::string table = target.artefact_name(Artefact::Reject);
    const std::string has_unknown_flag = has_unknown_flag_sql(target, desc);
    const std::string class_name = reject_class_sql(has_unknown_flag);
    pg::RowStore classes(
        {{"name", TEXTOID}, {"is_delete", BOOLOID}, {"has_unknown_flag", BOOLOID}, {"keys", JSONBOID}});
    pg::RowStore loads({{"load_id", INT8OID}});
    as_owner_of(target.relation, [&] {
        pg::Query(format("SELECT DISTINCT {}, operation = 'delete', {}, {} FROM ONLY {}", class_name,
                         has_unknown_flag, kSourceKeysSql, table))
            .into(classes);
        pg::Query(format("SELECT DISTINCT load_id::bigint FROM ONLY {}", table)).into(loads);
    });
    if (loads.empty()) return;

    const Strings columns = columns_known_to_loads(target, desc);
    NotesByName by_class, by_load;
    classes.for_each([&](pg::Row row) {
        EventNote note = note_of_reject(target, columns, row.as_bool(1), strings_in(row.from(3)));
        if (row.as_bool(2) && !row.as_bool(1)) note.kind = EventKind::UnknownFlag;
        by_class.add(row.as_text(0), note);
    });
    // A held load is not among these: its rejects arrive when it is approved.
    loads.for_each([&](pg::Row row) {
        if (const OldLog::Load* load = log.find(row.as_int64(0)))
            by_load.add(std::to_string(row.as_int64(0)), {EventKind::Upsert, load->stamped_at, {}});
    });
    pg::Query update(
        format("UPDATE ONLY {} SET _lg_event = ($1 -> ({})) || coalesce($2 -> load_id::text, {})", table,
               class_name, "'{}'"),
        {by_class.param(), by_load.param()});
    as_owner_of(target.relation, [&] { update.run(); });
}

void note_old_held_changes(const Target& target, const TableDesc& desc) {
    if (target.artefact(Artefact::Delete) != InvalidOid) note_held_deletes(target, desc);
    // 0.1.0 did not hold this, and its approve left it alone.
    pg::catalog(
        "UPDATE loadguard.held_changes h SET snapshot_start = s.snapshot_start FROM loadguard.target_state s"
        " WHERE h.target_id = $1 AND s.target_id = $1",
        {target.id});
}

}  // namespace loadguard
