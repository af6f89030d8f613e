#include "resolve/delete_source.hpp"

#include "source/bookmark.hpp"
#include "source/unpacked_source.hpp"
#include "validate/row_checker.hpp"

namespace loadguard {
namespace {

// Gives rows of the feed's width with only the key filled.
std::vector<WantedColumn> key_only(const Job& job, const TableDesc& relation, const Key& key,
                                   const pg::Fields& fields) {
    const SourceColumns columns = match_columns(job.target, job.desc, relation);
    require_supplied(job.desc, relation, columns, job.target.key, "key");
    std::vector<WantedColumn> wanted;
    for (const pg::Field& field : fields) wanted.push_back({kNoColumn, field});
    for (const int column : key.columns()) {
        wanted[column].source_column = columns.of_target[column];
        wanted[column].must_be_exact = must_be_exact(job.target, job.desc.columns[column]);
    }
    return wanted;
}

// Empty where the source's key must be converted before it can be compared.
std::string among_absent_keys(const Job& job, const TableDesc& source, const Key& key,
                              const SourceReader& reader) {
    // Citus cannot join its tables to a store, and a view may read such a table.
    if (!job.catalog.is_shard() && adapter().is_active()) return "";
    Strings conditions;
    for (const KeyPart& part : key.parts) {
        const int from = reader.untouched_source_of(part.column);
        if (from == kNoColumn) return "";
        const Column& column = job.desc.columns[part.column];
        const std::string theirs =
            format("s.{}::{}", pg::quote_name(source.columns[from].name), pg::type_sql(column.base_type, -1));
        conditions.push_back(pg::operator_sql(theirs, column.base_type, part.equality,
                                              "d." + pg::quote_name(column.name), column.type) +
                             pg::collate_sql(part.collation));
    }
    return format(" WHERE EXISTS (SELECT FROM absent_keys d WHERE {})", join(conditions, " AND "));
}

void look_up_in_payloads(const Job& whole, const Key& key, int width, EventSorter& events) {
    Feed feed(whole);
    const pg::Row row = pg::Row::allocate(width);
    row.clear(width);
    const auto note_keys = [&] {
        for (int index = 0; index < feed.reader().batch_size(); index++) {
            if (feed.is_unread(index)) continue;
            const pg::Row values = feed.reading(index).row;
            for (const int column : key.columns()) row.take(column, values, column);
            if (!key.has_null(row)) events.add({row, {Origin::Kind::StillInSource}});
        }
    };
    feed.read(
        0, [] {}, note_keys);
}

}  // namespace

Job reading_all_of(const TableDesc& source, Job job) {
    job.source = &source;
    job.file = nullptr;
    job.rows_to_repeat = nullptr;
    job.full = true;
    job.tracks_watermark = false;
    return job;
}

void look_up_in_source(const Job& job, const Key& key, const Feed& feed, const pg::RowStore& absent_keys,
                       EventSorter& events) {
    if (absent_keys.empty() || (!feed.read_only_part() && job.whole_source == nullptr)) return;
    // A landing of envelopes has events, which say nothing of whether a key is still there.
    if (job.target.has_envelopes()) return;
    const TableDesc& source = job.whole_source != nullptr ? *job.whole_source : *job.source;
    if (has_payloads(job.target, source))
        return look_up_in_payloads(reading_all_of(source, job), key, feed.width(), events);
    SourceReader reader(source, key_only(job, source, key, feed.fields()), job.target.text);
    pg::Query query(
        format("SELECT * FROM {} s{}", source.rows_sql, among_absent_keys(job, source, key, reader)));
    query.with("absent_keys", absent_keys).under(job.snapshot).planned(pg::Planning::Source);
    const auto note_keys = [&] {
        for (int index = 0; index < reader.batch_size(); index++) {
            const pg::Row row = reader.values(index);
            if (!key.has_null(row)) events.add({row, {Origin::Kind::StillInSource}});
        }
    };
    with_bookmark(job.desc.id, DT_NOBEGIN, [&] { reader.read(query, note_keys); });
}

void read_delete_source(const Job& job, const Key& key, Proposal& proposal, EventSorter& events,
                        pg::RowStore& absent_keys) {
    const pg::Fields& fields = proposal.feed.fields();
    SourceReader reader(*job.delete_source, key_only(job, *job.delete_source, key, fields), job.target.text);
    const auto take_batch = [&] {
        for (int index = 0; index < reader.batch_size(); index++) {
            const pg::Row row = reader.values(index);
            const Event absence{row, proposal.rejects.keep(Origin::Kind::DeleteSource, reader.raw(index)),
                                EventKind::Absence};
            if (!reader.flaws(index).empty()) {
                proposal.rejects.add(absence, {Reason::Conversion, reader.flaws(index).front().detail});
            } else if (const auto missing = missing_value(job.desc, key.columns(), row, "key column")) {
                proposal.rejects.add(absence, *missing);
            } else {
                events.add(absence);
                absent_keys.add(row);
                proposal.rejects.earlier().note_key(row);
            }
        }
    };
    pg::Query query(format("SELECT * FROM {} s", job.delete_source->rows_sql));
    query.under(job.snapshot).planned(pg::Planning::Source).with_workers();
    with_bookmark(job.desc.id, job.full ? DT_NOBEGIN : job.previous.progress.bookmark_at,
                  [&] { reader.read(query, take_batch); });
}

}  // namespace loadguard
