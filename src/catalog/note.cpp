#include "catalog/note.hpp"

#include "pg/error.hpp"
#include "pg/startup.hpp"

extern "C" {
#include "utils/guc.h"
}

namespace loadguard {
namespace {

char* note_setting = nullptr;

const AtLibraryLoad define_note([] {
    pg::call(DefineCustomStringVariable, "loadguard.note", "Why loads are run or options are changed.",
             "It is stored with whatever is done while it is set.", &note_setting, "", PGC_USERSET, 0,
             nullptr, nullptr, nullptr);
});

}  // namespace

std::optional<std::string> current_note() {
    if (*note_setting == '\0') return std::nullopt;
    return note_setting;
}

}  // namespace loadguard
