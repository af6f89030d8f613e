#include "upgrade/old_log.hpp"

namespace loadguard {
namespace {

const std::vector<int64>& list_in(const std::map<int64, std::vector<int64>>& lists, int64 load_id) {
    static const std::vector<int64> kNone;
    const auto found = lists.find(load_id);
    return found != lists.end() ? found->second : kNone;
}

}  // namespace

OldLog::OldLog(int64 target_id) {
    std::map<int64, int64> root_of_undo;
    const auto read = [&](pg::Row row) {
        const int64 id = row.as_int64(0);
        const Load& load = loads_[id] = {row.as_int64(1), row.optional_int64(2), row.as_bool(3)};
        if (!load.undoes) return;
        const auto earlier = root_of_undo.find(*load.undoes);
        const int64 root = root_of_undo[id] = earlier != root_of_undo.end() ? earlier->second : *load.undoes;
        chains_[root].push_back(id);
        undos_[*load.undoes].push_back(id);
    };
    pg::catalog(
        "SELECT l.load_id, l.stamped_at, CASE l.action WHEN 'undo' THEN l.of_load_id END,"
        " r.action = 'load' AND r.mode = 'full' AND r.rows_staged > 0 FROM loadguard.loads l"
        " LEFT JOIN loadguard.loads r ON r.load_id = CASE l.action WHEN 'approve' THEN l.of_load_id ELSE "
        "l.load_id END"
        " WHERE l.target_id = $1 AND l.status = 'succeeded' AND l.stamped_at IS NOT NULL ORDER BY "
        "l.stamped_at",
        {target_id}, read);
    pg::catalog("SELECT unnest(undone_loads) FROM loadguard.target_state WHERE target_id = $1", {target_id},
                [&](pg::Row row) { undone_.insert(row.as_int64(0)); });
}

const OldLog::Load* OldLog::find(int64 load_id) const {
    const auto found = loads_.find(load_id);
    return found != loads_.end() ? &found->second : nullptr;
}

const std::vector<int64>& OldLog::undos_of_chain(int64 root) const { return list_in(chains_, root); }

const std::vector<int64>& OldLog::undos_of(int64 load_id) const { return list_in(undos_, load_id); }

Strings OldLog::loads_ever_undone() const {
    return strings_of(undos_, [](const auto& undone) { return std::to_string(undone.first); });
}

}  // namespace loadguard
