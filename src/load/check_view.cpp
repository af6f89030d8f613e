#include "load/check_view.hpp"

#include "load/as_owner.hpp"
#include "load/change_estimates.hpp"
#include "pg/function.hpp"
#include "pg/moment.hpp"
#include "pg/names.hpp"
#include "pg/startup.hpp"

extern "C" {
#include "access/xact.h"
#include "utils/guc.h"
}

namespace loadguard {
namespace {

// A setting, so that it reaches the other servers on which a check runs.
constexpr const char* kCheckedLoad = "loadguard.checked_load";
char* checked_load = nullptr;

bool is_load_id(char** value, void**, GucSource) {
    constexpr size_t kMostDigits = 18;
    if (strspn(*value, "0123456789") == strlen(*value) && strlen(*value) <= kMostDigits) return true;
    GUC_check_errhint("Give a load_id from loadguard.load_log.");
    return false;
}

const AtLibraryLoad define_checked_load([] {
    pg::call(DefineCustomStringVariable, kCheckedLoad, "The load that loadguard.current_load() returns.",
             "A load sets it for its checks. Set it to try a check on a past load.", &checked_load, "",
             PGC_USERSET, 0, is_load_id, nullptr, nullptr);
});

// Unless it is named, the temporary schema is searched first, and a loader's table could hide the one to
// check.
std::string with_temporary_last(const std::string& search_path) {
    return search_path.find_first_not_of(" \t\r\n") == std::string::npos ? "pg_temp"
                                                                         : search_path + ", pg_temp";
}

// With exactly the role's rights: pg::as_role() alone would exempt an owner from FORCE ROW LEVEL SECURITY.
void with_rights_of(Oid role, Action action) {
    const std::string search_path = with_temporary_last(search_path_for(role));
    pg::as_role(role, [&] {
        int flags = 0;
        GetUserIdAndSecContext(&role, &flags);
        SetUserIdAndSecContext(role, flags & ~SECURITY_NOFORCE_RLS);
        pg::with_settings({{"search_path", search_path.c_str()}, {"row_security", "off"}}, action);
    });
}

// So that it does not matter who loads the table, or from where.
void with_settings_of_checks(const Job& job, Action action) {
    const std::string load_id = std::to_string(job.load_id);
    with_shared_settings(
        joined(pg::fixed_formats(job.target.text.time_zone.c_str()), {{kCheckedLoad, load_id.c_str()}}),
        action);
}

// In a subtransaction that is rolled back, which also ends the read-only mode.
void read_only(Action action) {
    const std::optional<Error> error = pg::rehearse([&] {
        XactReadOnly = true;
        pg::with_scratch(action);
        // That mode still allows some writes, such as those to a temporary table.
        if (TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
            throw Error(ERRCODE_READ_ONLY_SQL_TRANSACTION, "a check must not write");
    });
    if (error) throw Error(*error);
}

}  // namespace

Oid require_view(const Target& target, const Check& check) {
    const Oid view = pg::find_relation(check.view);
    const std::string arguments = format("{}, {}", pg::quote_text(target.name), pg::quote_text(check.name));
    if (pg::relation_kind(view) != RELKIND_VIEW) {
        throw Error(ERRCODE_UNDEFINED_TABLE, format("view {} does not exist", check.view))
            .with_hint(format("Create it again, or call loadguard.remove_check({}).", arguments));
    }
    const Oid owner = pg::relation_owner(view);
    if (pg::role_name(owner) == check.view_owner ||
        pg::call(has_privs_of_role, owner, pg::relation_owner(target.relation)))
        return view;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
                format("view {} now belongs to role \"{}\"", check.view, pg::role_name(owner)))
        .with_hint(format("If that role is to be trusted, call loadguard.add_check({}, {}, {}) again.",
                          arguments, pg::quote_text(check.view), pg::quote_text(check.severity)));
}

int64 read_check(const Job& job, const Counts& counts, const Check& check, Oid role, pg::RowCallback visit) {
    pg::call(CommandCounterIncrement);
    SnapshotData snapshot = pg::with_own_writes(job.snapshot);
    pg::Query query("SELECT * FROM " + pg::qualified_name(require_view(job.target, check)));
    query.under(&snapshot).planned(pg::Planning::Source);
    int64 rows = 0;
    const auto read = [&] {
        with_change_estimates(job.target, counts, [&] { rows = query.for_each(visit); });
    };
    read_only([&] { with_rights_of(role, [&] { with_settings_of_checks(job, read); }); });
    return rows;
}

SQL_FUNCTION(loadguard_current_load) {
    if (*checked_load == '\0') PG_RETURN_NULL();
    return Int64GetDatum(std::stoll(checked_load));
}

}  // namespace loadguard
