#include "derive/survey.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/state.hpp"
#include "catalog/watch.hpp"
#include "derive/chain_runner.hpp"
#include "derive/definition.hpp"
#include "derive/distinct_rows.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "access/sysattr.h"
}

namespace loadguard::derive {

std::string digest_of_rejected_keys(const Target& target, Snapshot snapshot) {
    target.require(Artefact::Reject);
    if (has_no_pages(target.artefact(Artefact::Reject))) return "";
    const Strings key = strings_of(target.key, [](const std::string& name) {
        return pg::quote_name(artefact_column_name(Artefact::Reject, name));
    });
    pg::Query query(
        format("SELECT sum(uuid_hash_extended(loadguard.checksum(ROW({})), 1))::text FROM ONLY {} WHERE "
               "resolved_by_load_id IS NULL",
               join(key), target.artefact_name(Artefact::Reject)));
    std::string digest;
    as_owner_of(target.relation, [&] { digest = query.under(snapshot).text_value().value_or(""); });
    return digest;
}

Survey::Survey(const Target& target, const ViewPlan& plan, Snapshot snapshot, bool is_within_write)
    : target_(target), plan_(plan), snapshot_(snapshot), is_within_write_(is_within_write) {
    if (!plan.always_full.empty()) return;
    now_.push_back({InvalidOid, definition_of(plan.query)});
    now_.back().settings = digest_of_unfixed_settings();
    now_.push_back(position_of(target, definition_of_table()));
    now_.back().rejects = digest_of_rejected_keys(target, snapshot);
    for (const Input& input : plan.inputs)
        now_.push_back(input.is_tracked() ? position_of(*input.target, definition_of_columns(input))
                                          : checksum_of(input));
}

Position Survey::position_of(const Target& registered, const std::string& definition) {
    const TargetState state = read_state(registered.id, snapshot_);
    const std::optional<std::string> watch =
        is_within_write_ ? std::nullopt : state_of_watch(registered, snapshot_);
    rows_[registered.relation] = state.target_rows;
    return {registered.relation,
            watch ? digest_of_text(format("{} {} {}", registered.id, *watch, definition)) : "",
            registered.id,
            state.stamped_at.value_or(DT_NOBEGIN),
            state.loads,
            count_direct_writes(registered.id, snapshot_)};
}

// A column's catalog row is replaced when its values are rewritten, even to the same type, and when its table
// gains or loses a parent.
std::string Survey::definition_of_columns(const Input& input) const {
    pg::Query query(
        "SELECT string_agg(concat_ws(' ', attnum, a.xmin, d.oid), ',' ORDER BY attnum) FROM pg_attribute a"
        " LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''"
        " WHERE attrelid = $1 AND (attnum = ANY ($2::int2[]) OR attname = 'row_load_id')",
        {pg::Param::relation(input.table), strings_of(input.columns, to_piece<AttrNumber>)});
    return query.under(snapshot_).text_value().value_or("");
}

// All that decides what a full load makes of the same rows.
std::string Survey::definition_of_table() const {
    pg::Query query(
        "SELECT ROW(key, untracked_columns, order_by, column_map, on_new_column, reuse_deleted_values, "
        "time_zone,"
        " date_order, decimal_mark, null_strings, epoch_unit, on_rounding, currency_symbols, "
        "reject_table::oid,"
        " ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = target AND attnum > 0 ORDER BY attnum),"
        // BEFORE ... FOR EACH ROW, which can change a row or skip it.
        " ARRAY(SELECT ROW(oid, tgfoid, tgenabled) FROM pg_trigger WHERE tgrelid = ANY ($2::oid[])"
        "  AND tgtype & 3 = 3 ORDER BY oid),"
        " ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = ANY ($2::oid[]) ORDER BY 1))::text"
        " FROM loadguard.registry WHERE target_id = $1",
        {target_.id, strings_of(pg::partition_tree(target_.relation, NoLock), to_piece<Oid>)});
    std::string text;
    pg::as_extension_owner([&] { text = query.under(snapshot_).text_value().value_or(""); });
    return text;
}

// A sum, as the rows come in any order.
Position Survey::checksum_of(const Input& input) {
    auto* table = make_node<RangeTblEntry>(T_RangeTblEntry);
    table->relid = input.table;
    table->inh = true;
    // The view may read ONLY the parent.
    Chain all_rows{{{table}}, {{1, {}}}, {make_var(1, TableOidAttributeNumber, {"", OIDOID})}};
    const pg::Fields fields = fields_of_columns(input.table, input.columns);
    for (size_t i = 0; i < fields.size(); i++)
        all_rows.outputs.push_back(make_var(1, input.columns[i], fields[i]));

    RowHasher hasher(pg::describe(fields_like(all_rows.outputs)), 0);
    Hash128 sum{0, 0};
    int64& rows = rows_[input.table];
    ChainRunner(snapshot_, plan_.readers).run(all_rows, {}, [&](pg::Row row) {
        const Hash128 hash = hasher.of(row);
        sum = {sum.high + hash.high, sum.low + hash.low};
        rows++;
    });
    return {input.table, format("{}.{}.{}", rows, sum.high, sum.low)};
}

int64 Survey::rows_of_inputs() const {
    int64 rows = 0;
    for (const Input& input : plan_.inputs) rows += rows_of(input.table);
    return rows;
}

std::string Survey::compare_with(const std::optional<std::string>& earlier) {
    if (!plan_.always_full.empty()) return plan_.always_full;
    if (is_within_write_) return "it was called by a statement that is still writing";
    if (!earlier) return "this is its first load, or the first since a reset of its bookmark or a crash";
    const std::vector<Position> before = decode_positions(earlier);
    for (size_t i = 0; i < now_.size(); i++) {
        // The same definition has the same inputs, in the same order.
        std::string reason = compare(i < before.size() ? before[i] : Position{}, now_[i]);
        if (!reason.empty()) return reason;
    }
    return compare_sizes();
}

std::string Survey::compare(const Position& before, const Position& now) {
    if (now.table == InvalidOid) {
        if (now.form != before.form) return "the view, or a view, function or type that it uses, has changed";
        if (now.settings == before.settings) return "";
        return format("one of the settings {} differs from the last load's", join(unfixed_settings()));
    }
    const std::string name = pg::qualified_name(now.table);
    const bool is_itself = now.table == target_.relation;
    if (now.target_id != before.target_id) return format("{} has been registered or unregistered", name);
    if (now.target_id == 0)
        return now.form == before.form ? "" : format("{} has changed, and is not registered", name);
    if (now.form.empty() || before.form.empty())
        return format("writes to {} have not been watched throughout", name);
    if (now.direct_writes != before.direct_writes)
        return format("{} has changed without history: by hand, TRUNCATE, replication, a trigger or erase",
                      name);
    if (now.form != before.form) {
        return is_itself ? "its key, options, columns, constraints, triggers or partitions have changed"
                         : format(
                               "{} may have changed without history: its columns, partitions or triggers "
                               "have been altered",
                               name);
    }
    if (now.rejects != before.rejects)
        return "its open rejects have been resolved, deleted or given other keys by hand";
    // Its own first load since is the one that left the earlier positions.
    const std::optional<Loads> since = loads_between(before, now, snapshot_, is_itself ? 1 : 0);
    if (!since) return format("the log of {} has been purged", name);
    loads[now.table] = *since;
    return "";
}

std::string Survey::compare_sizes() const {
    for (const Input& input : plan_.inputs) {
        const int64 changes = input.is_tracked() ? loads.at(input.table).changes() : 0;
        // Following all of a small table can still be quicker than reading the large ones.
        if (is_large_share(changes, rows_of(input.table)) && changes > rows_of_inputs() / 100)
            return format("over a tenth of the rows of {} have changed", input.name);
    }
    return "";
}

}  // namespace loadguard::derive
