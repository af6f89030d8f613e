// A scan that makes a small digest of each row, and that parallel workers share a few blocks at a time.
//
// A Digester has:
//     Task, Result               plain values: what it is made from in each process, and what it gives
//     kEntryPoint                the name of an exported function that calls serve_scan<Digester>()
//     begin(reader)              called before each piece
//     digest(reader, tuple, address)     called inside a gate, in memory that is soon freed
#pragma once

#include "pg/parallel.hpp"
#include "pg/prefetch.hpp"
#include "pg/wire.hpp"
#include "table/table_reader.hpp"

extern "C" {
#include "access/heapam.h"
#include "utils/snapmgr.h"
}

namespace loadguard {

// A table, or one of its partitions.
struct ScannedHeap {
    Oid table;
    std::vector<int> attribute_of;
    RowAddress first_address;
    BlockNumber blocks;
    int64 first_piece;
};

struct ScanPlan {
    ScanPlan() = default;
    // If given, `columns` picks and orders those of the table's that a row is to have. A negative one is
    // unused.
    explicit ScanPlan(TableReader& table, const Positions& columns = {});

    std::vector<ScannedHeap> heaps;
    int64 pieces = 0;
    int workers = 0;
};

void carry(pg::Wire& wire, ScannedHeap& heap);

// Each process has one. Its pieces come in rising order.
class PieceReader {
public:
    PieceReader(const ScanPlan& plan, Snapshot snapshot) : plan_(plan), snapshot_(snapshot) {}

    // Appends the digests of the piece's rows.
    template <typename Digester>
    void read(int64 piece, Digester& digester, std::string& results);
    void close();

    // Of the heap in hand.
    TupleDesc description() const { return slot_->tts_tupleDescriptor; }
    const std::vector<int>& attribute_of() const { return heap_->attribute_of; }
    // Valid until the next call. Needs a gate.
    pg::Row row_of(HeapTuple tuple);

private:
    void open(const ScannedHeap& heap);
    void seek(int64 piece);

    const ScanPlan& plan_;
    Snapshot snapshot_;
    MemoryContext run_context_ = pg::new_context();
    pg::Row row_;
    const ScannedHeap* heap_ = nullptr;
    TableScanDesc scan_ = nullptr;
    TupleTableSlot* slot_ = nullptr;
};

template <typename Digester>
void PieceReader::read(int64 piece, Digester& digester, std::string& results) {
    seek(piece);
    digester.begin(*this);
    constexpr int kRunRows = 256;
    typename Digester::Result run[kRunRows];
    const auto digest_run = [&] {
        for (int count = 0; count < kRunRows; count++) {
            HeapTuple tuple = heap_getnext(scan_, ForwardScanDirection);
            if (tuple == nullptr) return count;
            pg::prefetch_next_rows(*tuple);
            MemoryContext scan_context = MemoryContextSwitchTo(run_context_);
            run[count] = digester.digest(*this, tuple, address_after(heap_->first_address, tuple->t_self));
            MemoryContextSwitchTo(scan_context);
        }
        return kRunRows;
    };
    for (int count = kRunRows; count == kRunRows;) {
        count = pg::call(digest_run);
        results.append(reinterpret_cast<const char*>(run), count * sizeof(run[0]));
        MemoryContextReset(run_context_);
    }
}

template <typename Digester>
struct ScanOrder {
    std::vector<ScannedHeap> heaps;
    typename Digester::Task task;
};

template <typename Digester>
void carry(pg::Wire& wire, ScanOrder<Digester>& order) {
    wire(order.heaps, order.task);
}

// Calls back with runs of digests, in the order of the rows' addresses. The callback may not start a
// subtransaction.
template <typename Digester>
void scan_shared(const ScanPlan& plan, Snapshot snapshot, const typename Digester::Task& task,
                 Callback<void(const typename Digester::Result*, size_t)> visit) {
    using Result = typename Digester::Result;
    PieceReader reader(plan, snapshot);
    Digester digester(task);
    const std::string order = plan.workers > 0 ? pg::encode(ScanOrder<Digester>{plan.heaps, task}) : "";
    pg::share_out(
        {Digester::kEntryPoint, order, snapshot, plan.pieces, plan.workers},
        [&](int64 piece, std::string& results) { reader.read(piece, digester, results); },
        [&](std::string_view results) {
            visit(reinterpret_cast<const Result*>(results.data()), results.size() / sizeof(Result));
        });
    reader.close();
}

template <typename Digester>
void serve_scan(dsm_segment* segment, shm_toc* contents) {
    const auto serve = [&] {
        const auto order = pg::decode<ScanOrder<Digester>>(pg::task_in(contents));
        ScanPlan plan;
        plan.heaps = order.heaps;
        PieceReader reader(plan, GetActiveSnapshot());
        Digester digester(order.task);
        pg::serve_pieces(segment, contents,
                         [&](int64 piece, std::string& results) { reader.read(piece, digester, results); });
        reader.close();
    };
    pg::entry([&] { pg::with_scratch(serve); });
}

}  // namespace loadguard
