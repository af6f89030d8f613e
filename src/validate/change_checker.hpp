// Judging a change of a keyed table by itself, whatever the other rows do.
#pragma once

#include "store/proposal.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {

class ChangeChecker {
public:
    ChangeChecker(const Job& job, TableReader& table, const Proposal& proposal);

    // As RowChecker::check(), which fills in the row and may raise an error.
    std::optional<Violation> check(const Change& change);
    // Whether a BEFORE trigger puts right a change that check() refuses. The row is its row in the change
    // set.
    bool is_mended(const Change& change, pg::Row row) const;
    // Both in one, and with no error raised. If asked to rehearse, it also writes the change and rolls back.
    std::optional<Violation> check_safely(const Change& change, pg::Row row, bool rehearses);

    RowChecker& rows() { return rows_; }

private:
    bool changes_fixed_identity(const Change& change) const {
        return change.operation == Operation::Update && change.columns.has_any(fixed_identities_);
    }

    const Job& job_;
    const Key& key_;
    const Proposal& proposal_;
    RowChecker rows_;
    Positions fixed_identities_;
};

}  // namespace loadguard
