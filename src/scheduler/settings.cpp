#include "scheduler/settings.hpp"

#include "pg/error.hpp"

extern "C" {
#include "utils/datetime.h"
#include "utils/guc.h"
}

namespace loadguard {
namespace {

int max_workers_setting = 4;
int slot_timeout_setting = 20 * 1000;
int visit_interval_setting = 60 * 1000;
char* log_retention_setting = nullptr;

// Not interval_in(), which raises: the postmaster runs this when it reloads its configuration.
bool is_retention(const char* text) {
    char buffer[256];
    char* fields[MAXDATEFIELDS];
    int types[MAXDATEFIELDS];
    int count = 0, kind = 0;
    pg_itm_in span{};
    const bool is_interval =
        (ParseDateTime(text, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count) == 0 &&
         DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &span) == 0) ||
        DecodeISO8601Interval(const_cast<char*>(text), &kind, &span) == 0;
    return is_interval && kind == DTK_DELTA &&
           std::min<int64>({span.tm_year, span.tm_mon, span.tm_mday, span.tm_usec}) >= 0;
}

bool check_log_retention(char** value, void**, GucSource) {
    if (**value == '\0' || is_retention(*value)) return true;
    GUC_check_errhint("Give an interval that is not negative, such as '90 days', or '' to keep the log.");
    return false;
}

}  // namespace

void define_worker_settings() {
    constexpr int kMostWorkers = 1024;
    pg::call(DefineCustomIntVariable, "loadguard.max_workers",
             "Queued loads that may run at the same time in one database.", nullptr, &max_workers_setting,
             max_workers_setting, 1, kMostWorkers, PGC_SUSET, 0, nullptr, nullptr, nullptr);
    pg::call(DefineCustomIntVariable, "loadguard.slot_timeout",
             "How long queued loads wait for a background worker slot before they fail.", nullptr,
             &slot_timeout_setting, slot_timeout_setting, 1, INT_MAX, PGC_SUSET, GUC_UNIT_MS, nullptr,
             nullptr, nullptr);
    pg::call(DefineCustomIntVariable, "loadguard.visit_interval",
             "How often the launcher visits each database, to purge and to find unattended work.", nullptr,
             &visit_interval_setting, visit_interval_setting, 1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, nullptr,
             nullptr, nullptr);
    pg::call(DefineCustomStringVariable, "loadguard.log_retention",
             "How long loadguard.purge() keeps log and queue rows.", "An interval. Empty means for ever.",
             &log_retention_setting, "", PGC_SUSET, 0, check_log_retention, nullptr, nullptr);
}

int max_workers() { return max_workers_setting; }

int slot_timeout_ms() { return slot_timeout_setting; }

int visit_interval_ms() { return visit_interval_setting; }

std::optional<std::string> log_retention() {
    if (*log_retention_setting == '\0') return std::nullopt;
    return log_retention_setting;
}

}  // namespace loadguard
