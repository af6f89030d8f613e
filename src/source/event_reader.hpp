// What each row of a source says: its operation and, in a feed of partial events, which columns it carries.
#pragma once

#include "model/job.hpp"
#include "source/operations.hpp"
#include "source/payload_reader.hpp"
#include "source/unchanged_marker.hpp"

namespace loadguard {

// The fields of a feed's rows, and where each comes from.
struct FeedLayout {
    pg::Fields fields;
    // By field. The source columns are those of unpacked_source().
    std::vector<WantedColumn> wanted;
    Positions key, order;
    // The key that the row had before, part by part; empty if no event can say.
    Positions old_key;
    // The delete flag or a PSA's change indicator, as text; or kNoColumn.
    int flag = kNoColumn;
    // For Debezium, whose key change is a delete and a create: what the two have in common.
    Positions shared_position;
};

struct Reading {
    pg::Row row;
    const Flaws* flaws = nullptr;
    EventKind kind = EventKind::Upsert;
    // Why its operation is not known.
    std::optional<Violation> problem = std::nullopt;
    // By field. Empty unless events can be partial.
    Cells cells{};
    // Whether it could be the delete or the create of a key change that comes as two events.
    bool may_be_half = false;
};

class EventReader {
public:
    // The source is unpacked, and the landing is the relation itself.
    EventReader(const Job& job, const TableDesc& source, const FeedLayout& layout);

    SourceReader& rows() { return rows_; }
    bool can_truncate() const { return operations_.can_truncate() || job_.target.has_envelopes(); }

    // Call first, for each batch of rows().
    void begin_batch();
    // Whether the row is an event of another table than payload_table.
    bool is_foreign(int index) const;
    pg::Row values(int index) { return is_partial_ ? readings_[index].row : rows_.values(index); }
    // Valid until the next call.
    const Reading& read(int index);

    void report(Tally& tally) const;

private:
    void plan_payloads();
    bool says_which_event(int field) const;
    bool read_malformed(int index, Reading& reading);
    void read_partial(int index);
    void take_landing(int index, Reading& reading, Flaws& flaws);
    void take_payload(const Unpacked& payload, Reading& reading, Flaws& flaws);
    void take_operation(const Unpacked& payload, Reading& reading) const;
    void complete_keys(Reading& reading) const;
    void read_flag(Reading& reading);

    const Job& job_;
    const TableDesc& source_;
    const FeedLayout& layout_;
    bool is_partial_;
    SourceReader rows_;
    int problem_column_;
    Operations operations_;
    UnchangedMarker marker_;
    std::string flag_name_;
    // Whether a NULL flag is plainly an upsert, as it is for a boolean or a time.
    bool flag_may_be_null_ = false;
    std::optional<std::string> unknown_flag_;

    std::optional<PayloadReader> payloads_;
    int payload_column_ = kNoColumn;
    // For each of the payload reader's fields, the feed's.
    Positions unpacked_fields_;
    // A PSA's control columns among them. They belong to one record, so one that is absent is NULL.
    Positions control_fields_;

    pg::Row values_, payload_values_;
    // One for each row of the batch if events can be partial, and otherwise just one.
    std::vector<Reading> readings_;
    std::vector<Flaws> flaws_;
};

}  // namespace loadguard
