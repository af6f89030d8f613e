// The outcome of converting one value.
#pragma once

#include "pg/server.hpp"

namespace loadguard {

// Two words, so that it is returned in registers.
class Parsed {
public:
    Parsed() = default;

    static Parsed of(Datum value, bool is_null = false) {
        return {value, is_null ? State::Null : State::Value};
    }
    static Parsed refused(const char* problem) { return {CStringGetDatum(problem), State::Refused}; }

    Datum value() const { return is_null() ? 0 : datum_; }
    bool is_null() const { return state_ != State::Value; }
    // The rest of a sentence that starts with the value, or nullptr.
    const char* problem() const { return state_ == State::Refused ? DatumGetCString(datum_) : nullptr; }

private:
    enum class State : uint64 { Value, Null, Refused };

    Parsed(Datum datum, State state) : datum_(datum), state_(state) {}

    Datum datum_ = 0;
    State state_ = State::Null;
};

constexpr const char* kFinerThanMicroseconds = "has parts of a microsecond, which no column can hold";

}  // namespace loadguard
