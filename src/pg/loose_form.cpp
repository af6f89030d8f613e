#include "pg/loose_form.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "utils/formatting.h"
}

namespace loadguard {
namespace {

// The length of the byte-order mark, no-break space, dash or quotation mark that UTF-8 text starts with, or
// 0.
size_t wide_punctuation_length(std::string_view text) {
    if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII) return 0;
    if (text.substr(0, 2) == "\u00A0") return 2;
    const bool general_punctuation = text.size() >= 3 && text.substr(0, 2) == "\xE2\x80";
    return general_punctuation || text.substr(0, 3) == "\uFEFF" ? 3 : 0;
}

}  // namespace

std::string loose_form(std::string_view name) {
    std::string form;
    bool is_ascii = true;
    for (size_t i = 0; i < name.size(); i++) {
        if (const size_t skipped = wide_punctuation_length(name.substr(i))) {
            i += skipped - 1;
        } else if (IS_HIGHBIT_SET(name[i])) {
            form += name[i];
            is_ascii = false;
        } else if (isalnum(name[i]) != 0) {
            form += static_cast<char>(pg_ascii_tolower(name[i]));
        }
    }
    return is_ascii ? form : pg::call(str_tolower, form.c_str(), form.size(), DEFAULT_COLLATION_OID);
}

}  // namespace loadguard
