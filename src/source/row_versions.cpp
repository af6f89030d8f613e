#include "source/row_versions.hpp"

#include "pg/rows.hpp"

namespace loadguard {
namespace {

int64 version_number(ItemPointerData version) {
    return int64{ItemPointerGetBlockNumberNoCheck(&version)} << 16 |
           ItemPointerGetOffsetNumberNoCheck(&version);
}

}  // namespace

RowVersions::RowVersions(Callback<void(Add)> producer) {
    const pg::Fields fields = {{"table", OIDOID}, {"version", INT8OID}};
    pg::RowSorter sorter(pg::describe(fields),
                         {pg::default_order(0, fields[0]), pg::default_order(1, fields[1])},
                         pg::MemoryUse::Sort);
    const pg::Row entry = pg::Row::allocate(2);
    producer([&](Oid table, ItemPointerData version) {
        entry.set(0, ObjectIdGetDatum(table));
        entry.set_int64(1, version_number(version));
        sorter.add(entry);
    });
    sorter.drain([&](pg::Row row) { sorted_.push({row.as_oid(0), row.as_int64(1)}); });
}

bool RowVersions::contains(Oid table, ItemPointerData version) const {
    const auto wanted = std::pair(table, version_number(version));
    for (int64 low = 0, high = sorted_.size(); low < high;) {
        const int64 middle = low + (high - low) / 2;
        const Entry entry = sorted_.get(middle);
        const auto found = std::pair(entry.table, entry.version);
        if (found == wanted) return true;
        found < wanted ? low = middle + 1 : high = middle;
    }
    return false;
}

}  // namespace loadguard
