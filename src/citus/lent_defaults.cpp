#include "citus/lent_defaults.hpp"

#include "pg/names.hpp"
#include "pg/packing.hpp"

extern "C" {
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

// nullptr unless it may differ from node to node.
Node* mutable_default(const TableDesc& desc, int position) {
    const Column& column = desc.columns[position];
    if (column.generated || is_row_column(column.name)) return nullptr;
    Node* value = reinterpret_cast<Node*>(desc.default_of(position));
    return value != nullptr && pg::call(contain_mutable_functions, value) ? value : nullptr;
}

void compute(const TableDesc& desc, int position, int64 times, Callback<void(std::string)> take) {
    const Column& column = desc.columns[position];
    // The shard applies the modifier, as a cast here would cut a value short and not refuse it.
    const Packer packer(pg::Fields{{column.name, column.base_type}});
    pg::Query(format("SELECT ({})::{} FROM generate_series(1, $1)",
                     deparse(desc.relation, desc.default_of(position)), pg::type_sql(column.base_type, -1)),
              {times})
        .for_each([&](pg::Row row) { take(packer.pack(row)); });
}

int64 rows_that_need(const Job& job, const Tally& tally, int position) {
    // An old reject may lack a column that the source has.
    if (contains(tally.written_columns, position))
        return job.purpose == Purpose::RetryRejects ? tally.inserted : tally.retried_upserts;
    // A trigger is tried out on a row, to see if it mends it.
    if (job.dry_run && !job.triggers.before_row) return 0;
    return job.target.is_psa ? tally.inserted + tally.updated + tally.deleted : tally.inserted;
}

}  // namespace

std::vector<BorrowedDefault> describe_defaults(const TableDesc& desc) {
    std::vector<BorrowedDefault> defaults;
    for (int position = 0; position < desc.width(); position++) {
        Node* value = mutable_default(desc, position);
        if (value == nullptr) continue;
        BorrowedDefault borrowed{desc.columns[position].name, std::nullopt, desc.columns[position].identity};
        const auto compute_once = [&] {
            compute(desc, position, 1, [&](std::string packed) { borrowed.value = std::move(packed); });
        };
        // One that fails here is left to fail on the shard, and then only if a row needs it.
        if (pg::call(contain_volatile_functions, value) || !pg::attempt(compute_once))
            defaults.push_back(borrowed);
    }
    return defaults;
}

void draw_defaults(const Job& job, const std::vector<ShardAddress>& shards,
                   const std::vector<ShardReport>& shard_reports, Transit& transit) {
    for (int position = 0; position < job.desc.width(); position++) {
        Node* value = mutable_default(job.desc, position);
        if (value == nullptr || !pg::call(contain_volatile_functions, value)) continue;
        const auto draw = [&] {
            for (size_t i = 0; i < shards.size(); i++) {
                compute(job.desc, position, rows_that_need(job, shard_reports[i].tally, position),
                        [&](std::string packed) {
                            transit.send(default_rows(position), shards[i].key, std::move(packed));
                        });
            }
        };
        // An identity needs no privilege on its sequence.
        job.desc.columns[position].identity != '\0' ? as_owner_of(job.desc.id, draw) : draw();
    }
    transit.flush();
}

}  // namespace loadguard
