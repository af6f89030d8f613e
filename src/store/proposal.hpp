// All that comparing a source with its keyed target finds out.
#pragma once

#include "source/feed.hpp"
#include "source/scope.hpp"
#include "store/change_set.hpp"
#include "store/tombstones.hpp"

namespace loadguard {

// 9999-12-31 00:00:00+00, the row_deleted_at of a current row.
constexpr TimestampTz kEndOfTime = int64{2921939} * USECS_PER_DAY;

struct Renewal {
    int64 change;  // kNoChange once the row's delete has taken its place
    RowAddress address;
};

// A key change that is not applied itself, as a later event of its new key makes that change.
struct OvertakenKeyChange {
    int64 link, change;
};

struct Proposal {
    Proposal(const Job& job, const Key& key)
        : terms(job),
          feed(job),
          rejects(job, ColumnSet(feed.supplied())),
          changes(feed.fields(), rejects),
          tombstones(job, key, feed.order_in_target()),
          // Partial events each say which columns they carry.
          written(job.source != nullptr && job.target.has_partial_events() ? Positions{} : feed.supplied()) {
        if (job.full && !job.target.scope_columns.empty()) unchanged_scope.emplace(job);
    }

    void count_unchanged(Origin origin) {
        if (terms.is_staged(origin)) tally.unchanged++;
    }

    // Notes a version that is accepted and needs no write.
    void accept_unchanged(Origin origin, pg::Row row, bool has_scope = true) {
        count_unchanged(origin);
        if (origin.kind != Origin::Kind::Source) return;
        feed.accept(row);
        if (unchanged_scope && has_scope) unchanged_scope->note(row);
    }

    // The scope of the source rows that are accepted so far.
    Scope accepted_scope(const Job& job) {
        return Scope(job, [&](pg::RowCallback note) {
            unchanged_scope->for_each(note);
            changes.for_each_live([&](const Change& change) {
                if (change.origin.kind == Origin::Kind::Source && !change.is_delete()) note(change.row);
            });
        });
    }

    const JobTerms& terms;
    Feed feed;
    Rejects rejects;
    ChangeSet changes;
    Tombstones tombstones;
    // Only for a full load with scope_columns: the scope of the unchanged rows.
    std::optional<Scope> unchanged_scope;

    // The columns that some change gives a value for.
    ColumnSet written;
    // Those of them that some update changes.
    ColumnSet altered;
    // Whether a key that the source lacks is gone. It is not if the source is an empty staging table.
    bool is_whole_extract = false;
    // Whether some key has an older event that would count if its change were bad.
    bool has_older_events = false;
    // Whether such a change could turn out to be bad only when it is written.
    bool may_fail_to_write = false;
    // The updates of rows that a truncate would otherwise delete.
    pg::PagedArray<Renewal> renewals;
    pg::PagedArray<OvertakenKeyChange> overtaken_key_changes;
    // The counts that the change set and the rejects do not keep.
    Tally tally;
};

}  // namespace loadguard
