// One pass stores a hash of each value that could be part of a key. Each possible key is then tried on those.
// A collision can only hide a key, never invent one.
#include "commands/suggested_key.hpp"

#include <unordered_set>

#include "checksum/bytes.hpp"

extern "C" {
#include "utils/numeric.h"
#include "utils/uuid.h"
}

namespace loadguard {
namespace {

using KeyPositions = std::vector<int>;

// Comfortably what an index entry holds.
constexpr size_t kLongestSuggestedKey = 2000;

bool is_named_as_id(const std::string& name) {
    return name == "id" || (name.size() > 3 && name.substr(name.size() - 3) == "_id");
}

// Amounts and flags come last: they are unique only by chance.
KeyPositions possible_key_columns(const SuggestedTypes& types, const Strings& names) {
    KeyPositions positions;
    for (int i = 0; i < count_of(types.columns); i++) {
        if (!types.columns[i].has_blanks && types.columns[i].longest <= kLongestSuggestedKey)
            positions.push_back(i);
    }
    const auto rank = [&](int i) {
        if (names[i] == "id") return 0;
        return types.columns[i].type == NUMERICOID || types.columns[i].type == BOOLOID ? 2 : 1;
    };
    std::stable_sort(positions.begin(), positions.end(), [&](int a, int b) { return rank(a) < rank(b); });
    positions.resize(std::min<size_t>(positions.size(), INDEX_MAX_KEYS));
    return positions;
}

// Equal values, such as 1.0 and 1.00, hash alike.
class ValueHasher {
public:
    ValueHasher(Oid type, const TextOptions& options) : type_(type) {
        if (type != TEXTOID)
            parser_.emplace(type, -1, options, ParserRules{Spelling::People, EpochUnit::Unset, false});
    }

    // Call inside a gate.
    uint64 hash(std::string_view text) {
        if (!parser_) return hash_bytes128(text, 0).low;
        const Datum value = parser_->parse(text).value();
        if (type_ == NUMERICOID) return hash_bytes128(numeric_normalize(DatumGetNumeric(value)), 0).low;
        return type_ == UUIDOID ? hash_bytes128({DatumGetPointer(value), UUID_LEN}, 0).low : value;
    }

private:
    Oid type_;
    std::optional<TextParser> parser_;
};

class KeyTrial {
public:
    KeyTrial(FileReader& file, const SuggestedTypes& types, const KeyPositions& columns)
        : columns_(columns), hashes_(pg::Fields(columns.size(), {"hash", INT8OID})) {
        std::vector<ValueHasher> hashers;
        hashers.reserve(columns.size());
        for (const int column : columns) hashers.emplace_back(types.columns[column].type, types.options);
        const pg::Row row = pg::Row::allocate(count_of(columns));
        MemoryContext record_context = pg::new_context();
        file.for_each([&](const FileRecord& record) {
            if (record.problem != nullptr) return;
            const auto hash_all = [&] {
                for (int i = 0; i < count_of(columns); i++)
                    row.set_int64(i, hashers[i].hash(record.fields[columns[i]]));
            };
            pg::in_context(record_context, [&] { pg::call(hash_all); });
            MemoryContextReset(record_context);
            hashes_.add(row);
        });
    }

    bool is_unique(const KeyPositions& key) {
        KeyPositions stored;
        for (const int column : key)
            stored.push_back(std::find(columns_.begin(), columns_.end(), column) - columns_.begin());
        return is_unique_at_top(stored) && is_unique_throughout(stored);
    }

private:
    static uint64 hash_of(pg::Row row, const KeyPositions& stored) {
        uint64 hash = 0;
        for (const int i : stored)
            hash = hash_bytes128({reinterpret_cast<const char*>(&row.values[i]), sizeof(Datum)}, hash).low;
        return hash;
    }

    // Spares most wrong keys the sort.
    bool is_unique_at_top(const KeyPositions& stored) {
        constexpr int64 kTopRows = 10000;
        std::unordered_set<uint64> seen;
        for (int64 i = 0; i < std::min(hashes_.size(), kTopRows); i++) {
            if (!seen.insert(hash_of(hashes_.at(i), stored)).second) return false;
        }
        return true;
    }

    bool is_unique_throughout(const KeyPositions& stored) {
        bool has_repeat = false;
        pg::with_scratch([&] {
            const pg::Field field{"hash", INT8OID};
            pg::RowSorter sorter(pg::describe({field}), {pg::default_order(0, field)}, pg::MemoryUse::Sort);
            const pg::Row entry = pg::Row::allocate(1);
            hashes_.for_each([&](pg::Row row) {
                entry.set_int64(0, hash_of(row, stored));
                sorter.add(entry);
            });
            std::optional<int64> previous;
            sorter.drain([&](pg::Row row) {
                has_repeat |= std::exchange(previous, row.as_int64(0)) == row.as_int64(0);
            });
        });
        return !has_repeat;
    }

    KeyPositions columns_;
    pg::RowStore hashes_;
};

// Files put their key first. So this takes columns from the left until they are unique, and drops the
// needless.
KeyPositions leftmost_key(KeyTrial& trial, const KeyPositions& columns) {
    KeyPositions key;
    do {
        if (key.size() == columns.size()) return {};
        key.push_back(columns[key.size()]);
    } while (!trial.is_unique(key));
    for (int i = count_of(key) - 2; i >= 0; i--) {
        KeyPositions shorter = key;
        shorter.erase(shorter.begin() + i);
        if (trial.is_unique(shorter)) key = std::move(shorter);
    }
    std::sort(key.begin(), key.end());
    return key;
}

}  // namespace

std::vector<int> suggest_key(FileReader& file, const SuggestedTypes& types, const Strings& names) {
    const KeyPositions columns = possible_key_columns(types, names);
    if (columns.empty()) return {};
    KeyTrial trial(file, types, columns);
    for (const int column : columns) {
        if (is_named_as_id(names[column]) && trial.is_unique({column})) return {column};
    }
    KeyPositions key = leftmost_key(trial, columns);
    size_t length = 0;
    for (const int column : key) length += types.columns[column].longest;
    if (length > kLongestSuggestedKey) key.clear();
    return key;
}

}  // namespace loadguard
