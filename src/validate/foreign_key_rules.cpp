// The whole change is written by one statement, and the server checks foreign keys when that ends. So the
// rules ask only how the tables would stand afterwards, and never in which order rows are written.
#include "checksum/encoder.hpp"
#include "pg/moment.hpp"
#include "pg/partition_tree.hpp"
#include "validate/referencing_rows.hpp"
#include "validate/rules.hpp"

extern "C" {
#include "nodes/parsenodes.h"
}

namespace loadguard {
namespace {

using Store = std::unique_ptr<pg::RowStore>;

int64 change_at(pg::Row row, int column) { return row.optional_int64(column).value_or(kNoChange); }

class ForeignKeyRules {
public:
    ForeignKeyRules(const RuleContext& context, const ForeignKey& key);

    void add_for_partly_null();
    void add_for_children();
    void add_for_parents();

private:
    // Stores of reference_fields().
    Store values_set(bool at_parent);
    Store values_given_up(std::optional<Operation> only);

    bool is_in(Oid table, const Change& change) const;
    bool allows_handover(Operation operation) const;
    std::string match(const char* parent, const char* child) const;
    std::string same_parent(const char* left, const char* right) const;

    void add_own_table_children(const pg::RowStore& references, const pg::RowStore& orphans);
    void add_own_table_parents();
    void add_other_table_parents(Operation operation);

    // at_parent says whether the values have the parent's types or the child's.
    std::string describe(const Strings& names, bool at_parent, pg::Row values) const;
    Violation missing_parent(pg::Row values) const;
    Violation still_referenced(Operation operation, pg::Row values, bool at_parent) const;

    const RuleContext& context_;
    const TableDesc& desc_;
    const ForeignKey& key_;
    std::vector<Oid> own_tables_;
};

ForeignKeyRules::ForeignKeyRules(const RuleContext& context, const ForeignKey& key)
    : context_(context),
      desc_(context.job.desc),
      key_(key),
      own_tables_(pg::partition_tree(desc_.id, NoLock)) {}

// An end of the key may be a single partition.
bool ForeignKeyRules::is_in(Oid table, const Change& change) const {
    if (table == desc_.id) return true;
    const Partition* partition = context_.table.route(change.row);
    return partition != nullptr &&
           contains(pg::partition_tree(table, NoLock), RelationGetRelid(partition->relation));
}

// Whether another row may take over a referenced value.
bool ForeignKeyRules::allows_handover(Operation operation) const {
    return (operation == Operation::Delete ? key_.on_delete : key_.on_update) == FKCONSTR_ACTION_NOACTION;
}

std::string ForeignKeyRules::match(const char* parent, const char* child) const {
    return key_.match_sql(numbered_values(parent, key_.parts.size()),
                          numbered_values(child, key_.parts.size()));
}

std::string ForeignKeyRules::same_parent(const char* left, const char* right) const {
    return key_.parents_match_sql(numbered_values(left, key_.parts.size()),
                                  numbered_values(right, key_.parts.size()));
}

Store ForeignKeyRules::values_set(bool at_parent) {
    const Positions columns = desc_.positions_of(at_parent ? key_.parent_names() : key_.child_names());
    const Positions inputs = context_.checker.with_inputs(columns);
    auto values = std::make_unique<pg::RowStore>(reference_fields(key_, at_parent));
    const pg::Row row = pg::Row::allocate(1 + count_of(columns));
    context_.changes.for_each_live([&](const Change& change) {
        if (!context_.sets(change, inputs) ||
            any_of(columns, [&](int column) { return change.row.nulls[column]; }))
            return;
        if (!is_in(at_parent ? key_.parent : key_.child, change)) return;
        row.set_int64(0, change.number);
        for (int i = 0; i < count_of(columns); i++) row.take(1 + i, change.row, columns[i]);
        values->add(row);
    });
    return values;
}

Store ForeignKeyRules::values_given_up(std::optional<Operation> only) {
    const Positions columns = desc_.positions_of(key_.parent_names());
    const Positions inputs = context_.checker.with_inputs(columns);
    RowEncoder encoder(desc_.fields());
    auto values = std::make_unique<pg::RowStore>(reference_fields(key_, true));
    const pg::Row row = pg::Row::allocate(1 + count_of(columns));
    context_.changes.for_each_live([&](const Change& change) {
        if (change.operation == Operation::Insert || change.operation != only.value_or(change.operation))
            return;
        if (!change.touches(inputs) || !is_in(key_.parent, change)) return;
        const pg::Row stored = context_.table.fetch(change.address).row;
        if (change.operation == Operation::Update && encoder.same_values(columns, stored, change.row)) return;
        row.set_int64(0, change.number);
        for (int i = 0; i < count_of(columns); i++) row.take(1 + i, stored, columns[i]);
        values->add(row);
    });
    return values;
}

void ForeignKeyRules::add_for_partly_null() {
    if (!key_.match_full || key_.parts.size() < 2) return;
    const Positions columns = desc_.positions_of(key_.child_names());
    const Positions inputs = context_.checker.with_inputs(columns);
    context_.changes.for_each_live([&](const Change& change) {
        const auto is_null = [&](int column) { return change.row.nulls[column]; };
        if (!context_.sets(change, inputs) || !any_of(columns, is_null) || all_of(columns, is_null) ||
            !is_in(key_.child, change))
            return;
        context_.rounds.add(
            {change.number},
            {Reason::ForeignKey, format("foreign key \"{}\": {} is partly NULL, which MATCH FULL forbids",
                                        key_.name, describe_values(desc_, columns, change.row))});
    });
}

void ForeignKeyRules::add_for_children() {
    const Store references = values_set(false);
    if (references->empty()) return;
    const auto of_parent = [](const std::string& name) { return "p." + pg::quote_name(name); };
    const std::string parent_exists = format(
        "EXISTS (SELECT FROM {} p WHERE {})", only_sql(key_.parent),
        key_.match_sql(strings_of(key_.parent_names(), of_parent), numbered_values("c.", key_.parts.size())));

    pg::RowStore orphans(references->description());
    // A function of the source may have added the parents that its rows need.
    SnapshotData with_new_parents = pg::with_own_writes(context_.job.snapshot);
    pg::as_role(pg::relation_owner(key_.parent), [&] {
        pg::Query query("SELECT * FROM refs c WHERE NOT " + parent_exists);
        query.with("refs", *references)
            .under(contains(own_tables_, key_.parent) ? context_.job.snapshot : &with_new_parents)
            .into(orphans);
    });
    if (contains(own_tables_, key_.parent)) {
        add_own_table_children(*references, orphans);
    } else {
        orphans.for_each([&](pg::Row orphan) {
            context_.rounds.add({orphan.as_int64(0)}, missing_parent(orphan.from(1)));
        });
    }
    references->clear();
    orphans.clear();
}

// A parent may come with the same load, or leave with it.
void ForeignKeyRules::add_own_table_children(const pg::RowStore& references, const pg::RowStore& orphans) {
    const Store providers = values_set(true);
    const Store givers = values_given_up(std::nullopt);
    pg::Query query(
        format("SELECT p.number, NULL::bigint, c.* FROM orphans c LEFT JOIN providers p ON {} UNION ALL "
               "SELECT p.number, g.number, c.* FROM refs c JOIN givers g ON {} LEFT JOIN providers p ON {}",
               match("p.", "c."), match("g.", "c."), match("p.", "c.")));
    query.with("refs", references)
        .with("orphans", orphans)
        .with("providers", *providers)
        .with("givers", *givers);
    query.for_each([&](pg::Row row) {
        const int64 provider = change_at(row, 0);
        const int64 giver = change_at(row, 1);
        const int64 child = row.as_int64(2);
        context_.rounds.add({child, {provider, kNoChange}, giver}, missing_parent(row.from(3)));
        if (giver == kNoChange) return;
        const Operation operation = context_.changes.operation(giver);
        context_.rounds.add({giver, {allows_handover(operation) ? provider : kNoChange, kNoChange}, child},
                            still_referenced(operation, row.from(3), false));
    });
    providers->clear();
    givers->clear();
}

void ForeignKeyRules::add_for_parents() {
    if (contains(own_tables_, key_.child)) return add_own_table_parents();
    add_other_table_parents(Operation::Delete);
    add_other_table_parents(Operation::Update);
}

// A stored row that references the value stands in the way, unless its own change takes it out of the way.
void ForeignKeyRules::add_own_table_parents() {
    const Store givers = values_given_up(std::nullopt);
    if (givers->empty()) return;
    const Store providers = values_set(true);
    const Positions inputs = context_.checker.with_inputs(desc_.positions_of(key_.child_names()));
    const Store leavers = context_.changes.select({}, [&](const Change& change) {
        return change.operation != Operation::Insert && change.touches(inputs);
    });
    const auto of_child = [](const std::string& name) { return "r." + pg::quote_name(name); };
    pg::Query query(format(
        "SELECT p.number, b.leaver, g.* FROM (SELECT DISTINCT g.number, l._lg_number AS leaver FROM givers g "
        "JOIN {} r ON {}"
        " LEFT JOIN leavers l ON l._lg_table = r.tableoid AND l._lg_tid = r.ctid) b"
        " JOIN givers g ON g.number = b.number LEFT JOIN providers p ON {}",
        only_sql(key_.child),
        key_.match_sql(numbered_values("g.", key_.parts.size()), strings_of(key_.child_names(), of_child)),
        same_parent("p.", "g.")));
    query.with("givers", *givers)
        .with("leavers", *leavers)
        .with("providers", *providers)
        .under(context_.job.snapshot);
    pg::as_role(pg::relation_owner(key_.child), [&] {
        query.for_each([&](pg::Row row) {
            const int64 giver = row.as_int64(2);
            const Operation operation = context_.changes.operation(giver);
            context_.rounds.add(
                {giver, {allows_handover(operation) ? change_at(row, 0) : kNoChange, change_at(row, 1)}},
                still_referenced(operation, row.from(3), true));
        });
    });
    for (const Store* store : {&givers, &providers, &leavers}) (*store)->clear();
}

void ForeignKeyRules::add_other_table_parents(Operation operation) {
    if (context_.changes.live(operation) == 0) return;
    const Store givers = values_given_up(operation);
    if (givers->empty()) return;
    const bool is_delete = operation == Operation::Delete;
    if (alters_children(is_delete ? key_.on_delete : key_.on_update)) {
        find_altering_registered(
            context_.job.catalog, key_, is_delete, *givers, [&](int64 giver, const std::string& table) {
                context_.rounds.add(
                    {giver},
                    {Reason::ForeignKey,
                     format("foreign key \"{}\": its action would alter rows of {} behind their history: "
                            "load that table first",
                            key_.name, table)});
            });
        return givers->clear();
    }

    pg::RowStore referenced(givers->description());
    find_referenced(key_, *givers, [&](pg::Row row) { referenced.add(row); });
    givers->clear();
    if (referenced.empty()) return;
    const Store providers = values_set(true);
    pg::Query query(format("SELECT p.number, g.* FROM referenced g LEFT JOIN providers p ON {}",
                           same_parent("p.", "g.")));
    query.with("referenced", referenced).with("providers", *providers).for_each([&](pg::Row row) {
        context_.rounds.add(
            {row.as_int64(1), {allows_handover(operation) ? change_at(row, 0) : kNoChange, kNoChange}},
            still_referenced(operation, row.from(2), true));
    });
    referenced.clear();
    providers->clear();
}

std::string ForeignKeyRules::describe(const Strings& names, bool at_parent, pg::Row values) const {
    const pg::Fields fields = reference_fields(key_, at_parent);
    return format("foreign key \"{}\": {}", key_.name,
                  describe_fields(names, {fields.begin() + 1, fields.end()}, values));
}

Violation ForeignKeyRules::missing_parent(pg::Row values) const {
    return {Reason::ForeignKey, format("{} is not in {}", describe(key_.child_names(), false, values),
                                       pg::qualified_name(key_.parent))};
}

Violation ForeignKeyRules::still_referenced(Operation operation, pg::Row values, bool at_parent) const {
    return {Reason::ForeignKey,
            format("{} cannot be {}, as {} references it", describe(key_.parent_names(), at_parent, values),
                   operation == Operation::Delete ? "deleted" : "changed",
                   key_.remote ? key_.remote->name : pg::qualified_name(key_.child))};
}

}  // namespace

void add_foreign_key_rules(const RuleContext& context) {
    for (const ForeignKey& key : context.job.triggers.outgoing) {
        ForeignKeyRules rules(context, key);
        rules.add_for_partly_null();
        rules.add_for_children();
    }
    for (const ForeignKey& key : context.job.triggers.incoming)
        ForeignKeyRules(context, key).add_for_parents();
}

}  // namespace loadguard
