#include "citus/totals.hpp"

#include <set>

#include "source/watermark.hpp"
#include "table/column_set.hpp"

namespace loadguard {
namespace {

void add_missing(Strings& total, const Strings& part) {
    if (total == part) return;
    for (const std::string& name : part) {
        if (!contains(total, name)) total.push_back(name);
    }
}

std::optional<std::string> greatest_of(const std::vector<ShardReport>& shard_reports,
                                       std::optional<std::string> Tally::*value,
                                       Callback<pg::Field()> field) {
    std::optional<std::string> greatest;
    for (const ShardReport& shard_report : shard_reports) {
        const std::optional<std::string>& own = shard_report.tally.*value;
        if (own && (!greatest || is_earlier(field(), *greatest, *own))) greatest = own;
    }
    return greatest;
}

}  // namespace

Tally total_of(const Job& job, const std::vector<ShardReport>& shard_reports) {
    Tally total;
    ColumnSet written;
    for (const ShardReport& shard_report : shard_reports) {
        const Tally& part = shard_report.tally;
        for (int64 Tally::*const count : kTallyCounts) total.*count += part.*count;
        written.add_all(ColumnSet(part.written_columns));
        total.extract.add(shard_report.discoveries.extract);
        if (part.supplied_columns && !total.supplied_columns) total.supplied_columns.emplace();
        if (part.supplied_columns) add_missing(*total.supplied_columns, *part.supplied_columns);
        add_missing(total.named_columns, part.named_columns);
        for (const Error& warning : part.warnings) {
            if (!any_of(total.warnings, [&](const Error& known) { return known.message == warning.message; }))
                total.warnings.push_back(warning);
        }
    }
    total.written_columns = written.positions();
    total.watermark = greatest_of(shard_reports, &Tally::watermark,
                                  [&] { return watermark_field(job.target, job.desc, *job.source); });
    total.newest_record = greatest_of(shard_reports, &Tally::newest_record, [&] {
        return job.desc.columns[job.desc.position_of(job.target.record_order.front())].without_domain();
    });
    return total;
}

Discoveries pooled(const std::vector<ShardReport>& shard_reports) {
    Extract extract;
    std::set<std::string> scope;
    for (const ShardReport& shard_report : shard_reports) {
        extract.add(shard_report.discoveries.extract);
        scope.insert(shard_report.discoveries.scope.begin(), shard_report.discoveries.scope.end());
    }
    return {extract, {scope.begin(), scope.end()}};
}

}  // namespace loadguard
