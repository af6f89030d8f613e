#include "resolve/table_hashes.hpp"

#include "pg/parallel.hpp"
#include "pg/prefetch.hpp"
#include "pg/varlena.hpp"
#include "pg/wire.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "access/heapam.h"
#include "access/table.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

PGDLLEXPORT void loadguard_hash_rows(dsm_segment* segment, shm_toc* contents);
}

namespace loadguard {
namespace {

constexpr BlockNumber kBlocksPerPiece = 64;

// The table, or one of its partitions.
struct HashedHeap {
    Oid table;
    // By column of the target.
    std::vector<int> attribute_of;
    RowAddress first_address;
    BlockNumber blocks;
    int64 first_piece;
};

struct HashTask {
    Oid target;
    Positions columns;
    uint64 seed;
    std::optional<int> never_blank_attribute;
    std::vector<HashedHeap> heaps;
};

void carry(pg::Wire& wire, HashedHeap& heap) {
    wire(heap.table, heap.attribute_of, heap.first_address, heap.blocks, heap.first_piece);
}

void carry(pg::Wire& wire, HashTask& task) {
    wire(task.target, task.columns, task.seed, task.never_blank_attribute, task.heaps);
}

// What each process has. Its pieces come in rising order.
class PieceHasher {
public:
    PieceHasher(const HashTask& task, Snapshot snapshot)
        : task_(task),
          snapshot_(snapshot),
          target_(task.target, AccessShareLock),
          image_(target_, task.columns, task.seed),
          row_(pg::Row::allocate(target_.width())),
          rows_(pg::allocate<HashedRow>(size_t{kBlocksPerPiece} * MaxHeapTuplesPerPage)) {}

    void compute(int64 piece, std::string& result);
    void close();

private:
    void open(const HashedHeap& heap);
    // These need a gate.
    size_t hash_blocks(BlockNumber first);
    Hash128 hash_of(HeapTuple tuple);
    bool may_be_blank(HeapTuple tuple) const;

    const HashTask& task_;
    Snapshot snapshot_;
    TableDesc target_;
    RowImage image_;
    pg::Row row_;
    HashedRow* rows_;
    MemoryContext piece_context_ = pg::new_context();

    // For the heap in hand.
    const HashedHeap* heap_ = nullptr;
    TableScanDesc scan_ = nullptr;
    TupleTableSlot* slot_ = nullptr;
    bool fits_ = false;
};

void PieceHasher::open(const HashedHeap& heap) {
    close();
    heap_ = &heap;
    pg::call([&] {
        Relation relation = table_open(heap.table, AccessShareLock);
        scan_ = table_beginscan_strat(relation, snapshot_, 0, nullptr, true, false);
        // Or else the statistics would count each piece as a scan.
        scan_->rs_flags &= ~SO_TYPE_SEQSCAN;
        slot_ = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsHeapTuple);
    });
    fits_ = image_.fits(slot_->tts_tupleDescriptor, heap.attribute_of);
}

void PieceHasher::close() {
    if (scan_ == nullptr) return;
    pg::call([&] {
        Relation relation = scan_->rs_rd;
        ExecDropSingleTupleTableSlot(slot_);
        table_endscan(std::exchange(scan_, nullptr));
        table_close(relation, NoLock);
    });
}

void PieceHasher::compute(int64 piece, std::string& result) {
    const auto starts_after = [](int64 wanted, const HashedHeap& heap) { return wanted < heap.first_piece; };
    const HashedHeap& heap =
        *(std::upper_bound(task_.heaps.begin(), task_.heaps.end(), piece, starts_after) - 1);
    if (&heap != heap_) open(heap);
    const size_t count = pg::call([&] { return hash_blocks((piece - heap.first_piece) * kBlocksPerPiece); });
    result.append(reinterpret_cast<const char*>(rows_), count * sizeof(HashedRow));
    MemoryContextReset(piece_context_);
}

size_t PieceHasher::hash_blocks(BlockNumber first) {
    table_rescan(scan_, nullptr);
    heap_setscanlimits(scan_, first, std::min(kBlocksPerPiece, heap_->blocks - first));
    size_t count = 0;
    while (HeapTuple tuple = heap_getnext(scan_, ForwardScanDirection)) {
        pg::prefetch_next_rows(*tuple);
        rows_[count++] = HashedRow::of(hash_of(tuple), address_after(heap_->first_address, tuple->t_self));
    }
    return count;
}

bool PieceHasher::may_be_blank(HeapTuple tuple) const {
    if (!task_.never_blank_attribute) return false;
    bool is_null = false;
    const Datum text =
        heap_getattr(tuple, *task_.never_blank_attribute + 1, slot_->tts_tupleDescriptor, &is_null);
    MemoryContext before = MemoryContextSwitchTo(piece_context_);
    const bool is_blank = is_null || trim(pg::bytes_of(text)).empty();
    MemoryContextSwitchTo(before);
    return is_blank;
}

Hash128 PieceHasher::hash_of(HeapTuple tuple) {
    if (may_be_blank(tuple)) return {};
    if (const std::optional<Hash128> as_it_lies = fits_ ? image_.of_tuple(*tuple) : std::nullopt)
        return *as_it_lies;
    slot_getallattrs(ExecStoreHeapTuple(tuple, slot_, false));
    const pg::Row stored{slot_->tts_values, slot_->tts_isnull};
    for (const int column : task_.columns) row_.take(column, stored, heap_->attribute_of[column]);
    return image_.of_row(row_);
}

std::vector<int> attributes_in(const Partition& partition, const Positions& column_of) {
    std::vector<int> attributes = column_of.empty() ? partition.attribute_of : column_of;
    for (size_t i = 0; i < column_of.size(); i++) {
        if (column_of[i] >= 0) attributes[i] = partition.attribute_of[column_of[i]];
    }
    return attributes;
}

}  // namespace

void hash_rows(const HashedTable& table, const RowImage& image, bool may_use_workers,
               Callback<void(const HashedRow*, size_t)> visit) {
    HashTask task{image.table(), image.columns(), image.seed(), std::nullopt, {}};
    Snapshot snapshot = table.reader.snapshot();
    int64 pieces = 0;
    table.reader.for_each_partition([&](const Partition& partition) {
        // Even if it is empty, a later writer must learn that it was read.
        pg::call(PredicateLockRelation, partition.relation, snapshot);
        if (partition.blocks == 0) return;
        if (table.never_blank) task.never_blank_attribute = partition.attribute_of[*table.never_blank];
        may_use_workers = may_use_workers && !RelationUsesLocalBuffers(partition.relation);
        task.heaps.push_back({RelationGetRelid(partition.relation), attributes_in(partition, table.column_of),
                              partition.first_address, partition.blocks, pieces});
        pieces += (partition.blocks - 1) / kBlocksPerPiece + 1;
    });
    const int workers = may_use_workers ? pg::workers_for(table.reader.blocks()) : 0;
    PieceHasher hasher(task, snapshot);
    pg::share_out(
        {"loadguard_hash_rows", workers > 0 ? pg::encode(task) : "", snapshot, pieces, workers},
        [&](int64 piece, std::string& result) { hasher.compute(piece, result); },
        [&](std::string_view result) {
            visit(reinterpret_cast<const HashedRow*>(result.data()), result.size() / sizeof(HashedRow));
        });
    hasher.close();
}

}  // namespace loadguard

void loadguard_hash_rows(dsm_segment* segment, shm_toc* contents) {
    using namespace loadguard;
    pg::entry([&] {
        pg::with_scratch([&] {
            const auto task = pg::decode<HashTask>(pg::task_in(contents));
            PieceHasher hasher(task, GetActiveSnapshot());
            pg::serve_pieces(segment, contents,
                             [&](int64 piece, std::string& result) { hasher.compute(piece, result); });
            hasher.close();
        });
    });
}
