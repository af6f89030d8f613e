#include "source/envelope.hpp"

extern "C" {
#include "mb/pg_wchar.h"
}

namespace loadguard {
namespace {

using EventOperation = Unpacked::Operation;

constexpr const char* kNotAnObject = "is not a JSON object";

// The letters are those of an insert, an update, a delete and a truncate, and then those that are skipped.
void read_operation(Envelope& envelope, const char* key, const JsonbValue& value, std::string_view letters) {
    constexpr EventOperation kInOrder[] = {EventOperation::Insert, EventOperation::Update,
                                           EventOperation::Delete, EventOperation::Truncate};
    const std::string_view name = string_in(value);
    const size_t found = name.size() == 1 ? letters.find(name[0]) : std::string_view::npos;
    if (found != std::string_view::npos) {
        envelope.operation = found < std::size(kInOrder) ? kInOrder[found] : EventOperation::Skip;
        return;
    }
    constexpr int kLongest = 40;
    const char* text = json_text(value);
    const int length = pg_mbcliplen(text, static_cast<int>(strlen(text)), kLongest);
    envelope.refuse(psprintf("has the unknown %s %.*s", key, length, text));
}

bool writes_row(const Envelope& envelope) {
    return envelope.operation == EventOperation::Insert || envelope.operation == EventOperation::Update;
}

void open_row(const JsonbValue& payload, Envelope& envelope) {
    is_json_object(payload) ? void(envelope.row = payload) : envelope.refuse(kNotAnObject);
}

void open_wal2json(const JsonbValue& payload, Envelope& envelope) {
    if (!is_json_object(payload)) return envelope.refuse(kNotAnObject);
    const std::optional<JsonbValue> action = find_member(payload, "action");
    if (!action) {
        return envelope.refuse(
            find_member(payload, "change")
                ? "is in wal2json's format-version 1: read the slot with 'format-version', '2'"
                : "has no \"action\", so it is not from wal2json");
    }
    read_operation(envelope, "action", *action, "IUDTBCM");
    if (envelope.operation == EventOperation::Skip) return;
    envelope.schema = string_in(member_of(payload, "schema"));
    envelope.table = string_in(member_of(payload, "table"));
    envelope.row = member_of(payload, "columns");
    envelope.old_row = member_of(payload, "identity");
    envelope.origin = payload;
    // An update lists no columns if all are TOASTed and none changed.
    if (writes_row(envelope) && !is_json_array(envelope.row)) envelope.refuse("has no array \"columns\"");
    if (envelope.operation == EventOperation::Delete && !has_members(envelope.old_row, is_json_array))
        envelope.refuse("is a delete with no \"identity\"");
}

// A heartbeat, a schema change, or the begin or end of a transaction.
bool is_debezium_notice(const JsonbValue& message) {
    if (find_member(message, "before") || find_member(message, "after")) return false;
    const std::string_view status = string_in(member_of(message, "status"));
    return (json_size(message) == 1 && find_member(message, "ts_ms")) ||
           (find_member(message, "source") &&
            (find_member(message, "ddl") || find_member(message, "tableChanges"))) ||
           ((status == "BEGIN" || status == "END") && find_member(message, "id") &&
            find_member(message, "event_count"));
}

void open_debezium(const JsonbValue& payload, Envelope& envelope) {
    const bool is_wrapped = !find_member(payload, "op") && find_member(payload, "payload");
    const JsonbValue message = is_wrapped ? member_of(payload, "payload") : payload;
    envelope.operation = EventOperation::Skip;
    if (message.type == jbvNull) return;
    if (!is_json_object(message)) return envelope.refuse(kNotAnObject);
    const std::optional<JsonbValue> op = find_member(message, "op");
    if (!op && (json_size(message) == 0 || is_debezium_notice(message))) return;

    if (!op) {
        envelope.refuse(
            "has no \"op\": if it is a row without Debezium's envelope, use payload_format 'row'");
    } else if (string_in(*op) == "r") {
        envelope.operation = EventOperation::Insert;
    } else {
        read_operation(envelope, "op", *op, "cudtm");
    }
    if (envelope.operation == EventOperation::Skip) return;
    envelope.origin = member_of(message, "source");
    envelope.schema = string_in(member_of(envelope.origin, "schema"));
    // MySQL has databases where others have schemas.
    if (envelope.schema.empty()) envelope.schema = string_in(member_of(envelope.origin, "db"));
    envelope.table = string_in(member_of(envelope.origin, "table"));
    envelope.row = member_of(message, "after");
    envelope.old_row = member_of(message, "before");
    if (is_wrapped) envelope.description = member_of(payload, "schema");
    if (writes_row(envelope) && !has_members(envelope.row, is_json_object))
        envelope.refuse("has no row in \"after\"");
    if (envelope.operation == EventOperation::Delete && !has_members(envelope.old_row, is_json_object))
        envelope.refuse("is a delete with no row in \"before\"");
}

}  // namespace

PayloadFormat payload_format_of(const Target& target) {
    const std::string& name = target.payload_format;
    if (name.empty() || name == "row") return PayloadFormat::Row;
    if (name == "wal2json") return PayloadFormat::Wal2json;
    if (name == "debezium") return PayloadFormat::Debezium;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for payload_format: \"{}\"", name))
        .with_hint("Use 'row' or 'wal2json' or 'debezium'.");
}

Envelope open_envelope(PayloadFormat format, const JsonbValue& payload) {
    Envelope envelope;
    if (format == PayloadFormat::Row) open_row(payload, envelope);
    if (format == PayloadFormat::Wal2json) open_wal2json(payload, envelope);
    if (format == PayloadFormat::Debezium) open_debezium(payload, envelope);
    return envelope;
}

}  // namespace loadguard
