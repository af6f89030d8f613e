#include "psa/psa_shape.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "source/text_parser.hpp"

namespace loadguard {
namespace {

int control_column(const Target& target, const Shape& shape, const char* name) {
    const int position = find_matching(shape, name);
    if (position != kNoColumn) return position;
    throw Error(ERRCODE_UNDEFINED_COLUMN, format("{} lacks the control column \"{}\"", shape.name, name))
        .with_hint(format("Add it again with {}.", target.register_call("")));
}

void require_type(const Shape& shape, int column, bool fits, const char* wanted) {
    if (fits) return;
    throw Error(ERRCODE_DATATYPE_MISMATCH,
                format("column \"{}\" of {} is not {}", shape.columns[column].name, shape.name, wanted))
        .with_hint("Change its type with ALTER TABLE.");
}

bool is_nullable_order(const PsaShape& psa, int column) {
    return column != psa.timestamp && column != psa.record_id;
}

}  // namespace

PsaShape::PsaShape(const Target& target, const Shape& shape)
    : shape(shape),
      key(shape.positions_of(target.key)),
      timestamp(control_column(target, shape, kInscriptionTimestamp)),
      record_id(control_column(target, shape, kInscriptionRecordId)),
      source_timestamp(control_column(target, shape, kSourceTimestamp)),
      indicator(control_column(target, shape, kChangeDataIndicator)),
      audit_trail(control_column(target, shape, kAuditTrailId)),
      checksum(control_column(target, shape, kChecksum)),
      inserted_at(shape.position_of(kRowInsertedAt)),
      load_id(shape.position_of(kRowLoadId)),
      record_order(shape.positions_of(target.record_order)) {
    const Oid time_type = shape.columns[timestamp].base_type;
    const Oid indicator_type = shape.columns[indicator].base_type;
    require_type(shape, timestamp, time_type == TIMESTAMPTZOID || time_type == TIMESTAMPOID, "a timestamp");
    require_type(shape, indicator, is_text_type(indicator_type) && indicator_type != NAMEOID,
                 "text or char(1)");

    Positions uncompared = shape.positions_of(target.untracked_columns);
    append(uncompared, key);
    append(uncompared, {timestamp, record_id, source_timestamp, indicator, audit_trail, checksum});
    for (const std::string& name : target.order_by) uncompared.push_back(find_matching(shape, name));
    for (int position = 0; position < shape.width(); position++) {
        const Column& column = shape.columns[position];
        if (!contains(uncompared, position) && !is_row_column(column.name) && !column.generated)
            tracked.push_back(position);
    }
}

pg::SortKeys PsaShape::sort_keys(const Positions& columns) const {
    pg::SortKeys keys;
    for (const int column : columns) {
        keys.push_back(pg::default_order(column, shape.columns[column]));
        keys.back().nulls_first = is_nullable_order(*this, column);
    }
    return keys;
}

Strings record_order_for(const Target& target, const Shape& shape, const SourceColumns& landing) {
    const int timestamp = control_column(target, shape, kInscriptionTimestamp);
    const int record_id = control_column(target, shape, kInscriptionRecordId);
    const int source_timestamp = control_column(target, shape, kSourceTimestamp);
    const auto is_supplied = [&](int column) { return landing.of_target[column] != kNoColumn; };

    Positions sequence;
    for (const std::string& name : target.order_by) {
        const int column = find_matching(shape, name);
        if (column == kNoColumn || !is_supplied(column)) {
            throw Error(
                ERRCODE_UNDEFINED_COLUMN,
                format("order_by column \"{}\" is not one that {} stores from its landing", name, shape.name))
                .with_hint("Give the PSA and the landing a column of that name, other than a row_* column.");
        }
        if (column != timestamp && column != record_id) sequence.push_back(column);
    }
    Positions order;
    if (is_supplied(timestamp)) {
        if (sequence.empty() && is_supplied(source_timestamp)) sequence = {source_timestamp};
        order = {timestamp};
        if (!is_supplied(record_id)) append(order, sequence);
        order.push_back(record_id);
    } else {
        if (target.mode == "incremental") order = sequence;
        append(order, is_supplied(record_id) && !order.empty() ? Positions{record_id, timestamp}
                                                               : Positions{timestamp, record_id});
    }
    return shape.names(order);
}

std::optional<Key> find_timeline(const PsaShape& psa) {
    Positions columns = psa.key;
    append(columns, psa.record_order);
    return find_key(psa.shape, psa.shape.names(columns), [&](const Key& key, Relation index) {
        for (size_t i = psa.key.size(); i < columns.size(); i++) {
            const int options = is_nullable_order(psa, columns[i]) ? INDOPTION_NULLS_FIRST : 0;
            if (key.parts[i].column != columns[i] || index->rd_indoption[i] != options) return false;
        }
        return true;
    });
}

std::string timeline_columns_sql(const PsaShape& psa) {
    const Strings order = strings_of(psa.record_order, [&](int column) {
        return pg::quote_name(psa.shape.columns[column].name) +
               (is_nullable_order(psa, column) ? " NULLS FIRST" : "");
    });
    return format("{}, {}", psa.shape.column_list(psa.key), join(order));
}

std::string latest_records_sql(const PsaShape& psa, const std::string& select_list,
                               const std::string& condition) {
    // All descending, so that reading the index backwards needs no sort.
    const auto descending = [&](int column) {
        const bool nulls_last = !contains(psa.key, column) && is_nullable_order(psa, column);
        return format("t.{} DESC{}", pg::quote_name(psa.shape.columns[column].name),
                      nulls_last ? " NULLS LAST" : "");
    };
    return format("SELECT DISTINCT ON ({}) {} FROM {} t WHERE {} ORDER BY {}, {}",
                  psa.shape.column_list(psa.key, "t."), select_list, only_sql(psa.shape.id), condition,
                  join(strings_of(psa.key, descending)), join(strings_of(psa.record_order, descending)));
}

// An adopted table may hold indicators as its source spelt them.
std::string is_live_sql(const PsaShape& psa) {
    return format("coalesce(t.{}::text, '') <> ALL ('{D,d}'::text[])",
                  pg::quote_name(psa.shape.columns[psa.indicator].name));
}

bool is_delete_record(const PsaShape& psa, pg::Row stored) {
    if (stored.nulls[psa.indicator]) return false;
    const std::string_view indicator = trim(pg::call(pg::bytes_of, stored.values[psa.indicator]));
    return indicator == "D" || indicator == "d";
}

void require_appendable(const PsaShape& psa, const Triggers& triggers) {
    const auto refuse = [&](const std::string& obstacle) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                    format("{} cannot be a Persistent Staging Area, as it has {}", psa.shape.name, obstacle))
            .with_hint(
                "A PSA records all that lands. Drop that, and put the rule on a keyed table loaded from the "
                "PSA.");
    };

    if (!triggers.outgoing.empty()) refuse(format("foreign key \"{}\"", triggers.outgoing.front().name));

    Positions identity = psa.key;
    append(identity, {psa.timestamp, psa.record_id});
    for (const Uniqueness& rule : read_uniqueness(psa.shape)) {
        const bool follows_from_identity =
            all_of(identity, [&](int column) { return contains(rule.columns, column); });
        const bool is_surrogate =
            rule.columns.size() == 1 && psa.shape.default_of(rule.columns[0]) != nullptr;
        if (rule.is_exclusion || !(follows_from_identity || is_surrogate))
            refuse(format("constraint \"{}\"", rule.name));
    }
}

}  // namespace loadguard
