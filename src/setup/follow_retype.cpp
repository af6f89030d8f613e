// A column changes type. The artefacts get the new type, and no value that they hold may be lost on the way.
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "setup/follow_columns.hpp"
#include "setup/keyed_setup.hpp"

extern "C" {
#include "nodes/nodeFuncs.h"
}

namespace loadguard {
namespace {

class Retype {
public:
    Retype(Target& target, Artefact artefact, const Column& column, const std::string& conversion)
        : target_(target),
          artefact_(artefact),
          column_(column),
          name_(artefact_column_name(artefact, column.name)),
          quoted_(pg::quote_name(name_)),
          conversion_(conversion) {
        pg::with_scratch([&] {
            const Shape table(target.artefact(artefact), AccessExclusiveLock);
            old_ = table.columns[table.position_of(name_)];
        });
    }

    // A held change was computed for the old type, and can no longer be trusted.
    void empty_and_alter() {
        as_owner([&] { pg::Query("DELETE FROM " + target_.artefact_name(artefact_)).run(); });
        alter("NULL");
    }

    void follow_in_staging() {
        alter_artefact(target_, artefact_, format("ALTER {} DROP DEFAULT", quoted_));
        if (try_to_alter()) return;
        alter_artefact(target_, artefact_, format("ALTER {} TYPE text", quoted_));
        pg::notice(format("column \"{}\" of {} is now text, as a staged value does not fit the new type",
                          name_, target_.artefact_name(artefact_)));
    }

    // A value that is cleared is still in source_row, from where only a conversion reject is read again.
    void follow_in_rejects() {
        if (try_to_alter()) return;
        // Marked first, as Citus allows no such function in an UPDATE.
        alter_artefact(target_, artefact_, "ADD COLUMN _lg_is_lost boolean");
        alter_artefact(target_, artefact_,
                       format("ALTER _lg_is_lost TYPE boolean USING num_nulls({}) < num_nulls({})", quoted_,
                              what_fits()));
        pg::Query mark(format("UPDATE {} SET reject_reason = 'conversion', reject_detail = $1"
                              " WHERE resolved_by_load_id IS NULL AND _lg_is_lost",
                              target_.artefact_name(artefact_)),
                       {format("column \"{}\": the value does not fit the column's new type", column_.name)});
        as_owner([&] { mark.run(); });
        alter_artefact(target_, artefact_, "DROP COLUMN _lg_is_lost");
        alter(what_fits());
    }

    void follow_in_history() {
        if (conversion_.empty() && survives_round_trip(quoted_, format("{}::{}", quoted_, new_type())) &&
            try_to_alter())
            return;
        const std::string copy = "_lg_old_values";
        alter_artefact(target_, artefact_, format("ADD COLUMN {} {}", copy, plain_type_sql(old_)));
        alter_artefact(target_, artefact_,
                       format("ALTER {} TYPE {} USING {}", copy, plain_type_sql(old_), quoted_));
        if (!try_to_alter()) alter(what_fits());
        if (survives_round_trip(copy, quoted_))
            return alter_artefact(target_, artefact_, "DROP COLUMN " + copy);
        retire_history_column(target_, copy, name_, "before_retype");
    }

private:
    void as_owner(Action action) const { as_owner_of(target_.artefact(artefact_), action); }

    std::string new_type() const { return pg::type_sql(column_.base_type, column_.base_typmod); }

    void alter(const std::string& conversion) const {
        alter_artefact(target_, artefact_,
                       format("ALTER {} TYPE {}{}", quoted_, plain_type_sql(column_),
                              conversion.empty() ? "" : " USING " + conversion));
    }

    // The conversion may name a column that the artefact lacks, or fail on a value that the target no longer
    // has.
    bool try_to_alter() const {
        return !pg::attempt([&] { alter(conversion_); });
    }

    std::string what_fits() const {
        return format("loadguard.value_or_null({}::text, NULL::{})", quoted_, new_type());
    }

    // By a constraint, as Citus gives no rows to any SELECT while an ALTER TABLE runs.
    bool survives_round_trip(const std::string& old_value, const std::string& new_value) const {
        const std::string check = format(
            "ADD CONSTRAINT _lg_round_trip CHECK (loadguard.checksum(ROW({})) = "
            "loadguard.checksum(ROW({}::{})))",
            old_value, new_value, pg::type_sql(old_.base_type, old_.base_typmod));
        return !pg::rehearse([&] { alter_artefact(target_, artefact_, check); });
    }

    Target& target_;
    Artefact artefact_;
    const Column& column_;
    std::string name_, quoted_, conversion_;
    Column old_;
};

}  // namespace

void follow_retyped_column(Target& target, const std::string& name, const std::string& conversion) {
    if (is_row_column(name)) require_not_maintained(target, name, "retype");
    const Shape shape(target.relation, NoLock);
    const int position = shape.position_of(name);
    for (const ArtefactInfo& table : kArtefacts) {
        const Artefact artefact = table.artefact;
        if (table.is_view || !artefact_has(target, artefact, artefact_column_name(artefact, name))) continue;
        if (artefact == Artefact::Staging && target.text_staging) continue;
        Retype retype(target, artefact, shape.columns[position], conversion);
        switch (artefact) {
            case Artefact::Staging:
                retype.follow_in_staging();
                break;
            case Artefact::History:
                retype.follow_in_history();
                break;
            case Artefact::Reject:
                retype.follow_in_rejects();
                break;
            default:
                retype.empty_and_alter();
        }
    }
    copy_staging_default(target, shape, position);
}

SQL_FUNCTION(loadguard_value_or_null) {
    fcinfo->isnull = true;
    if (PG_ARGISNULL(0)) return 0;
    Datum value = 0;
    const auto parse = [&] {
        const Node* model =
            static_cast<Node*>(lsecond(reinterpret_cast<FuncExpr*>(fcinfo->flinfo->fn_expr)->args));
        Oid input = InvalidOid;
        Oid parameter = InvalidOid;
        getTypeInputInfo(exprType(model), &input, &parameter);
        value = OidInputFunctionCall(input, TextDatumGetCString(PG_GETARG_DATUM(0)), parameter,
                                     exprTypmod(model));
    };
    const bool knows_type = fcinfo->flinfo->fn_expr != nullptr && IsA(fcinfo->flinfo->fn_expr, FuncExpr);
    fcinfo->isnull = !knows_type || pg::attempt_on_data([&] { pg::call(parse); }, &Error::could_be_bad_input);
    return value;
}

}  // namespace loadguard
