// Making an event of a row of the reject table again, with what the user has corrected since.
#pragma once

#include "source/operations.hpp"
#include "store/arrived_value.hpp"
#include "store/kept_payloads.hpp"

namespace loadguard {

struct RejectRow {
    // The target's columns.
    pg::Row values;
    // The first value of each.
    pg::Row note, source_row;
    bool is_delete;
    Reason reason;
};

class RejectReader {
public:
    explicit RejectReader(const Job& job);

    // Its values are converted and checked only if it is retried, or if partial events can build on them.
    Event read(Origin origin, const RejectRow& row);
    // Of the last that was read; 0 unless it came from a file.
    int64 line() const { return note_->line; }
    bool is_incomplete() const { return note_->is_incomplete; }
    bool lacked_key() const { return note_->lacked_key; }

private:
    void read_flag(Event& reject);
    void read_old_key(Event& reject);
    Conversion read_old_part(int part);
    void restore(Event& reject, bool reads_again);
    Cell cell_of(const Event& reject, int column, bool reads_again) const;
    Conversion read_again(int column);
    Conversion convert_arrived(int column, const JsonbValue& value);
    Conversion check_domain(int column, pg::Row row);
    bool is_whole_record() const;
    void open_source_row();
    const JsonbValue* arrived_as(const std::string& name);
    const JsonbValue* arrived_flag(const std::string& name);
    void add_payload_fields();
    const Unpacked* payload();

    const Job& job_;
    MemoryContext context_ = CurrentMemoryContext;
    Positions columns_, key_, order_;
    int indicator_;
    std::vector<std::optional<Converter>> from_stored_;
    // By column and the type that fed it.
    std::map<std::pair<int, std::string>, ArrivedValue> from_arrived_;
    std::optional<Operations> operations_;
    // Its fields are the target's columns, the delete flag, and the parts of the old key.
    std::optional<KeptPayloads> payloads_;
    NoteReader notes_;

    // For the reject in hand.
    const EventNote* note_ = nullptr;
    pg::Row source_row_;
    bool is_opened_ = false;
    std::optional<const Unpacked*> unpacked_;
    JsonMembers arrived_;
    std::vector<int> key_of_column_;
};

}  // namespace loadguard
