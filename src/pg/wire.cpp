#include "pg/wire.hpp"

extern "C" {
#include "port/pg_bswap.h"
}

namespace loadguard::pg {

std::string_view Wire::read(uint64 length) {
    if (length > unread_.size()) {
        throw Error(ERRCODE_PROTOCOL_VIOLATION, "a message between nodes is cut short")
            .with_hint("Install the same version of pg_loadguard on every node.");
    }
    const std::string_view bytes = unread_.substr(0, length);
    unread_.remove_prefix(length);
    return bytes;
}

void Wire::take(int64& number) {
    uint64 big_endian = pg_hton64(static_cast<uint64>(number));
    if (!is_reading_) {
        written_.append(reinterpret_cast<const char*>(&big_endian), sizeof(big_endian));
        return;
    }
    memcpy(&big_endian, read(sizeof(big_endian)).data(), sizeof(big_endian));
    number = static_cast<int64>(pg_ntoh64(big_endian));
}

void Wire::take(std::string& text) {
    auto length = static_cast<int64>(text.size());
    take(length);
    if (is_reading_) {
        text = read(static_cast<uint64>(length));
    } else {
        written_ += text;
    }
}

}  // namespace loadguard::pg
