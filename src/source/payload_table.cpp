#include "source/payload_table.hpp"

namespace loadguard {
namespace {

// Events have names unquoted, but people quote a name that has capitals.
std::string table_pattern(const std::string& option) {
    std::string pattern;
    for (size_t i = 0; i < option.size(); i++) {
        if (option[i] != '"' || option[i + 1] == '"') pattern += option[i];
        if (option[i] == '"' && option[i + 1] == '"') i++;
    }
    return option.empty() ? "*" : pattern;
}

// Of a name that is given by its length and a function from offset to character.
template <typename F>
bool matches_pattern(std::string_view pattern, size_t length, const F& character_at) {
    size_t next = 0, after_star = 0, retry_from = 0;
    for (size_t at = 0; at < length;) {
        if (next < pattern.size() && pattern[next] == '*') {
            after_star = ++next;
            retry_from = at;
        } else if (next < pattern.size() && pattern[next] == character_at(at)) {
            next++;
            at++;
        } else if (after_star == 0) {
            return false;
        } else {
            next = after_star;
            at = ++retry_from;
        }
    }
    return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

}  // namespace

PayloadTable::PayloadTable(const Target& target)
    : format_(payload_format_of(target)), pattern_(table_pattern(target.payload_table)) {}

bool PayloadTable::takes(std::string_view schema, std::string_view table) const {
    if (pattern_ == "*") return true;
    return matches_pattern(pattern_, schema.size() + 1 + table.size(), [&](size_t at) {
        return at < schema.size() ? schema[at] : at == schema.size() ? '.' : table[at - schema.size() - 1];
    });
}

PayloadTable::Owner PayloadTable::owner_of(Datum payload, bool is_null, Oid type) const {
    if (pattern_ == "*") return Owner::This;
    Owner owner = Owner::Nobody;
    if (is_null) return owner;
    const auto look = [&] {
        const Envelope envelope = pg::call([&] { return open_envelope(format_, json_root(payload, type)); });
        if (envelope.names_table()) owner = is_foreign(envelope) ? Owner::Another : Owner::This;
    };
    type == JSONBOID ? look() : void(pg::attempt_on_data(look, &Error::could_be_bad_input));
    return owner;
}

void check_payload_table(const Target& target) {
    const std::string& option = target.payload_table;
    if (option.empty()) return;
    if (payload_format_of(target) == PayloadFormat::Row) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    "payload_table needs payload_format 'wal2json' or 'debezium'")
            .with_hint("Only their events name a table. Filter other rows in a view, and set consume_table.");
    }
    if (option.find_first_of(".*") != std::string::npos && option.front() != '.' && option.back() != '.')
        return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for payload_table: \"{}\"", option))
        .with_hint("Give the schema and the table as the events name them, such as 'public.orders'.");
}

bool tables_overlap(const std::string& left, const std::string& right) {
    std::string one = table_pattern(left), other = table_pattern(right);
    if (!contains(one, '*')) std::swap(one, other);
    if (!contains(other, '*'))
        return matches_pattern(one, other.size(), [&](size_t at) { return other[at]; });
    // A star of each can take all that the other has between its stars, so only the two ends can differ.
    const auto agree_up_to_star = [](auto a, auto b) {
        for (; *a != '*' && *b != '*'; ++a, ++b) {
            if (*a != *b) return false;
        }
        return true;
    };
    return agree_up_to_star(one.begin(), other.begin()) && agree_up_to_star(one.rbegin(), other.rbegin());
}

}  // namespace loadguard
