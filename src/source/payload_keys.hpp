// Matching the keys of payloads to names, as a source's columns are matched, but once for each key.
#pragma once

#include <unordered_map>

#include "source/matching.hpp"

namespace loadguard {

class PayloadKeys {
public:
    struct Match {
        // An index into the names, or kNoColumn.
        int name = kNoColumn;
        bool is_exact = false;
        // For a key of no name: whether it is one of the ignored.
        bool is_ignored = false;
        // Its entry in column_map, if it has one.
        const MappedName* mapped = nullptr;
        // Whether it is ignored unasked, for having the name of a PSA's control column.
        bool is_control = false;
    };

    // For the keys of a row, to which the target's column_map and former names apply.
    PayloadKeys(const Target& target, Strings names, Strings ignored);
    // For the fields of an envelope.
    explicit PayloadKeys(Strings names) : names_(std::move(names)) {}

    // Throws if the key could be either of two names.
    Match find(std::string_view key) { return look_up(key, MaxHeapAttributeNumber); }
    // Quicker. The place is the key's number in its payload, where the last payload most likely had it too.
    Match find(std::string_view key, size_t place) {
        if (place < last_.size() && last_[place] != nullptr && last_[place]->first == key)
            return last_[place]->second;
        return look_up(key, place);
    }

private:
    using Known = std::unordered_map<std::string, Match>;

    Match look_up(std::string_view key, size_t place);
    Match match(const std::string& key) const;
    Match match_name(const std::string& key) const;

    const Target* target_ = nullptr;
    Strings names_, ignored_, ignored_forms_;
    std::vector<FormerName> former_;
    Known known_;
    size_t known_bytes_ = 0;
    std::vector<const Known::value_type*> last_;
};

}  // namespace loadguard
