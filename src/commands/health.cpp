#include "commands/health.hpp"

#include "catalog/target.hpp"
#include "commands/dependencies.hpp"

namespace loadguard {
namespace {

constexpr int kUsualLoads = 30;
// Those, the last load, and some that are not ordinary.
constexpr size_t kMostSuccesses = 40;

// Ids are given before loads wait for their turn, but are all there is for one that has not ended.
bool is_later(const RecentLoad& load, const RecentLoad& other) {
    const bool has_times = load.ended_at != 0 && other.ended_at != 0 && load.ended_at != other.ended_at;
    return has_times ? load.ended_at > other.ended_at : load.id > other.id;
}

void keep_later(std::optional<RecentLoad>& latest, const RecentLoad& load) {
    if (!latest || is_later(load, *latest)) latest = load;
}

void read_loads(TableHealth& table, int64 target_id, const RecentLoads& log) {
    const auto note = [&](RecentLoad load) {
        if (load.status == Status::Running && was_interrupted(load.id)) load.status = Status::Failed;
        keep_later(table.last, load);
        if (load.status != Status::Running && load.status != Status::Skipped)
            keep_later(table.last_verdict, load);
        return load.status == Status::Running;
    };
    for (const Status status : {Status::Running, Status::Aborted, Status::Failed, Status::Skipped})
        log.for_each(target_id, status, note);
    int ordinary = 0;
    log.for_each(target_id, Status::Succeeded, [&](const RecentLoad& load) {
        table.successes.push_back(load);
        ordinary += load.is_ordinary ? 1 : 0;
        return ordinary <= kUsualLoads && table.successes.size() < kMostSuccesses;
    });
    if (!table.successes.empty()) note(table.successes.front());
}

// Leaving aside what is upstream. A table that has never been loaded has been waiting since it was
// registered.
Health own_health(const TableHealth& table, TimestampTz registered_at,
                  std::optional<TimestampTz> late_before) {
    if (table.last_verdict && table.last_verdict->status == Status::Failed) return Health::Failing;
    if (table.last_verdict && table.last_verdict->status == Status::Aborted) return Health::Held;
    const TimestampTz loaded_at = table.successes.empty() ? registered_at : table.successes.front().ended_at;
    return late_before && loaded_at < *late_before ? Health::Late : Health::Ok;
}

bool is_in_trouble(const TableHealth& table) {
    return table.health == Health::Failing || table.health == Health::Held || table.health == Health::Late;
}

// A late table is no root of the trouble if there is more upstream. But on a cycle of late tables all are.
void find_blocked(std::vector<TableHealth>& tables) {
    if (!any_of(tables, is_in_trouble)) return;
    const Dependencies dependencies = Dependencies::read();
    std::map<Oid, TableHealth*> by_oid;
    std::map<Oid, std::set<Oid>> reach;
    for (TableHealth& table : tables) {
        by_oid[table.table] = &table;
        if (is_in_trouble(table)) reach[table.table] = dependencies.downstream_of({table.table});
    }
    for (const auto& [upstream, downstream] : reach) {
        const Health cause = by_oid.at(upstream)->health;
        for (const Oid reached : downstream) {
            const auto found = by_oid.find(reached);
            if (found == by_oid.end() || found->second->health < Health::Late) continue;
            const bool is_on_late_cycle = found->second->health == Health::Late && cause > Health::Held &&
                                          reach.at(reached).count(upstream) > 0;
            if (!is_on_late_cycle) found->second->health = Health::Blocked;
        }
    }
    for (const TableHealth& root : tables) {
        if (!is_in_trouble(root)) continue;
        for (const Oid reached : reach.at(root.table)) {
            const auto found = by_oid.find(reached);
            if (found != by_oid.end() && found->second->health == Health::Blocked)
                found->second->blocked_by.push_back(root.table);
        }
    }
}

// As percentile_disc().
int64 percentile(std::vector<int64>& values, int percent) {
    const auto place = values.begin() + (count_of(values) * percent + 99) / 100 - 1;
    std::nth_element(values.begin(), place, values.end());
    return *place;
}

}  // namespace

const char* health_name(Health health) {
    constexpr const char* kNames[] = {"paused", "failing", "held", "blocked", "late", "ok"};
    return kNames[static_cast<int>(health)];
}

std::vector<TableHealth> read_health() {
    enum { kId, kTable, kName, kIsPaused, kRegisteredAt, kLateBefore, kExpectEvery };
    std::vector<TableHealth> tables;
    pg::Query targets(
        "SELECT target_id, target, table_name, paused, registered_at, $1 - expect_every, expect_every::text"
        " FROM loadguard.registry ORDER BY table_name",
        {pg::Param::instant(GetCurrentTimestamp())});
    pg::with_scratch([&] {
        Snapshot snapshot = pg::take_snapshot();
        const RecentLoads log(snapshot);
        const auto read = [&](pg::Row row) {
            TableHealth& table = tables.emplace_back();
            table.table = row.as_oid(kTable);
            table.name = row.as_text(kName);
            table.expect_every = row.as_text(kExpectEvery);
            read_loads(table, row.as_int64(kId), log);
            table.health = row.as_bool(kIsPaused) ? Health::Paused
                                                  : own_health(table, row.as_int64(kRegisteredAt),
                                                               row.optional_int64(kLateBefore));
        };
        pg::as_extension_owner([&] { targets.under(snapshot).for_each(read); });
    });
    for (TableHealth& table : tables) table.is_readable = can_read(table.table);
    find_blocked(tables);
    return tables;
}

bool is_unusual(const TableHealth& table) {
    if (!table.last || table.last->status != Status::Succeeded)
        return table.last && table.last->status == Status::Aborted;
    std::vector<int64> changed, rejected;
    for (const RecentLoad& load : table.successes) {
        if (!load.is_ordinary || load.id == table.last->id || count_of(changed) == kUsualLoads) continue;
        changed.push_back(load.changed);
        rejected.push_back(load.rejected);
    }
    constexpr int kFewestLoads = 3, kSlack = 10;
    return count_of(changed) >= kFewestLoads &&
           (table.last->changed < percentile(changed, 10) / 4 - kSlack ||
            table.last->changed > percentile(changed, 90) * 2 + kSlack ||
            table.last->rejected > percentile(rejected, 90) * 2 + kSlack);
}

}  // namespace loadguard
