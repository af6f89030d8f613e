#include "pg/parallel.hpp"

#include <deque>

#include "pg/fast_paths.hpp"

extern "C" {
#include "access/xact.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/snapmgr.h"
}

namespace loadguard::pg {
namespace {

enum : uint64 { kBoardKey = 1, kTaskKey, kQueuesKey };

constexpr size_t kQueueBytes = size_t{1} << 20;

struct Board {
    // Nothing once all are taken.
    std::optional<int64> claim() {
        const auto piece = static_cast<int64>(pg_atomic_fetch_add_u64(&next_piece, 1));
        return piece < pieces ? std::optional(piece) : std::nullopt;
    }

    pg_atomic_uint64 next_piece;
    int64 pieces;
    size_t task_bytes;
};

shm_mq* queue_of(void* queues, int worker) {
    return reinterpret_cast<shm_mq*>(static_cast<char*>(queues) + worker * kQueueBytes);
}

// A message is the number of a piece, and then its result.
std::string compute_message(int64 piece, ComputePiece compute) {
    std::string message(reinterpret_cast<const char*>(&piece), sizeof(piece));
    compute(piece, message);
    return message;
}

bool is_of_piece(std::string_view message, int64 piece) {
    return !message.empty() && memcmp(message.data(), &piece, sizeof(piece)) == 0;
}

class Leader {
public:
    explicit Leader(const SharedWork& work);

    // Valid until the next call.
    std::string_view result_of(int64 piece, ComputePiece compute);
    void finish();

private:
    // A worker's results come in order, so the next piece is always at the head of some queue.
    struct Worker {
        shm_mq_handle* queue;
        std::string_view head{};
        bool has_left = false;
    };

    void launch(const SharedWork& work);
    std::string_view received(int64 piece);
    bool may_compute() const;

    ParallelContext* context_ = nullptr;
    Board* board_ = nullptr;
    void* queues_ = nullptr;
    std::vector<Worker> workers_;
    std::deque<std::string> own_;
    std::string current_;
};

Leader::Leader(const SharedWork& work) {
    call([&] { launch(work); });
    for (int worker = 0; worker < context_->nworkers_launched; worker++) {
        workers_.push_back({call(shm_mq_attach, queue_of(queues_, worker), context_->seg,
                                 context_->worker[worker].bgwhandle)});
    }
}

void Leader::launch(const SharedWork& work) {
    PushCopiedSnapshot(work.snapshot);
    EnterParallelMode();
    context_ = CreateParallelContext("pg_loadguard", work.entry_point, work.workers);
    for (const size_t bytes : {sizeof(Board), work.task.size(), work.workers * kQueueBytes})
        shm_toc_estimate_chunk(&context_->estimator, bytes);
    shm_toc_estimate_keys(&context_->estimator, 3);
    InitializeParallelDSM(context_);
    const auto share = [&](uint64 key, size_t bytes) {
        void* place = shm_toc_allocate(context_->toc, bytes);
        shm_toc_insert(context_->toc, key, place);
        return place;
    };
    board_ = static_cast<Board*>(share(kBoardKey, sizeof(Board)));
    pg_atomic_init_u64(&board_->next_piece, 0);
    board_->pieces = work.pieces;
    board_->task_bytes = work.task.size();
    memcpy(share(kTaskKey, work.task.size()), work.task.data(), work.task.size());
    queues_ = share(kQueuesKey, work.workers * kQueueBytes);
    for (int worker = 0; worker < context_->nworkers; worker++)
        shm_mq_set_receiver(shm_mq_create(queue_of(queues_, worker), kQueueBytes), MyProc);
    LaunchParallelWorkers(context_);
}

// Empty if it has not come yet.
std::string_view Leader::received(int64 piece) {
    for (Worker& worker : workers_) {
        if (worker.head.empty() && !worker.has_left) {
            Size bytes = 0;
            void* data = nullptr;
            const shm_mq_result result = call(shm_mq_receive, worker.queue, &bytes, &data, true);
            if (result == SHM_MQ_SUCCESS) worker.head = {static_cast<const char*>(data), bytes};
            worker.has_left = result == SHM_MQ_DETACHED;
        }
        if (is_of_piece(worker.head, piece)) return std::exchange(worker.head, {});
    }
    return {};
}

// A test's few rows would be done before a worker had started.
bool Leader::may_compute() const {
    constexpr size_t kMostAhead = 8;
    const bool takes_part = parallel_leader_participation && !takes_fast_path(false);
    return own_.size() < kMostAhead &&
           (takes_part || all_of(workers_, [](const Worker& worker) { return worker.has_left; }));
}

std::string_view Leader::result_of(int64 piece, ComputePiece compute) {
    for (;;) {
        // That is also how a worker's error gets here.
        check_for_interrupts();
        if (!own_.empty() && is_of_piece(own_.front(), piece)) {
            current_ = std::move(own_.front());
            own_.pop_front();
            return std::string_view(current_).substr(sizeof(piece));
        }
        if (const std::string_view message = received(piece); !message.empty())
            return message.substr(sizeof(piece));
        if (const std::optional<int64> claimed = may_compute() ? board_->claim() : std::nullopt) {
            own_.push_back(compute_message(*claimed, compute));
            continue;
        }
        call([] {
            WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
            ResetLatch(MyLatch);
        });
    }
}

void Leader::finish() {
    call([&] {
        WaitForParallelWorkersToFinish(context_);
        for (const Worker& worker : workers_) shm_mq_detach(worker.queue);
        DestroyParallelContext(context_);
        ExitParallelMode();
        PopActiveSnapshot();
    });
}

}  // namespace

// As the planner does, one more each time that the table triples. The smallest that it would share is hashed
// in less time than a worker takes to start.
int workers_for(int64 blocks) {
    if (!IsUnderPostmaster || IsInParallelMode() || !takes_fast_path(true)) return 0;
    int workers = 0;
    for (int64 least = int64{3} * std::max(min_parallel_table_scan_size, 1); least <= blocks; least *= 3)
        workers++;
    return takes_fast_path(false) ? max_parallel_workers_per_gather
                                  : std::min(workers, max_parallel_workers_per_gather);
}

void share_out(const SharedWork& work, ComputePiece compute, Callback<void(std::string_view)> take) {
    if (work.workers == 0 || work.pieces == 0) {
        std::string result;
        for (int64 piece = 0; piece < work.pieces; piece++) {
            result.clear();
            compute(piece, result);
            take(result);
        }
        return;
    }
    Leader leader(work);
    for (int64 piece = 0; piece < work.pieces; piece++) take(leader.result_of(piece, compute));
    leader.finish();
}

std::string_view task_in(shm_toc* contents) {
    return {static_cast<const char*>(call(shm_toc_lookup, contents, kTaskKey, false)),
            static_cast<Board*>(call(shm_toc_lookup, contents, kBoardKey, false))->task_bytes};
}

void serve_pieces(dsm_segment* segment, shm_toc* contents, ComputePiece compute) {
    auto* board = static_cast<Board*>(call(shm_toc_lookup, contents, kBoardKey, false));
    shm_mq_handle* queue = call([&] {
        shm_mq* own = queue_of(shm_toc_lookup(contents, kQueuesKey, false), ParallelWorkerNumber);
        shm_mq_set_sender(own, MyProc);
        return shm_mq_attach(own, segment, nullptr);
    });
    while (const std::optional<int64> piece = board->claim()) {
        const std::string message = compute_message(*piece, compute);
        // The leader lets go only when it has failed.
        if (call(shm_mq_send, queue, message.size(), message.data(), false, true) != SHM_MQ_SUCCESS) break;
    }
    call(shm_mq_detach, queue);
}

}  // namespace loadguard::pg
