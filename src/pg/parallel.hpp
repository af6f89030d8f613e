// Sharing out numbered pieces of work among the server's parallel workers.
//
// Each process takes the next piece that nobody has, and the results reach the caller in the order of the
// pieces. So they are the same with any number of workers, or none. Meanwhile nobody may write to the
// database or start a subtransaction.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "access/parallel.h"
}

namespace loadguard::pg {

// Appends the result of a piece.
using ComputePiece = Callback<void(int64 piece, std::string& result)>;

struct SharedWork {
    // An exported function of this library, which calls serve_pieces().
    const char* entry_point;
    // All that it needs to know. The snapshot is the active one there.
    std::string task;
    Snapshot snapshot;
    int64 pieces;
    int workers;
};

// How many to ask for, to scan so many blocks.
int workers_for(int64 blocks);

void share_out(const SharedWork& work, ComputePiece compute, Callback<void(std::string_view)> take);

// For a worker.
std::string_view task_in(shm_toc* contents);
void serve_pieces(dsm_segment* segment, shm_toc* contents, ComputePiece compute);

}  // namespace loadguard::pg
