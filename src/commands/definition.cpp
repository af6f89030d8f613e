// loadguard.definition(): a registration as SQL, for version control.
#include "catalog/checks.hpp"
#include "catalog/option_values.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

std::string call_sql(const std::string& function, const Target& target, const Strings& arguments,
                     const char* separator = ", ") {
    return format("SELECT loadguard.{}({});\n", function,
                  join(joined({pg::quote_text(target.name)}, arguments), separator));
}

// What the option would be if a first registration left it out. Nothing where the session or the table's
// constraints would decide.
OptionText implied_value(const Target& target, const OptionValue& option) {
    if (option.name == "time_zone" || option.name == "key") return std::nullopt;
    if (option.name == "consume_source")
        return target.source.empty() || !target.consume_table.empty() ? "true" : "false";
    if (target.is_derived() && option.name == "mode") return "derived";
    if (target.is_psa && option.name == "mode") return "incremental";
    if (target.is_psa && option.name == "on_new_column") return "add";
    return option.default_value;
}

std::string literal_of(Oid type, const std::string& value) {
    const bool is_number = (type == FLOAT8OID || type == INT8OID) && value != "Infinity";
    return type == BOOLOID || is_number ? value : pg::quote_text(value);
}

bool takes_argument(const char* function, const std::string& name) {
    return pg::catalog(
               "SELECT FROM pg_proc WHERE pronamespace = 'loadguard'::regnamespace AND proname = $1::name"
               " AND $2 = ANY (proargnames)",
               {function, name}) > 0;
}

// A derived table can also be given, by register, options that matter only to a load from elsewhere.
std::string register_sql(const Target& target) {
    const char* function = target.is_psa         ? "register_psa"
                           : target.is_derived() ? "register_derived"
                                                 : "register";
    Strings arguments, others;
    for (const OptionValue& option : read_option_values(target)) {
        if (!option.value || option.value == implied_value(target, option)) continue;
        (!target.is_derived() || takes_argument(function, option.name) ? arguments : others)
            .push_back(format("{} => {}", option.name, literal_of(option.type, *option.value)));
    }
    return call_sql(function, target, arguments, ",\n    ") +
           (others.empty() ? "" : call_sql("register", target, others));
}

Strings declared_dependencies_of(const Target& target) {
    Strings names;
    pg::catalog(
        "SELECT r.table_name FROM loadguard.declared_dependencies d"
        " JOIN loadguard.registry r ON r.target_id = d.depends_on_id"
        " WHERE d.target_id = $1 ORDER BY r.table_name COLLATE \"C\"",
        {target.id}, [&](pg::Row row) { names.push_back(row.as_text(0)); });
    return names;
}

// A PSA learns these from DDL, and no option says them.
std::string drift_comments(const Target& target) {
    if (!target.is_psa) return "";
    std::string comments;
    const auto add = [&](const std::string& name, const std::string& column) {
        std::string line =
            format("-- If the landing has {}, a new registration needs column_map to map it to {}.",
                   pg::quote_name(name), column);
        std::replace_if(
            line.begin(), line.end(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
        comments += line + "\n";
    };
    for (const FormerName& name : target.former_names) add(name.former, pg::quote_name(name.current));
    for (const std::string& name : target.retired_columns) add(name, "null");
    return comments;
}

std::string definition_of(const Target& target) {
    std::string sql = drift_comments(target) + register_sql(target);
    if (target.artefact(Artefact::Versions) != InvalidOid || target.artefact(Artefact::Changes) != InvalidOid)
        sql += call_sql("create_views", target, {});
    for (const Check& check : read_checks(target)) {
        sql += call_sql("add_check", target,
                        {pg::quote_text(check.name), pg::quote_text(check.view),
                         "severity => " + pg::quote_text(check.severity)});
    }
    for (const std::string& name : declared_dependencies_of(target))
        sql += call_sql("add_dependency", target, {pg::quote_text(name)});
    return sql;
}

}  // namespace

SQL_FUNCTION(loadguard_definition) {
    const Oid relation = pg::Arguments(fcinfo).required_relation("target");
    // As for loadguard.targets, any privilege will do.
    const AclMode privileges = ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE;
    if (pg::call(pg_class_aclmask, relation, GetUserId(), privileges, ACLMASK_ANY) == 0)
        require_privileges(relation, ACL_SELECT);
    return pg::text_datum(definition_of(require_target(relation)));
}

}  // namespace loadguard
