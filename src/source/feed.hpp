// A load's source, as rows of the target's columns followed by any others that the options read.
#pragma once

#include "model/job.hpp"
#include "source/event_reader.hpp"
#include "source/watermark.hpp"

namespace loadguard {

class Feed {
public:
    // A job without a source gives a feed of no rows.
    explicit Feed(const Job& job);
    Feed(const Feed&) = delete;
    Feed& operator=(const Feed&) = delete;

    const pg::Fields& fields() const { return layout_.fields; }
    int width() const { return count_of(fields()); }
    const Positions& supplied() const { return supplied_; }
    // The fields of order_by. Without a source, only those at the start that are target columns.
    const Positions& order() const { return layout_.order; }
    // Those at its start that are target columns, and so can be compared with a stored row.
    Positions order_in_target() const;
    const FeedLayout& layout() const { return layout_; }
    bool has_flag() const { return layout_.flag != kNoColumn; }
    bool can_truncate() const { return events_ && events_->can_truncate(); }

    // Calls back with a query that starts so and reads the source, aliased as s, from its watermark or
    // bookmark.
    void query_source(const std::string& head, Callback<void(pg::Query&)> run);
    // Calls back for each batch, which reader() then holds; and first, if there are more than `few` rows.
    void read(int64 few, Action on_many, Action on_batch);
    // Adds those of the source's rows that the job is to repeat, in their order. False if some are gone.
    bool find_rows_to_repeat(pg::RowStore& rows);
    // Whether the source is a plain table whose rows are upserts just as they are stored, so that a load may
    // read them where they lie.
    bool is_plain_table();
    // By a query, which also throws for a missing privilege or a policy that would hide rows.
    bool has_more_rows_than(int64 count);
    SourceReader& reader() { return events_->rows(); }
    // What a row of the batch says. Valid until the next call.
    const Reading& reading(int index) { return events_->read(index); }
    // Whether a row of the batch is another table's or lies before the watermark, and so counts as never
    // read.
    bool is_unread(int index) {
        return events_->is_foreign(index) ||
               (skipped_before_ &&
                skipped_before_->is_before_earlier(events_->values(index), watermark_field_));
    }
    // Whether a watermark or bookmark may have kept rows from read().
    bool read_only_part() const { return read_only_part_; }

    bool tracks_watermark() const { return greatest_.has_value(); }
    void accept(pg::Row row);

    // The watermark, the supplied and the new columns, and warnings.
    void report(Tally& tally) const;

private:
    int field_for(int source_column, const SourceColumns& columns);
    int add_field(WantedColumn wanted);
    void plan(const TableDesc& source);
    void plan_key_changes(const SourceColumns& columns);

    const Job& job_;
    // With the keys of its payloads as columns.
    std::optional<TableDesc> source_;
    FeedLayout layout_;
    Positions supplied_;
    std::optional<EventReader> events_;

    std::optional<Watermark> watermark_;
    int watermark_field_ = kNoColumn;
    std::optional<MovingWatermark> greatest_;
    std::optional<Greatest> skipped_before_;
    bool read_only_part_ = false;
};

// A derived table's view must give the same rows to every session. Other sources are read under the caller's.
void with_formats_of_source(const Target& target, Action action);

// The target columns that order_by starts with, by name alone.
Positions named_in_order_by(const Target& target, const TableDesc& desc);
// Whether the target has an order_by, and every column of it. The table must be locked.
bool stores_order(const Target& target);

}  // namespace loadguard
