#include "validate/executor_rejects.hpp"

#include "pg/partition_tree.hpp"
#include "validate/referencing_rows.hpp"

extern "C" {
#include "catalog/namespace.h"
}

namespace loadguard {
namespace {

Oid table_in(const Error& error) {
    if (error.table.empty()) return InvalidOid;
    return pg::call([&] {
        return get_relname_relid(error.table.c_str(), get_namespace_oid(error.schema.c_str(), true));
    });
}

Reason reason_for(int sqlstate) {
    switch (sqlstate) {
        case ERRCODE_NOT_NULL_VIOLATION:
            return Reason::Existence;
        case ERRCODE_UNIQUE_VIOLATION:
        case ERRCODE_EXCLUSION_VIOLATION:
            return Reason::Uniqueness;
        case ERRCODE_FOREIGN_KEY_VIOLATION:
        case ERRCODE_RESTRICT_VIOLATION:
            return Reason::ForeignKey;
        default:
            return Reason::Check;
    }
}

// Runs a statement of some rows in a subtransaction, which is kept only if they pass and `keep` says so.
std::optional<Error> try_rows(const Job& job, const Key& key, const Proposal& proposal, bool keep,
                              Callback<void(Statement&)> fill) {
    const auto write = [&] {
        pg::with_scratch([&] {
            Statement statement(job, key, proposal);
            fill(statement);
            statement.run();
        });
    };
    return keep ? pg::attempt(write) : pg::rehearse(write);
}

class Bisection {
public:
    Bisection(const Job& job, const Key& key, Proposal& proposal)
        : job_(job),
          key_(key),
          proposal_(proposal),
          constraints_(read_uniqueness(job.desc)),
          chunk_(proposal.changes.rows().description()),
          culprits_({{"number", INT8OID}, {"reason", INT8OID}, {"detail", TEXTOID}}) {}

    // In chunks, as a store is slow to read backwards.
    void search(Step step, pg::RowStore& rows) {
        constexpr int64 kChunkRows = 256;
        for (int64 start = 0; start < rows.size(); start += kChunkRows) {
            for (int64 position = start; position < std::min(start + kChunkRows, rows.size()); position++)
                chunk_.add(rows.at(position));
            search_chunk(step, 0, chunk_.size());
            chunk_.clear();
        }
    }

    void reject() {
        ChangeSet& changes = proposal_.changes;
        culprits_.drain_by(0, [&](pg::Row culprit) {
            if (!changes.is_live(culprit.as_int64(0))) return;
            changes.reject(changes.at(culprit.as_int64(0)),
                           {static_cast<Reason>(culprit.as_int64(1)), culprit.as_text(2)});
        });
    }

private:
    void search_chunk(Step step, int64 start, int64 end) {
        const std::optional<Error> error = try_rows(job_, key_, proposal_, true, [&](Statement& statement) {
            for (int64 position = start; position < end; position++) statement.add(step, chunk_.at(position));
        });
        if (!error) return;
        const std::optional<Violation> violation = violation_in(job_, *error);
        if (!violation) throw Error(*error);
        if (end - start > 1) {
            search_chunk(step, start, (start + end) / 2);
            search_chunk(step, (start + end) / 2, end);
        } else if (!may_need_other_rows(*error)) {
            culprits_.add({Int64GetDatum(proposal_.changes.number_of(chunk_.at(start))),
                           Int64GetDatum(static_cast<int64>(violation->reason)),
                           pg::text_datum(violation->detail)});
        }
    }

    // Such a constraint is checked when a statement ends, so a row can fail it just for being written alone.
    bool may_need_other_rows(const Error& error) const {
        return any_of(constraints_,
                      [&](const Uniqueness& rule) {
                          return rule.deferrable && rule.name == error.constraint;
                      }) ||
               any_of(job_.triggers.outgoing, [&](const ForeignKey& key) {
                   return key.parent == key.child && key.name == error.constraint;
               });
    }

    const Job& job_;
    const Key& key_;
    Proposal& proposal_;
    std::vector<Uniqueness> constraints_;
    pg::RowStore chunk_, culprits_;
};

}  // namespace

std::optional<Violation> violation_in(const Job& job, const Error& error) {
    if (!error.is_bad_data()) return std::nullopt;
    const std::string detail =
        error.detail.empty() ? error.message : format("{}: {}", error.message, shorten(error.detail));
    const Oid table = table_in(error);
    const bool may_be_a_triggers = job.triggers.of_users || !job.triggers.incoming.empty();
    if (table == InvalidOid ? !may_be_a_triggers : contains(pg::partition_tree(job.desc.id, NoLock), table)) {
        return Violation{reason_for(error.sqlstate), detail};
    }
    // The server's detail could quote rows of a table that the reject's readers may not see.
    if (referencing_tables(job.triggers).count(table) != 0)
        return Violation{Reason::ForeignKey, error.message};
    return std::nullopt;
}

void reject_culprits(const Job& job, const Key& key, Proposal& proposal, const Statement& failed) {
    Bisection bisection(job, key, proposal);
    const std::optional<Error> error = pg::rehearse([&] {
        for (int index = 0; index < kStepCount; index++) {
            const auto step = static_cast<Step>(index);
            if (pg::RowStore* rows = failed.rows(step)) bisection.search(step, *rows);
        }
    });
    if (error) throw Error(*error);
    bisection.reject();
}

std::optional<Error> rehearse_change(const Job& job, const Key& key, const Proposal& proposal,
                                     Operation operation, pg::Row change) {
    return try_rows(job, key, proposal, false,
                    [&](Statement& statement) { statement.add(step_for(operation), change); });
}

}  // namespace loadguard
