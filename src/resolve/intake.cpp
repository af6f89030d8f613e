#include "resolve/intake.hpp"

#include "validate/row_checker.hpp"

namespace loadguard {
namespace {

// A keyed table's delete needs only to say which row, and when.
bool matters(const Job& job, const FeedLayout& layout, EventKind kind, int field) {
    if (job.target.is_psa || (kind != EventKind::Delete && kind != EventKind::Truncate)) return true;
    return contains(layout.order, field) || contains(layout.key, field) || contains(layout.old_key, field);
}

bool says_which_row(const Job& job, int field) {
    if (field >= job.desc.width()) return false;
    const std::string& name = job.desc.columns[field].name;
    return contains(job.target.key, name) || contains(job.target.scope_columns, name);
}

}  // namespace

Event event_of(const Job& job, const Feed& feed, const Reading& reading, Tally& tally) {
    Event event{reading.row, {Origin::Kind::Source}, reading.kind, kArrivesNow, reading.problem};
    if (!reading.cells.empty())
        event.partial = {Cells(std::string_view(reading.cells.letters()).substr(0, job.desc.width()))};
    if (reading.flaws->empty() && reading.kind != EventKind::Unreadable) return event;

    Strings details;
    for (const Flaw& flaw : *reading.flaws) {
        if (matters(job, feed.layout(), reading.kind, flaw.column) && !contains(details, flaw.detail))
            details.push_back(flaw.detail);
        if (says_which_row(job, flaw.column)) tally.extract.hides_identity = true;
    }
    if (reading.kind == EventKind::Unreadable) {
        tally.extract.hides_identity = true;
    } else if (!details.empty()) {
        event.flaw = {Reason::Conversion, join(details, "; ")};
    }
    return event;
}

void skip(Feed& feed, pg::Row row, Tally& tally) {
    tally.unchanged++;
    tally.skipped++;
    feed.accept(row);
}

Violation differing_versions(const Job& job, const Event& event) {
    return {Reason::DuplicateKey,
            format("key {} has differing versions{}",
                   describe_values(job.desc, job.desc.positions_of(job.target.key), event.row),
                   job.target.order_by.empty() ? "" : " that order_by does not settle")};
}

bool withholds_deletes(const Job& job, const Tally& tally) {
    return !job.force && (tally.extract.hides_identity || job.elsewhere.hides_identity);
}

Error deletes_withheld(const Job& job) {
    const char* or_line = job.source != nullptr && is_file(*job.source) ? "a line is malformed or " : "";
    return Error(
               ERRCODE_WARNING,
               format("no row of {} was deleted for being absent, as {}a key or scope value did not convert",
                      job.desc.name, or_line))
        .with_hint(format("See {}. Correct the source, or load with force => true.",
                          job.target.artefact_name(Artefact::Reject)));
}

bool reject_if_unidentified(const Job& job, const Positions& columns, const Event& event, Rejects& rejects) {
    const std::optional<Violation> missing = missing_value(job.desc, columns, event.row, "key column");
    if (missing && event.origin.kind != Origin::Kind::OpenReject) {
        rejects.add(event, event.flaw ? *event.flaw : *missing);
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
