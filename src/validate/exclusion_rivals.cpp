#include "validate/exclusion_rivals.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"

namespace loadguard {

// No sort can find overlaps in general, and comparing every pair is quadratic. So the values go into a table
// with an index like the constraint's, which is rolled back at once. A temporary table would stop PREPARE
// TRANSACTION.
void find_exclusion_rivals(const Uniqueness& constraint, const pg::RowStore& claims,
                           Callback<void(int64, int64)> found) {
    const std::string table = format("loadguard.rivals_{}", MyProcPid);
    Strings values, columns, indexed, clashes;
    for (const Uniqueness::Part& part : constraint.parts) {
        const pg::Field& value = part.value;
        const Oid type = pg::call(getBaseType, value.type);
        values.push_back(value.name);
        columns.push_back(
            format("{} {}{}", value.name, pg::type_sql(type, -1), pg::collate_sql(value.collation)));
        indexed.push_back(format("{} {}", value.name, part.operator_class));
        clashes.push_back(
            pg::operator_sql("b." + value.name, type, part.clash_operator, "a." + value.name, type));
    }
    const std::string pairs = format(
        "SELECT a.number, b.number FROM {} a, LATERAL (SELECT number FROM {} b WHERE {} AND b.number <> "
        "a.number LIMIT 1) b",
        table, table, join(clashes, " AND "));

    // Only operator classes run here, and only a superuser can make those.
    const std::optional<Error> failure = pg::rehearse([&] {
        pg::as_extension_owner([&] {
            own_ddl(format("CREATE UNLOGGED TABLE {} (number bigint, {}) USING heap", table, join(columns)));
            pg::Query(format("INSERT INTO {} SELECT number, {} FROM claims", table, join(values)))
                .with("claims", claims)
                .run();
            own_ddl(format("CREATE INDEX ON {} USING {} ({})", table,
                           pg::quote_name(constraint.access_method), join(indexed)));
            pg::Query(pairs).planned(pg::Planning::ByIndex).for_each([&](pg::Row pair) {
                found(pair.as_int64(0), pair.as_int64(1));
            });
        });
    });
    if (failure) throw Error(*failure);
}

}  // namespace loadguard
