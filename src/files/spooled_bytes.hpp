// Bytes that can be had only once, kept in a temporary file. It outlasts transactions, and removes itself.
#pragma once

#include "files/file_bytes.hpp"

extern "C" {
#include "storage/fd.h"
}

namespace loadguard {

class SpooledBytes final : public FileBytes {
public:
    SpooledBytes();
    SpooledBytes(const SpooledBytes&) = delete;
    SpooledBytes& operator=(const SpooledBytes&) = delete;
    ~SpooledBytes() override;

    void append(std::string_view bytes);

    int64 size() const override { return written_ + static_cast<int64>(pending_.size()); }
    size_t read(int64 offset, char* buffer, size_t length) override;

private:
    void flush();

    File file_;
    int64 written_ = 0;
    std::string pending_;
};

}  // namespace loadguard
