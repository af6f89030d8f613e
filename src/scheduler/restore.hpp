// A restore brings the registry long before the rest, and the launcher may visit in between.
#pragma once

namespace loadguard {

// If so, nothing may be loaded or purged unasked.
bool may_be_half_restored();

}  // namespace loadguard
