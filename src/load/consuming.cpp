#include "load/consuming.hpp"

#include "catalog/held.hpp"
#include "model/yielding.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"
#include "source/matching.hpp"

namespace loadguard {
namespace {

Error not_emptied(Oid table, int64 held_load) {
    return Error(ERRCODE_WARNING, format("{} was not emptied, as it has changed since load {}",
                                         pg::qualified_name(table), held_load))
        .with_hint(
            "The next load reads all that it holds. Remove the approved rows if they are still there.");
}

Error rows_gone(Oid table, int64 held_load, int64 count) {
    return Error(ERRCODE_WARNING, format("{} no longer has {} as load {} read them",
                                         pg::qualified_name(table), counted(count, "row"), held_load))
        .with_hint(
            "They were approved as they were then. If they have been changed, the next load reads them.");
}

}  // namespace

Consumption::Consumption(const Target& target, Oid source) : source_(target, source) {
    // It is held already, unless the options changed while the load waited for its turn.
    lock_shared_landing(target);
}

void Consumption::find_rows(const Job& job) {
    if (source_.is_whole() || rows_) return;
    rows_.emplace([&](RowVersions::Add add) {
        source_.for_each(job.snapshot, ConsumedSource::Checksums::Without,
                         [&](const ConsumedRow& row) { add(row.table, row.version); });
    });
}

void Consumption::consume(const Job& job, Engine& engine) const {
    const Oid table = source_.table();
    if (source_.is_whole()) return engine.consume(table);
    yielding(job, table, [&] { consume_rows(job.target, table, job.snapshot, &rows_.value()); });
}

std::string Consumption::hold(const Job& job, Engine& engine) const {
    // A full extract is consumed whole or not at all, so its digest is enough.
    return (job.full && source_.is_whole() ? engine.digest_of(source_.table()) : engine.keep_rows(source_))
        .text();
}

void checksum_rows_read(const Job& job, pg::RowStore& rows) {
    Feed(job).query_source("SELECT loadguard.checksum(ROW(s.*)), false",
                           [&](pg::Query& query) { query.into(rows); });
}

void hold_polled_rows(const Job& job) {
    if (job.full || job.dry_run || job.source == nullptr || job.file != nullptr ||
        pg::catalog("SELECT FROM loadguard.registry WHERE target_id = $1 AND load_every IS NOT NULL",
                    {job.target.id}) == 0)
        return;
    pg::RowStore rows(source_row_fields());
    checksum_rows_read(job, rows);
    write_source_rows(job.load_id, rows);
}

std::optional<Error> consume_held_rows(const Job& job, Engine& engine, int64 held_load, bool was_full,
                                       const std::string& digest) {
    const std::string name = job.target.source_name();
    if (pg::find_relation(name) == InvalidOid) return std::nullopt;
    const ConsumedSource source(job.target, lock_source(job.target, name, "source"));
    if (const std::optional<Unmatched> unmatched = engine.consume_kept(source, held_load, was_full)) {
        if (was_full && unmatched->any()) return not_emptied(source.table(), held_load);
        if (unmatched->gone > 0) return rows_gone(source.table(), held_load, unmatched->gone);
        return std::nullopt;
    }
    // A full extract, or a change that 0.1.0 held.
    if (!source.is_whole() || engine.digest_of(source.table()).text() != digest)
        return not_emptied(source.table(), held_load);
    engine.consume(source.table());
    return std::nullopt;
}

}  // namespace loadguard
