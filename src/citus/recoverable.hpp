// Statements on the workers whose errors must leave the transaction able to commit the load's log row.
#pragma once

#include "pg/scope.hpp"

namespace loadguard {

// After an error on a worker, Citus can roll back to no savepoint but the last that began. So the action gets
// one.
inline void recoverably(Action action) {
    if (const std::optional<Error> error = pg::attempt(action)) throw Error(*error);
}

}  // namespace loadguard
