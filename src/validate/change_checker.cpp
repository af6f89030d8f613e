#include "validate/change_checker.hpp"

#include "validate/executor_rejects.hpp"

namespace loadguard {

ChangeChecker::ChangeChecker(const Job& job, TableReader& table, const Proposal& proposal)
    : job_(job), key_(table.key()), proposal_(proposal), rows_(job.desc, table, proposal.written) {
    for (int column = 0; column < job.desc.width(); column++) {
        if (job.desc.columns[column].identity == ATTRIBUTE_IDENTITY_ALWAYS)
            fixed_identities_.push_back(column);
    }
}

std::optional<Violation> ChangeChecker::check(const Change& change) {
    if (change.operation == Operation::Delete) return std::nullopt;
    if (changes_fixed_identity(change)) {
        return Violation{
            Reason::Check,
            format("{} differs from the stored value, but the column is GENERATED ALWAYS AS IDENTITY",
                   describe_values(job_.desc, fixed_identities_, change.row))};
    }
    return rows_.check(change.row, change.operation == Operation::Insert ? &change.columns : nullptr);
}

bool ChangeChecker::is_mended(const Change& change, pg::Row row) const {
    if (!job_.triggers.before_row || changes_fixed_identity(change)) return false;
    const std::optional<Error> error = rehearse_change(job_, key_, proposal_, change.operation, row);
    // The rules that relate it to other rows are judged later.
    const std::optional<Violation> violation = error ? violation_in(job_, *error) : std::nullopt;
    return !error || (violation && relates_rows(violation->reason));
}

std::optional<Violation> ChangeChecker::check_safely(const Change& change, pg::Row row, bool rehearses) {
    std::optional<Violation> violation;
    if (!rows_.evaluates()) {
        violation = check(change);
    } else if (const auto error = pg::attempt_on_data([&] { violation = check(change); })) {
        violation = rows_.explain(*error);
    }
    if (violation) return is_mended(change, row) ? std::nullopt : violation;
    const std::optional<Error> error =
        rehearses ? rehearse_change(job_, key_, proposal_, change.operation, row) : std::nullopt;
    if (error) violation = violation_in(job_, *error);
    return violation && !relates_rows(violation->reason) ? violation : std::nullopt;
}

}  // namespace loadguard
