// What logical replication makes of emptying a staging table.
//
// Such a table has no key. A subscriber looks for each deleted row by a scan, and stops for good at a column
// whose type has no equality, such as json. It has no trouble with a TRUNCATE.
#pragma once

#include "pg/error.hpp"

namespace loadguard {

enum class SubscribersNeed : uint8 {
    // Either will do.
    Nothing,
    // A TRUNCATE would reach other subscribers, or other rows, than the deletes.
    Deletes,
    // They would scan for each deleted row.
    FewDeletes,
    // They would stop at the first deleted row.
    Truncate,
};

SubscribersNeed what_subscribers_need(Relation table);

}  // namespace loadguard
