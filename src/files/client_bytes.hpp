// Receiving a file from the client, by the COPY protocol.
#pragma once

#include "files/file_bytes.hpp"

namespace loadguard {

// Only in a COPY FROM STDIN, as psql hangs up if any other statement asks for data.
std::unique_ptr<FileBytes> receive_from_client();

}  // namespace loadguard
