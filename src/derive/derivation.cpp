#include "derive/derivation.hpp"

#include "catalog/watch.hpp"
#include "derive/affected_keys.hpp"
#include "pg/moment.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"

extern "C" {
#include "access/xact.h"
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

void watch_all(const Target& target, const derive::ViewPlan& plan, bool waits) {
    if (!plan.always_full.empty()) return;
    for (const derive::Input& input : plan.inputs) {
        if (input.is_tracked()) watch(*input.target, waits);
    }
    watch(target, waits);
}

// The planner takes a page that an index leads to for four times the cost of the next page of a scan. It
// would then scan a whole table for a few thousand keys.
void favouring_indexes(Action action) {
    const Override<double> cost(random_page_cost, std::min(random_page_cost, seq_page_cost / 4));
    action();
}

// The error itself could quote a row that the view hides. If the view raises it, so will the full load.
std::string why_failed(const Error& error) {
    if (error.sqlstate == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
        return "the changed rows are joined to too many others";
    return format("following the changed rows raised SQLSTATE {}", unpack_sql_state(error.sqlstate));
}

}  // namespace

Derivation::Derivation(const Target& target, Oid view, TargetState& state)
    : plan_(std::make_unique<derive::ViewPlan>(target, view)) {
    derive::require_by_keys(target, *plan_);
    watch_all(target, *plan_, false);
    if (!IsolationUsesXactSnapshot()) sum_up_direct_writes();
    std::vector<Oid> tracked;
    for (const derive::Input& input : plan_->inputs) {
        if (input.is_tracked()) tracked.push_back(input.table);
    }
    restart_if_emptied(target.id, tracked, state);
    is_within_write_ = is_within_write(target.relation) || any_of(tracked, is_within_write);
}

Derivation::~Derivation() = default;

void Derivation::prepare(Job& job, bool wants_full) {
    with_formats_of_source(job.target, [&] {
        derive::Survey survey(job.target, *plan_, job.snapshot, is_within_write_);
        positions_ = survey.positions();
        if (wants_full) return;
        why_full_ = survey.compare_with(job.previous.progress.inputs);
        if (why_full_.empty()) find_subset(job, survey);
    });
}

void Derivation::find_subset(Job& job, const derive::Survey& survey) {
    subset_ = std::make_unique<Subset>(job.source->fields());
    const auto fill = [&] { why_full_ = derive::AffectedKeys(job, *plan_, survey).fill(*subset_); };
    const std::optional<Error> error = pg::attempt_on_data(
        [&] { pg::with_scratch([&] { favouring_indexes(fill); }); }, &Error::could_be_bad_input);
    if (error) why_full_ = why_failed(*error);
    if (why_full_.empty()) job.subset = subset_.get();
}

void note_open_rejects(const Job& job, bool has_read_view, std::optional<std::string>& positions) {
    const auto is_own = [&](const derive::Position& position) { return position.table == job.desc.id; };
    std::vector<derive::Position> after = derive::decode_positions(positions);
    const auto own = std::find_if(after.begin(), after.end(), is_own);
    if (own == after.end()) return;
    const auto is_as_noted = [&](const derive::Position& before) {
        return is_own(before) && before.rejects == derive::digest_of_rejected_keys(job.target, job.snapshot);
    };
    // A first load that is approved has none before it.
    const std::optional<std::string>& earlier = job.previous.progress.inputs;
    const bool is_known =
        has_read_view || any_of(derive::decode_positions(earlier ? earlier : positions), is_as_noted);
    SnapshotData with_this_load = pg::with_own_writes(job.snapshot);
    own->rejects = is_known ? derive::digest_of_rejected_keys(job.target, &with_this_load) : "edited";
    positions = derive::encode_positions(after);
}

void set_up_derived(const Target& target) {
    const Oid view = pg::find_relation(target.source);
    if (view == InvalidOid) return;
    pg::with_scratch([&] {
        const derive::ViewPlan plan(target, view);
        derive::require_by_keys(target, plan);
        watch_all(target, plan, true);
        if (!plan.always_full.empty())
            return pg::notice(format("every load of {} will be full, as {}", target.name, plan.always_full));
        for (const derive::Input& input : plan.inputs) {
            if (input.strategy != derive::Strategy::Full) continue;
            pg::notice(format("a change to {} will mean a full load of {}, as {}", input.name, target.name,
                              input.reason));
        }
    });
}

}  // namespace loadguard
