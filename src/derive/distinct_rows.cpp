#include "derive/distinct_rows.hpp"

#include "pg/varlena.hpp"

extern "C" {
#include "utils/datum.h"
}

namespace loadguard::derive {
namespace {

enum { kHigh, kLow, kCount, kValues };

pg::RowSorter sorter_by_hash(TupleDesc description) {
    const pg::Fields own = {{"high", INT8OID}, {"low", INT8OID}, {"count", INT8OID}};
    return {pg::describe(joined(own, pg::fields_of(description))),
            {pg::default_order(kHigh, own[kHigh]), pg::default_order(kLow, own[kLow])},
            pg::MemoryUse::Sort};
}

}  // namespace

Hash128 RowHasher::of(pg::Row row) {
    bytes_.clear();
    pg::call([&] {
        for (int i = 0; i < description_->natts; i++) {
            bytes_.add_little_endian(row.nulls[i]);
            if (row.nulls[i]) continue;
            const FormData_pg_attribute& column = *TupleDescAttr(description_, i);
            const Datum value = row.values[i];
            if (column.attbyval) {
                bytes_.add_little_endian(value << (8 * (sizeof(Datum) - column.attlen)));
                continue;
            }
            const std::string_view bytes =
                column.attlen == -1
                    ? pg::bytes_of(value)
                    : std::string_view(DatumGetPointer(value), datumGetSize(value, false, column.attlen));
            bytes_.add_little_endian(static_cast<uint32>(bytes.size()));
            bytes_.add(bytes);
        }
    });
    return hash_bytes128(bytes_.view(), seed_);
}

DistinctRows::DistinctRows(TupleDesc description)
    : width_(description->natts),
      hasher_(description, random_seed()),
      sorter_(sorter_by_hash(description)),
      row_(pg::Row::allocate(kValues + width_)) {}

void DistinctRows::add(pg::Row row, int64 count) {
    const Hash128 hash = hasher_.of(row);
    row_.set_int64(kHigh, static_cast<int64>(hash.high));
    row_.set_int64(kLow, static_cast<int64>(hash.low));
    row_.set_int64(kCount, count);
    row_.from(kValues).take_all(row, width_);
    sorter_.add(row_);
}

void DistinctRows::drain_into(pg::RowStore& rows) {
    pg::KeptRow first(rows.description());
    std::optional<std::pair<int64, int64>> hash;
    int64 count = 0;
    sorter_.drain([&](pg::Row row) {
        if (hash != std::pair(row.as_int64(kHigh), row.as_int64(kLow))) {
            if (std::exchange(count, 0) != 0) rows.add(first.row());
            hash = {row.as_int64(kHigh), row.as_int64(kLow)};
            first.keep(row.from(kValues));
        }
        count += row.as_int64(kCount);
    });
    if (count != 0) rows.add(first.row());
}

}  // namespace loadguard::derive
