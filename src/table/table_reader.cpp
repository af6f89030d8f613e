#include "table/table_reader.hpp"

#include "pg/fast_paths.hpp"
#include "pg/prefetch.hpp"
#include "table/partition_sizes.hpp"

extern "C" {
#include "access/nbtree.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "optimizer/plancat.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/bufmgr.h"
#include "utils/partcache.h"
}

namespace loadguard {
namespace {

RowAddress address_in(const Partition& partition, const ItemPointerData& tid) {
    return address_after(partition.first_address, tid);
}

// Under SERIALIZABLE, a scan takes the predicate lock that tells a later writer of this read.
bool is_skipped(const Partition& partition) { return partition.blocks == 0 && !IsolationIsSerializable(); }

// Which child the values belong to, or -1. The executor's own routing raises an error instead.
int choose_child(PartitionKey key, PartitionBoundInfo bounds, Datum* values, bool* nulls) {
    int child = -1;
    bool exact = false;
    if (key->strategy == PARTITION_STRATEGY_HASH) {
        const uint64 hash =
            compute_partition_hash_value(key->partnatts, key->partsupfunc, key->partcollation, values, nulls);
        child = bounds->indexes[hash % bounds->nindexes];
    } else if (std::any_of(nulls, nulls + key->partnatts, [](bool is_null) { return is_null; })) {
        // Only a list can name NULL. Otherwise this is -1.
        child = bounds->null_index;
    } else if (key->strategy == PARTITION_STRATEGY_LIST) {
        const int bound =
            partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, values[0], &exact);
        if (bound >= 0 && exact) child = bounds->indexes[bound];
    } else {
        const int below = partition_range_datum_bsearch(key->partsupfunc, key->partcollation, bounds,
                                                        key->partnatts, values, &exact);
        child = bounds->indexes[below + 1];
    }
    return child >= 0 ? child : bounds->default_index;
}

IndexScanDesc begin_index_scan(Relation table, Oid root_index, Snapshot snapshot, int key_count) {
    Oid index = root_index;
    if (table->rd_rel->relispartition) {
        List* indexes = RelationGetIndexList(table);
        for (int i = 0; i < list_length(indexes); i++) {
            const Oid candidate = list_nth_oid(indexes, i);
            if (list_member_oid(get_partition_ancestors(candidate), root_index)) index = candidate;
        }
    }
#if PG_VERSION_NUM >= 180000
    return index_beginscan(table, index_open(index, AccessShareLock), snapshot, nullptr, key_count, 0);
#else
    return index_beginscan(table, index_open(index, AccessShareLock), snapshot, key_count, 0);
#endif
}

// Keys come in order, so once they have moved on to the next leaf, they will probably want the one after it.
// A search of a page that is not in the processor's cache waits for memory at every step.
void prefetch_next_leaf(Partition& partition) {
    const BTScanPosData& position = static_cast<BTScanOpaque>(partition.key_scan->opaque)->currPos;
    const bool has_moved_on = position.currPage == std::exchange(partition.next_leaf, position.nextPage);
    if (!has_moved_on || position.nextPage == P_NONE || position.nextPage == InvalidBlockNumber) return;
    const Buffer buffer = pg::call([&] {
        return PrefetchBuffer(partition.key_scan->indexRelation, MAIN_FORKNUM, position.nextPage)
            .recent_buffer;
    });
    if (buffer == InvalidBuffer) return;
    const char* page = static_cast<const char*>(BufferGetBlock(buffer));
    for (int offset = 0; offset < BLCKSZ; offset += PG_CACHE_LINE_SIZE / 2) pg::prefetch(page + offset);
}

void end_key_scan(Partition& partition) {
    if (partition.key_scan == nullptr) return;
    Relation index = partition.key_scan->indexRelation;
    index_endscan(std::exchange(partition.key_scan, nullptr));
    index_close(index, NoLock);
}

}  // namespace

TableReader::TableReader(const TableDesc& desc, const Key& key, Snapshot snapshot)
    : desc_(desc),
      key_(key),
      snapshot_(snapshot),
      context_(CurrentMemoryContext),
      owner_(CurrentResourceOwner),
      tree_(desc.is_partitioned() ? pg::PartitionTree::of(desc.id) : nullptr),
      root_(desc.is_partitioned() ? add_branch(desc.relation) : add_leaf(desc.id)),
      row_(pg::Row::allocate(desc.width())),
      scan_keys_(pg::allocate<ScanKeyData>(key.parts.size())) {
    if (!desc.is_partitioned()) open_all();
    for (int i = 0; i < count_of(key.parts); i++) {
        const KeyPart& part = key.parts[i];
        pg::call([&] {
            ScanKeyEntryInitialize(&scan_keys_[i], 0, static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber,
                                   InvalidOid, part.collation, get_opcode(part.equality), 0);
        });
    }
}

TableReader::Child TableReader::add_leaf(Oid table) {
    leaves_.push_back({table});
    return {count_of(leaves_) - 1, -1};
}

TableReader::Child TableReader::add_branch(Relation relation) {
    PartitionKey key = pg::call(RelationGetPartitionKey, relation);
    // The directory keeps the bounds as they are, even if a partition is attached meanwhile.
    PartitionDesc children = pg::call(
        [&] { return PartitionDirectoryLookup(CreatePartitionDirectory(context_, true), relation); });
    Branch branch{relation, children->boundinfo, {}, {}};
    // A unique index rules out partitioning by an expression.
    for (int i = 0; i < key->partnatts; i++) {
        branch.columns.push_back(
            desc_.position_of(pg::call(get_attname, relation->rd_id, key->partattrs[i], false)));
    }
    for (int i = 0; i < children->nparts; i++) {
        const Oid child = children->oids[i];
        branch.children.push_back(children->is_leaf[i]
                                      ? add_leaf(child)
                                      : add_branch(pg::call(table_open, child, AccessShareLock)));
    }
    branches_.push_back(branch);
    return {-1, count_of(branches_) - 1};
}

Partition& TableReader::opened(int number) {
    Leaf& leaf = leaves_[number];
    if (leaf.opened != nullptr) return *leaf.opened;
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    Relation relation = tree_ ? pg::call(table_open, leaf.table, AccessShareLock) : desc_.relation;
    // Measured after the snapshot was taken, so every visible row lies within these blocks.
    const BlockNumber blocks = pg::call([&] { return RelationGetNumberOfBlocks(relation); });
    partitions_.push_back({relation, number, end_, blocks});
    end_ += blocks * kAddressesPerBlock;
    partition_of_table_[leaf.table] = leaf.opened = &partitions_.back();
    if (tree_) PartitionSizes::of(*tree_).note_use(leaf.table);
    return *leaf.opened;
}

void TableReader::open_all() {
    for (int number = 0; !is_measured(); number++) opened(number);
}

Partition& TableReader::prepared(Partition& partition) {
    if (partition.slot != nullptr) return partition;
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    Relation relation = partition.relation;
    partition.slot = pg::call(table_slot_create, relation, nullptr);
    for (const Column& column : desc_.columns) {
        const AttrNumber number = relation == desc_.relation
                                      ? column.number
                                      : pg::call(get_attnum, relation->rd_id, column.name.c_str());
        partition.same_layout = partition.same_layout && number - 1 == count_of(partition.attribute_of);
        partition.attribute_of.push_back(number - 1);
    }
    return partition;
}

int64 TableReader::blocks() {
    open_all();
    return static_cast<int64>(end_ / kAddressesPerBlock);
}

int64 TableReader::known_blocks(int64 expected) {
    constexpr int kFewToMeasure = 32;
    if (is_measured() || !pg::takes_fast_path(count_of(leaves_) > kFewToMeasure)) return blocks();
    PartitionSizes& sizes = PartitionSizes::of(*tree_);
    const int64 known = sizes.total(leaves_.size()).value_or(0);
    for (const Partition& partition : partitions_) sizes.note_use(RelationGetRelid(partition.relation));
    return known > kBlocksOfSmallTable && known >= expected ? known : blocks();
}

int64 TableReader::estimated_rows() {
    open_all();
    double total = 0;
    for (const Partition& partition : partitions_) {
        BlockNumber pages = 0;
        double rows = 0;
        double all_visible = 0;
        pg::call(estimate_rel_size, partition.relation, nullptr, &pages, &rows, &all_visible);
        total += rows;
    }
    return static_cast<int64>(total);
}

RowAddress TableReader::address_of(Oid table, const ItemPointerData& tid) {
    if (const auto known = partition_of_table_.find(table); known != partition_of_table_.end())
        return address_in(*known->second, tid);
    for (int number = 0; number < count_of(leaves_); number++) {
        if (leaves_[number].table == table) return address_in(opened(number), tid);
    }
    throw Error(ERRCODE_T_R_SERIALIZATION_FAILURE,
                format("a partition was added to {} during the load", desc_.name))
        .with_hint("Run the load again.");
}

void TableReader::scan(Callback<void(Partition&, RowAddress)> visit) {
    open_all();
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const Override<MemoryContext> context(CurrentMemoryContext, context_);
    for (Partition& partition : partitions_) {
        if (is_skipped(partition)) continue;
        prepared(partition);
        pg::call([&] {
            // From the first block, never from where another scan has got to.
            TableScanDesc scan =
                table_beginscan_strat(partition.relation, snapshot_, 0, nullptr, true, false);
            while (table_scan_getnextslot(scan, ForwardScanDirection, partition.slot)) {
                CHECK_FOR_INTERRUPTS();
                pg::prefetch_next_rows(partition.slot);
                visit(partition, address_in(partition, partition.slot->tts_tid));
            }
            table_endscan(scan);
        });
    }
}

int64 TableReader::count() {
    int64 rows = 0;
    scan([&](Partition&, RowAddress) { rows++; });
    return rows;
}

pg::Row TableReader::current_row(Partition& partition) {
    const pg::Row stored = pg::Row::of(partition.slot);
    if (partition.same_layout) return stored;
    for (int position = 0; position < desc_.width(); position++) {
        row_.take(position, stored, partition.attribute_of[position]);
    }
    return row_;
}

StoredRow TableReader::stored_row(Partition& partition) {
    const ItemPointerData tid = partition.slot->tts_tid;
    return {current_row(partition), address_in(partition, tid), RelationGetRelid(partition.relation), tid};
}

bool TableReader::read_address(Partition& partition, RowAddress address) {
    const RowAddress within = address - partition.first_address;
    ItemPointerData tid;
    ItemPointerSet(&tid, within / kAddressesPerBlock, within % kAddressesPerBlock);
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    return pg::call(table_tuple_fetch_row_version, partition.relation, &tid, snapshot_, partition.slot);
}

StoredRow TableReader::fetch(RowAddress address) {
    const auto starts_after = [](RowAddress wanted, const Partition& partition) {
        return wanted < partition.first_address;
    };
    Partition& partition =
        prepared(*(std::upper_bound(partitions_.begin(), partitions_.end(), address, starts_after) - 1));
    if (!read_address(partition, address)) {
        throw Error(ERRCODE_INTERNAL_ERROR, format("a row of {} has left the load's snapshot", desc_.name));
    }
    return stored_row(partition);
}

void TableReader::start_key_scan(Partition& partition, pg::Row key_values, int parts) {
    pg::call([&] {
        if (partition.key_scan_parts != parts) end_key_scan(partition);
        if (partition.key_scan == nullptr) {
            partition.key_scan = begin_index_scan(partition.relation, key_.index, snapshot_, parts);
            partition.key_scan_parts = parts;
        }
        for (int i = 0; i < parts; i++) {
            Assert(!key_values.nulls[key_.parts[i].column]);
            scan_keys_[i].sk_argument = key_values.values[key_.parts[i].column];
        }
        index_rescan(partition.key_scan, scan_keys_, parts, nullptr, 0);
    });
}

bool TableReader::walk(Partition& partition, pg::Row key_values, int parts, ScanDirection direction,
                       Callback<bool(const StoredRow&)> visit) {
    if (is_skipped(partition)) return false;
    // NULL equals nothing, and its datum is no value to search for.
    if (std::any_of(key_.parts.begin(), key_.parts.begin() + parts,
                    [&](const KeyPart& part) { return key_values.nulls[part.column]; }))
        return false;
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    const auto next = [&] {
        const Override<MemoryContext> context(CurrentMemoryContext, context_);
        return pg::call(index_getnext_slot, partition.key_scan, direction, partition.slot);
    };
    pg::in_context(context_, [&] { start_key_scan(partition, key_values, parts); });
    if (!next()) {
        vain_searches_++;
        return false;
    }
    prefetch_next_leaf(partition);
    do {
        pg::check_for_interrupts();
        if (!visit(stored_row(partition))) return true;
    } while (next());
    return false;
}

void TableReader::walk_back(pg::Row key_values, int parts, Callback<bool(const StoredRow&)> visit) {
    if (root_.partition < 0 && !locator_) locate_keys(parts);
    if (locator_) locator_->look_up(key_values);
    walk_back_in(root_, {key_values, parts, visit});
}

void TableReader::locate_keys(int parts) {
    constexpr int64 kRowsScannedPerSearch = 4;
    constexpr int kFewPartitions = 4;
    if (!most_vain_searches_) most_vain_searches_ = known_blocks() * (BLCKSZ / 100) / kRowsScannedPerSearch;
    const bool would_pay = count_of(leaves_) > kFewPartitions && vain_searches_ > *most_vain_searches_;
    if (!pg::takes_fast_path(would_pay)) return;
    const Key key = key_.prefix(parts);
    if (!key.equals_by_value()) {
        most_vain_searches_ = PG_INT64_MAX;
        return;
    }
    pg::in_context(context_, [&] { locator_.emplace(desc_, key, count_of(leaves_), estimated_rows()); });
    scan([&](Partition& partition, RowAddress) { locator_->add(current_row(partition), partition.number); });
}

// Whether the children, but for a default one, are in the order of that part of the key.
bool TableReader::is_ranged_by(const Branch& branch, const KeyPart& part) const {
    const PartitionKeyData* key = pg::call(RelationGetPartitionKey, branch.relation);
    return key->strategy == PARTITION_STRATEGY_RANGE && branch.columns == Positions{part.column} &&
           key->partopfamily[0] == part.family && key->partcollation[0] == part.collation;
}

bool TableReader::walk_back_in(Child child, const Search& search) {
    if (child.partition >= 0) {
        if (locator_ && !locator_->may_be_in(child.partition)) return false;
        return walk(prepared(opened(child.partition)), search.key_values, search.parts, BackwardScanDirection,
                    search.visit);
    }
    const Branch& branch = branches_[child.branch];
    if (branch.children.empty()) return false;
    const auto is_known = [&](int column) {
        return std::any_of(key_.parts.begin(), key_.parts.begin() + search.parts,
                           [&](const KeyPart& part) { return part.column == column; });
    };
    if (pg::takes_fast_path(true) && all_of(branch.columns, is_known)) {
        const int only = child_for(branch, search.key_values);
        return only >= 0 && walk_back_in(branch.children[only], search);
    }
    const bool is_in_order = pg::takes_fast_path(true) && is_ranged_by(branch, key_.parts[search.parts]);
    const int by_default = branch.bounds->default_index;
    const bool has_stopped_in_default = by_default >= 0 && walk_back_in(branch.children[by_default], search);
    bool has_stopped = false;
    for (int index = count_of(branch.children) - 1; index >= 0 && !(has_stopped && is_in_order); index--) {
        if (index != by_default && walk_back_in(branch.children[index], search)) has_stopped = true;
    }
    return has_stopped || has_stopped_in_default;
}

bool TableReader::next_address_has_key(Partition& partition, pg::Row key_values) {
    const RowAddress next = partition.last_found + 1;
    if (next % kAddressesPerBlock == 0 || !read_address(partition, next)) return false;
    const pg::Row stored = current_row(partition);
    return pg::call([&] {
        for (int i = 0; i < count_of(key_.parts); i++) {
            const int column = key_.parts[i].column;
            ScanKeyData& equality = scan_keys_[i];
            if (stored.nulls[column] ||
                !DatumGetBool(FunctionCall2Coll(&equality.sk_func, equality.sk_collation,
                                                stored.values[column], key_values.values[column])))
                return false;
        }
        return true;
    });
}

// Keys are asked for in order, and a table is often stored in that order. While it seems so, look there
// first.
std::optional<StoredRow> TableReader::find(pg::Row key_values) {
    Partition* partition = key_.has_null(key_values) ? nullptr : route(key_values);
    if (partition == nullptr) return std::nullopt;
    std::optional<StoredRow> found;
    if (partition->finds_in_order && next_address_has_key(*partition, key_values)) {
        found = stored_row(*partition);
    } else {
        walk(*partition, key_values, count_of(key_.parts), ForwardScanDirection, [&](const StoredRow& row) {
            found = row;
            return false;
        });
    }
    partition->finds_in_order = found && found->address == partition->last_found + 1;
    if (found) partition->last_found = found->address;
    return found;
}

int TableReader::child_for(const Branch& branch, pg::Row row) const {
    if (branch.children.empty()) return -1;
    Datum values[PARTITION_MAX_KEYS];
    bool nulls[PARTITION_MAX_KEYS];
    for (int i = 0; i < count_of(branch.columns); i++) pg::Row{values, nulls}.take(i, row, branch.columns[i]);
    return pg::call(
        [&] { return choose_child(RelationGetPartitionKey(branch.relation), branch.bounds, values, nulls); });
}

Partition* TableReader::route(pg::Row row) {
    Child at = root_;
    while (at.partition < 0) {
        const int child = child_for(branches_[at.branch], row);
        if (child < 0) return nullptr;
        at = branches_[at.branch].children[child];
    }
    return &prepared(opened(at.partition));
}

void TableReader::close() {
    const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
    for (Partition& partition : partitions_) {
        if (partition.slot == nullptr) continue;
        pg::call([&] {
            end_key_scan(partition);
            ExecClearTuple(partition.slot);
        });
    }
}

}  // namespace loadguard
