// Following the drop of a target, one of its columns, or an artefact.
#pragma once

namespace loadguard {

// For the sql_drop event.
void follow_drops();

}  // namespace loadguard
