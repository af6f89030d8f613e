#include "table/key_locator.hpp"

namespace loadguard {
namespace {

// With four probes, one answer in 400 is then a wrong yes. Past the memory limit, more are.
constexpr int64 kBitsPerKey = 16;

}  // namespace

KeyLocator::KeyLocator(const TableDesc& desc, const Key& key, int partitions, int64 expected_rows)
    : columns_(key.columns()), encoder_(desc.fields()), found_(partitions / 64 + 1) {
    const size_t line_bytes = found_.size() * sizeof(uint64);
    line_count_ = std::min<size_t>(expected_rows * kBitsPerKey / (partitions + 1),
                                   pg::memory_for(pg::MemoryUse::Filter) / line_bytes) +
                  1;
    lines_ = static_cast<uint64*>(pg::allocate_hash_table(CurrentMemoryContext, line_count_ * line_bytes));
}

std::array<uint64*, KeyLocator::kProbes> KeyLocator::lines_of(pg::Row row) {
    Hash128 hash{};
    pg::in_context(row_context_, [&] { hash = encoder_.hash(columns_, row, 0); });
    MemoryContextReset(row_context_);
    std::array<uint64*, kProbes> lines{};
    for (int probe = 0; probe < kProbes; probe++)
        lines[probe] = lines_ + slot_for(hash.high + probe * hash.low, line_count_) * found_.size();
    return lines;
}

void KeyLocator::add(pg::Row row, int partition) {
    for (uint64* line : lines_of(row)) line[partition / 64] |= uint64{1} << (partition % 64);
}

void KeyLocator::look_up(pg::Row row) {
    std::fill(found_.begin(), found_.end(), PG_UINT64_MAX);
    for (const uint64* line : lines_of(row)) {
        for (size_t word = 0; word < found_.size(); word++) found_[word] &= line[word];
    }
}

}  // namespace loadguard
