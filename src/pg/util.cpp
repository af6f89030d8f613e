#include "pg/util.hpp"

namespace loadguard {

std::string fill_placeholders(std::string_view pattern, std::initializer_list<std::string> pieces) {
    std::string result;
    for (const std::string& piece : pieces) {
        const size_t placeholder = pattern.find("{}");
        if (placeholder == std::string_view::npos) break;
        result.append(pattern.substr(0, placeholder)).append(piece);
        pattern.remove_prefix(placeholder + 2);
    }
    return result.append(pattern);
}

std::string join(const Strings& parts, std::string_view separator) {
    std::string result;
    for (size_t i = 0; i < parts.size(); i++) {
        if (i > 0) result.append(separator);
        result.append(parts[i]);
    }
    return result;
}

std::string counted(int64 count, std::string_view noun) {
    return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace loadguard
