// Shortcuts that change no result, and the setting by which tests force them on and off.
#pragma once

namespace loadguard::pg {

// Ask only where the shortcut is allowed. The argument is whether it is likely to save time.
bool takes_fast_path(bool would_pay);

}  // namespace loadguard::pg
