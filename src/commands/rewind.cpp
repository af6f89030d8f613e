#include "commands/rewind.hpp"

#include "source/watermark.hpp"

namespace loadguard {
namespace {

// Nothing, which is the beginning, if they can no longer be compared.
std::optional<std::string> earlier_watermark(const Target& target, const std::optional<std::string>& left,
                                             const std::optional<std::string>& right) {
    if (!left || !right) return std::nullopt;
    if (left == right) return left;
    std::optional<std::string> earlier;
    pg::attempt([&] {
        pg::with_scratch([&] {
            const TableDesc desc(target.relation, NoLock);
            const TableDesc source(lock_source(target, target.source_name(), "source"), NoLock);
            earlier = is_earlier(watermark_field(target, desc, source), *left, *right) ? left : right;
        });
    });
    return earlier;
}

}  // namespace

void rewind_to_before(const Target& target, int64 load_id, TargetState& state) {
    TargetState before;
    pg::catalog(
        "SELECT bookmark_before, watermark_before FROM loadguard.loads WHERE load_id = $1 AND target_id = $2",
        {load_id, target.id}, [&](pg::Row row) {
            before.bookmark_at = row.optional_int64(0).value_or(DT_NOBEGIN);
            before.watermark = row.optional_text(1);
        });
    state.bookmark_at = std::min(state.bookmark_at, before.bookmark_at);
    state.watermark = earlier_watermark(target, state.watermark, before.watermark);
    state.newest_record.reset();
    state.snapshot_start = DT_NOBEGIN;
}

}  // namespace loadguard
