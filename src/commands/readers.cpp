#include "commands/readers.hpp"

extern "C" {
#include "access/xlog.h"
}

namespace loadguard {

void between_loads(Oid target, Action read) {
    require_privileges(target, ACL_SELECT);
    // A standby takes no such lock.
    if (!is_remote(target) || pg::call(RecoveryInProgress)) return read();
    lock_target(target, ShareLock);
    read();
    unlock_target(target, ShareLock);
}

}  // namespace loadguard
