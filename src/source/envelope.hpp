// What a payload says around its row: the operation, the table, and where the row's values are.
#pragma once

#include "source/json_values.hpp"
#include "source/payload_reader.hpp"

namespace loadguard {

enum class PayloadFormat : uint8 { Row, Wal2json, Debezium };

// Throws for a payload_format that is none of these.
PayloadFormat payload_format_of(const Target& target);

// It points into the payload. A part that the payload lacks is null, or empty.
struct Envelope {
    void refuse(const char* why) {
        operation = Unpacked::Operation::Unreadable;
        problem = why;
    }
    bool names_table() const { return !schema.empty() && !table.empty(); }

    Unpacked::Operation operation = Unpacked::Operation::None;
    // For Unreadable: the rest of a sentence that starts with "the payload".
    const char* problem = nullptr;
    std::string_view schema, table;
    JsonbValue row = json_null(), old_row = json_null();
    // The object that has the event's position, such as its lsn.
    JsonbValue origin = json_null();
    // Debezium's `schema`.
    JsonbValue description = json_null();
};

// Call inside a gate. It raises only if the server is in trouble.
Envelope open_envelope(PayloadFormat format, const JsonbValue& payload);

}  // namespace loadguard
