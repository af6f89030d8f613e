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

bool RecentLoads::has_action(std::string_view action) const {
    return pg::call(pg::bytes_of, row_.values[at_.action]) == action;
}

RecentLoad RecentLoads::load_in_row(Status status) const {
    const auto number = [&](int column) { return row_.optional_int64(column).value_or(0); };
    return {number(at_.load_id),
            status,
            number(at_.ended_at),
            row_.optional_int64(row_.nulls[at_.data_as_of] ? at_.stamped_at : at_.data_as_of),
            number(at_.inserted) + number(at_.updated) + number(at_.deleted),
            number(at_.rejected),
            has_action("load") && number(at_.target_rows) > number(at_.inserted)};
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
        if (row_.as_bool(at_.is_dry_run) || has_action("erase")) continue;
        const RecentLoad load = load_in_row(status);
        const bool has_passed_any = load.changed + row_.optional_int64(at_.unchanged).value_or(0) > 0;
        if (status == Status::Succeeded && !has_passed_any && has_action("retry_rejects")) continue;
        if (!visit(load)) break;
    }
    pg::call(systable_endscan_ordered, scan);
}

}  // namespace loadguard
