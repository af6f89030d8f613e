#include "citus/readers.hpp"

#include "citus/cluster.hpp"
#include "citus/support.hpp"

extern "C" {
#include "access/xlog.h"
}

namespace loadguard {

void between_loads(const Target& target, Action read) {
    // A standby takes no such lock.
    if (!distribution_of(target.relation) || pg::call(RecoveryInProgress)) return read();
    lock_target(target.relation, ShareLock);
    read();
    unlock_target(target.relation, ShareLock);
}

void read_shards(const Target& target, Task task, const std::string& arguments, pg::RowStore& rows) {
    require_placed(target);
    Cluster(target, Cluster::Use::Read).read(task, arguments, rows);
}

}  // namespace loadguard
