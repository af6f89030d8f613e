#include "pg/moment.hpp"

#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "pg/scope.hpp"
#include "pg/startup.hpp"
#include "pg/view_query.hpp"

extern "C" {
#include "access/genam.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
}

namespace loadguard::pg {
namespace {

// A catalog's index that starts with a relation's OID.
struct CatalogIndex {
    Oid catalog, index;
    AttrNumber column;
};

constexpr CatalogIndex kClassRow{RelationRelationId, ClassOidIndexId, Anum_pg_class_oid};
constexpr CatalogIndex kChildRows{InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent};
constexpr CatalogIndex kParentRows{InheritsRelationId, InheritsRelidSeqnoIndexId, Anum_pg_inherits_inhrelid};
constexpr CatalogIndex kRuleRows{RewriteRelationId, RewriteRelRulenameIndexId, Anum_pg_rewrite_ev_class};

// Without a snapshot, the current rows. This transaction's own changes always count.
void scan_catalog(const CatalogIndex& rows, Oid relation, Snapshot snapshot,
                  Callback<void(HeapTuple)> visit) {
    SnapshotData own = snapshot != nullptr ? with_own_writes(snapshot) : SnapshotData{};
    ScanKeyData key;
    call(ScanKeyInit, &key, rows.column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relation));
    Relation catalog = call(table_open, rows.catalog, AccessShareLock);
    SysScanDesc scan =
        call(systable_beginscan, catalog, rows.index, true, snapshot != nullptr ? &own : nullptr, 1, &key);
    while (HeapTuple row = call(systable_getnext, scan)) visit(row);
    call(systable_endscan, scan);
    call(table_close, catalog, AccessShareLock);
}

// Tells one version of a catalog row from another.
uint64 version_of(HeapTuple row) {
    return uint64{ItemPointerGetBlockNumber(&row->t_self)} << 16 | ItemPointerGetOffsetNumber(&row->t_self);
}

bool is_leaf_partition(Oid table) {
    return relation_kind(table) == RELKIND_RELATION && call(get_rel_relispartition, table);
}

// Each with the version of its row in pg_inherits.
std::map<Oid, uint64> children_of(Oid table, Snapshot snapshot) {
    std::map<Oid, uint64> children;
    // Nothing can inherit from a partition, and there may be thousands.
    if (snapshot == nullptr && is_leaf_partition(table)) return children;
    scan_catalog(kChildRows, table, snapshot, [&](HeapTuple row) {
        children[reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row))->inhrelid] = version_of(row);
    });
    return children;
}

// Not the row's version, which GRANT and much else would change. A snapshot sees two rows if this transaction
// has altered the relation after another did.
std::set<std::string> files_and_names(Oid relation, Snapshot snapshot) {
    std::set<std::string> found;
    scan_catalog(kClassRow, relation, snapshot, [&](HeapTuple row) {
        const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
        found.insert(format("{} {} {}", form->relfilenode, form->relnamespace, &NameStr(form->relname)[0]));
    });
    return found;
}

bool have_changed(const CatalogIndex& rows, Oid relation, Snapshot snapshot) {
    std::set<uint64> then, now;
    scan_catalog(rows, relation, snapshot, [&](HeapTuple row) { then.insert(version_of(row)); });
    scan_catalog(rows, relation, nullptr, [&](HeapTuple row) { now.insert(version_of(row)); });
    return then != now;
}

// What another transaction has done to the relation that the snapshot cannot see past, or nullptr.
const char* change_since(Oid relation, Snapshot snapshot) {
    if (files_and_names(relation, snapshot) != files_and_names(relation, nullptr))
        return "was truncated, rewritten or replaced";
    if (relation_kind(relation) == RELKIND_VIEW)
        return have_changed(kRuleRows, relation, snapshot) ? "was replaced" : nullptr;
    if (have_changed(kChildRows, relation, snapshot)) return "had a partition or child attached or detached";
    return have_changed(kParentRows, relation, snapshot) ? "was attached or detached" : nullptr;
}

// Every load uses several, and none is ever truncated or given children.
bool is_private_table(Oid relation) {
    return relation_schema(relation) == call(get_namespace_oid, "loadguard", true) &&
           relation_owner(relation) == extension_owner();
}

// The transactions that a snapshot counts as running can only become fewer while its xmax stays.
bool see_same_commits(const SnapshotData& left, const SnapshotData& right) {
    return left.xmin == right.xmin && left.xmax == right.xmax && left.xcnt == right.xcnt &&
           (!left.takenDuringRecovery || left.subxcnt == right.subxcnt);
}

// More than one if a source calls a reader, or a trigger calls a load.
std::vector<Moment*> fixed_moments;
bool checks_statements = true;
ExecutorStart_hook_type next_executor_start = nullptr;

// A subtransaction that rolls back, such as a function's exception block, lets go of the locks that it took.
void forget_checks_on_abort(SubXactEvent event, SubTransactionId, SubTransactionId, void*) {
    if (event != SUBXACT_EVENT_ABORT_SUB) return;
    for (Moment* moment : fixed_moments) moment->forget_checks();
}

void start_and_check(QueryDesc* execution, int flags) {
    (next_executor_start != nullptr ? next_executor_start : standard_ExecutorStart)(execution, flags);
    if (fixed_moments.empty() || !checks_statements || execution->snapshot == nullptr) return;
    entry([&] {
        for (Moment* moment : fixed_moments)
            moment->check_statement(execution->plannedstmt, execution->snapshot);
    });
}

const AtLibraryLoad install_moment_hooks([] {
    next_executor_start = std::exchange(ExecutorStart_hook, start_and_check);
    call(RegisterSubXactCallback, forget_checks_on_abort, nullptr);
});

}  // namespace

Moment::Moment(const std::vector<Oid>& relations, std::vector<Oid>* also_read) : also_read_(also_read) {
    for (const Oid relation : relations) lock(relation, true);
    if (also_read == nullptr) return;
    for (const Oid relation : *also_read) lock(relation, true);
}

Moment::~Moment() {
    fixed_moments.erase(std::remove(fixed_moments.begin(), fixed_moments.end(), this), fixed_moments.end());
}

// A view before what it names and a parent before its children, as a query does.
void Moment::lock(Oid relation, bool with_children) {
    if (relation == InvalidOid) return;
    call(check_stack_depth);
    const bool is_new = locked_.emplace(relation, Locked::Alone).second;
    if (is_new) call(LockRelationOid, relation, AccessShareLock);
    const char kind = relation_kind(relation);
    if (kind == RELKIND_VIEW) {
        if (!is_new) return;
        walk_view(relation, [&](const Node* node) {
            if (!IsA(node, RangeTblEntry)) return;
            const auto* named = reinterpret_cast<const RangeTblEntry*>(node);
            if (named->rtekind == RTE_RELATION) lock(named->relid, named->inh);
        });
    } else if (with_children && locked_[relation] == Locked::Alone) {
        if (kind == RELKIND_PARTITIONED_TABLE) return lock_partitions(relation);
        locked_[relation] = Locked::WithChildren;
        for (const auto& child : children_of(relation, nullptr)) lock(child.first, true);
    }
}

void Moment::lock_partitions(Oid table) {
    const std::shared_ptr<PartitionTree> tree = PartitionTree::of(table);
    const auto read = [&] {
        std::map<Oid, Locked> tables;
        for (const Oid id : tree->tables())
            tables[id] = is_leaf_partition(id) ? Locked::Childless : Locked::WithChildren;
        return tables;
    };
    auto next = locked_.begin();
    for (const auto& [id, locked] : tree->learnt(read))
        next = std::next(locked_.insert_or_assign(next, id, locked));
}

// Finds the children that were attached while the locks were being taken. Returns whether there were any.
bool Moment::lock_children_seen_by(Snapshot snapshot) {
    std::vector<Oid> missed;
    const auto note_if_missed = [&](HeapTuple row) {
        const Oid child = reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row))->inhrelid;
        const auto known = locked_.find(child);
        if (known == locked_.end() || known->second == Locked::Alone) missed.push_back(child);
    };
    for (const auto& [relation, locked] : locked_) {
        if (locked == Locked::WithChildren) scan_catalog(kChildRows, relation, snapshot, note_if_missed);
    }
    for (const Oid child : missed) lock(child, true);
    return !missed.empty();
}

Snapshot Moment::snapshot() {
    if (snapshot_ != nullptr) return snapshot_;
    Snapshot snapshot = take_snapshot();
    while (lock_children_seen_by(snapshot)) {
        call(UnregisterSnapshot, snapshot);
        snapshot = take_snapshot();
    }
    if (IsolationUsesXactSnapshot()) {
        for (const auto& locked : locked_) require_unchanged(locked.first, snapshot);
    }
    identity_ = *snapshot;
    fixed_moments.push_back(this);
    return snapshot_ = snapshot;
}

void Moment::check_statement(const PlannedStmt* statement, Snapshot snapshot) {
    // Under READ COMMITTED a volatile function takes a snapshot of its own, after its locks.
    if (!see_same_commits(identity_, *snapshot)) return;
    std::vector<Oid> unknown;
    for (const RangeTblEntry* named : items<RangeTblEntry>(statement->rtable)) {
        const Oid relation = named->relid;
        const bool is_users = named->rtekind != RTE_NAMEDTUPLESTORE && relation >= FirstNormalObjectId;
        if (is_users && locked_.count(relation) == 0 && checked_.count(relation) == 0 &&
            !is_private_table(relation))
            unknown.push_back(relation);
    }
    for (const Oid relation : unknown) {
        if (also_read_ != nullptr && !contains(*also_read_, relation)) also_read_->push_back(relation);
    }
    for (const Oid relation : unknown) {
        require_unchanged(relation, snapshot);
        checked_.insert(relation);
    }
}

void Moment::require_unchanged(Oid relation, Snapshot snapshot) {
    const char* change = change_since(relation, snapshot);
    if (change == nullptr) return;
    const std::string name = relation_kind(relation) != '\0' ? qualified_name(relation) : "a table";
    failure_ =
        Error(ERRCODE_T_R_SERIALIZATION_FAILURE, format("{} {} after the snapshot was taken", name, change))
            .with_hint(IsolationUsesXactSnapshot() ? "Retry the transaction." : "Try again.");
    verify();
}

void Moment::verify() const {
    if (failure_) throw Error(*failure_);
}

std::vector<Oid> tables_since(Oid table, Snapshot snapshot) {
    std::vector<Oid> tables = {table};
    // With multiple inheritance, a table can be reached twice.
    std::set<Oid> reached;
    for (size_t next = 0; next < tables.size(); next++) {
        const std::map<Oid, uint64> now = children_of(tables[next], nullptr);
        if (now.empty()) continue;
        for (const auto& [child, version] : children_of(tables[next], snapshot)) {
            const auto current = now.find(child);
            if (current != now.end() && current->second == version && reached.insert(child).second)
                tables.push_back(child);
        }
    }
    return tables;
}

void without_moment_checks(Action action) {
    const Override<bool> unchecked(checks_statements, false);
    action();
}

SnapshotData with_own_writes(Snapshot snapshot) {
    SnapshotData own = *snapshot;
    own.curcid = call(GetCurrentCommandId, false);
    // So that registering it makes a real copy.
    own.copied = false;
    return own;
}

}  // namespace loadguard::pg
