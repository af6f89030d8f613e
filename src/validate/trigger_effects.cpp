#include "validate/trigger_effects.hpp"

#include "checksum/encoder.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "store/version_queries.hpp"
#include "validate/referencing_rows.hpp"

extern "C" {
#include "nodes/parsenodes.h"
#include "utils/uuid.h"
}

namespace loadguard {
namespace {

class TriggerEffects {
public:
    TriggerEffects(const Job& job, TableReader& table, Proposal& proposal, Statement& statement)
        : job_(job), desc_(job.desc), table_(table), proposal_(proposal), statement_(statement) {}

    void find_kept_stamps();
    void require_no_cascade();
    void require_values_restored();
    void warn_of_positions();
    void warn_of_cascades();

private:
    // The written rows, as t, of the inserts and updates, as c, that meet a condition. Those have the key and
    // the given columns.
    void for_each_written(const Positions& columns, bool only_updates, const std::string& condition,
                          pg::RowCallback visit);
    bool has_acted(const ForeignKey& key);
    bool has_rewritten(const Positions& columns, bool only_updates);
    bool has_rewritten_keys();

    const Job& job_;
    const TableDesc& desc_;
    TableReader& table_;
    Proposal& proposal_;
    Statement& statement_;
};

// A row has the target's columns, then the change's number and the address of the row that it replaced.
void TriggerEffects::for_each_written(const Positions& columns, bool only_updates,
                                      const std::string& condition, pg::RowCallback visit) {
    const auto changes =
        proposal_.changes.select(joined(table_.key().columns(), columns), [&](const Change& change) {
            return change.operation == Operation::Update ? statement_.has_ended(change.number)
                                                         : !change.is_delete() && !only_updates;
        });
    if (changes->empty()) return;
    pg::RowStore found(
        joined(desc_.fields(), {{"_lg_number", INT8OID}, {"_lg_table", OIDOID}, {"_lg_tid", TIDOID}}));
    pg::Query query(
        format("SELECT {}, c._lg_number, c._lg_table, c._lg_tid FROM changes c JOIN {} t ON {} WHERE {}",
               desc_.column_list(all_columns(desc_), "t."), only_sql(desc_.id),
               table_.key().match_sql(desc_, "t", "c"), condition),
        {job_.load_id});
    pg::as_role(desc_.owner, [&] { query.with("changes", *changes).under(pg::take_snapshot()).into(found); });
    found.for_each(visit);
    found.clear();
    changes->clear();
}

// As by RETURN OLD. The history would get a version that never ended.
void TriggerEffects::find_kept_stamps() {
    RowEncoder encoder(desc_.fields());
    const Positions columns = all_columns(desc_);
    for_each_written({}, true, "t.row_load_id IS DISTINCT FROM $1", [&](pg::Row written) {
        const pg::Row own = written.from(desc_.width());
        const pg::Row before = table_.fetch(table_.address_of(own.as_oid(1), own.as_tid(2))).row;
        if (encoder.same_values(columns, before, written)) return statement_.take_as_skipped(own.as_int64(0));
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("a trigger on {} has changed a row, but not its row_load_id", desc_.name))
            .with_hint("Have it keep the row_* columns of NEW, or return NULL to skip the row.");
    });
    table_.close();
}

void TriggerEffects::require_no_cascade() {
    if (statement_.written(Operation::Delete) == 0) return;
    const std::vector<Oid> own_tables = pg::partition_tree(desc_.id, NoLock);
    for (const ForeignKey& key : job_.triggers.incoming) {
        if (!contains(own_tables, key.child) || !alters_children(key.on_delete) || !has_acted(key)) continue;
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("a trigger on {} has kept a row from leaving its parent, so foreign key \"{}\" "
                           "would act on it",
                           desc_.name, key.name))
            .with_hint("Let the trigger pass the row, or keep its parent in the source.");
    }
}

// A parent is let go if its children are to leave it. This says whether one of those has gone instead, or now
// has neither the old parent nor the new.
bool TriggerEffects::has_acted(const ForeignKey& key) {
    const Positions columns = desc_.positions_of(key.child_names());
    const auto leavers =
        proposal_.changes.select(joined(table_.key().columns(), columns), [&](const Change& change) {
            return change.operation == Operation::Update && change.touches(columns);
        });
    const std::string parent = format("loadguard.checksum(ROW({}))", desc_.column_list(columns, "t."));
    pg::RowStore strays({{"table", OIDOID}, {"tid", TIDOID}, {"parent", UUIDOID}});
    pg::Query query(
        format("SELECT c._lg_table, c._lg_tid, CASE WHEN t.ctid IS NOT NULL THEN {} END FROM leavers c LEFT "
               "JOIN {} t ON {}"
               " WHERE t.ctid IS NULL OR {} <> loadguard.checksum(ROW({}))",
               parent, only_sql(desc_.id), table_.key().match_sql(desc_, "t", "c"), parent,
               desc_.column_list(columns, "c.")));
    pg::as_role(desc_.owner,
                [&] { query.with("leavers", *leavers).under(pg::take_snapshot()).into(strays); });
    leavers->clear();
    RowEncoder encoder(desc_.fields());
    bool has_acted = false;
    strays.for_each([&](pg::Row stray) {
        const pg::Row before = table_.fetch(table_.address_of(stray.as_oid(0), stray.as_tid(1))).row;
        has_acted = has_acted || stray.nulls[2] ||
                    (key.on_delete != FKCONSTR_ACTION_CASCADE &&
                     memcmp(DatumGetPointer(stray.values[2]),
                            DatumGetPointer(uuid_datum(encoder.hash(columns, before, 0))), UUID_LEN) != 0);
    });
    table_.close();
    return has_acted;
}

bool TriggerEffects::has_rewritten(const Positions& columns, bool only_updates) {
    const std::string differs =
        format("t.row_load_id = $1 AND loadguard.checksum(ROW({})) <> loadguard.checksum(ROW({})) LIMIT 1",
               desc_.column_list(columns, "t."), desc_.column_list(columns, "c."));
    bool is_found = false;
    for_each_written(columns, only_updates, differs, [&](pg::Row) { is_found = true; });
    return is_found;
}

// Such a row is not found by the key that it was to have.
bool TriggerEffects::has_rewritten_keys() {
    int64 found = 0;
    for_each_written({}, false, "t.row_load_id = $1", [&](pg::Row) { found++; });
    return found < statement_.written(Operation::Insert) + statement_.written(Operation::Update);
}

// An undo's rows have been through the trigger once, so a conversion would be made twice. Stamps such as
// updated_at are meant to move.
void TriggerEffects::require_values_restored() {
    const Positions& untracked = job_.prepared->untracked;
    Positions content, stamps;
    for (const int column : job_.prepared->columns) {
        if (contains(table_.key().columns(), column)) continue;
        const Oid type = desc_.columns[column].base_type;
        const bool is_stamp = contains(untracked, column) || type == TIMESTAMPTZOID || type == TIMESTAMPOID;
        (is_stamp ? stamps : content).push_back(column);
    }
    if (has_rewritten_keys() || (!content.empty() && has_rewritten(content, false))) {
        throw Error(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
                    format("a trigger on {} has rewritten values that the undo was to restore", desc_.name))
            .with_hint(
                "An undo is all or nothing. Disable the trigger for it, or list the columns that the "
                "trigger maintains in untracked_columns.");
    }
    if (stamps.empty() || !has_rewritten(stamps, false)) return;
    proposal_.tally.warnings.push_back(
        Error(ERRCODE_WARNING,
              format("a trigger on {} has rewritten timestamps or untracked columns of the restored rows",
                     desc_.name))
            .with_hint("The history has their old values."));
}

void TriggerEffects::warn_of_positions() {
    const Positions order = proposal_.feed.order_in_target();
    if (order.empty() || !has_rewritten(order, false)) return;
    proposal_.tally.warnings.push_back(
        Error(
            ERRCODE_WARNING,
            format("a trigger on {} has rewritten order_by, so later events may count as stale", desc_.name))
            .with_hint(format("Have it do nothing while loadguard.is_loading({}), and run resync.",
                              pg::quote_text(desc_.name))));
}

void TriggerEffects::warn_of_cascades() {
    for (const ForeignKey& key : job_.triggers.incoming) {
        if (!alters_children(key.on_update)) continue;
        const std::optional<std::string> child = registered_within_reach(job_.catalog, key, false);
        if (!child || !has_rewritten(desc_.positions_of(key.parent_names()), true)) continue;
        proposal_.tally.warnings.push_back(
            Error(ERRCODE_WARNING, format("a trigger on {} has rewritten what foreign key \"{}\" references, "
                                          "so rows of {} may have changed without history",
                                          desc_.name, key.name, *child))
                .with_hint("Compute the value in the source, or make the key ON UPDATE NO ACTION."));
    }
}

}  // namespace

void review_trigger_effects(const Job& job, TableReader& table, Proposal& proposal, Statement& statement) {
    TriggerEffects effects(job, table, proposal, statement);
    effects.find_kept_stamps();
    effects.require_no_cascade();
    if (job.purpose == Purpose::Undo) effects.require_values_restored();
    effects.warn_of_positions();
    effects.warn_of_cascades();
}

}  // namespace loadguard
