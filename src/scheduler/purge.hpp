// Retention: deleting old history, closed rejects, log rows and finished batches.
#pragma once

namespace loadguard {

// For a background process. Commits after each table, and leaves one that is in use for the next time.
void purge_in_background();

}  // namespace loadguard
