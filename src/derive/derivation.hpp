// What a load of a derived table does before it compares. If it can, it hands the core a Subset: the view's
// rows and the table's for the keys that may have changed. From there on it is a full load of just those
// keys.
//
//   ViewPlan       reads the view: its inputs, and the lookups that lead from a changed row to the keys
//   Survey         finds each input's loads since the last time, or a change that left no history
//   AffectedKeys   reads the changed rows, follows them to the keys, and evaluates the view for those
#pragma once

#include <memory>

#include "model/job.hpp"

namespace loadguard {
namespace derive {
class Survey;
class ViewPlan;
}  // namespace derive

class Derivation {
public:
    // Before the load opens its table or takes its snapshot. It may take the state's progress back.
    Derivation(const Target& target, Oid view, TargetState& state);
    ~Derivation();

    // Gives the job its subset, unless a full load is wanted or needed.
    void prepare(Job& job, bool wants_full);

    // For the load's Progress.
    const std::string& positions() const { return positions_; }
    // Empty if the load goes by keys, or was asked to be full.
    const std::string& why_full() const { return why_full_; }

private:
    void find_subset(Job& job, const derive::Survey& survey);

    std::unique_ptr<derive::ViewPlan> plan_;
    std::unique_ptr<Subset> subset_;
    std::string positions_, why_full_;
    bool is_within_write_ = false;
};

// After any load of a derived table has written: notes its open rejects in the positions that it leaves. If
// they had been edited before it, only a load of the view makes up for that.
void note_open_rejects(const Job& job, bool has_read_view, std::optional<std::string>& positions);

// For register: watches the table and its inputs, and says which of those need full loads.
void set_up_derived(const Target& target);

}  // namespace loadguard
