#include "derive/changed_rows.hpp"

#include <set>

#include "derive/distinct_rows.hpp"
#include "pg/names.hpp"
#include "store/version_queries.hpp"

namespace loadguard::derive {
namespace {

constexpr size_t kMostBlocks = 100000;

// In its SQL, $1 is the loads. The counts in the log say whether all has been found.
class Finder {
public:
    Finder(const Target& target, const Loads& loads, const std::vector<AttrNumber>& columns,
           Snapshot snapshot)
        : target_(target), loads_(loads), desc_(target.relation, AccessShareLock), snapshot_(snapshot) {
        for (const AttrNumber number : columns) columns_.push_back(desc_.position_of(number));
    }

    // Those that were there before the loads. Returns how many of the loads' own versions they ended again.
    std::optional<int64> read_ended(pg::RowCallback visit) const {
        if (target_.is_psa || loads_.updated + loads_.deleted == 0) return 0;
        if (target_.artefact(Artefact::History) == InvalidOid) return std::nullopt;
        // A row that was copied from another database can have one of their ids, but is older than they are.
        pg::Query query(
            format("SELECT t.row_load_id = ANY ($1::bigint[]) AND t.row_updated_at >= $2{} FROM {} t"
                   " WHERE t._lg_ended_load = ANY ($1::bigint[])",
                   values_sql(true), history_rows_sql(target_, desc_)),
            {loads_.ids, pg::Param::instant(loads_.first_instant)});
        int64 passing = 0;
        const int64 ended = run(query.planned(pg::Planning::ByIndex),
                                [&](pg::Row row) { row.as_bool(0) ? void(passing++) : visit(row.from(1)); });
        return ended == loads_.updated + loads_.deleted ? std::optional(passing) : std::nullopt;
    }

    bool read_written(int64 expected, pg::RowStore& rows) const {
        const auto add = [&](pg::Row row) { rows.add(row.from(1)); };
        if (expected > 0 && !loads_.blocks.empty()) read_inserted(add);
        if (rows.size() < expected && !target_.is_psa && loads_.updated > 0) read_updated(add);
        if (rows.size() == expected) return true;
        // A load was large, or rows have moved.
        rows.clear();
        pg::Query all(format("SELECT true{} FROM {} t WHERE t.row_load_id = ANY ($1::bigint[])",
                             values_sql(false), only_sql(desc_.id)),
                      {loads_.ids});
        return run(all, add) == expected;
    }

private:
    // Each with a comma in front. While it was current, a version had no end.
    std::string values_sql(bool is_history) const {
        return join(strings_of(desc_.names(columns_),
                               [&](const std::string& name) {
                                   return is_history && name == kRowDeletedAt ? format(", {}", kEndOfTimeSql)
                                                                              : ", t." + pg::quote_name(name);
                               }),
                    "");
    }

    const char* is_update() const {
        return target_.is_psa ? "false" : "t.row_inserted_at < t.row_updated_at";
    }

    void read_inserted(pg::RowCallback visit) const {
        pg::Query query(
            format("SELECT t.* FROM unnest($2::bigint[]) block, LATERAL (SELECT true{} FROM {} t WHERE {}"
                   " AND t.row_load_id = ANY ($1::bigint[]) AND ({}) IS NOT TRUE OFFSET 0) t",
                   values_sql(false), only_sql(desc_.id), kIsInBlockSql, is_update()),
            {loads_.ids, loads_.blocks});
        run(query.planned(pg::Planning::ByTupleId), visit);
    }

    // The history has their keys.
    void read_updated(pg::RowCallback visit) const {
        const std::optional<Key> key = find_key(desc_, target_.key);
        if (!key) return;
        pg::Query query(format("SELECT t.* FROM {} h, LATERAL (SELECT true{} FROM {} t WHERE {}"
                               " AND t.row_load_id = h._lg_ended_load AND {} OFFSET 0) t"
                               " WHERE h._lg_ended_load = ANY ($1::bigint[]) AND h._lg_ended_by = 'update'",
                               history_rows_sql(target_, desc_), values_sql(false), only_sql(desc_.id),
                               key->match_sql(desc_, "t", "h"), is_update()),
                        {loads_.ids});
        run(query.planned(pg::Planning::ByIndex), visit);
    }

    int64 run(pg::Query& query, pg::RowCallback visit) const {
        int64 rows = 0;
        pg::as_role(desc_.owner, [&] { rows = query.under(snapshot_).for_each(visit); });
        return rows;
    }

    const Target& target_;
    const Loads& loads_;
    TableDesc desc_;
    Snapshot snapshot_;
    Positions columns_;
};

}  // namespace

std::optional<Loads> loads_between(const Position& from, const Position& to, Snapshot snapshot,
                                   int64 left_out) {
    enum { kId, kInserted, kUpdated, kDeleted, kBlocks, kInstant };
    const int64 count = to.loads - from.loads;
    if (count < left_out) return std::nullopt;
    Loads loads;
    if (count == left_out) return loads;
    // The limit ends the search long before the start of a long log.
    pg::Query query(
        format(
            "SELECT load_id, rows_inserted, rows_updated, rows_deleted, inserted_blocks::text[], stamped_at"
            " FROM (SELECT * FROM loadguard.loads l WHERE target_id = $1 AND stamped_at > $2 AND NOT {}"
            "  ORDER BY load_id DESC LIMIT $3) l ORDER BY stamped_at",
            kIsIdleRetrySql),
        {from.target_id, pg::Param::instant(from.stamped_at), count});
    std::set<std::string> blocks;
    int64 found = 0;
    const auto add = [&](pg::Row row) {
        if (found++ < left_out) return;
        if (loads.ids.empty()) loads.first_instant = row.as_int64(kInstant);
        loads.ids.push_back(std::to_string(row.as_int64(kId)));
        loads.written += row.as_int64(kInserted) + row.as_int64(kUpdated);
        loads.updated += row.as_int64(kUpdated);
        loads.deleted += row.as_int64(kDeleted);
        if (row.nulls[kBlocks] || blocks.size() > kMostBlocks) return;
        for (const std::string& block : pg::datum_text_array(row.values[kBlocks], "blocks"))
            blocks.insert(block);
    };
    pg::as_extension_owner([&] { query.under(snapshot).planned(pg::Planning::ByIndex).for_each(add); });
    loads.blocks.assign(blocks.begin(), blocks.end());
    return found == count ? std::optional(loads) : std::nullopt;
}

bool find_changed_rows(const Target& target, const Loads& loads, const std::vector<AttrNumber>& columns,
                       Snapshot snapshot, ChangedRows& rows) {
    bool is_complete = false;
    pg::with_scratch([&] {
        const Finder finder(target, loads, columns, snapshot);
        DistinctRows changed(rows.all.description());
        const std::optional<int64> passing = finder.read_ended([&](pg::Row row) { changed.add(row, -1); });
        // In a PSA, a delete is one more record.
        const int64 written = target.is_psa ? loads.changes() : loads.written;
        pg::RowStore current(rows.all.description());
        is_complete = passing && finder.read_written(written - *passing, current);
        current.for_each([&](pg::Row row) { changed.add(row, 1); });
        changed.drain([&](pg::Row row, int64 count) {
            rows.all.add(row);
            if (count < 0) rows.old.add(row);
        });
    });
    return is_complete;
}

pg::Fields fields_of_columns(Oid table, const std::vector<AttrNumber>& columns) {
    pg::Fields fields;
    pg::with_scratch([&] {
        const TableDesc desc(table, AccessShareLock);
        for (const AttrNumber number : columns) fields.push_back(desc.columns[desc.position_of(number)]);
    });
    return fields;
}

}  // namespace loadguard::derive
