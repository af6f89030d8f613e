// The stages between a file's bytes and its text. Each reads from the one before.
#pragma once

#include "files/file_bytes.hpp"

namespace loadguard {

// A stage throws this only after it has passed on all that comes before the fault, so that its reader knows
// the line. The message is the cause alone.
class UnreadableBytes : public Error {
public:
    explicit UnreadableBytes(Error error) : Error(std::move(error)) {}
};

class ByteStream {
public:
    virtual ~ByteStream() = default;

    // Writes up to kChunkBytes, and returns how many. Only the end gives 0.
    virtual size_t read(char* chunk) = 0;
};

// The bytes, decompressed if they are gzip's. A workbook or another archive is unreadable.
std::unique_ptr<ByteStream> unpack(FileBytes& bytes);

// Valid text in the database's encoding, except that it may hold NULs. An empty encoding is UTF-8.
std::unique_ptr<ByteStream> decode(std::unique_ptr<ByteStream> bytes, const std::string& encoding);

// Throws unless decode() knows it.
void require_known_encoding(const std::string& encoding);

// Whether decode() gives UTF-8. If not, it drops every byte-order mark, for which there is no character.
bool database_takes_utf8();

// Returns whether the UTF-8 text began with one.
inline bool remove_byte_order_mark(std::string_view& text) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    const bool found = text.substr(0, kMark.size()) == kMark;
    if (found) text.remove_prefix(kMark.size());
    return found;
}

}  // namespace loadguard
