// A load's source, as rows of the target's columns followed by any others that the options read.
#pragma once

#include "model/job.hpp"
#include "source/watermark.hpp"

namespace loadguard {

class Feed {
public:
    // A job without a source gives a feed of no rows.
    explicit Feed(const Job& job);

    const pg::Fields& fields() const { return fields_; }
    int width() const { return count_of(fields_); }
    const Positions& supplied() const { return supplied_; }
    // The fields of order_by. Without a source, only those at the start that are target columns.
    const Positions& order() const { return order_; }
    // Those at its start that are target columns, and so can be compared with a stored row.
    Positions order_in_target() const;
    // The delete flag or a PSA's change indicator, as text; or kNoColumn.
    int flag() const { return flag_; }
    bool flag_is_boolean() const { return flag_is_boolean_; }

    // Calls back with a query that starts so and reads the source, aliased as s, from its watermark or
    // bookmark.
    void query_source(const std::string& head, Callback<void(pg::Query&)> run);
    // Calls back for each batch, which reader() then holds; and first, if there are more than `few` rows.
    void read(int64 few, Action on_many, Action on_batch);
    SourceReader& reader() { return *reader_; }
    // Whether a row of the batch lies before the watermark, and so counts as never read.
    bool is_unread(int index) {
        return skipped_before_ &&
               skipped_before_->is_before_earlier(reader_->values(index), watermark_field_);
    }
    // Whether a watermark or bookmark may have kept rows from read().
    bool read_only_part() const { return read_only_part_; }

    bool used_bookmark() const { return used_bookmark_; }
    bool tracks_watermark() const { return greatest_.has_value(); }
    void accept(pg::Row row);

    // The watermark and the supplied columns.
    void report(Tally& tally) const;

private:
    int field_for(int source_column, const SourceColumns& columns);
    int add_field(int source_column, pg::Field field);
    void plan(const TableDesc& source);

    const Job& job_;
    pg::Fields fields_;
    std::vector<WantedColumn> wanted_;
    Positions supplied_, order_;
    int flag_ = kNoColumn;
    bool flag_is_boolean_ = false;
    std::optional<SourceReader> reader_;

    std::optional<Watermark> watermark_;
    int watermark_field_ = kNoColumn;
    std::optional<MovingWatermark> greatest_;
    std::optional<Greatest> skipped_before_;
    bool read_only_part_ = false, used_bookmark_ = false;
};

// The target columns that order_by starts with, by name alone.
Positions named_in_order_by(const Target& target, const TableDesc& desc);

}  // namespace loadguard
