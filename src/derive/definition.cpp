#include "derive/definition.hpp"

#include "checksum/bytes.hpp"
#include "pg/names.hpp"
#include "pg/query.hpp"

extern "C" {
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/syscache.h"
}

namespace loadguard::derive {
namespace {

// The server's STABLE functions that depend only on the time zone, on formats, or on the definition of a
// type. A * stands for any characters.
constexpr const char* kSteadyFunctions[] = {
    "age",       "anytextcat", "array_to_*",  "cash_*",       "concat*",          "convert*",
    "date",      "date_*",     "enum_*",      "extract",      "format",           "generate_series",
    "in_range",  "interval_*", "json*",       "length",       "make_timestamptz", "money",
    "numeric",   "overlaps",   "quote_*",     "row_to_json",  "textanycat",       "time",
    "time_in",   "timestamp",  "timestamp_*", "timestamptz",  "timestamptz_*",    "timezone",
    "to_char",   "to_date",    "to_json*",    "to_number",    "to_timestamp",     "array_in",
    "array_out", "record_*",   "range_*",     "multirange_*", "domain_in",        "xml",
    "xml_in",    "xmlconcat2"};

constexpr const char* kClockWords[] = {"now", "today", "tomorrow", "yesterday"};

bool matches(std::string_view pattern, std::string_view name) {
    return pattern.back() == '*' ? name.substr(0, pattern.size() - 1) == pattern.substr(0, pattern.size() - 1)
                                 : name == pattern;
}

bool is_users(Oid object) { return object >= FirstNormalObjectId; }

std::vector<Oid> functions_in(Node* node) {
    List* functions = NIL;
    const auto note = [](Oid function, void* list) {
        *as<List*>(list) = lappend_oid(*as<List*>(list), function);
        return false;
    };
    pg::call([&] { check_functions_in_node(node, note, &functions); });
    return pg::oids(functions);
}

// Two take a time of day to today's offset from UTC, and one takes the age as of today.
bool reads_today(Oid function, const std::string& name) {
    Oid* types = nullptr;
    int count = 0;
    const Oid result = pg::call(get_func_signature, function, &types, &count);
    return (name == "age" && count == 1) || (name == "timezone" && result == TIMETZOID);
}

std::string why_unsteady(Oid function) {
    const char volatility = pg::call(func_volatile, function);
    if (volatility == PROVOLATILE_IMMUTABLE) return "";
    const std::string name = pg::call(get_func_name, function);
    if (volatility == PROVOLATILE_VOLATILE) return format("the view calls {}(), which is volatile", name);
    if (is_users(function))
        return format("the view calls {}(), which is not IMMUTABLE and so may read tables", name);
    const auto is_named = [&](const char* pattern) { return matches(pattern, name); };
    if (any_of(kSteadyFunctions, is_named) && !reads_today(function, name)) return "";
    return format("the view calls {}(), which reads the clock, the session or the catalog", name);
}

// As in 'now'::text::date.
bool casts_clock_word(Node* node) {
    if (!IsA(node, CoerceViaIO)) return false;
    char category = '\0';
    bool is_preferred = false;
    pg::call(get_type_category_preferred, as<CoerceViaIO>(node)->resulttype, &category, &is_preferred);
    const bool may_hold_times = contains(
        std::initializer_list<char>{TYPCATEGORY_DATETIME, TYPCATEGORY_RANGE, TYPCATEGORY_ARRAY}, category);
    return may_hold_times && has_node(as<CoerceViaIO>(node)->arg, [](Node* below) {
               if (!IsA(below, Const) || as<Const>(below)->constisnull) return false;
               std::string text = pg::value_text(as<Const>(below)->constvalue, as<Const>(below)->consttype);
               std::transform(text.begin(), text.end(), text.begin(), pg_ascii_tolower);
               return any_of(kClockWords,
                             [&](const char* word) { return text.find(word) != std::string::npos; });
           });
}

// A function such as concat() would show the object's name of the day.
bool shows_object_name(Node* node) {
    constexpr Oid kNamedTypes[] = {REGCLASSOID,    REGTYPEOID, REGPROCOID,      REGPROCEDUREOID, REGOPEROID,
                                   REGOPERATOROID, REGROLEOID, REGNAMESPACEOID, REGCOLLATIONOID};
    return (IsA(node, Var) || IsA(node, Const) || IsA(node, RelabelType)) &&
           contains(kNamedTypes, pg::call(exprType, node));
}

// The arguments that a call leaves out. The planner fills them in, so the view does not show them.
List* default_arguments(Node* node) {
    const auto* call = IsA(node, FuncExpr) ? as<FuncExpr>(node) : nullptr;
    if (call == nullptr || list_length(call->args) >= pg::call(get_func_nargs, call->funcid)) return NIL;
    return pg::call([&] {
        HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
        List* all = expand_function_arguments(call->args, false, call->funcresulttype, function);
        ReleaseSysCache(function);
        return list_difference_ptr(all, call->args);
    });
}

std::string why_unrepeatable(Node* node) {
    if (IsA(node, SQLValueFunction) || casts_clock_word(node))
        return "the view reads the clock or the session";
    if (IsA(node, TableSampleClause)) return "the view has a TABLESAMPLE";
    if (IsA(node, Query) && as<Query>(node)->rowMarks != NIL) return "the view locks rows";
    if (IsA(node, Var) && as<Var>(node)->varattno < 0) return "the view reads a system column";
    if (shows_object_name(node)) return "the view reads the name of a database object";
    for (const Oid function : functions_in(node)) {
        std::string reason = why_unsteady(function);
        if (!reason.empty()) return reason;
    }
    return "";
}

std::string why_any_is_unrepeatable(void* tree) {
    if (tree == nullptr) return "";
    pg::call(check_stack_depth);
    std::string reason;
    walk(tree, [&](Node* node, int) {
        if (reason.empty()) reason = why_unrepeatable(node);
        if (reason.empty()) reason = why_any_is_unrepeatable(default_arguments(node));
        return reason.empty();
    });
    return reason;
}

struct UsersObjects {
    explicit UsersObjects(Query* view) {
        walk(view, [&](Node* node, int) {
            for (const Oid function : functions_in(node)) note(functions, function);
            if (IsA(node, Var) || IsA(node, Const) || IsA(node, FuncExpr) || IsA(node, CoerceViaIO) ||
                IsA(node, RowExpr) || IsA(node, CoerceToDomain))
                note(types, pg::call(exprType, node));
            return true;
        });
    }

    static void note(Strings& objects, Oid object) {
        if (is_users(object) && !contains(objects, std::to_string(object)))
            objects.push_back(std::to_string(object));
    }

    Strings functions, types;
};

// The server records what an aggregate or a BEGIN ATOMIC body calls. Of other bodies there is only the text.
constexpr const char* kReachedFunctionsSql =
    "WITH RECURSIVE reached (oid) AS (SELECT unnest($1::oid[]) UNION"
    " SELECT called.oid FROM reached JOIN pg_proc caller USING (oid), LATERAL ("
    "  SELECT refobjid FROM pg_depend WHERE classid = caller.tableoid AND objid = caller.oid AND refclassid "
    "= classid"
    "  UNION SELECT p.oid FROM pg_proc p WHERE $2 AND p.oid >= 16384 AND caller.prolang > 13"
    "  AND strpos(lower(caller.prosrc), lower(p.proname)) > 0) called (oid))"
    " SELECT oid, f.xmin::text FROM reached JOIN pg_proc f USING (oid) ORDER BY 1";

void for_each_reached(const Strings& functions, bool by_name_too, pg::RowCallback visit) {
    if (!functions.empty()) pg::catalog(kReachedFunctionsSql, {functions, by_name_too}, visit);
}

// An enum's labels and a row type's names show in text and JSON.
std::string types_text(const Strings& types) {
    if (types.empty()) return "";
    std::string text;
    pg::catalog(
        "WITH RECURSIVE reached (oid) AS (SELECT unnest($1::oid[]) UNION"
        " SELECT part FROM reached JOIN pg_type t USING (oid), LATERAL (VALUES (t.typelem), (t.typbasetype)"
        "  UNION SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
        "  UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) parts (part))"
        " SELECT ROW(t.oid, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY "
        "enumsortorder),"
        "  ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY "
        "attnum),"
        "  ARRAY(SELECT oid FROM pg_constraint WHERE contypid = t.oid ORDER BY 1))::text"
        " FROM reached JOIN pg_type t USING (oid) WHERE t.oid >= 16384 ORDER BY t.oid",
        {types}, [&](pg::Row row) { text += row.as_text(0); });
    return text;
}

}  // namespace

std::string why_unrepeatable(Query* view) {
    std::string reason = why_any_is_unrepeatable(view);
    // An aggregate counts as immutable, whatever its functions are.
    for_each_reached(UsersObjects(view).functions, false, [&](pg::Row row) {
        if (reason.empty()) reason = why_unsteady(row.as_oid(0));
    });
    return reason;
}

// Object ids and transaction ids mean nothing in another cluster, so that is part of it.
std::string definition_of(Query* view) {
    const UsersObjects objects(view);
    Strings parts = {std::to_string(GetSystemIdentifier()), pg::call(nodeToString, view),
                     types_text(objects.types)};
    for_each_reached(objects.functions, true,
                     [&](pg::Row row) { parts.push_back(format("{} {}", row.as_oid(0), row.as_text(1))); });
    return digest_of_text(join(parts));
}

std::string digest_of_unfixed_settings() {
    return digest_of_text(join(strings_of(unfixed_settings(), [](const std::string& setting) -> std::string {
        return pg::call(GetConfigOption, setting.c_str(), false, false);
    })));
}

std::string digest_of_text(const std::string& text) {
    const Hash128 hash = hash_bytes128(text, 0);
    return format("{}.{}", hash.high, hash.low);
}

}  // namespace loadguard::derive
