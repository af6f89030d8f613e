#include "catalog/recent_loads.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "utils/fmgroids.h"
}

namespace loadguard {

RecentLoads::RecentLoads(Snapshot snapshot)
    : snapshot_(snapshot),
      log_(pg::call(table_open, pg::find_relation("loadguard.loads"), AccessShareLock)),
      index_(pg::call(index_open, pg::find_relation("loadguard.loads_by_status"), AccessShareLock)),
      row_(pg::Row::allocate(RelationGetNumberOfAttributes(log_))) {
    const auto at = [&](const char* name) { return pg::call(get_attnum, RelationGetRelid(log_), name) - 1; };
    at_ = {at("target_id"),     at("status"),       at("load_id"),      at("action"),
           at("is_dry_run"),    at("ended_at"),     at("stamped_at"),   at("data_as_of"),
           at("rows_inserted"), at("rows_updated"), at("rows_deleted"), at("rows_unchanged"),
           at("rows_rejected"), at("target_rows")};
}

Counts RecentLoads::counts_in_row() const {
    const auto number = [&](int column) { return row_.optional_int64(column).value_or(0); };
    Counts counts;
    counts.inserted = number(at_.inserted);
    counts.updated = number(at_.updated);
    counts.deleted = number(at_.deleted);
    counts.unchanged = number(at_.unchanged);
    counts.rejected = number(at_.rejected);
    counts.target_rows = number(at_.target_rows);
    return counts;
}

std::optional<RecentLoad> RecentLoads::load_in_row(Status status) const {
    const std::string_view action = pg::call(pg::bytes_of, row_.values[at_.action]);
    const Counts counts = counts_in_row();
    if (row_.as_bool(at_.is_dry_run) || action == "erase" ||
        (status == Status::Succeeded && is_idle_retry(action, counts)))
        return std::nullopt;
    return RecentLoad{row_.as_int64(at_.load_id),
                      status,
                      row_.optional_int64(at_.ended_at).value_or(0),
                      row_.optional_int64(row_.nulls[at_.data_as_of] ? at_.stamped_at : at_.data_as_of),
                      counts.inserted + counts.updated + counts.deleted,
                      counts.rejected,
                      action == "load" && counts.target_rows > counts.inserted};
}

void RecentLoads::for_each(int64 target_id, Status status, Callback<bool(const RecentLoad&)> visit) const {
    const Datum status_text = pg::text_datum(status_name(status));
    ScanKeyData keys[2];
    SysScanDesc scan = pg::call([&] {
        ScanKeyInit(&keys[0], static_cast<AttrNumber>(at_.target_id + 1), BTEqualStrategyNumber, F_INT8EQ,
                    Int64GetDatum(target_id));
        ScanKeyInit(&keys[1], static_cast<AttrNumber>(at_.status + 1), BTEqualStrategyNumber, F_TEXTEQ,
                    status_text);
        return systable_beginscan_ordered(log_, index_, snapshot_, 2, keys);
    });
    const auto read_next = [&] {
        HeapTuple tuple = systable_getnext_ordered(scan, BackwardScanDirection);
        if (tuple != nullptr) heap_deform_tuple(tuple, RelationGetDescr(log_), row_.values, row_.nulls);
        return tuple != nullptr;
    };
    while (pg::call(read_next)) {
        const std::optional<RecentLoad> load = load_in_row(status);
        if (load && !visit(*load)) break;
    }
    pg::call(systable_endscan_ordered, scan);
}

}  // namespace loadguard
