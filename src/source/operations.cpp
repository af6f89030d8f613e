#include "source/operations.hpp"

#include "pg/names.hpp"
#include "source/json_reader.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "utils/fmgrprotos.h"
#include "utils/formatting.h"
}

namespace loadguard {
namespace {

constexpr std::pair<std::string_view, EventKind> kMeanings[] = {{"upsert", EventKind::Upsert},
                                                                {"delete", EventKind::Delete},
                                                                {"truncate", EventKind::Truncate},
                                                                {"skip", EventKind::Skip}};

constexpr std::string_view kUpserts[] = {
    "u",      "i",        "c",      "r",        "",       "+i",      "+u",   "insert",   "inserted",
    "update", "updated",  "upsert", "upserted", "create", "created", "read", "snapshot", "update_postimage",
    "modify", "modified", "false",  "f",        "no",     "n",       "off",  "0"};
constexpr std::string_view kDeletes[] = {"d", "delete", "deleted", "remove", "removed", "-d"};
constexpr std::string_view kSkips[] = {"-u", "update_preimage"};

// 1971-01-01 and 9999-01-01. Dates outside them are what sources write for "never".
constexpr Timestamp kFirstRealTime = int64{-10592} * USECS_PER_DAY;
constexpr Timestamp kEndOfRealTime = int64{2921575} * USECS_PER_DAY;

std::string folded(std::string_view flag) {
    std::string text(trim(flag));
    if (any_of(text, [](char c) { return IS_HIGHBIT_SET(c); }))
        return pg::call(str_tolower, text.c_str(), text.size(), DEFAULT_COLLATION_OID);
    for (char& c : text) c = static_cast<char>(pg_ascii_tolower(c));
    return text;
}

Error invalid_operations(const std::string& detail) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, "invalid value for operations")
        .with_detail(detail)
        .with_hint(
            R"(Map each value to "upsert", "delete", "truncate" or "skip", as in '{"A": "upsert", "X": "delete"}'.)");
}

EventKind meaning_named(const std::string& flag, const JsonbValue& name) {
    for (const auto& [word, meaning] : kMeanings) {
        if (name.type == jbvString &&
            same_word(word, {name.val.string.val, static_cast<size_t>(name.val.string.len)}))
            return meaning;
    }
    throw invalid_operations(format("\"{}\" is not mapped to an operation.", flag));
}

}  // namespace

Operations::Operations(const Target& target)
    : is_psa_(target.is_psa), day_first_(target.text), month_first_(target.text) {
    if (target.operations.empty()) return;
    const pg::Row json = pg::Row::allocate(1);
    json.set(0, pg::call([&] {
                 return DirectFunctionCall1(jsonb_in, CStringGetDatum(target.operations.c_str()));
             }));
    const JsonMembers members = members_of(json);
    if (members.keys.empty()) throw invalid_operations("It is not a JSON object with at least one key.");
    for (size_t i = 0; i < members.keys.size(); i++) {
        const EventKind meaning = meaning_named(members.keys[i], members.values[i]);
        if (mapped_.try_emplace(folded(members.keys[i]), meaning).first->second != meaning)
            throw invalid_operations(
                format("\"{}\" has two meanings, as letter case does not count.", members.keys[i]));
    }
}

bool Operations::can_truncate() const {
    return any_of(mapped_, [](const auto& entry) { return entry.second == EventKind::Truncate; });
}

EventKind Operations::meaning_of(std::string_view flag) {
    if (is_mapped()) {
        const std::string word = folded(flag);
        auto found = mapped_.find(word);
        // A boolean is read as true or false, but psql shows it as t or f.
        if (found == mapped_.end() && (word == "true" || word == "false")) found = mapped_.find({word[0]});
        return found != mapped_.end() ? found->second : EventKind::UnknownFlag;
    }
    flag = trim(flag);
    if (is_one_of(flag, kUpserts)) return EventKind::Upsert;
    // It could be Debezium's truncate. Only a keyed table has always read it as true.
    if (is_psa_ && same_word(flag, "t")) return EventKind::UnknownFlag;
    if (is_one_of(flag, kDeletes) || means_true(flag)) return EventKind::Delete;
    return is_one_of(flag, kSkips) ? EventKind::Skip : meaning_of_time(flag);
}

// As in a column deleted_at. Whether the day or the month comes first does not matter here.
EventKind Operations::meaning_of_time(std::string_view flag) {
    constexpr std::string_view kNever[] = {"infinity", "-infinity", "0000-00-00", "0000-00-00 00:00:00"};
    if (is_one_of(flag, kNever) || contains(day_first_.null_strings, flag)) return EventKind::Upsert;
    if (flag.size() < 6 || !any_of(flag, is_digit)) return EventKind::UnknownFlag;
    if (to_time_.empty()) {
        if (day_first_.date_order.empty()) day_first_.date_order = "DMY";
        if (month_first_.date_order.empty()) month_first_.date_order = "MDY";
        pg::in_context(context_, [&] {
            for (const TextOptions* options : {&day_first_, &month_first_})
                to_time_.emplace_back(pg::Field{"", TEXTOID}, pg::Field{"", TIMESTAMPOID}, *options);
        });
    }
    for (Converter& converter : to_time_) {
        const Conversion time = converter.convert_safely(pg::text_datum(flag), false);
        if (time.is_null) continue;
        const Timestamp at = DatumGetTimestamp(time.value);
        return at >= kFirstRealTime && at < kEndOfRealTime ? EventKind::Delete : EventKind::Upsert;
    }
    return EventKind::UnknownFlag;
}

Violation Operations::problem_with(const std::string& column, const std::optional<std::string>& flag) const {
    if (!flag && !is_mapped()) return {Reason::Existence, format("column \"{}\" is NULL", column)};
    return {Reason::Conversion,
            conversion_detail(column, flag.value_or("NULL"),
                              is_mapped() ? "is none of the values in operations"
                                          : "is no known operation: say what it means with operations")};
}

}  // namespace loadguard
