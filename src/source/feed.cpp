#include "source/feed.hpp"

#include "source/bookmark.hpp"
#include "source/row_matcher.hpp"
#include "source/unpacked_source.hpp"
#include "table/adapter.hpp"

extern "C" {
#include "catalog/pg_am.h"
}

namespace loadguard {

Positions named_in_order_by(const Target& target, const TableDesc& desc) {
    Positions positions;
    for (const std::string& name : target.order_by) {
        const int position = find_matching(desc, name);
        if (position == kNoColumn || is_row_column(desc.columns[position].name) ||
            desc.columns[position].generated)
            break;
        positions.push_back(position);
    }
    return positions;
}

bool stores_order(const Target& target) {
    bool is_stored = false;
    pg::with_scratch([&] {
        is_stored =
            named_in_order_by(target, TableDesc(target.relation, NoLock)).size() == target.order_by.size();
    });
    return is_stored && !target.order_by.empty();
}

void with_formats_of_source(const Target& target, Action action) {
    if (!target.is_derived()) return action();
    with_shared_settings(
        joined(pg::fixed_formats(target.text.time_zone.c_str()), {{"lc_numeric", "C"}, {"lc_time", "C"}}),
        action);
}

Feed::Feed(const Job& job) : job_(job) {
    layout_.fields = job.desc.fields();
    layout_.key = job.desc.positions_of(job.target.key);
    if (job.source != nullptr) {
        plan(source_.emplace(unpacked_source(job.target, job.desc, *job.source)));
    } else {
        layout_.order = named_in_order_by(job.target, job.desc);
        if (job.prepared != nullptr) supplied_ = job.prepared->columns;
    }
}

void Feed::plan(const TableDesc& source) {
    const Target& target = job_.target;
    const TableDesc& desc = job_.desc;
    if (target.has_envelopes() && target.payload_column.empty()) throw payload_format_needs_column();
    SourceColumns columns = match_source(target, desc, source);
    require_supplied(desc, source, columns, target.key, "key");
    if (job_.full) require_supplied(desc, source, columns, target.scope_columns, "scope");
    if (target.is_psa) {
        const int indicator =
            std::exchange(columns.of_target[find_matching(desc, kChangeDataIndicator)], kNoColumn);
        if (columns.delete_flag == kNoColumn) columns.delete_flag = indicator;
    }

    for (int position = 0; position < desc.width(); position++) {
        const Column& column = desc.columns[position];
        layout_.wanted.push_back({columns.of_target[position], column, must_be_exact(target, column)});
        if (columns.of_target[position] != kNoColumn) supplied_.push_back(position);
    }
    for (const int column : columns.order_by) layout_.order.push_back(field_for(column, columns));
    if (columns.delete_flag != kNoColumn)
        layout_.flag = add_field({columns.delete_flag, {target.delete_flag, TEXTOID}});
    if (job_.tracks_watermark) {
        watermark_field_ = add_field(watermark_.emplace(target, desc, source, columns).column());
        greatest_.emplace(job_, *watermark_);
    }
    plan_key_changes(columns);
    events_.emplace(job_, source, layout_);
    // What a view shows as blank may be a row of consume_table that it could not read.
    if (target.is_derived() || (job_.consumes_source && !target.consume_table.empty()))
        reader().keep_blank_rows();
}

void Feed::plan_key_changes(const SourceColumns& columns) {
    if (columns.previous_key.empty() && !job_.target.has_envelopes()) return;
    for (int part = 0; part < count_of(layout_.key); part++) {
        WantedColumn old = layout_.wanted[layout_.key[part]];
        old.source_column = columns.previous_key.empty() ? kNoColumn : columns.previous_key[part];
        // Most rows have none, which a domain might not allow.
        old.field = job_.desc.columns[layout_.key[part]].without_domain();
        if (old.source_column != kNoColumn) old.field.name = source_->columns[old.source_column].name;
        layout_.old_key.push_back(add_field(old));
    }
    if (job_.target.payload_format == "debezium")
        layout_.shared_position = {add_field({kNoColumn, {"source.lsn", TEXTOID}})};
}

Positions Feed::order_in_target() const {
    return {order().begin(), std::find_if(order().begin(), order().end(),
                                          [&](int field) { return field >= job_.desc.width(); })};
}

int Feed::field_for(int source_column, const SourceColumns& columns) {
    const auto fed = std::find(columns.of_target.begin(), columns.of_target.end(), source_column);
    if (fed != columns.of_target.end()) return static_cast<int>(fed - columns.of_target.begin());
    return add_field({source_column, source_->columns[source_column]});
}

int Feed::add_field(WantedColumn wanted) {
    layout_.wanted.push_back(wanted);
    wanted.field.name = format("_lg_extra{}", width());
    layout_.fields.push_back(wanted.field);
    return width() - 1;
}

void Feed::query_source(const std::string& head, Callback<void(pg::Query&)> run) {
    std::string sql = format("{} FROM {} s", head, job_.source->rows_sql);
    std::vector<pg::Param> params;
    if (watermark_ && !job_.full && greatest_->previous()) {
        const pg::Param start = watermark_->start(*greatest_->previous());
        const std::optional<std::string> filter = watermark_->filter_sql(*greatest_->previous());
        read_only_part_ = !start.is_null;
        if (read_only_part_ && filter) {
            sql += " WHERE " + *filter;
            params.push_back(start);
        } else if (read_only_part_) {
            skipped_before_.emplace(watermark_->column().field, stable_text(start.value, start.type));
        }
    }
    pg::Query query(sql, params);
    query.under(job_.snapshot).planned(pg::Planning::Source);
    const TimestampTz bookmark = job_.full ? DT_NOBEGIN : job_.previous.progress.bookmark_at;
    const bool used_bookmark = with_bookmark(
        job_.desc.id, bookmark, [&] { with_formats_of_source(job_.target, [&] { run(query); }); });
    read_only_part_ = read_only_part_ || (used_bookmark && bookmark != DT_NOBEGIN);
}

void Feed::read(int64 few, Action on_many, Action on_batch) {
    const auto take_batch = [&] {
        events_->begin_batch();
        on_batch();
    };
    if (job_.file != nullptr) {
        reader().read([&](Callback<void(MinimalTuple)> visit) { job_.file->for_each(visit); }, few, on_many,
                      take_batch);
    } else if (job_.subset != nullptr) {
        reader().read(job_.subset->rows, few, on_many, take_batch);
    } else if (job_.rows_to_repeat != nullptr) {
        pg::RowStore rows(job_.source->fields());
        find_rows_to_repeat(rows);
        reader().read(rows, few, on_many, take_batch);
        rows.clear();
    } else if (events_) {
        query_source("SELECT *", [&](pg::Query& query) {
            reader().read(query.with_workers(), few, on_many, take_batch);
        });
    }
}

bool Feed::find_rows_to_repeat(pg::RowStore& rows) {
    pg::RowStore all(rows.description());
    RowMatcher matcher(*job_.rows_to_repeat);
    // A row's place in the source stands in for its tuple id, which a view's rows lack.
    constexpr int64 kPerBlock = 1024;
    query_source("SELECT loadguard.checksum(ROW(s.*)), s.*", [&](pg::Query& query) {
        query.for_each([&](pg::Row row) {
            ItemPointerData place;
            ItemPointerSet(&place, all.size() / kPerBlock, all.size() % kPerBlock + 1);
            matcher.offer({InvalidOid, place, false, row.values[0], 0});
            all.add(row.from(1));
        });
    });
    pg::PagedBits wanted;
    const Unmatched unmatched = matcher.match([&](Oid, ItemPointerData place) {
        wanted.set(ItemPointerGetBlockNumber(&place) * kPerBlock + ItemPointerGetOffsetNumber(&place) - 1);
    });
    for (int64 place = 0; place < all.size(); place++) {
        pg::check_for_interrupts();
        if (wanted.test(place)) rows.add(all.slot_at(place));
    }
    all.clear();
    return unmatched.gone == 0;
}

bool Feed::is_plain_table() {
    const TableDesc* source = job_.source;
    if (source == nullptr || source->relation == nullptr || source->rows_sql != source->name) return false;
    if (job_.target.is_derived() || job_.rows_to_repeat != nullptr) return false;
    const FormData_pg_class& form = *source->relation->rd_rel;
    return form.relkind == RELKIND_RELATION && form.relam == HEAP_TABLE_AM_OID && !form.relhassubclass &&
           !is_remote(source->id) &&
           !any_of(source->columns, [](const Column& column) { return column.is_virtual; }) && !watermark_ &&
           !has_flag() && !job_.target.has_partial_events() && !reader().converts();
}

bool Feed::has_more_rows_than(int64 count) {
    pg::Query query(format("SELECT * FROM {} OFFSET $1 LIMIT 1", job_.source->name), {count});
    return query.under(job_.snapshot).planned(pg::Planning::Source).has_rows();
}

void Feed::accept(pg::Row row) {
    if (greatest_) greatest_->note(row, watermark_field_);
}

void Feed::report(Tally& tally) const {
    if (events_) tally.supplied_columns = job_.desc.names(supplied_);
    if (events_) events_->report(tally);
    if (greatest_) greatest_->report(tally);
}

}  // namespace loadguard
