// loadguard.failing_rows(): what a check makes of a held change.
//
// No values are kept of what a check found, as they may come from any table, and would outlive a REVOKE or an
// erasure there. So the held change is applied, the view is read, and all is rolled back.
#include "commands/approve.hpp"
#include "commands/plain_view.hpp"
#include "load/as_owner.hpp"
#include "load/check_view.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/result_set.hpp"
#include "store/json_writer.hpp"

extern "C" {
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

// A check never has more rights than the owner, nor shows what the caller could not read.
Oid role_to_read_as(const Target& target, Oid view) {
    const Oid owner = pg::relation_owner(target.relation);
    if (pg::call(pg::owns_relation, GetUserId(), target.relation)) return owner;
    if (!is_remote(target.relation)) return GetUserId();
    // Only one role can use a remote table in a transaction, and the owner must write it.
    if (shows_all_readers_the_same(view)) return owner;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
                format("must be owner of table {} to read this check", target.name))
        .with_detail(
            format("The table is on other servers, so only its owner can read it with the change applied, "
                   "and {} may show each role something else.",
                   pg::qualified_name(view)));
}

void inspect_held_change(const PastLoad& load, const Check& check, Oid reader, pg::RowStore& rows) {
    const auto read_view = [&](const Job& job, const Counts& counts) {
        const JsonWriter json;
        // That of a query's slots may lack the names.
        TupleDesc columns = pg::call(lookup_rowtype_tupdesc_copy,
                                     pg::call(get_rel_type_id, require_view(job.target, check)), -1);
        // An attempt may be repeated.
        rows.clear();
        read_check(job, counts, check, reader,
                   [&](pg::Row row) { rows.add({json.write(row, columns).object}); });
    };
    inspect_approval(load, Admission::None, read_view);
}

void find_failing_rows(int64 load_id, const std::string& name, pg::RowStore& rows) {
    const PastLoad load = load_to_steer(load_id);
    if (!load.is_held()) {
        throw refusal(
            format("{} holds no change to check: its status is {}", load.label(), load.status),
            load.status == "succeeded"
                ? format("SET loadguard.checked_load = {} and read the check's view.", load.id)
                : "Only an aborted load or a dry run holds one. See its message in loadguard.load_log.");
    }
    const Check check = require_check(load.target, name);
    const Oid view = require_view(load.target, check);
    require_privileges(view, ACL_SELECT);
    const Oid reader = role_to_read_as(load.target, view);
    load_as(pg::relation_owner(load.target.relation),
            [&] { inspect_held_change(load, check, reader, rows); });
}

}  // namespace

SQL_FUNCTION(loadguard_failing_rows) {
    const pg::Arguments arguments(fcinfo);
    const int64 load_id = DatumGetInt64(arguments.required("load_id"));
    const std::string name = pg::datum_text(arguments.required("name"));
    require_primary("try out a held change");
    pg::ResultSet result(fcinfo);
    pg::with_scratch([&] {
        pg::RowStore rows({{"row", JSONBOID}});
        const std::optional<Error> error = pg::rehearse([&] { find_failing_rows(load_id, name, rows); });
        if (error) throw Error(*error);
        rows.for_each([&](pg::Row row) { result.add(row); });
    });
    return 0;
}

}  // namespace loadguard
