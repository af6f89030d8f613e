#include "store/batch.hpp"

#include "source/unpacked_source.hpp"

namespace loadguard {
namespace {

pg::Fields appended_fields(pg::Fields fields) {
    append(fields, {{"_lg_is_new", BOOLOID}, {"_lg_is_delete", BOOLOID}});
    return fields;
}

ColumnSet with_indicator(ColumnSet columns, const PsaDesc& psa) {
    columns.add(psa.indicator);
    return columns;
}

// The record order without the derived columns at its end.
Positions own_position(const PsaDesc& psa) {
    Positions order = psa.record_order;
    if (psa.is_in_arrival_order()) return order;
    const bool both_derived = order.front() != psa.timestamp && order.back() == psa.record_id;
    order.resize(order.size() - (both_derived ? 2 : 1));
    return order;
}

void require_registered_order(const Job& job) {
    const TableDesc landing = unpacked_source(job.target, job.desc, *job.source);
    SourceColumns columns = match_source(job.target, job.desc, landing);
    // No registration has seen a file's columns, and any JSON line may have this one.
    const int source_timestamp = find_matching(job.desc, kSourceTimestamp);
    if (is_file(landing) && source_timestamp != kNoColumn &&
        !contains(job.target.record_order, job.desc.columns[source_timestamp].name))
        columns.of_target[source_timestamp] = kNoColumn;
    if (record_order_for(job.target, job.desc, columns) == job.target.record_order) return;
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format("{} does not order its records as the landing that {} was registered with",
                       job.source->name, job.desc.name))
        .with_hint(format("Give it the same timestamp and record id columns, or adopt its order with {}.",
                          job.target.register_call("")));
}

}  // namespace

Batch::Batch(const Job& job, const PsaDesc& psa, const Key& timeline)
    : psa(psa),
      feed(job),
      supplied(feed.supplied()),
      rejects(job, with_indicator(supplied, psa)),
      tombstones(job, timeline.prefix(count_of(psa.key)), {}),
      position(own_position(psa)),
      sequence(feed.order()),
      has_own_positions(job.source == nullptr || supplied.has(psa.timestamp) ||
                        (!psa.is_in_arrival_order() && !job.full)),
      appended(appended_fields(feed.fields())),
      written(supplied),
      own(job, feed.supplied()) {
    if (job.source != nullptr) require_registered_order(job);
    if (sequence.empty() && supplied.has(psa.source_timestamp)) sequence = {psa.source_timestamp};
    if (job.source == nullptr && job.prepared == nullptr) order_retries(job);
    if (retries_by_sequence) {
        position = joined(Positions{psa.timestamp}, sequence);
    } else if (!has_own_positions) {
        position = {psa.timestamp};
        append(position, supplied.has(psa.record_id) ? Positions{psa.record_id} : sequence);
    } else if (job.prepared == nullptr) {
        if (job.source != nullptr && psa.is_in_arrival_order() && !supplied.has(psa.record_id))
            position = {psa.timestamp};
        newest.emplace(psa.desc.columns[position[0]].without_domain(), job.previous.progress.newest_record);
    }
    if (job.full && !job.target.scope_columns.empty()) scope.emplace(job);
}

void Batch::order_retries(const Job& job) {
    const auto landed = [&](int column) {
        return contains(job.previous.supplied_columns, psa.desc.columns[column].name);
    };
    if (!psa.is_in_arrival_order() || landed(psa.timestamp) || landed(psa.record_id)) return;
    if (sequence.empty() && landed(psa.source_timestamp)) sequence = {psa.source_timestamp};
    retries_by_sequence = !sequence.empty();
}

void Batch::accept(Origin origin, pg::Row row) {
    if (origin.kind != Origin::Kind::Source) return;
    feed.accept(row);
    if (newest) newest->note(row, position[0]);
    if (scope) scope->note(row);
}

Positions Batch::compared_columns(const ColumnSet& given) const {
    Positions columns;
    std::copy_if(psa.tracked.begin(), psa.tracked.end(), std::back_inserter(columns),
                 [&](int column) { return given.has(column); });
    return columns;
}

}  // namespace loadguard
