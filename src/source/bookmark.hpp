// What loadguard.bookmark() answers while its own target's source is being read.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

// Runs the action with that answer for the target. Returns whether anything asked.
bool with_bookmark(Oid target, TimestampTz bookmark, Action action);

// For as long as it lives, notes the bookmarks of other tables that the target's sources ask for. That is
// most likely a slip, as in a view copied from another target's.
class OtherBookmarks {
public:
    explicit OtherBookmarks(Oid target) : target_(target), innermost_(current, this) {}

    // For when the source is not being read: notes those that it, or a view under it, names as constants.
    void search(Oid source);
    static void note(Oid reader, Oid asked);
    // One for each table.
    std::vector<Error> warnings() const;

private:
    static inline OtherBookmarks* current = nullptr;

    Oid target_;
    std::vector<Oid> tables_, searched_;
    Override<OtherBookmarks*> innermost_;
};

}  // namespace loadguard
