// Where a row came from, and why it may be set aside.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

struct Origin {
    enum class Kind : uint8 {
        Source,         // the position is among the source rows kept by Rejects::keep()
        DeleteSource,   // likewise, among those of the delete source
        Absence,        // a key that a full extract lacks
        StillInSource,  // only a sign that the source has the key
        OpenReject,     // only a sign that the key has an open reject, at that position in OpenRejects
        Retry,          // an open reject tried again
    };

    Kind kind;
    int64 position = 0;

    int64 packed() const { return int64{static_cast<uint8>(kind)} << kPositionBits | position; }
    static Origin unpack(int64 packed) {
        return {static_cast<Kind>(packed >> kPositionBits), packed & ((int64{1} << kPositionBits) - 1)};
    }

private:
    static constexpr int kPositionBits = 56;
};

enum class Reason : uint8 { Conversion, Existence, DuplicateKey, Check, Uniqueness, ForeignKey };

inline const char* reason_name(Reason reason) {
    constexpr const char* kNames[] = {"conversion", "existence",  "duplicate_key",
                                      "check",      "uniqueness", "foreign_key"};
    return kNames[static_cast<int>(reason)];
}

struct Violation {
    Reason reason;
    std::string detail;
};

}  // namespace loadguard
