#include "source/row_matcher.hpp"

extern "C" {
#include "utils/uuid.h"
}

namespace loadguard {
namespace {

// In this order, the rows read with a checksum come before those offered, and of those the oldest first.
enum MatchColumn : uint8 {
    kMatchChecksum,
    kMatchIsOffered,
    kMatchRecency,
    kMatchTable,
    kMatchVersion,
    kMatchIsShared
};

pg::Fields match_fields() {
    return {{"checksum", UUIDOID}, {"is_offered", BOOLOID}, {"recency", INT8OID},
            {"table", OIDOID},     {"version", TIDOID},     {"is_shared", BOOLOID}};
}

pg::SortKeys match_order() {
    pg::SortKeys keys;
    for (int column = 0; column <= kMatchVersion; column++)
        keys.push_back(pg::default_order(column, match_fields()[column]));
    return keys;
}

}  // namespace

RowMatcher::RowMatcher(pg::RowStore& rows_read)
    : sorter_(pg::describe(match_fields()), match_order(), pg::MemoryUse::Sort),
      entry_(pg::Row::allocate(count_of(match_fields()))) {
    rows_read.for_each([&](pg::Row row) { add({InvalidOid, {}, row.as_bool(1), row.values[0], 0}, false); });
}

void RowMatcher::offer(const ConsumedRow& row) { add(row, true); }

void RowMatcher::add(const ConsumedRow& row, bool is_offered) {
    entry_.set(kMatchChecksum, row.checksum);
    entry_.set(kMatchIsOffered, BoolGetDatum(is_offered));
    entry_.set_int64(kMatchRecency, -int64{row.age});
    entry_.set(kMatchTable, ObjectIdGetDatum(row.table));
    entry_.set(kMatchVersion, PointerGetDatum(&row.version));
    entry_.set(kMatchIsShared, BoolGetDatum(row.is_shared));
    sorter_.add(entry_);
}

Unmatched RowMatcher::match(Callback<void(Oid, ItemPointerData)> visit) {
    Unmatched unmatched;
    pg_uuid_t checksum{};
    // Of the rows read with that checksum.
    int64 unfound = 0;
    int own = 0;
    sorter_.drain([&](pg::Row row) {
        const pg_uuid_t* next = DatumGetUUIDP(row.values[kMatchChecksum]);
        if (memcmp(next, &checksum, sizeof(checksum)) != 0) unfound = 0;
        checksum = *next;
        if (unfound == 0) own = row.as_bool(kMatchIsShared) ? 0 : 1;
        if (!row.as_bool(kMatchIsOffered)) {
            unfound++;
            unmatched.gone += own;
        } else if (unfound > 0) {
            unfound--;
            unmatched.gone -= own;
            visit(row.as_oid(kMatchTable), row.as_tid(kMatchVersion));
        } else {
            unmatched.arrived += own;
        }
    });
    return unmatched;
}

}  // namespace loadguard
