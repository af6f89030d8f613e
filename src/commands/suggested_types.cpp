// Each column starts with every candidate, a type under one value of its option, and loses those that refuse
// one of its values. An option is then set only if the columns that depend on it agree on one value.
#include "commands/suggested_types.hpp"

#include <deque>
#include <set>

#include "source/rounding.hpp"

namespace loadguard {
namespace {

TextOptions options_for(Oid type, const char* option) {
    TextOptions options;
    (is_date_or_timestamp(type) ? options.date_order : options.decimal_mark) = option;
    return options;
}

struct TypeCandidate {
    TypeCandidate(Oid type, const char* option)
        : type(type),
          option(option),
          options(options_for(type, option)),
          parser(type, -1, options, {Spelling::People, EpochUnit::Unset, true}) {}

    Oid type;
    // The date_order of a date or timestamp, or the decimal_mark of a number.
    std::string option;
    TextOptions options;
    TextParser parser;
};

// Narrowest first. Not smallint: tomorrow's file would outgrow it. A deque, as each parser points to its
// options.
std::deque<TypeCandidate> all_type_candidates() {
    std::deque<TypeCandidate> candidates;
    for (const Oid type : {INT4OID, INT8OID, NUMERICOID}) {
        for (const char* mark : {"", ".", ","}) candidates.emplace_back(type, mark);
    }
    for (const Oid type : {DATEOID, TIMESTAMPOID, TIMESTAMPTZOID}) {
        for (const char* order : {"", "DMY", "MDY", "YMD"}) candidates.emplace_back(type, order);
    }
    for (const Oid type : {BOOLOID, TIMEOID, UUIDOID}) candidates.emplace_back(type, "");
    return candidates;
}

// A postcode's leading zero or a phone number's plus would be lost in a number.
bool looks_like_code(std::string_view value) {
    return value[0] == '+' || (value.size() > 1 && value[0] == '0' && is_digit(value[1]));
}

// Whether the type would keep what the value says, supposing that it takes it.
bool type_suits(const TypeCandidate& candidate, std::string_view value) {
    switch (candidate.type) {
        case INT4OID:
        case INT8OID:
            return !looks_like_code(value) && !contains(value, candidate.option == "," ? ',' : '.');
        case NUMERICOID:
            return !looks_like_code(value);
        case DATEOID:
        case TIMESTAMPOID:
            return !names_time_zone(value);
        case UUIDOID:
            return contains(value, '-');
        default:
            return true;
    }
}

bool is_number_candidate(const TypeCandidate& candidate) {
    return candidate.type == INT4OID || candidate.type == INT8OID || candidate.type == NUMERICOID;
}

bool is_date_candidate(const TypeCandidate& candidate) { return is_date_or_timestamp(candidate.type); }

struct ColumnSurvey {
    // Null where one has been ruled out.
    std::vector<TypeCandidate*> candidates;
    SuggestedColumn column;
    bool has_values = false;
    bool has_digits = false;

    // Call inside a gate. An error leaves the candidate that raised it in `trying`.
    void rule_out(std::string_view value, TypeCandidate**& trying) {
        for (TypeCandidate*& candidate : candidates) {
            if (candidate == nullptr) continue;
            trying = &candidate;
            if (!type_suits(*candidate, value) || candidate->parser.parse(value).problem() != nullptr)
                candidate = nullptr;
        }
    }

    // Words alone, such as Nan or Infinity, make no column of numbers or dates.
    bool allows(const TypeCandidate* candidate) const {
        return candidate != nullptr && has_values && (has_digits || candidate->type == BOOLOID);
    }
};

using ColumnSurveys = std::vector<ColumnSurvey>;

void survey_record(ColumnSurveys& surveys, const std::string_view* fields) {
    for (size_t i = 0; i < surveys.size(); i++) {
        ColumnSurvey& survey = surveys[i];
        const bool is_blank = trim(fields[i]).empty();
        survey.column.has_blanks |= is_blank;
        survey.column.longest = std::max(survey.column.longest, fields[i].size());
        survey.has_values |= !is_blank;
        survey.has_digits = survey.has_digits || any_of(fields[i], is_digit);
    }
    TypeCandidate** trying = nullptr;
    const auto try_all = [&] {
        for (size_t i = 0; i < surveys.size(); i++) {
            if (const std::string_view value = trim(fields[i]); !value.empty())
                surveys[i].rule_out(value, trying);
        }
    };
    while (pg::attempt_on_data([&] { pg::call(try_all); })) *trying = nullptr;
}

// The one value that suits every column of the kind, or else none. Unset suits only where another value does
// too.
std::string agreed_option(const ColumnSurveys& surveys, bool (*is_of_kind)(const TypeCandidate&)) {
    std::set<std::string> agreed;
    for (const ColumnSurvey& survey : surveys) {
        std::set<std::string> suiting;
        for (const TypeCandidate* candidate : survey.candidates) {
            if (survey.allows(candidate) && is_of_kind(*candidate)) suiting.insert(candidate->option);
        }
        if (suiting.empty()) continue;
        if (agreed.empty()) agreed = suiting;
        for (const std::string& option : std::set(agreed)) {
            if (suiting.count(option) == 0) agreed.erase(option);
        }
        if (agreed.empty()) return "";
    }
    return agreed.size() == 1 ? *agreed.begin() : "";
}

Oid narrowest_type(const ColumnSurvey& survey, const TextOptions& options) {
    for (const TypeCandidate* candidate : survey.candidates) {
        if (!survey.allows(candidate)) continue;
        const std::string option = is_number_candidate(*candidate) ? options.decimal_mark
                                   : is_date_candidate(*candidate) ? options.date_order
                                                                   : "";
        if (candidate->option == option) return candidate->type;
    }
    return TEXTOID;
}

}  // namespace

SuggestedTypes suggest_types(FileReader& file) {
    std::deque<TypeCandidate> candidates = all_type_candidates();
    ColumnSurvey fresh;
    for (TypeCandidate& candidate : candidates) fresh.candidates.push_back(&candidate);
    ColumnSurveys surveys(file.columns().size(), fresh);

    SuggestedTypes result;
    MemoryContext record_context = pg::new_context();
    file.for_each([&](const FileRecord& record) {
        if (record.problem != nullptr) {
            if (result.malformed_records++ == 0) result.first_malformed_line = record.line;
            return;
        }
        pg::in_context(record_context, [&] { survey_record(surveys, record.fields); });
        MemoryContextReset(record_context);
    });

    result.options.decimal_mark = agreed_option(surveys, is_number_candidate);
    result.options.date_order = agreed_option(surveys, is_date_candidate);
    for (ColumnSurvey& survey : surveys) {
        survey.column.type = narrowest_type(survey, result.options);
        result.columns.push_back(survey.column);
    }
    return result;
}

}  // namespace loadguard
