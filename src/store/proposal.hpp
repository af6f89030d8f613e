// All that comparing a source with its keyed target finds out.
#pragma once

#include "source/feed.hpp"
#include "source/scope.hpp"
#include "store/change_set.hpp"

namespace loadguard {

// 9999-12-31 00:00:00+00, the row_deleted_at of a current row.
constexpr TimestampTz kEndOfTime = int64{2921939} * USECS_PER_DAY;

struct Proposal {
    explicit Proposal(const Job& job)
        : purpose(job.purpose),
          feed(job),
          rejects(job, ColumnSet(feed.supplied())),
          changes(feed.fields(), rejects),
          written(feed.supplied()) {
        if (job.full && !job.target.scope_columns.empty()) unchanged_scope.emplace(job);
    }

    // Old rejects that are tried again unasked are not among the staged rows.
    void count_unchanged(Origin origin) {
        if (origin.kind == Origin::Kind::Source || purpose == Purpose::RetryRejects) tally.unchanged++;
    }

    // Notes a version that is accepted and needs no write.
    void accept_unchanged(Origin origin, pg::Row row, bool has_scope = true) {
        count_unchanged(origin);
        if (origin.kind != Origin::Kind::Source) return;
        feed.accept(row);
        if (unchanged_scope && has_scope) unchanged_scope->note(row);
    }

    Purpose purpose;
    Feed feed;
    Rejects rejects;
    ChangeSet changes;
    // Only for a full load with scope_columns: the scope of the unchanged rows.
    std::optional<Scope> unchanged_scope;

    // The columns that some change gives a value for.
    ColumnSet written;
    // Those of them that some update changes.
    ColumnSet altered;
    // Whether a key that the source lacks is gone. It is not if the source is an empty staging table.
    bool is_whole_extract = false;
    // The counts that the change set and the rejects do not keep.
    Tally tally;
};

}  // namespace loadguard
