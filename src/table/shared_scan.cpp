#include "table/shared_scan.hpp"

extern "C" {
#include "access/table.h"
#include "storage/predicate.h"
}

namespace loadguard {
namespace {

constexpr BlockNumber kBlocksPerPiece = 64;

std::vector<int> attributes_in(const Partition& partition, const Positions& columns) {
    if (columns.empty()) return partition.attribute_of;
    std::vector<int> attributes;
    attributes.reserve(columns.size());
    for (const int column : columns) attributes.push_back(column >= 0 ? partition.attribute_of[column] : -1);
    return attributes;
}

}  // namespace

ScanPlan::ScanPlan(TableReader& table, const Positions& columns) : workers(pg::workers_for(table.blocks())) {
    table.for_each_partition([&](const Partition& partition) {
        // Even if it is empty, a later writer must learn that it was read.
        pg::call(PredicateLockRelation, partition.relation, table.snapshot());
        if (partition.blocks == 0) return;
        if (RelationUsesLocalBuffers(partition.relation)) workers = 0;
        heaps.push_back({RelationGetRelid(partition.relation), attributes_in(partition, columns),
                         partition.first_address, partition.blocks, pieces});
        pieces += (partition.blocks - 1) / kBlocksPerPiece + 1;
    });
}

void carry(pg::Wire& wire, ScannedHeap& heap) {
    wire(heap.table, heap.attribute_of, heap.first_address, heap.blocks, heap.first_piece);
}

void PieceReader::open(const ScannedHeap& heap) {
    close();
    if (heap_ == nullptr) row_ = pg::Row::allocate(count_of(heap.attribute_of));
    heap_ = &heap;
    pg::call([&] {
        Relation relation = table_open(heap.table, AccessShareLock);
        scan_ = table_beginscan_strat(relation, snapshot_, 0, nullptr, true, false);
        // Or else the statistics would count each piece as a scan.
        scan_->rs_flags &= ~SO_TYPE_SEQSCAN;
        slot_ = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsHeapTuple);
    });
}

void PieceReader::close() {
    if (scan_ == nullptr) return;
    pg::call([&] {
        Relation relation = scan_->rs_rd;
        ExecDropSingleTupleTableSlot(slot_);
        table_endscan(std::exchange(scan_, nullptr));
        table_close(relation, NoLock);
    });
}

void PieceReader::seek(int64 piece) {
    const auto starts_after = [](int64 wanted, const ScannedHeap& heap) { return wanted < heap.first_piece; };
    const ScannedHeap& heap =
        *(std::upper_bound(plan_.heaps.begin(), plan_.heaps.end(), piece, starts_after) - 1);
    if (&heap != heap_) open(heap);
    const auto first = static_cast<BlockNumber>((piece - heap.first_piece) * kBlocksPerPiece);
    pg::call([&] {
        table_rescan(scan_, nullptr);
        heap_setscanlimits(scan_, first, std::min(kBlocksPerPiece, heap.blocks - first));
    });
}

pg::Row PieceReader::row_of(HeapTuple tuple) {
    slot_getallattrs(ExecStoreHeapTuple(tuple, slot_, false));
    const pg::Row stored{slot_->tts_values, slot_->tts_isnull};
    for (int column = 0; column < count_of(heap_->attribute_of); column++) {
        if (heap_->attribute_of[column] >= 0) row_.take(column, stored, heap_->attribute_of[column]);
    }
    return row_;
}

}  // namespace loadguard
