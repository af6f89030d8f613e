// The bytes of a file as they were saved, wherever they are. A load may read them more than once.
#pragma once

#include <memory>

#include "pg/rows.hpp"

namespace loadguard {

// How much is read at a time: little enough to stay in the processor's cache from one stage to the next.
constexpr size_t kChunkBytes = 64 * 1024;

class FileBytes {
public:
    virtual ~FileBytes() = default;

    virtual int64 size() const = 0;
    // Fills the buffer from that offset, or as much of it as the file has. Returns how many bytes that was.
    virtual size_t read(int64 offset, char* buffer, size_t length) = 0;
    // Throws if the file is no longer as it was when it was opened.
    virtual void require_unchanged() {}
};

// The value must outlast the result.
std::unique_ptr<FileBytes> bytes_of_value(Datum bytea);

// Throws unless the current role has the privileges of pg_read_server_files.
void require_server_file_privilege();
// Likewise, and unless it is a regular file. It may be used across transactions, and closes itself.
std::unique_ptr<FileBytes> open_server_file(const std::string& path);

// XXH3's 128 bits, as xxhsum -H2 prints them.
std::string checksum_of(FileBytes& bytes);

}  // namespace loadguard
