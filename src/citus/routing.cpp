#include "citus/routing.hpp"

#include "citus/recoverable.hpp"
#include "citus/support.hpp"
#include "citus/trusted_types.hpp"
#include "pg/names.hpp"
#include "pg/packing.hpp"
#include "resolve/delete_source.hpp"
#include "source/bookmark.hpp"
#include "source/feed.hpp"
#include "source/unpacked_source.hpp"

namespace loadguard {
namespace {

// Gives the query that reads the source, after the start of a statement, to the callback.
using SourceQuery = Callback<void(const std::string&, Callback<void(pg::Query&)>)>;

ShardSource routed(const Job& job, const TableDesc& source, const char* kind, Action route) {
    if (!acts_for_owner_of(job.desc.id)) require_types_trusted_by(job.desc.owner, source);
    recoverably(route);
    return {source.name, NamedText{kind, join(strings_of(source.columns, plain_definition))}};
}

// Routes the rows as they arrived. The shard converts them again, and rejects those that are bad.
class Router {
public:
    Router(const Job& job, const ShardKey& key, Transit& transit, const TableDesc& source, const char* kind)
        : job_(job),
          key_(key),
          transit_(transit),
          source_(source),
          kind_(kind),
          reader_(source, {wanted_key()}, job.target.text) {}

    ShardSource route(SourceQuery reading) {
        return routed(job_, source_, kind_,
                      [&] { can_leave_it_to_citus() ? route_in_citus(reading) : route_here(reading); });
    }

    int64 rows() const { return rows_; }

private:
    WantedColumn wanted_key() const {
        const SourceColumns columns = match_columns(job_.target, job_.desc, source_);
        require_supplied(job_.desc, source_, columns, job_.target.key, "key");
        if (key_.is_reference()) return {kNoColumn, key_.field()};
        const int position = job_.desc.position_of(key_.column());
        return {columns.of_target[position], job_.desc.columns[position],
                must_be_exact(job_.target, job_.desc.columns[position])};
    }

    // One statement has one role, for reading and writing. And a source that is consumed must be read under
    // exactly the load's snapshot.
    bool can_leave_it_to_citus() const {
        return (key_.is_reference() || reader_.untouched_source_of(0) != kNoColumn) &&
               acts_for_owner_of(job_.desc.id) && !job_.consumes_source && !is_file(source_);
    }

    // Citus moves the rows of a distributed source from worker to worker.
    void route_in_citus(SourceQuery reading) {
        const std::string key =
            key_.is_reference() ? key_.stand_in_sql()
                                : format("coalesce(s.{}::{}, {})",
                                         pg::quote_name(source_.columns[reader_.untouched_source_of(0)].name),
                                         key_.type_sql(), key_.stand_in_sql());
        reading(transit_.insert_sql(pg::quote_text(kind_), key, "loadguard.pack(ROW(s.*))"),
                [&](pg::Query& query) { rows_ = query.run(); });
    }

    void route_here(SourceQuery reading) {
        const Packer row_packer(reader_.raw_description());
        const std::string stand_in = key_.stand_in();
        const auto send_batch = [&] {
            pg::with_fixed_formats("UTC", [&] {
                for (int index = 0; index < reader_.batch_size(); index++, rows_++) {
                    const pg::Row key = reader_.values(index);
                    transit_.send(kind_,
                                  key.nulls[0] ? stand_in : pg::value_text(key.values[0], key_.field().type),
                                  row_packer.pack(reader_.source_row(index)));
                }
            });
        };
        if (is_file(source_)) {
            reader_.read([&](Callback<void(MinimalTuple)> visit) { job_.file->for_each(visit); }, send_batch);
        } else {
            reading("SELECT *", [&](pg::Query& query) { reader_.read(query, send_batch); });
        }
        transit_.flush();
    }

    const Job& job_;
    const ShardKey& key_;
    Transit& transit_;
    const TableDesc& source_;
    const char* kind_;
    SourceReader reader_;
    int64 rows_ = 0;
};

// The coordinator unpacks each payload for its key, and the shard does so again.
ShardSource route_payloads(const Job& job, const ShardKey& key, Transit& transit, Feed& feed,
                           const char* stream, ColumnSet& in_payloads) {
    const int column = key.is_reference() ? kNoColumn : job.desc.position_of(key.column());
    const Packer packer(feed.reader().raw_description());
    const std::string stand_in = key.stand_in();
    const auto send = [&](int index) {
        const Reading& event = feed.reading(index);
        for (int given = 0; job.full && given < job.desc.width(); given++) {
            if (event.cells[given] != Cell::Absent && event.kind != EventKind::Unreadable)
                in_payloads.add(given);
        }
        const bool has_key = column != kNoColumn && !event.row.nulls[column];
        transit.send(stream, has_key ? pg::value_text(event.row.values[column], key.field().type) : stand_in,
                     packer.pack(feed.reader().source_row(index)));
    };
    const auto send_batch = [&] {
        pg::with_fixed_formats("UTC", [&] {
            for (int index = 0; index < feed.reader().batch_size(); index++) {
                if (!feed.is_unread(index)) send(index);
            }
        });
    };
    return routed(job, *job.source, stream, [&] {
        feed.read(
            0, [] {}, send_batch);
        transit.flush();
    });
}

// Without a watermark.
ShardSource route_at_bookmark(const Job& job, Router& router, const TableDesc& source, TimestampTz bookmark) {
    return router.route([&](const std::string& head, Callback<void(pg::Query&)> run) {
        pg::Query query(format("{} FROM {} s", head, source.name));
        with_bookmark(job.desc.id, bookmark,
                      [&] { run(query.under(job.snapshot).planned(pg::Planning::Source)); });
    });
}

void route_whole(const Job& job, const ShardKey& key, Transit& transit, const TableDesc& source,
                 Opening& opening) {
    if (has_payloads(job.target, source)) {
        const Job whole = reading_all_of(source, job);
        Feed feed(whole);
        ColumnSet unused;
        opening.whole_source = route_payloads(whole, key, transit, feed, kWholeSourceRows, unused);
        return;
    }
    Router router(job, key, transit, source, kWholeSourceRows);
    opening.whole_source = route_at_bookmark(job, router, source, DT_NOBEGIN);
}

bool has_blocked_deletes(const Job& job) {
    pg::Query blocked(
        format("SELECT FROM {} WHERE resolved_by_load_id IS NULL AND operation = 'delete' LIMIT 1",
               job.target.artefact_name(Artefact::Reject)));
    bool found = false;
    as_owner_of(job.desc.id, [&] { found = blocked.has_rows(); });
    return found;
}

}  // namespace

pg::Fields route_sources(const Job& job, const ShardKey& key, Transit& transit, Opening& opening) {
    if (job.whole_source != nullptr && (job.delete_source != nullptr || has_blocked_deletes(job)))
        route_whole(job, key, transit, *job.whole_source, opening);
    if (job.source == nullptr) return {};
    Feed feed(job);
    const bool source_lies_beside = lies_beside(job.target, job.source->id);
    int64 tombstones = 0;
    // Beside a routed source they are routed too: whether there are any decides how much of it is needed.
    if (job.delete_source != nullptr && source_lies_beside &&
        lies_beside(job.target, job.delete_source->id)) {
        opening.delete_source = {job.delete_source->name, std::nullopt};
    } else if (job.delete_source != nullptr) {
        Router router(job, key, transit, *job.delete_source, kDeleteSourceRows);
        opening.delete_source = route_at_bookmark(job, router, *job.delete_source,
                                                  job.full ? DT_NOBEGIN : job.previous.progress.bookmark_at);
        tombstones = router.rows();
    }
    if (source_lies_beside) {
        opening.source = {job.source->name, std::nullopt};
        return {};
    }
    if (job.target.payload_column.empty()) {
        opening.source = Router(job, key, transit, *job.source, kSourceRows)
                             .route([&](const std::string& head, Callback<void(pg::Query&)> run) {
                                 feed.query_source(head, run);
                             });
    } else {
        ColumnSet in_payloads;
        opening.source = route_payloads(job, key, transit, feed, kSourceRows, in_payloads);
        opening.columns_in_payloads = in_payloads.positions();
    }
    if (!opening.whole_source && feed.read_only_part() && (tombstones > 0 || has_blocked_deletes(job)))
        route_whole(job, key, transit, *job.source, opening);
    Tally found;
    feed.report(found);
    return found.new_columns;
}

}  // namespace loadguard
