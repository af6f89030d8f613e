#include "source/text_parser.hpp"

#include "source/rounding.hpp"

extern "C" {
#include "mb/pg_wchar.h"
#include "utils/datum.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

constexpr std::string_view kWideSpaces[] = {"\u00A0", "\u202F", "\u2009", "\uFEFF"};

bool is_ascii_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

bool has_wide_spaces() { return GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII; }

bool holds_datetimes(Oid type) {
    check_stack_depth();
    type = getBaseType(type);
    if (is_date_or_timestamp(type)) return true;
    for (const Oid inner : {get_element_type(type), get_range_subtype(type), get_multirange_range(type)}) {
        if (inner != InvalidOid) return holds_datetimes(inner);
    }
    if (!type_is_rowtype(type)) return false;
    TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);
    for (int i = 0; i < fields->natts; i++) {
        const FormData_pg_attribute* field = TupleDescAttr(fields, i);
        if (!field->attisdropped && holds_datetimes(field->atttypid)) return true;
    }
    return false;
}

// As a whole element of an array, range or composite.
bool names_a_moving_date(std::string_view text) {
    constexpr std::string_view kWords[] = {"now", "today", "tomorrow", "yesterday"};
    constexpr std::string_view kMarks = "{}[](),\"\\";
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find_first_of(kMarks, start), text.size());
        const std::string_view element = trim(text.substr(start, end - start));
        if (is_one_of(element.substr(0, element.find(' ')), kWords)) return true;
        start = end + 1;
    }
    return false;
}

// Digits, with at most a minus sign and a fraction.
bool is_plain_number(std::string_view text, char decimal_mark) {
    if (!text.empty() && text[0] == '-') text.remove_prefix(1);
    const auto end = std::find_if_not(text.begin(), text.end(), is_digit);
    return end != text.begin() &&
           (end == text.end() || (*end == decimal_mark && std::all_of(end + 1, text.end(), is_digit)));
}

DateOrderOption date_order_of(const std::string& option) {
    if (option.empty()) return DateOrderOption::Unset;
    return option == "DMY"   ? DateOrderOption::DMY
           : option == "MDY" ? DateOrderOption::MDY
                             : DateOrderOption::YMD;
}

Parsed parse_boolean(std::string_view text) {
    constexpr std::string_view kWords[] = {"false", "f", "no", "n", "off", "0"};
    if (is_one_of(text, kWords)) return Parsed::of(BoolGetDatum(false));
    return means_true(text) ? Parsed::of(BoolGetDatum(true))
                            : Parsed::refused("is not true/false, yes/no, on/off or 1/0");
}

}  // namespace

size_t leading_space(std::string_view text) {
    if (text.empty()) return 0;
    if (!IS_HIGHBIT_SET(text.front())) return is_ascii_space(text.front()) ? 1 : 0;
    for (const std::string_view space : kWideSpaces) {
        if (text.substr(0, space.size()) == space && has_wide_spaces()) return space.size();
    }
    return 0;
}

size_t trailing_space(std::string_view text) {
    if (text.empty()) return 0;
    if (!IS_HIGHBIT_SET(text.back())) return is_ascii_space(text.back()) ? 1 : 0;
    for (const std::string_view space : kWideSpaces) {
        const bool ends_so = text.size() >= space.size() && text.substr(text.size() - space.size()) == space;
        if (ends_so && has_wide_spaces()) return space.size();
    }
    return 0;
}

bool means_true(std::string_view text) {
    constexpr std::string_view kWords[] = {"true", "t", "yes", "y", "on", "1"};
    return is_one_of(text, kWords);
}

bool is_text_type(Oid type) {
    char category = '\0';
    bool preferred = false;
    pg::call(get_type_category_preferred, type, &category, &preferred);
    return category == TYPCATEGORY_STRING;
}

TextParser::Kind TextParser::kind_of(Oid type) {
    switch (type) {
        case INT2OID:
        case INT4OID:
        case INT8OID:
        case FLOAT4OID:
        case FLOAT8OID:
        case NUMERICOID:
        case MONEYOID:
            return Kind::Number;
        case DATEOID:
        case TIMESTAMPOID:
        case TIMESTAMPTZOID:
            return Kind::Datetime;
        case BOOLOID:
            return Kind::Boolean;
        case TIMEOID:
        case TIMETZOID:
            return Kind::Time;
        case INTERVALOID:
            return Kind::Interval;
        default:
            return pg::call(holds_datetimes, type) ? Kind::HoldsDatetimes : Kind::Other;
    }
}

TextParser::TextParser(Oid type, int32 typmod, const TextOptions& options, ParserRules rules)
    : kind_(kind_of(type)),
      rules_(rules),
      refuses_nanoseconds_(rules.must_be_exact && (is_temporal_type(scalar_type_of(type)) ||
                                                   type == TSRANGEOID || type == TSTZRANGEOID)),
      type_(type),
      typmod_(typmod),
      decimal_mark_(rules.spelling == Spelling::Server ? '.' : options.decimal_mark[0]),
      date_order_(date_order_of(options.date_order)),
      options_(&options),
      // The server's own money is for money's input function.
      takes_amounts_(kind_ == Kind::Number && !options.currency_symbols.empty() &&
                     (type != MONEYOID || rules.spelling == Spelling::People)),
      input_function_(pg::allocate<FmgrInfo>()) {
    pg::call([&] {
        Oid function = InvalidOid;
        getTypeInputInfo(type, &function, &input_parameter_);
        fmgr_info(function, input_function_);
    });
}

Parsed TextParser::parse(std::string_view text) {
    if (refuses_nanoseconds_ && has_nanoseconds(text)) return Parsed::refused(kFinerThanMicroseconds);
    if (rules_.spelling == Spelling::Server) return parse_output(text);
    text = trim(text);
    if (text.empty() || (!options_->null_strings.empty() && contains(options_->null_strings, text)))
        return {};
    switch (kind_) {
        case Kind::Number:
            if (const std::optional<Parsed> amount = parse_if_amount(text)) return *amount;
            return parse_number(text, decimal_mark_, type_, typmod_);
        case Kind::Datetime:
            return parse_datetime_or_count(text);
        case Kind::Boolean:
            return parse_boolean(text);
        case Kind::Time:
            return parse_time(text, type_, typmod_);
        case Kind::Interval:
            return parse_interval(text);
        case Kind::HoldsDatetimes:
            return names_a_moving_date(text)
                       ? Parsed::refused("holds a date that depends on the day of the load")
                       : parse_holding_datetimes(text);
        default:
            return Parsed::of(input(text));
    }
}

// An amount follows decimal_mark whoever sent it, as no server writes a plain number so.
std::optional<Parsed> TextParser::parse_if_amount(std::string_view text) const {
    if (!takes_amounts_) return std::nullopt;
    return parse_amount(trim(text), options_->currency_symbols, options_->decimal_mark[0], type_, typmod_);
}

// Dates follow the DateStyle of the session that wrote them, which the input functions would only guess at.
Parsed TextParser::parse_output(std::string_view text) {
    if (kind_ == Kind::Datetime) return parse_datetime_or_count(text);
    if (const std::optional<Parsed> amount = parse_if_amount(text)) return *amount;
    return kind_ == Kind::HoldsDatetimes ? parse_holding_datetimes(text) : Parsed::of(input(text));
}

Parsed TextParser::parse_datetime_or_count(std::string_view text) {
    const Parsed date = parse_datetime(text, date_order_, type_, typmod_);
    if (!is_plain_number(text, decimal_mark_ == ',' ? ',' : '.')) return date;
    // Such as 20250304. As a count of anything but seconds, it would be far from any likely time.
    if (date.problem() == nullptr) {
        return rules_.epoch_unit != EpochUnit::Seconds
                   ? date
                   : Parsed::refused("could be a date, or by epoch_unit a count of seconds");
    }
    const Parsed count = parse_number(text, decimal_mark_, NUMERICOID, -1);
    if (count.problem() != nullptr) return count;
    return time_by_option(count.value(), rules_.epoch_unit, rules_.must_be_exact);
}

Datum TextParser::input(std::string_view text) {
    return InputFunctionCall(input_function_, pnstrdup(text.data(), text.size()), input_parameter_, typmod_);
}

// The server takes a comma for a space, and so would read "1,5 hours" as a day and five hours.
Parsed TextParser::parse_interval(std::string_view text) {
    char* plain = pnstrdup(text.data(), text.size());
    for (size_t i = 1; i + 1 < text.size(); i++) {
        if (!is_digit(text[i - 1]) || !is_digit(text[i + 1])) continue;
        const bool is_other_mark = text[i] == (decimal_mark_ == ',' ? '.' : ',');
        if (is_other_mark)
            return Parsed::refused("has a mark in a number that decimal_mark does not make decimal");
        if (text[i] == ',') plain[i] = '.';
    }
    return Parsed::of(input(plain));
}

// The server parses the dates inside an array, range or composite. Where the order matters, two readings
// differ.
Parsed TextParser::parse_holding_datetimes(std::string_view text) {
    const auto read_as = [&](int order) {
        const Override<int> ordered(DateOrder, order);
        return pg::call([&] { return input(text); });
    };
    if (date_order_ == DateOrderOption::DMY) return Parsed::of(read_as(DATEORDER_DMY));
    if (date_order_ == DateOrderOption::YMD) return Parsed::of(read_as(DATEORDER_YMD));
    const Datum month_first = read_as(DATEORDER_MDY);
    if (date_order_ == DateOrderOption::MDY || datumIsEqual(month_first, read_as(DATEORDER_DMY), false, -1)) {
        return Parsed::of(month_first);
    }
    return Parsed::refused("holds a date that could be read in more than one order: set date_order");
}

}  // namespace loadguard
