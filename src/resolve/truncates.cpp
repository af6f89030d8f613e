#include "resolve/truncates.hpp"

namespace loadguard {
namespace {

// A PSA needs every truncate of a load, and they are kept in memory.
constexpr size_t kMostTruncates = 10000;

}  // namespace

Truncates::Truncates(const Job& job, Feed& feed, EventOrder& order, Tombstones& tombstones)
    : job_(job), feed_(feed), order_(order), tombstones_(tombstones) {
    if (job.forgets_positions || job.prepared != nullptr) return;
    tombstones.for_each_truncate([&](Event stored) {
        const pg::Row row = pg::Row::allocate(feed.width());
        row.take_all(std::exchange(stored.row, row), job.desc.width());
        if (!remembered_ || against_remembered(stored) == Age::Newer) remembered_ = copy_of(stored);
    });
}

// With its position, and for a PSA the other control columns that the landing gave it.
Event Truncates::copy_of(const Event& truncate) {
    Event copy{{}, truncate.origin, EventKind::Truncate, truncate.arrived_at};
    pg::in_context(context_, [&] {
        const pg::Row row = pg::Row::allocate(feed_.width());
        for (int field = 0; field < feed_.width(); field++) {
            if (contains(order_.columns(), field) ||
                (job_.target.is_psa && is_control_column(feed_.fields()[field].name)))
                row.take(field, truncate.row, field);
        }
        if (description_ == nullptr) description_ = pg::describe(feed_.fields());
        copy.row = pg::Row::allocate(feed_.width());
        pg::call(pg::copy_values, copy.row, row, description_);
    });
    return copy;
}

std::optional<Violation> Truncates::violation_of(const Event& truncate) const {
    if (truncate.origin.kind == Origin::Kind::Retry && !order_.is_stored())
        return Violation{Reason::Existence,
                         "nothing stored says which rows came before this truncate: use resync"};
    const bool lacks_position = any_of(order_.columns(), [&](int field) {
        return truncate.row.nulls[field] && (truncate.origin.kind != Origin::Kind::Retry ||
                                             contains(feed_.order(), field) || !job_.target.is_psa);
    });
    if (!lacks_position) return std::nullopt;
    return truncate.flaw ? truncate.flaw : Violation{Reason::Existence, "the position of a truncate is NULL"};
}

void Truncates::add(const Event& truncate, Rejects& rejects, Tally& tally) {
    // Whatever key the row has, the truncate is not that key's.
    for (const int column : feed_.layout().key) truncate.row.set_null(column);
    if (const std::optional<Violation> violation = violation_of(truncate))
        return rejects.add(truncate, *violation);
    if (job_.is_staged(truncate.origin)) tally.unchanged++;
    if (truncate.origin.kind == Origin::Kind::Source) feed_.accept(truncate.row);
    if (job_.target.is_psa) {
        if (all_.size() == kMostTruncates) {
            throw Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                        format("a load of {} can take at most {} truncates", job_.desc.name, kMostTruncates))
                .with_hint("Check the option operations, or load the landing in parts.");
        }
        return all_.push_back(copy_of(truncate));
    }
    if (!all_.empty() && order_.against(truncate, all_[0]) != Age::Newer) return;
    if (!latest_row_) pg::in_context(context_, [&] { latest_row_.emplace(pg::describe(feed_.fields())); });
    latest_row_->keep(truncate.row);
    all_ = {{latest_row_->row(), truncate.origin, EventKind::Truncate, truncate.arrived_at}};
}

void Truncates::finish(Tally& tally) {
    const auto is_before = [&](const Event& left, const Event& right) {
        return order_.against(left, right) == Age::Older;
    };
    const auto is_known = [&](const Event& truncate) {
        const Age age = against_remembered(truncate);
        return age == Age::Older || (age == Age::Tied && order_.is_stored());
    };
    std::stable_sort(all_.begin(), all_.end(), is_before);
    first_new_ = std::partition_point(all_.begin(), all_.end(), is_known) - all_.begin();
    is_latest_new_ = first_new_ < all_.size();
    if (is_latest_new_) tombstones_.replace(copy_of(all_.back()));
    if (is_latest_new_ && contains(job_.target.payload_table, '*')) {
        tally.warnings.push_back(
            Error(ERRCODE_WARNING, format("a truncate of one of the tables {} has emptied all of {}",
                                          job_.target.payload_table, job_.desc.name))
                .with_hint(
                    "Nothing says which rows were that table's. Unless all were truncated, run resync."));
    }
    if (remembered_) all_.insert(all_.begin() + static_cast<int64>(first_new_++), *remembered_);
    const bool is_ordered = !feed_.order().empty() || any_of(order_.columns(), [&](int column) {
        return contains(feed_.supplied(), column);
    });
    if (!is_latest_new_ || tally.staged == 1 || is_ordered) return;
    tally.warnings.push_back(
        Error(ERRCODE_WARNING,
              format("without order_by, the other events of this load of {} count as later than "
                     "its truncate",
                     job_.desc.name))
            .with_hint(
                format("Say what orders them with {}.", job_.target.register_call("order_by => ..."))));
}

size_t Truncates::first_from(const Event& event) {
    const auto is_before = [&](const Event& truncate) {
        return order_.against(truncate, event) == Age::Older;
    };
    return std::partition_point(all_.begin(), all_.end(), is_before) - all_.begin();
}

Age Truncates::against_remembered(const Event& event) {
    if (!remembered_) return Age::Newer;
    return order_.against_stored(
        event, {EventKind::Truncate, order_.is_stored_in_part(), remembered_->arrived_at}, remembered_->row);
}

bool Truncates::is_before_remembered(const Event& event) { return against_remembered(event) == Age::Older; }

bool Truncates::is_before_new(const Event& event) {
    return is_latest_new_ && order_.against(event, all_.back()) == Age::Older;
}

}  // namespace loadguard
