#include "pg/fast_paths.hpp"

#include "pg/error.hpp"
#include "pg/startup.hpp"

extern "C" {
#include "utils/guc.h"
}

namespace loadguard::pg {
namespace {

enum FastPaths { kWhereTheyPay, kAlways, kNever };

constexpr config_enum_entry kFastPathChoices[] = {{"auto", kWhereTheyPay, false},
                                                  {"always", kAlways, false},
                                                  {"never", kNever, false},
                                                  {nullptr, 0, false}};

int fast_paths = kWhereTheyPay;

const AtLibraryLoad define_fast_paths([] {
    call(DefineCustomEnumVariable, "loadguard.debug_fast_paths",
         "Forces the shortcuts of loads on or off, for testing.", nullptr, &fast_paths, fast_paths,
         static_cast<const config_enum_entry*>(kFastPathChoices), PGC_USERSET, GUC_NOT_IN_SAMPLE, nullptr,
         nullptr, nullptr);
});

}  // namespace

bool takes_fast_path(bool would_pay) {
    return fast_paths == kWhereTheyPay ? would_pay : fast_paths == kAlways;
}

}  // namespace loadguard::pg
