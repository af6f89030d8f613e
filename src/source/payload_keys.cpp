#include "source/payload_keys.hpp"

namespace loadguard {

PayloadKeys::PayloadKeys(const Target& target, Strings names, Strings ignored)
    : target_(&target),
      names_(std::move(names)),
      ignored_(std::move(ignored)),
      ignored_forms_(strings_of(ignored_, loose_form)),
      former_(target.is_psa ? target.former_names : std::vector<FormerName>{}) {}

PayloadKeys::Match PayloadKeys::look_up(std::string_view key, size_t place) {
    // Keys that are data, such as ids, would otherwise fill the memory.
    constexpr size_t kMostBytes = size_t{1} << 20, kBytesOfEntry = 100;
    if (known_bytes_ > kMostBytes) {
        known_.clear();
        last_.clear();
        known_bytes_ = 0;
    }
    const std::string text(key);
    auto entry = known_.find(text);
    if (entry == known_.end()) {
        entry = known_.emplace(text, match(text)).first;
        known_bytes_ += text.size() + kBytesOfEntry;
    }
    if (place < MaxHeapAttributeNumber) {
        last_.resize(std::max(last_.size(), place + 1));
        last_[place] = &*entry;
    }
    return entry->second;
}

PayloadKeys::Match PayloadKeys::match(const std::string& key) const {
    const MappedName* mapped = target_ != nullptr ? find_mapped_name(*target_, key) : nullptr;
    // An entry for "_notes" must leave the column notes its own key.
    if (mapped == nullptr ||
        (contains(names_, key) && pg_strcasecmp(mapped->source.c_str(), key.c_str()) != 0)) {
        Match match = match_name(key);
        match.is_control = match.is_ignored && is_control_column(key);
        return match;
    }
    const std::string name = mapped_names(*target_, {key})[0];
    if (name.empty()) return {kNoColumn, false, true};
    Match match = match_name(name);
    match.mapped = mapped;
    return match;
}

PayloadKeys::Match PayloadKeys::match_name(const std::string& key) const {
    // A column that no payload feeds keeps its own key from the column with the nearest name.
    if (!key.empty() && !contains(names_, key) && contains(ignored_, key)) return {kNoColumn, false, true};
    const std::vector<int> matches = match_names({key}, names_, former_);
    const int name = static_cast<int>(std::find(matches.begin(), matches.end(), 0) - matches.begin());
    if (name < count_of(names_)) return {name, names_[name] == key};
    const std::string form = loose_form(key);
    return {kNoColumn, false, !form.empty() && contains(ignored_forms_, form)};
}

}  // namespace loadguard
