#include "resolve/intake.hpp"

#include "validate/row_checker.hpp"

namespace loadguard {

std::optional<std::string> flaws_in(const Flaws& flaws, Callback<bool(int)> matters) {
    Strings details;
    for (const Flaw& flaw : flaws) {
        if (matters(flaw.column) && !contains(details, flaw.detail)) details.push_back(flaw.detail);
    }
    return details.empty() ? std::nullopt : std::optional(join(details, "; "));
}

bool hides_identity(const Job& job, const Flaws& flaws) {
    return any_of(flaws, [&](const Flaw& flaw) {
        if (flaw.column >= job.desc.width()) return false;
        const std::string& name = job.desc.columns[flaw.column].name;
        return contains(job.target.key, name) || contains(job.target.scope_columns, name);
    });
}

bool withholds_deletes(const Job& job, const Tally& tally) {
    return !job.force && (tally.extract.hides_identity || job.elsewhere.hides_identity);
}

Error deletes_withheld(const Job& job) {
    return Error(ERRCODE_WARNING,
                 format("no row of {} was deleted for being absent, as a key or scope value did not convert",
                        job.desc.name))
        .with_hint(format("See {}. Correct the source, or load with force => true.",
                          job.target.artefact_name(Artefact::Reject)));
}

bool reject_if_unidentified(const Job& job, const Positions& columns, const Event& event, Rejects& rejects) {
    const std::optional<Violation> missing = missing_value(job.desc, columns, event.row, "key column");
    if (missing && event.origin.kind != Origin::Kind::OpenReject) {
        rejects.add(event, event.flaw ? Violation{Reason::Conversion, *event.flaw} : *missing);
    }
    return missing.has_value();
}

Event widened(const Event& reject, const TableDesc& desc, pg::Row feed_row) {
    feed_row.take_all(reject.row, desc.width());
    Event event = reject;
    event.row = feed_row;
    return event;
}

}  // namespace loadguard
