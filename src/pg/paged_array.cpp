#include "pg/paged_array.hpp"

namespace loadguard::pg {
namespace {

void seek(BufFile* file, int64 block) {
    if (call(BufFileSeekBlock, file, block) != 0)
        throw Error(ERRCODE_IO_ERROR, "could not seek in temporary file");
}

}  // namespace

PageCache::PageCache(size_t memory)
    : resident_limit_(memory / BLCKSZ), context_(CurrentMemoryContext), owner_(CurrentResourceOwner) {}

void PageCache::fetch(size_t number) {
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
    pages_[number].bytes = bytes;
}

void PageCache::free() {
    for (const size_t number : std::exchange(resident_, {})) call(pfree, pages_[number].bytes);
    if (file_ != nullptr) call(BufFileClose, std::exchange(file_, nullptr));
    pages_.clear();
    file_blocks_ = 0;
}

char* PageCache::evict_oldest() {
    Page& oldest = pages_[resident_.front()];
    if (oldest.is_dirty) {
        const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
        const Override<MemoryContext> context(CurrentMemoryContext, context_);
        if (file_ == nullptr) file_ = call(BufFileCreateTemp, false);
        if (oldest.file_block < 0) oldest.file_block = file_blocks_++;
        seek(file_, oldest.file_block);
        call(BufFileWrite, file_, oldest.bytes, BLCKSZ);
        oldest.is_dirty = false;
    }
    resident_.pop_front();
    return std::exchange(oldest.bytes, nullptr);
}

}  // namespace loadguard::pg
