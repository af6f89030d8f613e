#include "store/tombstones.hpp"

#include "catalog/artefact_keys.hpp"
#include "catalog/artefacts.hpp"
#include "source/feed.hpp"
#include "source/matching.hpp"
#include "table/blocks.hpp"
#include "table/identity.hpp"

namespace loadguard {
namespace {

Error damaged(const Target& target, const std::string& problem) {
    return Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                 format("{} {}", target.artefact_name(Artefact::Tombstone), problem))
        .with_hint(format("Change it back, or call {}.", target.register_call("")));
}

// The table is read directly, and its owner is free to alter it.
int position_of_type(const Target& target, const TableDesc& table, const std::string& name, Oid type) {
    const int position = table.position_of(name);
    if (table.columns[position].type != type)
        throw damaged(target, format("has another type in column \"{}\" than loads keep there", name));
    return position;
}

Positions positions_in(const TableDesc& table, const Job& job, const Positions& columns) {
    Positions positions(job.desc.width(), kNoColumn);
    for (const int column : columns) {
        const Column& wanted = job.desc.columns[column];
        positions[column] = position_of_type(
            job.target, table, artefact_column_name(Artefact::Tombstone, wanted.name), wanted.base_type);
    }
    return positions;
}

Key require_key_index(const Job& job, const TableDesc& table, const Key& key) {
    if (auto index = find_key_index(table, key_names_in(Artefact::Tombstone, job.desc, key), key))
        return *index;
    throw damaged(job.target, "has no index that compares keys as its target's does");
}

// The test of the key lets the server use its index.
std::string is_truncate_sql(const std::string& key_column) {
    return format("{} IS NULL AND _lg_event ->> 'kind' = 'truncate'", pg::quote_name(key_column));
}

// Keys that were apart may now be one. Returns how many deletes have gone that may have been the latest, as
// SQL does not order text by what it means.
int64 keep_latest_deletes(const Target& target, const TableDesc& desc) {
    const Positions order = named_in_order_by(target, desc);
    if (order.empty() || is_remote(desc.id)) return 0;
    const Strings latest_first = strings_of(order, [&](int column) {
        return artefact_column_list(Artefact::Tombstone, desc, {column}) + " DESC NULLS LAST";
    });
    const std::string table = target.artefact_name(Artefact::Tombstone);
    pg::Query remove(
        format("DELETE FROM ONLY {} WHERE ctid IN (SELECT ctid FROM (SELECT ctid, row_number() OVER "
               "(PARTITION BY {} ORDER BY {})"
               " FROM ONLY {} WHERE resolved_by_load_id IS NULL AND _lg_event ->> 'kind' IN ('delete', "
               "'bare_delete')) t WHERE row_number > 1)",
               table, artefact_column_list(Artefact::Tombstone, desc, desc.positions_of(target.key)),
               join(latest_first), table));
    int64 removed = 0;
    as_owner_of(target.relation, [&] { removed = remove.run(); });
    return any_of(order, [&](int column) { return is_text_type(desc.columns[column].base_type); }) ? removed
                                                                                                   : 0;
}

}  // namespace

Tombstones::Table::Table(const Job& job, const Key& target_key, const Positions& kept_columns)
    : desc(job.target.artefact(Artefact::Tombstone), AccessShareLock),
      position_of(positions_in(desc, job, kept_columns)),
      load_id(position_of_type(job.target, desc, "load_id", INT8OID)),
      resolved_by(position_of_type(job.target, desc, "resolved_by_load_id", INT8OID)),
      note(position_of_type(job.target, desc, "_lg_event", JSONBOID)),
      key(require_key_index(job, desc, target_key)),
      reader(desc, key, job.snapshot),
      probe(pg::Row::allocate(desc.width())) {}

Tombstones::Tombstones(const Job& job, Key key, Positions order)
    : job_(job),
      key_(std::move(key)),
      order_(std::move(order)),
      kept_columns_(job.target.is_psa ? artefact_columns(Artefact::Tombstone, job.target, job.desc)
                                      : joined(key_.columns(), order_)),
      found_(pg::describe(job.desc.fields())),
      row_(pg::Row::allocate(job.desc.width())),
      added_(job, Artefact::Tombstone),
      replaced_({{"tid", TIDOID}}) {
    job.target.require(Artefact::Tombstone);
    if (!has_no_pages(job.target.artefact(Artefact::Tombstone))) table_.emplace(job, key_, kept_columns_);
}

void Tombstones::for_each_of_key(pg::Row key, Callback<void(const StoredRow&)> visit) {
    if (!table_) return;
    for (const KeyPart& part : key_.parts)
        table_->probe.take(table_->position_of[part.column], key, part.column);
    table_->reader.walk(table_->reader.only_partition(), table_->probe, count_of(key_.parts),
                        ForwardScanDirection, [&](const StoredRow& stored) {
                            visit(stored);
                            return true;
                        });
}

void Tombstones::for_each_open(pg::Row key, bool apart,
                               Callback<void(const StoredRow&, const EventNote&)> visit) {
    for_each_of_key(key, [&](const StoredRow& stored) {
        if (!stored.row.nulls[table_->resolved_by]) return;
        const EventNote& note = notes_.read(stored.row.from(table_->note));
        if (stands_apart(note.kind) == apart) visit(stored, note);
    });
}

std::optional<TimestampTz> Tombstones::absent_at(pg::Row key) {
    std::optional<TimestampTz> latest;
    for_each_open(key, true, [&](const StoredRow&, const EventNote& note) {
        latest = std::max(latest, note.arrived_at);
    });
    return latest;
}

std::optional<Event> Tombstones::find(pg::Row key) {
    std::optional<Event> latest;
    for_each_open(key, false, [&](const StoredRow& stored, const EventNote& note) {
        const TimestampTz arrived_at = note.arrived_at.value_or(DT_NOBEGIN);
        // Undoing a load that is not the latest can leave two open.
        if (latest && latest->arrived_at > arrived_at) return;
        row_.clear(job_.desc.width());
        for (const int column : kept_columns_) {
            row_.take(column, stored.row, table_->position_of[column]);
        }
        found_.keep(row_);
        latest = {found_.row(), {Origin::Kind::Tombstone}, note.kind, arrived_at};
        latest->partial = partial_as_stored(job_, note.partial);
    });
    return latest;
}

TimestampTz Tombstones::arrival_of(pg::Row version) {
    const std::optional<int64> written_by = version.optional_int64(job_.desc.position_of(kRowLoadId));
    TimestampTz arrived_at =
        version.optional_int64(job_.desc.position_of(kRowUpdatedAt)).value_or(DT_NOBEGIN);
    for_each_of_key(version, [&](const StoredRow& stored) {
        if (stored.row.optional_int64(table_->load_id) != written_by) return;
        const EventNote& note = notes_.read(stored.row.from(table_->note));
        if (note.kind == EventKind::Upsert) arrived_at = note.arrived_at.value_or(arrived_at);
    });
    return arrived_at;
}

void Tombstones::for_each_truncate(Callback<void(const Event&)> visit) {
    if (!table_) return;
    const std::string is_truncate = is_truncate_sql(job_.desc.columns[key_.parts.front().column].name);
    read_events(job_, Artefact::Tombstone, is_truncate + " AND _lg_resolved_by IS NULL", 0,
                [&](const Event& truncate, bool) { visit(truncate); });
}

// What a load only holds has no arrival yet.
void Tombstones::for_each_last_values(const std::vector<int64>& links, Callback<void(const Event&)> visit) {
    if (!table_) return;
    std::string condition = "_lg_event ->> 'kind' = 'last_values' AND _lg_event ? 'arrived_at'";
    if (!links.empty())
        condition +=
            format(" AND _lg_event -> 'link' IN ('{}')", join(strings_of(links, to_piece<int64>), "', '"));
    read_events(job_, Artefact::Tombstone, condition, 0, [&](const Event& values, bool) { visit(values); });
}

void Tombstones::replace(const Event& event) {
    if (event.kind == EventKind::Truncate) {
        replaces_truncate_ = true;
        return added_.add(event);
    }
    if (event.kind == EventKind::LastValues) {
        if (key_.fits_index(job_.desc, event.row)) added_.add(event, true);
        return;
    }
    // The truncate speaks for it.
    if (event.kind == EventKind::Truncated) return;
    Assert(job_.target.is_psa || job_.forgets_positions || job_.target.has_partial_events() ||
           event.is_delete());
    for_each_open(event.row, stands_apart(event.kind), [&](const StoredRow& stored, const EventNote&) {
        replaced_.add({PointerGetDatum(&stored.tid)});
    });
    const bool has_position = !order_.empty() && event.kind != EventKind::Absence;
    if (job_.target.is_psa || has_position || has_rejects()) add(event, false);
}

void Tombstones::forget_position(pg::Row row) {
    const pg::Row key = pg::Row::allocate(job_.desc.width());
    for (const int column : key_.columns()) key.take(column, row, column);
    replace({key, {Origin::Kind::Source}});
}

void Tombstones::note_arrival(const Event& version) {
    Assert(!version.is_delete() && version.arrived_at != kArrivesNow);
    // An open row of the key, such as a forgotten position, is compared by arrival too.
    if (has_rejects() || find(version.row)) add(version, true);
}

void Tombstones::add(const Event& event, bool is_closed) {
    // No later event can have such a key.
    if (key_.has_null(event.row) || !key_.fits_index(job_.desc, event.row)) return;
    row_.clear(job_.desc.width());
    for (const int column : kept_columns_) row_.take(column, event.row, column);
    Event kept{row_, event.origin, event.kind, event.arrived_at};
    // A dropped record's cells tell a NULL that it had from a column that it lacked.
    if (job_.target.is_psa) kept.partial = event.partial;
    added_.add(kept, is_closed);
}

// Arrival alone orders nothing but retries, and only those of rejects that are there already.
bool Tombstones::has_rejects() {
    if (job_.has_rejects_elsewhere) return true;
    if (has_rejects_) return *has_rejects_;
    has_rejects_ = false;
    pg::Query any(format("SELECT FROM ONLY {} LIMIT 1", job_.target.artefact_name(Artefact::Reject)));
    if (!has_no_pages(job_.target.artefact(Artefact::Reject)))
        pg::as_role(job_.desc.owner, [&] { has_rejects_ = any.under(job_.snapshot).has_rows(); });
    return *has_rejects_;
}

void Tombstones::close_replaced() {
    const std::string table = job_.target.artefact_name(Artefact::Tombstone);
    if (replaces_truncate_) {
        const std::string key =
            artefact_column_name(Artefact::Tombstone, job_.desc.columns[key_.parts.front().column].name);
        pg::Query(
            format("UPDATE ONLY {} SET resolved_by_load_id = $1 WHERE resolved_by_load_id IS NULL AND {}",
                   table, is_truncate_sql(key)),
            {job_.load_id})
            .run();
    }
    if (job_.forgets_positions && table_) {
        // A row without a kind says that a stored position is forgotten, which may be in another scope.
        const char* forgotten =
            job_.target.scope_columns.empty() ? "true" : "_lg_event ? 'kind' IS NOT FALSE";
        pg::Query(
            format("UPDATE ONLY {} SET resolved_by_load_id = $1 WHERE resolved_by_load_id IS NULL AND {}",
                   table, forgotten),
            {job_.load_id})
            .run();
        // They are found by their positions, which the source will now use again.
        pg::Query(format("DELETE FROM ONLY {} WHERE _lg_event ->> 'kind' = 'last_values'", table)).run();
    } else if (!replaced_.empty()) {
        // Only an undo needs a closed row, and a PSA has no undo.
        pg::Query(format(job_.target.is_psa ? "DELETE FROM ONLY {} t USING {}"
                                            : "UPDATE ONLY {} t SET resolved_by_load_id = $1 FROM {}",
                         table, "replaced r WHERE t.ctid = r.tid"),
                  {job_.load_id})
            .with("replaced", replaced_)
            .under(job_.snapshot)
            .planned(pg::Planning::ByTupleId)
            .run();
    }
}

void Tombstones::write() {
    close();
    if (table_) pg::as_role(job_.desc.owner, [&] { close_replaced(); });
    added_.write(false);
}

void Tombstones::hold() {
    close();
    added_.write(true);
}

void Tombstones::close() {
    if (table_) table_->reader.close();
}

void rekey_tombstones(const Target& target, const Strings& old_key) {
    if (has_no_pages(target.artefact(Artefact::Tombstone))) return;
    const TableDesc desc(target.relation, AccessShareLock);
    const auto in = [](const char* alias, Artefact artefact, const std::string& name) {
        return alias + pg::quote_name(artefact_column_name(artefact, name));
    };
    Strings same_row = {"h.ended_by_load_id = t.load_id"}, fills;
    for (const std::string& name : old_key)
        same_row.push_back(equals_sql(desc.columns[desc.position_of(name)].without_domain(),
                                      in("t.", Artefact::Tombstone, name),
                                      in("h.", Artefact::History, name)));
    for (const std::string& name : target.key) {
        if (!contains(old_key, name))
            fills.push_back(
                format("{} = {}", in("", Artefact::Tombstone, name), in("h.", Artefact::History, name)));
    }
    const std::string table = target.artefact_name(Artefact::Tombstone);
    pg::Query fill(format("UPDATE ONLY {} t SET {} FROM ONLY {} h WHERE {}", table, join(fills),
                          target.artefact_name(Artefact::History), join(same_row, " AND ")));
    pg::Query remove(format(
        "DELETE FROM ONLY {} WHERE num_nulls({}) > 0 AND _lg_event ->> 'kind' IS DISTINCT FROM 'truncate'"
        " RETURNING resolved_by_load_id IS NULL AND "
        "_lg_event ? 'kind'",
        table, artefact_column_list(Artefact::Tombstone, desc, desc.positions_of(target.key))));
    int64 forgotten = 0;
    as_owner_of(target.relation, [&] {
        if (!fills.empty()) fill.run();
        remove.for_each([&](pg::Row row) { forgotten += row.as_bool(0) ? 1 : 0; });
    });
    forgotten += keep_latest_deletes(target, desc);
    if (forgotten == 0) return;
    pg::warn(Error(ERRCODE_WARNING, format("{} of {} can no longer be told by its key",
                                           counted(forgotten, "remembered delete"), target.name))
                 .with_hint("An older event of such a row would bring it back."));
}

void forget_dropped_records(const Target& target) {
    const Oid table = target.artefact(Artefact::Tombstone);
    if (table == InvalidOid || has_no_pages(table)) return;
    const std::string name = pg::qualified_name(table);
    pg::Query remove(
        format("DELETE FROM ONLY {} WHERE CASE _lg_event ->> 'kind' WHEN 'truncate' THEN resolved_by_load_id "
               "<> load_id"
               " WHEN 'last_values' THEN load_id < (SELECT max(load_id) FROM ONLY {}"
               " WHERE _lg_event ->> 'kind' = 'last_values' AND _lg_event ? 'arrived_at') ELSE true END",
               name, name));
    as_owner_of(table, [&] { remove.run(); });
}

}  // namespace loadguard
