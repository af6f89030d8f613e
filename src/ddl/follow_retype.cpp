// A column changes type. The artefacts get the new type, and no value that they hold may be lost on the way.
#include <functional>

#include "catalog/artefact_keys.hpp"
#include "catalog/reject_index.hpp"
#include "catalog/state.hpp"
#include "ddl/artefact_setup.hpp"
#include "ddl/follow_columns.hpp"
#include "ddl/keyed_setup.hpp"
#include "ddl/left_behind.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "nodes/nodeFuncs.h"
}

namespace loadguard {
namespace {

constexpr const char* kLoadStagedRows = "Load or delete the staged rows first.";

class Retype {
public:
    Retype(Target& target, Artefact artefact, const Column& column, const Retyping& retyping)
        : target_(target),
          artefact_(artefact),
          column_(column),
          name_(artefact_column_name(artefact, column.name)),
          quoted_(pg::quote_name(name_)),
          retyping_(retyping) {
        pg::with_scratch([&] {
            const TableDesc table(target.artefact(artefact), AccessExclusiveLock);
            old_ = table.columns[table.position_of(name_)];
        });
    }

    // A held change was computed for the old type, and can no longer be trusted.
    void empty_and_alter() {
        as_owner([&] { pg::Query("DELETE FROM " + target_.artefact_name(artefact_)).run(); });
        alter("NULL");
    }

    void follow_in_staging() {
        if (target_.text_staging) return retyping_.is_cast() ? void() : require_all("false", kLoadStagedRows);
        alter_artefact(target_, artefact_, format("ALTER {} DROP DEFAULT", quoted_));
        if (try_to_alter()) return;
        // As text, such a value would be read as another.
        if (!retyping_.is_cast() || (target_.text.decimal_mark == "," && !is_text_type(old_.base_type))) {
            require_all("false", kLoadStagedRows);
            return alter("NULL");
        }
        pg::with_settings({{"DateStyle", "ISO"}},
                          [&] { alter_artefact(target_, artefact_, format("ALTER {} TYPE text", quoted_)); });
        pg::notice(format("column \"{}\" of {} is now text, as a staged value does not fit the new type",
                          name_, target_.artefact_name(artefact_)));
    }

    // A value that is cleared is still in source_row, from where only a conversion reject is read again.
    void follow_in_rejects() {
        if (!retyping_.is_cast()) warn_of_unconverted_rejects(target_, column_.name);
        if (try_to_alter()) return;
        // One that fits as it arrived would then miss the USING clause.
        if (!retyping_.is_cast()) {
            require_all(format("resolved_by_load_id IS NOT NULL OR num_nulls({}) <= num_nulls({})",
                               what_fits(), if_it_fits(quoted_ + "::text")),
                        "Correct or resolve the open rejects that the USING clause cannot take.");
        }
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

    // A position that the new type cannot hold is forgotten.
    void follow_in_tombstones() {
        if (retyping_.is_cast() && try_to_alter()) return;
        warn_of_lost_positions(target_, column_.name, what_fits());
        if (!try_to_alter()) alter(what_fits());
    }

    void follow_in_history() {
        if (!retyping_.sql(target_, artefact_))
            require_all("false", "Drop or retype the other columns that USING reads in a later statement.");

        if (!retyping_.has_using() && survives_round_trip(quoted_, format("{}::{}", quoted_, new_type())) &&
            try_to_alter())
            return;
        const std::string copy = "_lg_old_values";
        alter_artefact(target_, artefact_, format("ADD COLUMN {} {}", copy, plain_type_sql(old_)));
        alter_artefact(target_, artefact_,
                       format("ALTER {} TYPE {} USING {}", copy, plain_type_sql(old_), quoted_));
        if (!try_to_alter()) alter(what_fits());
        if (survives_round_trip(copy, quoted_))
            return alter_artefact(target_, artefact_, "DROP COLUMN " + copy);
        retire_history_column(target_, copy, name_, kBeforeRetype);
    }

private:
    void as_owner(Action action) const { as_owner_of(target_.artefact(artefact_), action); }

    std::string new_type() const { return pg::type_sql(column_.base_type, column_.base_typmod); }

    void alter(const std::string& conversion) const {
        alter_artefact(target_, artefact_,
                       format("ALTER {} TYPE {} USING {}", quoted_, plain_type_sql(column_), conversion));
    }

    // In a reject, NULL also stands for a value that did not convert or that the source lacked. In a
    // tombstone it stands for one that was not kept.
    std::string keeping_nulls(const std::string& conversion) const {
        if (artefact_ == Artefact::History || artefact_ == Artefact::Staging || retyping_.is_cast())
            return conversion;
        const std::string arrived =
            format("source_row -> (_lg_event -> 'columns' ->> {})", target_.column_id(column_.name));
        const std::string is_real_null =
            artefact_ != Artefact::Reject
                ? "false"
                : format(
                      "operation <> 'delete' AND {} IS NOT NULL AND (({}) = 'null' OR (reject_reason <> "
                      "'conversion' AND NOT _lg_event ? 'incomplete'))",
                      arrived, arrived);
        return format("CASE WHEN num_nulls({}) = 0 OR ({}) THEN {} END", quoted_, is_real_null, conversion);
    }

    // The conversion may name a column that the artefact lacks, or fail on a value that the target no longer
    // has.
    bool try_to_alter() const {
        const std::optional<std::string> conversion = retyping_.sql(target_, artefact_);
        return conversion && !pg::attempt([&] { alter(keeping_nulls(*conversion)); });
    }

    std::string if_it_fits(const std::string& text) const {
        return format("loadguard.value_or_null({}, NULL::{})", text, new_type());
    }

    std::string what_fits() const {
        const std::string text = retyping_.is_cast()
                                     ? quoted_ + "::text"
                                     : retyping_.tolerant_sql(target_, artefact_).value_or("NULL::text");
        return keeping_nulls(if_it_fits(text));
    }

    void require_all(const std::string& condition, const char* hint) const {
        if (holds_for_all_rows(target_, artefact_, condition)) return;
        throw Error(
            ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format("cannot convert column \"{}\" of the rows in {}", name_, target_.artefact_name(artefact_)))
            .with_hint(hint);
    }

    bool survives_round_trip(const std::string& old_value, const std::string& new_value) const {
        return holds_for_all_rows(
            target_, artefact_,
            format("loadguard.checksum(ROW({})) = loadguard.checksum(ROW({}::{}))", old_value, new_value,
                   pg::type_sql(old_.base_type, old_.base_typmod)));
    }

    Target& target_;
    Artefact artefact_;
    const Column& column_;
    std::string name_, quoted_;
    const Retyping& retyping_;
    Column old_;
};

void reset_watermark(const Target& target) {
    TargetState state = read_state(target.id);
    state.progress.generation++;
    const bool had_watermark = std::exchange(state.progress.watermark, std::nullopt).has_value();
    write_state(target.id, state);
    if (!had_watermark) return;
    pg::notice(format("the next load of {} reads its whole source, as the watermark's values have changed",
                      target.name));
}

// The same statement may have dropped the target's own index, and loads then say so.
void restore_indexes(const Target& target) {
    pg::attempt([&] { as_owner_of(target.relation, [&] { complete_indexes(target); }); });
}

void follow_retyped_column(Target& target, const Retyping& retyping) {
    const std::string& name = retyping.column();
    if (is_row_column(name)) require_not_maintained(target, name, "retype");
    const TableDesc desc(target.relation, NoLock);
    const int position = desc.position_of(name);
    // Old keys may become NULL, or alike.
    if (contains(target.key, name)) remove_key(target, Artefact::History);
    if (contains(target.key, name)) unindex_open_rejects(target);
    for (const ArtefactInfo& table : kArtefacts) {
        const Artefact artefact = table.artefact;
        if (table.is_view || !artefact_has(target, artefact, artefact_column_name(artefact, name))) continue;
        Retype retype(target, artefact, desc.columns[position], retyping);
        switch (artefact) {
            case Artefact::Staging:
                retype.follow_in_staging();
                break;
            case Artefact::History:
                retype.follow_in_history();
                break;
            case Artefact::Tombstone:
                retype.follow_in_tombstones();
                break;
            case Artefact::Reject:
                retype.follow_in_rejects();
                break;
            default:
                retype.empty_and_alter();
        }
    }
    copy_staging_default(target, desc, position);
    if (!retyping.is_cast() && match_names({target.watermark_column}, {name})[0] == 0)
        reset_watermark(target);
}

}  // namespace

// Each USING clause saw the old values of all columns, so those that read another column go first.
void follow_retyped_columns(Target& target, std::vector<Retyping> retypings) {
    std::stable_partition(retypings.begin(), retypings.end(), std::mem_fn(&Retyping::reads_other_columns));
    for (auto next = retypings.begin(); next != retypings.end(); ++next) {
        if (std::any_of(retypings.begin(), next,
                        [&](const Retyping& done) { return next->reads(done.column()); }))
            next->give_up();
        follow_retyped_column(target, *next);
    }
    if (any_of(retypings, [&](const Retyping& done) { return contains(target.key, done.column()); }))
        restore_indexes(target);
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
