#include "scheduler/shared_memory.hpp"

extern "C" {
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
}

namespace loadguard {
namespace {

std::vector<SharedArea> areas;
shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

void request_areas() {
    if (next_request_hook != nullptr) next_request_hook();
    for (const SharedArea& area : areas) RequestAddinShmemSpace(area.size());
}

void attach_areas() {
    if (next_startup_hook != nullptr) next_startup_hook();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    for (const SharedArea& area : areas) {
        bool existed = false;
        void* memory = ShmemInitStruct(area.name, area.size(), &existed);
        area.attach(memset(memory, 0, area.size()));
    }
    LWLockRelease(AddinShmemInitLock);
}

}  // namespace

void reserve_shared_area(const SharedArea& area) {
    if (areas.empty()) {
        next_request_hook = std::exchange(shmem_request_hook, request_areas);
        next_startup_hook = std::exchange(shmem_startup_hook, attach_areas);
    }
    areas.push_back(area);
}

}  // namespace loadguard
