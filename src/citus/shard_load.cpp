#include "citus/shard_load.hpp"

#include <set>

#include "citus/copies.hpp"
#include "commands/held_rows.hpp"
#include "commands/undone_rows.hpp"

extern "C" {
#include "utils/snapmgr.h"
}

namespace loadguard {

ShardLoad::ShardLoad(Shard& shard, const Opening& opening)
    : shard_(shard),
      own_job_(shard, opening),
      job_(own_job_.job()),
      engine_(make_local_engine(job_)),
      stage_(job_.purpose == Purpose::Approve || job_.purpose == Purpose::Undo ? Stage::Unprepared
                                                                               : Stage::Ready) {}

std::string ShardLoad::take_step(Task task, const std::string& arguments) {
    std::string reply;
    pg::call(PushCopiedSnapshot, job_.snapshot);
    own_job_.defaults().lend([&] { reply = dispatch(task, arguments); });
    pg::call(PopActiveSnapshot);
    return reply;
}

std::string ShardLoad::dispatch(Task task, const std::string& arguments) {
    switch (task) {
        case Task::Open:
            rejects_ = own_job_.count_rejects();
            return pg::encode(rejects_);
        case Task::Prepare:
            return pg::encode(prepare(pg::decode<std::string>(arguments)));
        case Task::Propose:
            propose(pg::decode<Pooled>(arguments));
            return shard_report();
        case Task::Validate:
            validate();
            return shard_report();
        case Task::Apply:
            apply();
            return shard_report();
        case Task::Hold:
            hold(pg::decode<std::vector<int64>>(arguments));
            return shard_report();
        case Task::Conclude:
            require_stage({Stage::Applied});
            if (preparation_) engine_->conclude(*preparation_);
            return "";
        case Task::Digest:
            return pg::encode(engine_->digest_of(shard_.shard_of(pg::decode<std::string>(arguments))));
        case Task::Consume:
            engine_->consume(shard_.shard_of(pg::decode<std::string>(arguments)));
            return "";
        case Task::KeepRows:
            return pg::encode(engine_->keep_rows(source_beside(pg::decode<std::string>(arguments))));
        case Task::ConsumeKept: {
            const auto order = pg::decode<KeptRowsOrder>(arguments);
            return pg::encode(engine_->consume_kept(source_beside(order.source), order.held_load, false));
        }
        case Task::EmptyTransit:
            shard_.empty_transit();
            return "";
        case Task::Close:
            close();
            return "";
        default:
            throw Error(ERRCODE_PROTOCOL_VIOLATION, "the task is no step of a load");
    }
}

ConsumedSource ShardLoad::source_beside(const std::string& name) const {
    return {job_.target, shard_.shard_of(name)};
}

void ShardLoad::require_stage(std::initializer_list<Stage> allowed) const {
    if (!contains(allowed, stage_))
        throw Error(ERRCODE_PROTOCOL_VIOLATION, "a step of a load is out of order");
}

Findings ShardLoad::prepare(const std::string& encoded) {
    require_stage({Stage::Unprepared});
    stage_ = Stage::Ready;
    if (job_.purpose == Purpose::Undo) {
        preparation_ = std::make_unique<UndoneRows>(pg::decode<UndoneRows>(encoded));
        return engine_->prepare(*preparation_);
    }
    const auto rows = pg::decode<HeldRows>(encoded);
    if (!shard_.notes().has_held(rows.load_id)) {
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format("{} has been given other shards since load {}", job_.target.name, rows.load_id))
            .with_hint("Load again, and review that.");
    }
    preparation_ = std::make_unique<HeldRows>(rows);
    return engine_->prepare(*preparation_);
}

void ShardLoad::propose(const Pooled& pooled) {
    require_stage({Stage::Ready, Stage::Proposed});
    const Discoveries& anywhere = pooled.discoveries;
    if (stage_ == Stage::Proposed && !(job_.full && would_learn_from(anywhere))) return;
    job_.has_rejects_elsewhere = pooled.has_rejects;
    job_.elsewhere = anywhere.extract;
    told_scope_ = anywhere.scope;
    if (job_.shared_scope != nullptr) {
        const Packer packer(job_.desc.fields());
        job_.shared_scope->accepted_anywhere.clear();
        for (const std::string& value : told_scope_)
            job_.shared_scope->accepted_anywhere.add(packer.unpack(value));
    }
    engine_->propose();
    stage_ = Stage::Proposed;
}

// Whether the proposal could have come out otherwise, had this been known.
bool ShardLoad::would_learn_from(const Discoveries& anywhere) {
    const Discoveries own = discoveries();
    Extract known = own.extract;
    known.add(job_.elsewhere);
    std::set<std::string> scope(own.scope.begin(), own.scope.end());
    scope.insert(told_scope_.begin(), told_scope_.end());

    const Extract& whole = anywhere.extract;
    // A PSA snapshot's time dates its deletes, the keys that return (which meet a later record: their delete)
    // and the absence of a key with an open reject. Whether it is an old one decides which keys and rejects
    // it ends.
    const bool time_matters = engine_->tally().deleted > 0 || known.later_record != DT_NOBEGIN ||
                              rejects_.open > 0 ||
                              known.snapshot_time < job_.previous.progress.snapshot_start;
    const bool time_differs =
        known.snapshot_time != whole.snapshot_time || known.later_record != whole.later_record;
    return (job_.consumes_source && known.has_rows != whole.has_rows) ||
           known.hides_identity != whole.hides_identity || (time_matters && time_differs) ||
           Strings(scope.begin(), scope.end()) != anywhere.scope;
}

void ShardLoad::validate() {
    require_stage({Stage::Proposed});
    own_job_.defaults().receive(shard_);
    engine_->validate();
    stage_ = Stage::Validated;
}

// It is asked again for as long as any shard finds more to reject.
void ShardLoad::apply() {
    require_stage({Stage::Validated, Stage::Applied});
    if (stage_ == Stage::Validated && engine_->apply()) stage_ = Stage::Applied;
}

void ShardLoad::hold(const std::vector<int64>& still_held) {
    require_stage({Stage::Proposed, Stage::Validated});
    shard_.notes().note_held(job_.load_id, still_held);
    engine_->hold();
    stage_ = Stage::Held;
}

void ShardLoad::close() {
    if (stage_ == Stage::Applied) shard_.notes().note_applied(job_, engine_->tally());
    if (shard_.distribution_column().empty()) number_events_alike(job_);
}

Discoveries ShardLoad::discoveries() {
    const Tally tally = engine_->tally();
    Discoveries own{tally.extract, {}};
    own.extract.has_rows = tally.staged > 0;
    if (job_.shared_scope == nullptr) return own;
    const Packer packer(job_.desc.fields());
    std::set<std::string> scope;
    job_.shared_scope->accepted_here.for_each([&](pg::Row row) { scope.insert(packer.pack(row)); });
    own.scope.assign(scope.begin(), scope.end());
    return own;
}

std::string ShardLoad::shard_report() {
    ShardReport shard_report{engine_->tally(), discoveries(), stage_ == Stage::Applied};
    for (Error& warning : shard_report.tally.warnings) warning = shard_.in_users_terms(warning);
    return pg::encode(shard_report);
}

}  // namespace loadguard
