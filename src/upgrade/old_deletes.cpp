// Each key's past is played through again, oldest first, by the rules of store/tombstones.hpp and of
// reverse_closings(). That leaves the rows that this version would have left, so that an undo finds what it
// expects.
#include "upgrade/old_deletes.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"
#include "store/stored_events.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

// The end of one version. Its number finds its key and position again.
struct VersionEnd {
    int64 number, ended_by;
    TimestampTz ended_at;
    std::optional<int64> written_by;
    TimestampTz written_at;
    // Upsert if it was replaced, not deleted.
    EventKind kind;
};

struct NewTombstone {
    int64 number, load_id;
    EventKind kind;
    TimestampTz arrived_at;
    std::optional<int64> resolved_by;
    std::vector<int64> closed_by = {}, opened_by = {};
};

// The members of _lg_event by which a row remembers the undos that opened it.
std::string reopenings_json(const std::vector<int64>& closed_by, const std::vector<int64>& opened_by) {
    if (opened_by.empty()) return "{}";
    const auto list = [](const std::vector<int64>& ids) { return join(strings_of(ids, to_piece<int64>)); };
    return "{" + format(R"("closed_by": [{}], "opened_by": [{}])", list(closed_by), list(opened_by)) + "}";
}

class KeyReplay {
public:
    // As in a load, what has no position is kept only if there are rejects for it to hold back.
    KeyReplay(const OldLog& log, bool has_rejects) : log_(log), has_rejects_(has_rejects) {}

    void take(const VersionEnd& end) {
        undo_until(end.ended_at);
        if (has_rejects_) note_restorations(end);
        if (end.kind != EventKind::Upsert) take_delete(end);
    }

    // Ends the key, and is then ready for the next.
    std::vector<NewTombstone> finish() {
        undo_until(DT_NOEND);
        first_arrivals_.clear();
        append(deletes_, std::exchange(restorations_, {}));
        return std::exchange(deletes_, {});
    }

private:
    void take_delete(const VersionEnd& end);
    void note_restorations(const VersionEnd& end);
    void undo_until(TimestampTz instant);
    void undo(int64 undo_id, int64 undone);

    const OldLog& log_;
    bool has_rejects_;
    std::vector<NewTombstone> deletes_, restorations_;
    std::map<TimestampTz, int64> coming_undos_;
    // Of the version that an undo restored, by that undo.
    std::map<int64, TimestampTz> first_arrivals_;
};

void KeyReplay::take_delete(const VersionEnd& end) {
    const OldLog::Load* load = log_.find(end.ended_by);
    const std::vector<int64>& undos = log_.undos_of_chain(end.ended_by);
    // An undo remembers no delete of its own, and one that is no longer logged cannot be taken back.
    if ((load != nullptr && load->undoes) || (log_.is_undone(end.ended_by) && undos.empty())) return;
    // Without its log row, an absence may be an undo that applied the flagged delete before it again.
    const bool may_be_undo = load == nullptr && end.kind == EventKind::Absence;
    for (NewTombstone& earlier : deletes_) {
        if (earlier.resolved_by) continue;
        if (may_be_undo && earlier.kind != EventKind::Absence) return;
        earlier.resolved_by = end.ended_by;
    }
    if (end.kind != EventKind::Absence || has_rejects_)
        deletes_.push_back({end.number, end.ended_by, end.kind, end.ended_at, std::nullopt});
    for (const int64 undo_id : undos) coming_undos_[log_.find(undo_id)->stamped_at] = undo_id;
}

// Each undo of the load that ended the version wrote it again.
void KeyReplay::note_restorations(const VersionEnd& end) {
    const auto restored = first_arrivals_.find(end.written_by.value_or(0));
    const TimestampTz arrived_at = restored != first_arrivals_.end() ? restored->second : end.written_at;
    for (const int64 undo_id : log_.undos_of(end.ended_by)) {
        first_arrivals_[undo_id] = arrived_at;
        restorations_.push_back({end.number, undo_id, EventKind::Upsert, arrived_at, undo_id});
    }
}

void KeyReplay::undo_until(TimestampTz instant) {
    while (!coming_undos_.empty() && coming_undos_.begin()->first <= instant) {
        const int64 undo_id = coming_undos_.extract(coming_undos_.begin()).mapped();
        undo(undo_id, *log_.find(undo_id)->undoes);
    }
}

// That the undo succeeded shows that every later load of this key had been taken back.
void KeyReplay::undo(int64 undo_id, int64 undone) {
    for (NewTombstone& row : deletes_) {
        if (!row.resolved_by) {
            if (row.load_id == undone || contains(row.opened_by, undone)) row.resolved_by = undo_id;
        } else if (row.load_id != undone && (row.resolved_by == undone || contains(row.closed_by, undone))) {
            row.closed_by.push_back(*std::exchange(row.resolved_by, std::nullopt));
            row.opened_by.push_back(undo_id);
        }
    }
}

class OldDeletes {
public:
    OldDeletes(const Target& target, const TableDesc& desc, const OldLog& log);
    void remember();

private:
    pg::Fields kept_fields() const;
    std::string flagged_value_sql(const Column& column) const;
    void read_history(bool has_rejects);
    void replay(bool has_rejects);
    void write();

    const Target& target_;
    const TableDesc& desc_;
    const OldLog& log_;
    Positions key_, order_;
    pg::RowStore ends_, tombstones_;
};

Positions order_outside_key(const Target& target, const TableDesc& desc) {
    Positions order;
    for (const int column : named_in_order_by(target, desc)) {
        if (!contains(target.key, desc.columns[column].name)) order.push_back(column);
    }
    return order;
}

// The columns of OldDeletes::ends_, before the key and the position.
enum {
    kEndKey,
    kEndedBy,
    kEndedAt,
    kWrittenBy,
    kWrittenAt,
    kEndIsDelete,
    kEndIsFlagged,
    kEndHasOrder,
    kEndValues
};

OldDeletes::OldDeletes(const Target& target, const TableDesc& desc, const OldLog& log)
    : target_(target),
      desc_(desc),
      log_(log),
      key_(desc.positions_of(target.key)),
      order_(order_outside_key(target, desc)),
      ends_(joined({{"_lg_key", UUIDOID},
                    {"_lg_ended_by", INT8OID},
                    {"_lg_ended_at", TIMESTAMPTZOID},
                    {"_lg_written_by", INT8OID},
                    {"_lg_written_at", TIMESTAMPTZOID},
                    {"_lg_is_delete", BOOLOID},
                    {"_lg_is_flagged", BOOLOID},
                    {"_lg_has_order", BOOLOID}},
                   kept_fields())),
      tombstones_(joined({{"_lg_load", INT8OID},
                          {"_lg_resolved_by", INT8OID},
                          {"_lg_note", JSONBOID},
                          {"_lg_reopenings", TEXTOID}},
                         kept_fields())) {}

pg::Fields OldDeletes::kept_fields() const {
    pg::Fields fields;
    for (const int column : joined(key_, order_)) fields.push_back(desc_.columns[column].without_domain());
    return fields;
}

// It is kept as text, under the name that the column had then. One that no longer fits its type says nothing.
std::string OldDeletes::flagged_value_sql(const Column& column) const {
    Strings texts = {"_lg_order ->> " + pg::quote_text(column.name)};
    for (const FormerName& name : target_.former_names) {
        if (name.current == column.name) texts.push_back("_lg_order ->> " + pg::quote_text(name.former));
    }
    return format("loadguard.value_or_null(coalesce({}), NULL::{})", join(texts),
                  pg::type_sql(column.base_type, column.base_typmod));
}

// Only deletes, and the versions that an undo restored. A flagged delete whose own position is unknown lies
// just after the version that it ended.
void OldDeletes::read_history(bool has_rejects) {
    const bool has_flags =
        !named_in_order_by(target_, desc_).empty() &&
        pg::call(get_attnum, target_.artefact(Artefact::History), kDeleteOrderColumn) != InvalidAttrNumber;
    if (!has_flags && !has_rejects) return;
    Strings flagged =
        strings_of(order_, [&](int column) { return flagged_value_sql(desc_.columns[column]); });
    const std::string has_order = order_.empty() ? "true" : format("num_nonnulls({}) > 0", join(flagged));
    Strings values = {desc_.column_list(key_)};
    for (int i = 0; i < count_of(order_); i++) {
        values.push_back(format("CASE WHEN {} THEN {} ELSE {} END", has_order, flagged[i],
                                desc_.column_list({order_[i]})));
    }
    const std::string history =
        artefact_rows_sql(target_, desc_, Artefact::History,
                          {"ended_by_load_id::bigint AS _lg_ended_by", "ended_by = 'delete' AS _lg_is_delete",
                           format("{}::jsonb AS _lg_order", has_flags ? kDeleteOrderColumn : "NULL")});
    pg::Query query(
        format(
            "SELECT loadguard.checksum(ROW({})), _lg_ended_by, row_deleted_at::timestamptz, "
            "row_load_id::bigint,"
            " row_updated_at::timestamptz, _lg_is_delete, _lg_order IS NOT NULL, {}, {} FROM {} h"
            " WHERE (_lg_is_delete OR _lg_ended_by = ANY ($1::bigint[])) AND num_nulls({}) = 0 ORDER BY 1, 3",
            desc_.column_list(key_), has_order, join(values), history, desc_.column_list(key_)),
        {log_.loads_ever_undone()});
    as_owner_of(target_.relation, [&] { pg::with_fixed_formats("UTC", [&] { query.into(ends_); }); });
}

VersionEnd version_end_in(pg::Row row, int64 number) {
    const EventKind kind = !row.as_bool(kEndIsDelete)    ? EventKind::Upsert
                           : !row.as_bool(kEndIsFlagged) ? EventKind::Absence
                           : row.as_bool(kEndHasOrder)   ? EventKind::Delete
                                                         : EventKind::BareDelete;
    return {number,
            row.as_int64(kEndedBy),
            row.optional_int64(kEndedAt).value_or(DT_NOBEGIN),
            row.optional_int64(kWrittenBy),
            row.optional_int64(kWrittenAt).value_or(DT_NOBEGIN),
            kind};
}

void OldDeletes::replay(bool has_rejects) {
    enum { kLoad, kResolvedBy, kNote, kReopenings, kValues, kNumber = kValues };
    pg::RowStore planned({{"load", INT8OID},
                          {"resolved_by", INT8OID},
                          {"note", JSONBOID},
                          {"reopenings", TEXTOID},
                          {"number", INT8OID}});
    const int kept = count_of(key_) + count_of(order_);
    const pg::Row row = pg::Row::allocate(kValues + kept);
    KeyReplay key(log_, has_rejects);
    const auto finish_key = [&] {
        for (const NewTombstone& tombstone : key.finish()) {
            row.set_int64(kLoad, tombstone.load_id);
            tombstone.resolved_by ? row.set_int64(kResolvedBy, *tombstone.resolved_by)
                                  : row.set_null(kResolvedBy);
            row.set(kNote, EventNote{tombstone.kind, tombstone.arrived_at, {}}.to_jsonb());
            row.set_text(kReopenings, reopenings_json(tombstone.closed_by, tombstone.opened_by));
            row.set_int64(kNumber, tombstone.number);
            planned.add(row);
        }
    };
    std::string current;
    int64 number = 0;
    ends_.for_each([&](pg::Row end) {
        const std::string checksum = pg::value_text(end.values[kEndKey], UUIDOID);
        if (std::exchange(current, checksum) != checksum) finish_key();
        key.take(version_end_in(end, number++));
    });
    finish_key();

    planned.drain_by(kNumber, [&](pg::Row tombstone) {
        row.take_all(tombstone, kValues);
        row.from(kValues).take_all(ends_.at(tombstone.as_int64(kNumber)).from(kEndValues), kept);
        tombstones_.add(row);
    });
}

void OldDeletes::write() {
    const Positions kept = joined(key_, order_);
    pg::Query insert(
        format("INSERT INTO {} ({}, load_id, resolved_by_load_id, _lg_event)"
               " SELECT {}, _lg_load, _lg_resolved_by, _lg_note || _lg_reopenings::jsonb FROM tombstones",
               target_.artefact_name(Artefact::Tombstone),
               artefact_column_list(Artefact::Tombstone, desc_, kept), desc_.column_list(kept)));
    as_owner_of(target_.relation, [&] { insert.with("tombstones", tombstones_).run(); });
}

void OldDeletes::remember() {
    bool has_rejects = false;
    if (target_.artefact(Artefact::Reject) != InvalidOid) {
        pg::Query any(format("SELECT FROM ONLY {} LIMIT 1", target_.artefact_name(Artefact::Reject)));
        as_owner_of(target_.relation, [&] { has_rejects = any.has_rows(); });
    }
    read_history(has_rejects);
    replay(has_rejects);
    if (!tombstones_.empty()) write();
}

}  // namespace

void remember_old_deletes(const Target& target, const TableDesc& desc, const OldLog& log) {
    if (target.artefact(Artefact::History) != InvalidOid) OldDeletes(target, desc, log).remember();
}

}  // namespace loadguard
