// A source's own clock or counter: where to start reading, and how far accepted rows have come.
#pragma once

#include "model/job.hpp"
#include "source/source_clock.hpp"
#include "source/source_reader.hpp"

namespace loadguard {

// The greatest of the values noted, and of one kept as text from earlier loads.
class Greatest {
public:
    Greatest(const pg::Field& field, const std::optional<std::string>& earlier);

    void note(pg::Row row, int column);
    std::optional<std::string> text() const;
    bool is_before_earlier(pg::Row row, int column) const;

private:
    pg::Field field_;
    pg::RowOrder order_;
    pg::KeptRow greatest_;
    pg::Row earlier_;
};

class Watermark {
public:
    // Throws if the column cannot be one, or the lookback does not suit it.
    Watermark(const Target& target, const TableDesc& desc, const TableDesc& source,
              const SourceColumns& columns);

    // The source column, as the type in which its values are ordered.
    const WantedColumn& column() const { return column_; }

    // Where an incremental load starts, given the watermark as text.
    pg::Param start(const std::string& watermark) const;
    // The condition on the source for rows at or past $1. Nothing if values must be converted first.
    std::optional<std::string> filter_sql(const std::string& watermark) const;
    SourceClock clock(TimestampTz now) const;

private:
    std::string lookback_sql() const;

    const Target& target_;
    WantedColumn column_;
    bool needs_converting_ = false, is_epoch_ = false;
};

// The watermark in the course of one load. It never lies past a row that may yet come.
class MovingWatermark {
public:
    MovingWatermark(const Job& job, const Watermark& watermark);

    // What earlier loads left. Nothing if that cannot be trusted, and the whole source is to be read.
    const std::optional<std::string>& previous() const { return previous_; }
    void note(pg::Row row, int column);
    // The new watermark, and a warning if a value lay in the future.
    void report(Tally& tally) const;

private:
    std::optional<std::string> trusted(const std::optional<std::string>& watermark) const;

    const Target& target_;
    Oid type_;
    SourceClock clock_;
    std::optional<std::string> previous_;
    Greatest greatest_;
    bool has_met_future_ = false;
};

// The type in which a target's watermarks are ordered, and the order of two that are kept as text.
pg::Field watermark_field(const Target& target, const TableDesc& desc, const TableDesc& source);
bool is_earlier(const pg::Field& field, const std::string& left, const std::string& right);

// Nothing if the column has changed type since the text was stored, so that it would now mean something else.
std::optional<std::string> if_still_valid(const std::optional<std::string>& stored, Oid type);

// Takes the bookmark and watermark back to those of an earlier value, unless they are earlier already.
void rewind(const Target& target, const Progress& to, Progress& progress);

// A watermark that a user typed, as loads store it. Throws if they would not trust it.
std::string canonical_watermark(const Target& target, const std::string& text);

// Text that reads back the same under any settings, and back again.
std::string stable_text(Datum value, Oid type);
Datum from_stable_text(const std::string& text, Oid type, const char* time_zone = "UTC");

}  // namespace loadguard
