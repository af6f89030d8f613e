#include "citus/readers.hpp"

#include "citus/cluster.hpp"
#include "citus/support.hpp"

extern "C" {
#include "access/xlog.h"
}

namespace loadguard {

void between_loads(Oid target, Action read) {
    require_privileges(target, ACL_SELECT);
    // A standby takes no such lock.
    if (!distribution_of(target) || pg::call(RecoveryInProgress)) return read();
    lock_target(target, ShareLock);
    read();
    unlock_target(target, ShareLock);
}

void read_shards(const Target& target, Task task, const std::string& arguments, pg::RowStore& rows) {
    require_placed(target);
    Cluster(target, Cluster::Use::Read).read(task, arguments, rows);
}

}  // namespace loadguard
