// Queueing and cancelling a batch from SQL.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// Whether the current role has the privileges of the one that queued the batch. Throws if there is none.
bool is_own_batch(int64 batch_id);

}  // namespace loadguard
