#include "store/open_rejects.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/reject_index.hpp"
#include "model/yielding.hpp"
#include "pg/fast_paths.hpp"
#include "store/file_lines.hpp"
#include "table/blocks.hpp"

namespace loadguard {
namespace {

// The fields that are read of a reject.
enum { kOpenTid, kOpenNote, kOpenIsDelete, kOpenReason, kOpenSourceRow, kOpenColumns };

Reason reason_named(const std::string& name) {
    for (const Reason reason : {Reason::Conversion, Reason::Existence, Reason::DuplicateKey,
                                Reason::Uniqueness, Reason::ForeignKey, Reason::Malformed}) {
        if (name == reason_name(reason)) return reason;
    }
    return Reason::Check;
}

}  // namespace

// A row that no load numbered, such as one from 0.1.0, is known by the parts of it that no correction
// changes.
std::string reject_identity_sql(const Target& target) {
    const Strings key = strings_of(target.key, [](const std::string& name) {
        return "t." + pg::quote_name(artefact_column_name(Artefact::Reject, name));
    });
    return format(
        "CASE WHEN t._lg_number > 0 THEN loadguard.checksum(ROW(t.load_id, t._lg_number))"
        " WHEN t.source_row IS NULL THEN loadguard.checksum(ROW(t.load_id, {}))"
        " ELSE loadguard.checksum(ROW(t.load_id, t.operation, t.source_row)) END",
        join(key));
}

// A column that is added later is NULL and comes last, and so does not change a checksum.
RejectMarks::RejectMarks(const Target& target, const TableDesc& desc) {
    const std::string identity = reject_identity_sql(target);
    const int64 dropped_columns = std::count(target.column_names.begin(), target.column_names.end(), "");
    was_tried = format("loadguard.checksum(ROW({}, {}))", identity, dropped_columns);
    values = format(
        "loadguard.checksum(ROW({}, t.operation, t.source_row, {}))", identity,
        artefact_column_list(Artefact::Reject, desc, artefact_columns(Artefact::Reject, target, desc), "t."));
}

void forget_old_keys(const Target& target) {
    pg::Query forget(
        format("UPDATE ONLY {} SET _lg_event = _lg_event - 'old_key' - 'link' WHERE _lg_event ? 'old_key'",
               target.artefact_name(Artefact::Reject)));
    as_owner_of(target.relation, [&] { forget.run(); });
}

OpenRejects::OpenRejects(const Job& job)
    : job_(job),
      columns_(artefact_columns(Artefact::Reject, job.target, job.desc)),
      restored_(job.desc.fields()),
      failures_({{"position", INT8OID}, {"reason", TEXTOID}, {"detail", TEXTOID}}),
      reader_(job) {}

bool OpenRejects::were_none() const {
    if (!entries_.empty() || !keys_) return entries_.empty();
    pg::Query any(format("SELECT FROM ONLY {} WHERE resolved_by_load_id IS NULL LIMIT 1",
                         job_.target.artefact_name(Artefact::Reject)));
    bool has_rows = false;
    pg::as_role(job_.desc.owner,
                [&] { has_rows = any.under(job_.snapshot).planned(pg::Planning::ByIndex).has_rows(); });
    return !has_rows;
}

bool OpenRejects::narrow(const Key& key) {
    constexpr int64 kBlocksOfFewRejects = 2, kMostKeys = 4096, kKeysPerBlock = 32;
    const Target& target = job_.target;
    // A rejected key change concerns its old key too.
    if (job_.purpose != Purpose::Load || job_.full || target.can_change_keys()) return false;
    target.require(Artefact::Reject);
    const int64 blocks = count_blocks(target.artefact(Artefact::Reject));
    if (!pg::takes_fast_path(blocks > kBlocksOfFewRejects) || !can_hash_rejects(target, job_.desc, key))
        return false;
    pg::Fields fields;
    for (const int column : key.columns()) {
        fields.push_back(job_.desc.columns[column].without_domain());
        fields.back().name = artefact_column_name(Artefact::Reject, fields.back().name);
    }
    keys_.emplace(fields);
    key_ = key;
    most_keys_ = std::min(kMostKeys, (blocks + 1) * kKeysPerBlock);
    return true;
}

void OpenRejects::note_key(pg::Row row) {
    if (!keys_ || key_.has_null(row)) return;
    if (keys_->size() == most_keys_) return widen();
    Datum values[INDEX_MAX_KEYS];
    bool nulls[INDEX_MAX_KEYS];
    const pg::Row key{values, nulls};
    for (int part = 0; part < count_of(key_.parts); part++) key.take(part, row, key_.parts[part].column);
    keys_->add(key);
}

// With constants, the server needs one scan at most, even if the index is gone.
void OpenRejects::select_of_noted_keys(pg::RowStore& rows) {
    const std::string bucket = reject_bucket_sql(job_.desc, key_);
    // Those of a PSA could belong to any key, and a partial event's key may be readable by now.
    const int64 last_shared = job_.target.keeps_earlier_rejects() ? kKeylessBucket : kRetriedBucket;
    select_into(rows, format("{} IN ({}, {})", bucket, kRetriedBucket, last_shared), pg::Planning::ByIndex);
    rows.for_each([&](pg::Row row) { note_key(row.from(kOpenColumns)); });
    if (!keys_) return rows.clear();

    Strings hashes;
    pg::Query(format("SELECT {} FROM keys", key_hash_sql(job_.desc, key_)))
        .with("keys", *keys_)
        .for_each([&](pg::Row row) {
            const int64 hash = row.as_int64(0);
            if (hash < kRetriedBucket || hash > last_shared) hashes.push_back(std::to_string(hash));
        });
    if (!hashes.empty())
        select_into(rows, format("{} = ANY ('{}'::bigint[])", bucket, "{" + join(hashes) + "}"),
                    pg::Planning::ByIndex);
}

void OpenRejects::select_into(pg::RowStore& rows, const std::string& condition, pg::Planning planning) {
    job_.target.require(Artefact::Reject);
    if (has_no_pages(job_.target.artefact(Artefact::Reject))) return;
    // Cast, because the owner is free to alter the table.
    const Strings values = strings_of(job_.desc.columns, [&](const Column& column) {
        const std::string name = pg::quote_name(artefact_column_name(Artefact::Reject, column.name));
        return format("{}::{}", is_row_column(column.name) ? "NULL" : name,
                      pg::type_sql(column.base_type, -1));
    });
    const std::string sql = format(
        "SELECT ctid, _lg_event::jsonb, operation = 'delete', reject_reason::text, source_row::jsonb, {}"
        " FROM ONLY {} WHERE resolved_by_load_id IS NULL AND {}",
        join(values), job_.target.artefact_name(Artefact::Reject), condition);
    pg::as_role(job_.desc.owner, [&] { pg::Query(sql).under(job_.snapshot).planned(planning).into(rows); });
}

bool OpenRejects::is_retried(Reason reason, bool is_delete) const {
    if (job_.only_blocked_deletes) return is_delete && reason == Reason::ForeignKey;
    if (job_.purpose == Purpose::RetryRejects) return true;
    return job_.purpose == Purpose::Load && !job_.full && relates_rows(reason);
}

void OpenRejects::read(Callback<void(const Event&)> visit) {
    pg::RowStore rows(joined(
        {{"tid", TIDOID}, {"note", JSONBOID}, {"delete", BOOLOID}, {"reason", TEXTOID}, {"row", JSONBOID}},
        job_.desc.fields()));
    if (keys_) select_of_noted_keys(rows);
    if (!keys_) select_into(rows, "true", pg::Planning::Free);

    const pg::Row values = pg::Row::allocate(job_.desc.width());
    rows.for_each([&](pg::Row row) {
        const Reason reason = reason_named(row.as_text(kOpenReason));
        const bool is_retry = is_retried(reason, row.as_bool(kOpenIsDelete));
        values.take_all(row.from(kOpenColumns), job_.desc.width());
        const Origin origin{is_retry ? Origin::Kind::Retry : Origin::Kind::OpenReject, entries_.size()};
        const Event reject = reader_.read(origin, {values, row.from(kOpenNote), row.from(kOpenSourceRow),
                                                   row.as_bool(kOpenIsDelete), reason});
        entries_.push({row.as_tid(kOpenTid), reason, is_retry, is_retry, false,
                       reject.changes_key() ? reject.link() : 0, reader_.line(), reader_.is_incomplete(),
                       reader_.lacked_key()});
        if (job_.purpose == Purpose::RetryRejects) restored_.add(values);
        visit(reject);
    });
    rows.clear();
}

void OpenRejects::for_each_key_change(Callback<void(int64)> visit) const {
    for (int64 position = 0; position < entries_.size(); position++) {
        const Entry entry = entries_.get(position);
        if (entry.key_change != 0 && !entry.closed) visit(entry.key_change);
    }
}

void OpenRejects::set_closed(Origin origin, bool closed, bool has_passed) {
    Entry entry = entries_.get(origin.number);
    entry.closed = closed;
    entry.has_passed = has_passed;
    entry.is_kept = !closed && !job_.forgets_positions;
    entries_.set(origin.number, entry);
}

void OpenRejects::keep_open(Origin origin, const Violation& violation) {
    keep_open(origin);
    // A malformed line whose key nobody has filled in is as it was.
    if (job_.purpose != Purpose::RetryRejects || violation.reason == Reason::Malformed) return;
    const int64 line = entries_.get(origin.number).line;
    failures_.add({Int64GetDatum(origin.number), pg::text_datum(reason_name(violation.reason)),
                   pg::text_datum(with_line(line, job_.catalog.in_users_terms(violation.detail)))});
}

void OpenRejects::collect_tids(bool Entry::*is_chosen, pg::RowStore& tids) {
    for (int64 position = 0; position < entries_.size(); position++) {
        pg::check_for_interrupts();
        const Entry entry = entries_.get(position);
        if (entry.*is_chosen) tids.add({PointerGetDatum(&entry.tid)});
    }
}

void OpenRejects::write() {
    pg::RowStore closed({{"tid", TIDOID}});
    collect_tids(&Entry::closed, closed);
    if (!closed.empty()) close_rows("t.ctid = c.tid", &closed, nullptr);
    if (!closed.empty() && is_held_) mark_tried();
    if (!failures_.empty()) write_failures();
}

void OpenRejects::mark_tried() {
    pg::RowStore tried({{"tid", TIDOID}}), noted({{"reject", UUIDOID}});
    collect_tids(&Entry::has_passed, tried);
    if (tried.empty()) return;
    const RejectMarks marks(job_.target, job_.desc);
    pg::Query query(format("SELECT unnest(ARRAY[{}, {}]) FROM ONLY {} t, tried c WHERE t.ctid = c.tid",
                           marks.was_tried, marks.values, job_.target.artefact_name(Artefact::Reject)));
    query.with("tried", tried).under(job_.snapshot).planned(pg::Planning::ByTupleId);
    pg::as_role(job_.desc.owner, [&] { query.into(noted); });
    job_.catalog.add_closures(job_.load_id, noted);
}

void OpenRejects::close_rows(const std::string& condition, const pg::RowStore* tids,
                             const pg::RowStore* scopes) {
    pg::RowStore kept({{"tid", TIDOID}});
    if (tids == nullptr) collect_tids(&Entry::is_kept, kept);
    const std::string chosen =
        kept.empty() ? condition : condition + " AND NOT EXISTS (SELECT FROM kept k WHERE k.tid = t.ctid)";
    const std::string table = job_.target.artefact_name(Artefact::Reject);
    const std::string sql =
        is_held_ ? format("SELECT {} FROM ONLY {} t{} WHERE {}", reject_identity_sql(job_.target), table,
                          tids != nullptr ? ", closed c" : "", chosen)
                 : format("UPDATE ONLY {} t SET resolved_by_load_id = $1{} WHERE {}", table,
                          tids != nullptr ? " FROM closed c" : "", chosen);
    pg::RowStore noted({{"reject", UUIDOID}});
    pg::as_role(job_.desc.owner, [&] {
        pg::Query query(sql, {job_.load_id});
        if (tids != nullptr)
            query.with("closed", *tids).under(job_.snapshot).planned(pg::Planning::ByTupleId);
        if (scopes != nullptr) query.with("scopes", *scopes);
        if (!kept.empty()) query.with("kept", kept);
        yielding(job_, job_.target.artefact(Artefact::Reject), [&] { query.into(noted); });
    });
    job_.catalog.add_closures(job_.load_id, noted);
}

void OpenRejects::write_failures() {
    const int width = job_.desc.width();
    pg::Fields fields = job_.desc.fields();
    append(fields, {{"_lg_tid", TIDOID},
                    {"_lg_reason", TEXTOID},
                    {"_lg_detail", TEXTOID},
                    {"_lg_number", INT8OID},
                    {"_lg_incomplete", BOOLOID}});
    pg::RowStore failed(fields);
    const pg::Row row = pg::Row::allocate(count_of(fields));
    failures_.drain_by(0, [&](pg::Row failure) {
        const Entry entry = entries_.get(failure.as_int64(0));
        row.take_all(restored_.at(failure.as_int64(0)), width);
        row.from(width).take_all(failure, 3);
        row.set(width, PointerGetDatum(&entry.tid));
        row.set_int64(width + 3, job_.catalog.first_event_number() + failed.size());
        row.set(width + 4, BoolGetDatum(entry.is_incomplete));
        failed.add(row);
    });

    pg::Query query(is_held_ ? hold_failures_sql() : update_failures_sql(), {job_.load_id});
    query.with("failed", failed).under(job_.snapshot).planned(pg::Planning::ByTupleId);
    pg::as_role(job_.desc.owner,
                [&] { yielding(job_, job_.target.artefact(Artefact::Reject), [&] { query.run(); }); });
}

// Values that convert by now are filled in, as only a conversion reject is read from source_row again.
std::string OpenRejects::filled_in_sql() const {
    return join(strings_of(job_.desc.names(columns_), [](const std::string& name) {
        const std::string stored = pg::quote_name(artefact_column_name(Artefact::Reject, name));
        return format("CASE WHEN t.{} IS DISTINCT FROM NULL OR f._lg_incomplete THEN t.{} ELSE f.{} END",
                      stored, stored, pg::quote_name(name));
    }));
}

std::string OpenRejects::update_failures_sql() const {
    return format(
        "UPDATE ONLY {} t SET ({}, reject_reason, reject_detail) = ({}, f._lg_reason, f._lg_detail) FROM "
        "failed f WHERE t.ctid = f._lg_tid",
        job_.target.artefact_name(Artefact::Reject),
        artefact_column_list(Artefact::Reject, job_.desc, columns_), filled_in_sql());
}

// A closed copy of each, for reading, from which approve updates the open one.
std::string OpenRejects::hold_failures_sql() const {
    const std::string table = job_.target.artefact_name(Artefact::Reject);
    const std::string copied =
        format("operation, source_row{}", job_.catalog.is_shard() ? format(", {}", kShardKeyColumn) : "");
    return format(
        "INSERT INTO {} ({}, {}, reject_reason, reject_detail, _lg_number, load_id, resolved_by_load_id, "
        "_lg_event)"
        " SELECT {}, {}, f._lg_reason, f._lg_detail, f._lg_number, $1, $1, jsonb_build_object('retry_of', {})"
        " FROM failed f, ONLY {} t WHERE t.ctid = f._lg_tid",
        table, artefact_column_list(Artefact::Reject, job_.desc, columns_), copied, filled_in_sql(),
        job_.catalog.is_shard() ? format("t.operation, t.source_row, t.{}", kShardKeyColumn)
                                : "t.operation, t.source_row",
        reject_identity_sql(job_.target), table);
}

void OpenRejects::close_where(const std::string& condition, const pg::RowStore* scopes) {
    if (job_.target.artefact(Artefact::Reject) != InvalidOid &&
        has_no_pages(job_.target.artefact(Artefact::Reject)))
        return;
    close_rows(format("t.resolved_by_load_id IS NULL AND t.load_id <> $1 AND ({})", condition), nullptr,
               scopes);
}

}  // namespace loadguard
