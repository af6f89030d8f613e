#include "resolve/first_load.hpp"

#include "catalog/guard.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "access/xact.h"
#include "commands/trigger.h"
}

namespace loadguard {

bool FirstLoad::suits(const Job& job, TableReader& table, const Feed& feed) {
    // What a shard has written, it could not hold if the other shards made the load abort.
    if (job.attempt == nullptr) return false;
    const bool can_start_again = !job.excludes_writers && !IsolationUsesXactSnapshot();
    const bool only_inserts = job.purpose == Purpose::Load && job.delete_source == nullptr &&
                              !feed.has_flag() && !job.target.has_partial_events() &&
                              job.target.scope_columns.empty() &&
                              has_no_pages(job.target.artefact(Artefact::Tombstone)) &&
                              (job.full || has_no_pages(job.target.artefact(Artefact::Reject)));
    const bool checks_foreign_keys = SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA;
    return can_start_again && checks_foreign_keys && only_inserts && !job.dry_run && !job.triggers.of_users &&
           job.triggers.deferrable_constraints.empty() && table.known_blocks() <= kBlocksOfSmallTable &&
           table.count() == 0;
}

FirstLoad::FirstLoad(const Job& job, const Key& key, Proposal& proposal)
    : job_(job), key_(key), proposal_(proposal), rows_(proposal.feed.fields()) {}

void FirstLoad::take_batch() {
    job_.attempt->took_shortcut = true;
    Feed& feed = proposal_.feed;
    SourceReader& reader = feed.reader();
    for (int index = 0; index < reader.batch_size(); index++) {
        if (feed.is_unread(index)) continue;
        const pg::Row row = reader.values(index);
        if (!reader.flaws(index).empty())
            throw Error(ERRCODE_DATA_EXCEPTION, reader.flaws(index).front().detail);
        if (key_.has_null(row)) throw Error(ERRCODE_NOT_NULL_VIOLATION, "a key column is NULL");
        rows_.add(row);
        feed.accept(row);
        bytes_ += reader.raw(index)->t_len;
    }
    // Enough to make planning a trifle, and little enough to stay in the processor's cache.
    constexpr size_t kChunkBytes = size_t{2} << 20;
    if (bytes_ >= kChunkBytes) flush();
}

void FirstLoad::flush() {
    const std::string columns = job_.desc.column_list(proposal_.feed.supplied());
    pg::Query insert(
        format("INSERT INTO {} ({}, {}, {}, {}, {}) OVERRIDING SYSTEM VALUE SELECT {}, $1, $1, $2, $3 FROM "
               "new_rows",
               job_.desc.name, columns, kRowInsertedAt, kRowUpdatedAt, kRowDeletedAt, kRowLoadId, columns),
        {pg::Param::instant(job_.instant), pg::Param::instant(kEndOfTime), job_.load_id});
    writing_to(job_.desc.id, [&] { insert.with("new_rows", rows_).run(); });
    proposal_.tally.written_rows.note_writer(job_.desc.id);
    proposal_.tally.staged += rows_.size();
    proposal_.tally.inserted += rows_.size();
    rows_.clear();
    bytes_ = 0;
}

}  // namespace loadguard
