// Numbers written as amounts of money: with a currency symbol, or in parentheses when negative.
#include "source/text_parser.hpp"

namespace loadguard {
namespace {

constexpr std::string_view kSigns[] = {"-", "\u2212", "+"};

bool is_mark(char c) { return c == '.' || c == ','; }

// "$.50" is half a dollar, but the point of "Fr.50" or "S/.50" more likely ends an abbreviation.
bool may_be_abbreviation(std::string_view symbol) {
    return symbol.back() != '$' && symbol != "\u00A3" && symbol != "\u20AC";
}

// Takes off what stands around a number, from the outside in, and each thing once at most.
class AmountScanner {
public:
    AmountScanner(std::string_view text, const Strings& symbols) : rest_(text), symbols_(symbols) {
        while (take_parentheses() || take_leading_symbol() || take_trailing_symbol() || take_sign()) {
        }
    }

    bool is_amount() const { return !symbol_.empty() || has_parentheses_; }
    bool is_negative() const { return has_parentheses_ || (!sign_.empty() && sign_ != "+"); }
    std::string_view unsigned_number() const { return rest_; }

    // Or nullptr.
    const char* problem() const {
        if (has_parentheses_ && !sign_.empty()) return "has both a sign and parentheses";
        if (rest_.empty() || (!is_digit(rest_[0]) && !is_mark(rest_[0])))
            return "is not a number with at most one sign and one of currency_symbols";
        if (is_mark(rest_[0]) && rest_.data() == end_of_leading_symbol_ && may_be_abbreviation(symbol_))
            return "has a mark that could belong to its symbol: list the symbol with it in currency_symbols";
        return nullptr;
    }

private:
    bool take_parentheses() {
        if (has_parentheses_ || rest_.size() < 2 || rest_.front() != '(' || rest_.back() != ')') return false;
        rest_ = trim(rest_.substr(1, rest_.size() - 2));
        has_parentheses_ = true;
        return true;
    }

    bool take_leading_symbol() {
        const std::string_view text = sign_.empty() ? rest_ : trim(rest_);
        if (!find_symbol(text, false)) return false;
        end_of_leading_symbol_ = text.data() + symbol_.size();
        rest_ = trim(text.substr(symbol_.size()));
        return true;
    }

    bool take_trailing_symbol() {
        if (!find_symbol(rest_, true)) return false;
        rest_ = trim(rest_.substr(0, rest_.size() - symbol_.size()));
        return true;
    }

    // The longest, so that "US$" is not taken for "$", nor "kr." for "kr".
    bool find_symbol(std::string_view text, bool at_end) {
        if (!symbol_.empty()) return false;
        for (const std::string& symbol : symbols_) {
            if (symbol.size() > symbol_.size() && symbol.size() <= text.size() &&
                text.substr(at_end ? text.size() - symbol.size() : 0, symbol.size()) == symbol)
                symbol_ = symbol;
        }
        return !symbol_.empty();
    }

    bool take_sign() {
        if (!sign_.empty()) return false;
        for (const std::string_view sign : kSigns) {
            if (rest_.substr(0, sign.size()) == sign) sign_ = sign;
        }
        rest_.remove_prefix(sign_.size());
        return !sign_.empty();
    }

    std::string_view rest_;
    const Strings& symbols_;
    std::string_view symbol_, sign_;
    const char* end_of_leading_symbol_ = nullptr;
    bool has_parentheses_ = false;
};

bool could_be_part_of_number(std::string_view symbol) {
    return is_mark(symbol[0]) || symbol.find_first_of("0123456789()") != std::string_view::npos ||
           any_of(kSigns, [&](std::string_view sign) { return symbol.find(sign) != std::string_view::npos; });
}

}  // namespace

std::optional<Parsed> parse_amount(std::string_view text, const Strings& symbols, char decimal_mark, Oid type,
                                   int32 typmod) {
    const AmountScanner amount(text, symbols);
    // A word such as NaN may start or end like a symbol.
    if (!amount.is_amount() || !any_of(text, is_digit)) return std::nullopt;
    if (const char* problem = amount.problem()) return Parsed::refused(problem);
    std::string_view number = amount.unsigned_number();
    if (amount.is_negative()) number = psprintf("-%.*s", static_cast<int>(number.size()), number.data());
    return parse_number(number, decimal_mark, type, typmod);
}

void check_currency_symbols(const Strings& symbols) {
    for (const std::string& symbol : symbols) {
        if (!symbol.empty() && trim(symbol) == symbol && !could_be_part_of_number(symbol)) continue;
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("invalid value for currency_symbols: \"{}\"", symbol))
            .with_hint(
                "Give symbols such as '$', 'EUR' or 'kr.', without digits, signs, parentheses, outer spaces, "
                "or "
                "a point or comma in front.");
    }
}

}  // namespace loadguard
