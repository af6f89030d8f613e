#include "files/spooled_bytes.hpp"

extern "C" {
#include "utils/wait_event.h"
}

namespace loadguard {
namespace {

constexpr size_t kSpoolBufferBytes = size_t{256} * 1024;

[[noreturn]] void report_spool_failure(const char* action) {
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s temporary file: %m", action));
    pg_unreachable();
}

}  // namespace

SpooledBytes::SpooledBytes() : file_(pg::call(OpenTemporaryFile, true)) {}

// Closing a temporary file only logs its problems.
SpooledBytes::~SpooledBytes() { FileClose(file_); }

void SpooledBytes::append(std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kSpoolBufferBytes))) {
        pending_ += bytes.substr(0, kSpoolBufferBytes);
        if (pending_.size() >= kSpoolBufferBytes) flush();
    }
}

void SpooledBytes::flush() {
    if (pending_.empty()) return;
    pg::call([&] {
        const int length = static_cast<int>(pending_.size());
        if (FileWrite(file_, pending_.data(), length, written_, WAIT_EVENT_BUFFILE_WRITE) != length)
            report_spool_failure("write to");
    });
    written_ = size();
    pending_.clear();
}

size_t SpooledBytes::read(int64 offset, char* buffer, size_t length) {
    flush();
    const int wanted = static_cast<int>(std::clamp<int64>(written_ - offset, 0, static_cast<int64>(length)));
    pg::call([&] {
        if (wanted > 0 && FileRead(file_, buffer, wanted, offset, WAIT_EVENT_BUFFILE_READ) != wanted)
            report_spool_failure("read from");
    });
    return wanted;
}

}  // namespace loadguard
