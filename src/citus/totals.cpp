#include "citus/totals.hpp"

#include <set>

#include "change/watermark.hpp"
#include "shape/column_set.hpp"

namespace loadguard {
namespace {

std::optional<std::string> greatest_of(const std::vector<Standing>& standings,
                                       std::optional<std::string> Tally::*value,
                                       Callback<pg::Field()> field) {
    std::optional<std::string> greatest;
    for (const Standing& standing : standings) {
        const std::optional<std::string>& own = standing.tally.*value;
        if (own && (!greatest || is_earlier(field(), *greatest, *own))) greatest = own;
    }
    return greatest;
}

}  // namespace

Tally total_of(const Job& job, const std::vector<Standing>& standings) {
    Tally total;
    ColumnSet written;
    for (const Standing& standing : standings) {
        const Tally& part = standing.tally;
        for (int64 Tally::*const count : kTallyCounts) total.*count += part.*count;
        written.add_all(ColumnSet(part.written_columns));
        total.extract.add(standing.discoveries.extract);
        total.supplied_columns = part.supplied_columns;
        for (const Error& warning : part.warnings) {
            if (!any_of(total.warnings, [&](const Error& known) { return known.message == warning.message; }))
                total.warnings.push_back(warning);
        }
    }
    total.written_columns = written.positions();
    total.watermark = greatest_of(standings, &Tally::watermark,
                                  [&] { return watermark_field(job.target, job.shape, *job.source); });
    total.newest_record = greatest_of(standings, &Tally::newest_record, [&] {
        return job.shape.columns[job.shape.position_of(job.target.record_order.front())].without_domain();
    });
    return total;
}

Discoveries pooled(const std::vector<Standing>& standings) {
    Extract extract;
    std::set<std::string> scope;
    for (const Standing& standing : standings) {
        extract.add(standing.discoveries.extract);
        scope.insert(standing.discoveries.scope.begin(), standing.discoveries.scope.end());
    }
    return {extract, {scope.begin(), scope.end()}};
}

}  // namespace loadguard
