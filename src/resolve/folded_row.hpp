// What is known of one key's columns after its versions so far.
#pragma once

#include "resolve/takeovers.hpp"

namespace loadguard {

class FoldedRow {
public:
    // The columns are those that an event can leave to an earlier version.
    FoldedRow(const Job& job, Positions columns);

    const Positions& columns() const { return columns_; }
    // Takes these out of its columns.
    void leave_alone(const Positions& columns);
    bool is_live() const { return is_live_; }

    // For the next key.
    void clear();
    // The key is deleted. If the target still has a row for it, whatever comes next must not keep its values.
    void end(bool outlives_row);
    // The row must last until the next call of this or clear().
    void take_stored(pg::Row row);
    void take(const Event& event);
    // What the event says may or may not hold.
    void doubt(const Event& event);
    // What the event leaves out may come from its old key, which is not yet known.
    void await_takeover(const Event& event);

    // Why the event cannot be filled, if it cannot.
    std::optional<Violation> violation_of(const Event& event);
    // Gives it what it leaves out, and says which columns it then carries.
    void fill(Event& event);
    // Valid until the row changes.
    LastValues last_values();

private:
    enum class State : uint8 {
        Unknown,
        // As in a keyed table's stored row, so that an update need not carry it.
        Stored,
        Known,
        // An event did not mention it, and no earlier version had it. So it has its default.
        Defaulted,
        // Its latest value is in a rejected event, and is bad or in doubt.
        Bad,
        // An event said that it did not change, and no earlier version had it.
        Missing,
    };

    struct Default {
        bool is_fixed;
        std::optional<Violation> failure = std::nullopt;
    };

    void set(int column, State state);
    void set_value(int column, pg::Row from);
    bool takes_default(int column) const;
    const Default& default_of(int column);
    bool fill_default(pg::Row row, int column);

    const Job& job_;
    Positions columns_;
    TupleDesc description_;
    MemoryContext context_ = pg::new_context();
    pg::Row row_;
    std::vector<State> states_;
    std::vector<bool> is_copy_, is_awaited_;
    int64 awaited_link_ = 0;
    bool is_live_ = false, needs_defaults_ = false;

    // Computed when first needed.
    pg::Row defaults_;
    std::vector<std::optional<Default>> default_of_;
};

}  // namespace loadguard
