// The extension's own locks. They are on objects that the server never locks, rather than advisory locks,
// which a user could take or release.
#pragma once

#include "pg/server.hpp"

namespace loadguard::pg {

// The sub-id of a lock on an object of pg_extension.
enum LockKind : uint16 {
    kGrantLock = 0x4C41,
    kTargetLock = 0x4C47,
    kLandingLock = 0x4C4C,
    kRunningLock = 0x4C52,
    kSourceLock = 0x4C53,
    kWorkLock = 0x4C60,
    kDispatcherLock,
    kPurgerLock,
    kSeatLock,
    kJobLock,
};

}  // namespace loadguard::pg
