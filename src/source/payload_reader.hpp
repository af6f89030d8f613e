// Unpacking JSON payloads into typed values, by a target's payload_format.
#pragma once

#include <memory>

#include "model/cells.hpp"
#include "source/source_reader.hpp"

namespace loadguard {

// A value to look for in each payload.
struct PayloadField {
    enum class Role : uint8 {
        // A column of the row. For a delete, that is the row as it was.
        Value,
        // Likewise, or else a field of the envelope, such as its lsn.
        Position,
        // A column of the row as it was before an update.
        OldValue,
    };

    const std::string& key() const { return former_name ? *former_name : field.name; }

    pg::Field field;
    Role role = Role::Value;
    bool must_be_exact = false;
    // Whether a column of the landing supplies it where a payload does not.
    bool is_in_landing = false;
    // For a kept payload: what the column was called when that arrived.
    std::optional<std::string> former_name = std::nullopt;
};

struct Unpacked {
    enum class Operation : uint8 {
        // The 'row' format has none of its own.
        None,
        Insert,
        Update,
        Delete,
        Truncate,
        // It says nothing about a row: a begin, a commit, a message, or Kafka's tombstone.
        Skip,
        // It belongs to another table than payload_table, and nothing else of it is read.
        Foreign,
        // It is not valid, or its operation is unknown. What values it has are read all the same.
        Unreadable,
    };

    Operation operation = Operation::None;
    // For Unreadable: the reject's detail.
    std::string problem;
    // These three go by field. A value is NULL unless its cell is Given.
    pg::Row values;
    Cells cells;
    Flaws flaws;
};

class PayloadReader {
public:
    // The type is that of the payloads: json, jsonb, or a text type. Keys that match no field are new
    // columns, unless they match an ignored name. The first `key_fields` of the fields are the target's key.
    PayloadReader(const Target& target, Oid type, std::vector<PayloadField> fields, int key_fields,
                  Strings ignored);
    ~PayloadReader();

    // Reads the first `count` values of the row, up to SourceReader::kBatchRows. The results last until the
    // next call, and their values are in the current memory context.
    void read(pg::Row payloads, int count);
    const Unpacked& at(int index) const;

    // Of the readable events so far, each with a type that takes its values.
    pg::Fields new_columns() const;
    // Of what the events so far show to be wrong with the feed or its options.
    std::vector<Error> warnings() const;

private:
    class State;
    std::unique_ptr<State> state_;
};

Error payload_format_needs_column();

// Throws if the options of payloads are not valid, or do not go together.
void check_payload_options(const Target& target);

}  // namespace loadguard
