#include "citus/shard_job.hpp"

#include "catalog/artefacts.hpp"
#include "catalog/supported.hpp"
#include "citus/placement.hpp"
#include "load/relations_read.hpp"
#include "pg/names.hpp"
#include "store/open_rejects.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "utils/snapmgr.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

pg::Fields fields_of_rows(const std::string& rows_sql) {
    pg::Fields fields;
    pg::Query(format("SELECT s.* FROM (SELECT) one LEFT JOIN {} s ON false", rows_sql))
        .for_each_slot([&](TupleTableSlot* slot) { fields = pg::fields_of(slot->tts_tupleDescriptor); });
    return fields;
}

void require_sound(const Opening& opening) {
    const JobTerms& terms = opening.terms;
    const bool is_load = terms.purpose == Purpose::Load;
    const bool needs_source =
        terms.full || terms.consumes_source || terms.tracks_watermark || opening.delete_source;
    if (terms.purpose > Purpose::Undo || is_load != opening.source.has_value() ||
        (needs_source && !is_load) || (opening.shares_scope && !terms.full))
        throw Error(ERRCODE_PROTOCOL_VIOLATION, "the coordinator has described no load that could run");
}

}  // namespace

ShardJob::ShardJob(Shard& shard, const Opening& opening)
    : shard_(shard),
      desc_(shard.target().relation, RowExclusiveLock),
      triggers_(desc_.id),
      previous_(opening.previous),
      defaults_(opening.defaults, desc_),
      job_{opening.terms, shard.target(), desc_, triggers_, previous_, shard} {
    require_sound(opening);
    require_supported(desc_);
    if (job_.excludes_writers) lock_out_writers(desc_.id);
    waive_options(shard.target(), job_.purpose);
    shard.target().payload_column = opening.payload_column;
    shard.target().had_partial_events = opening.had_partial_events;
    shard.target().had_key_changes = opening.had_key_changes;
    shard.target().reads_plain_copy = opening.reads_plain_copy;
    job_.columns_elsewhere = opening.columns_in_payloads;
    shard.learn(opening);
    // Each copy of a reference table counts its rows, so that they agree.
    if (shard.distribution_column().empty()) {
        adopt_remote_keys(opening.remote_keys);
    } else {
        shard.notes().read_size(previous_);
    }
    job_.source = open_source(opening.source, source_);
    if ((job_.forgets_positions || opening.reads_plain_copy) && job_.source != nullptr)
        waive_feed_columns(shard.target(), desc_, *job_.source);
    job_.delete_source = open_source(opening.delete_source, delete_source_);
    job_.whole_source = open_source(opening.whole_source, whole_source_);
    if (opening.shares_scope) job_.shared_scope = &scope_.emplace(desc_.fields());
    job_.snapshot = moment_.emplace(relations_read(job_)).snapshot();
}

const TableDesc* ShardJob::open_source(const std::optional<ShardSource>& source,
                                       std::optional<TableDesc>& desc) {
    if (!source) return nullptr;
    if (!source->routed) return &desc.emplace(shard_.shard_of(source->name), AccessShareLock);
    const std::string rows = shard_.transit_sql(source->routed->name, source->routed->text);
    return &desc.emplace(source->name, rows, fields_of_rows(rows));
}

// In place of the keys of whichever shards happen to be on this node.
void ShardJob::adopt_remote_keys(const std::vector<RemoteKey>& keys) {
    std::vector<ForeignKey>& incoming = triggers_.incoming;
    incoming.erase(std::remove_if(incoming.begin(), incoming.end(),
                                  [&](const ForeignKey& key) { return key.child != desc_.id; }),
                   incoming.end());
    for (int index = 0; index < count_of(keys); index++) {
        const RemoteKey& remote = keys[index];
        ForeignKey& key = incoming.emplace_back();
        key.name = remote.name;
        key.child = job_.target.artefact(Artefact::Transit);
        key.parent = desc_.id;
        key.deferrable = remote.deferrable;
        key.on_delete = remote.on_delete;
        key.on_update = remote.on_update;
        Strings definitions;
        for (const int position : desc_.positions_of(remote.parent_columns)) {
            const Column& column = desc_.columns[position];
            const Oid equality = pg::call(lookup_type_cache, column.base_type, TYPECACHE_EQ_OPR)->eq_opr;
            key.parts.push_back({column.without_domain(), column, equality, equality});
            definitions.push_back(plain_definition(column));
        }
        key.remote = {remote.child, shard_.transit_sql(referenced_rows(index), join(definitions)),
                      remote.registered};
    }
    std::sort(incoming.begin(), incoming.end(),
              [](const ForeignKey& left, const ForeignKey& right) { return left.name < right.name; });
}

// A key that did not convert may do so under other options. Its reject must then go to that key's shard.
void ShardJob::fill_in_keys_of_rejects() {
    const int position = desc_.position_of(shard_.distribution_column());
    pg::RowStore keys({{"tid", TIDOID}, {"key", desc_.columns[position].type}});
    OpenRejects rejects(job_);
    rejects.read([&](const Event& reject) {
        const ItemPointerData tid = rejects.tid(reject.origin);
        if (!reject.row.nulls[position]) keys.add({PointerGetDatum(&tid), reject.row.values[position]});
    });
    const std::string column =
        pg::quote_name(artefact_column_name(Artefact::Reject, shard_.distribution_column()));
    pg::Query fill(format("UPDATE ONLY {} t SET {} = k.key FROM keys k WHERE t.ctid = k.tid AND t.{} IS NULL",
                          job_.target.artefact_name(Artefact::Reject), column, column));
    int64 filled = 0;
    pg::as_role(desc_.owner, [&] {
        filled = fill.with("keys", keys).under(job_.snapshot).planned(pg::Planning::ByTupleId).run();
    });
    SnapshotData with_keys = pg::with_own_writes(job_.snapshot);
    if (filled > 0) job_.snapshot = pg::call(RegisterSnapshot, &with_keys);
}

RejectCensus ShardJob::count_rejects() {
    RejectCensus census;
    if (shard_.distribution_column().empty() || has_no_pages(job_.target.artefact(Artefact::Reject)))
        return census;
    if (job_.purpose == Purpose::RetryRejects) fill_in_keys_of_rejects();
    const TableDesc rejects(job_.target.artefact(Artefact::Reject), AccessShareLock);
    const std::string table = job_.target.artefact_name(Artefact::Reject);
    pg::Query count(
        format("SELECT EXISTS (SELECT FROM ONLY {}), count(*), count(*) FILTER (WHERE {})"
               " FROM ONLY {} WHERE resolved_by_load_id IS NULL",
               table, is_misplaced_sql(rejects, shard_.distribution_column()), table));
    pg::as_role(desc_.owner, [&] {
        count.under(job_.snapshot).for_each([&](pg::Row row) {
            census = {row.as_bool(0), row.as_int64(1), row.as_int64(2)};
        });
    });
    return census;
}

}  // namespace loadguard
