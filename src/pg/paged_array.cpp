#include "pg/paged_array.hpp"

namespace loadguard::pg {
namespace {

void seek(BufFile* file, int64 block) {
    if (call(BufFileSeekBlock, file, block) != 0)
        throw Error(ERRCODE_IO_ERROR, "could not seek in temporary file");
}

}  // namespace

PageCache::PageCache()
    : resident_limit_(memory_for(MemoryUse::Store) / BLCKSZ),
      context_(CurrentMemoryContext),
      owner_(CurrentResourceOwner) {}

char* PageCache::fetch(size_t number) {
    if (number >= pages_.size()) pages_.resize(number + 1);
    char* bytes = resident_.size() < resident_limit_
                      ? static_cast<char*>(call(MemoryContextAlloc, context_, BLCKSZ))
                      : evict_oldest();
    if (pages_[number].file_block < 0) {
        memset(bytes, 0, BLCKSZ);
    } else {
        seek(file_, pages_[number].file_block);
        if (call(BufFileRead, file_, bytes, BLCKSZ) != BLCKSZ) {
            throw Error(ERRCODE_IO_ERROR, "could not read from temporary file");
        }
    }
    resident_.push_back(number);
    return pages_[number].bytes = bytes;
}

char* PageCache::evict_oldest() {
    if (file_ == nullptr) {
        const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
        in_context(context_, [&] { file_ = call(BufFileCreateTemp, false); });
    }
    Page& oldest = pages_[resident_.front()];
    if (oldest.file_block < 0) oldest.file_block = file_blocks_++;
    seek(file_, oldest.file_block);
    in_context(context_, [&] { call(BufFileWrite, file_, oldest.bytes, BLCKSZ); });
    resident_.pop_front();
    return std::exchange(oldest.bytes, nullptr);
}

}  // namespace loadguard::pg
