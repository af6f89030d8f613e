#include "store/psa_desc.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "source/text_parser.hpp"

extern "C" {
#include "access/stratnum.h"
#include "catalog/pg_operator.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

int control_column(const Target& target, const TableDesc& desc, const char* name) {
    const int position = find_matching(desc, name);
    if (position != kNoColumn) return position;
    throw Error(ERRCODE_UNDEFINED_COLUMN, format("{} lacks the control column \"{}\"", desc.name, name))
        .with_hint(format("Add it again with {}.", target.register_call("")));
}

void require_type(const TableDesc& desc, int column, bool fits, const char* wanted) {
    if (fits) return;
    throw Error(ERRCODE_DATATYPE_MISMATCH,
                format("column \"{}\" of {} is not {}", desc.columns[column].name, desc.name, wanted))
        .with_hint("Change its type with ALTER TABLE.");
}

bool is_nullable_order(const PsaDesc& psa, int column) {
    return column != psa.timestamp && column != psa.record_id;
}

// The timeline, or else the index that registering will model it on.
std::optional<Key> find_key_index(const PsaDesc& psa) {
    if (std::optional<Key> timeline = find_timeline(psa)) return timeline;
    return find_key(psa.desc, psa.desc.names(joined(psa.key, {psa.timestamp, psa.record_id})));
}

KeyPart default_key_part(const TableDesc& desc, int position) {
    const Column& column = desc.columns[position];
    const Oid less_than = pg::default_order(position, column).ordering;
    const TypeCacheEntry& type =
        *pg::call(lookup_type_cache, column.base_type, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
    return {position, type.btree_opintype, column.collation, type.eq_opr, less_than, type.btree_opf};
}

bool has_default_operators(const TableDesc& desc, const KeyPart& part) {
    return part.less_than ==
           pg::call(lookup_type_cache, desc.columns[part.column].base_type, TYPECACHE_LT_OPR)->lt_opr;
}

std::string collated_sql(const TableDesc& desc, const KeyPart& part, const char* prefix) {
    const Column& column = desc.columns[part.column];
    return prefix + pg::quote_name(column.name) +
           (part.collation == column.collation ? "" : pg::collate_sql(part.collation));
}

std::string direction_sql(const TableDesc& desc, const KeyPart& part, bool descending) {
    if (has_default_operators(desc, part)) return descending ? " DESC" : "";
    const Oid ordering =
        descending ? pg::call(get_opfamily_member, part.family, part.type, part.type, BTGreaterStrategyNumber)
                   : part.less_than;
    const Oid schema =
        pg::call(GetSysCacheOid, OPEROID, Anum_pg_operator_oprnamespace, ObjectIdGetDatum(ordering), 0, 0, 0);
    return format(" USING OPERATOR({}.{})", pg::quote_name(pg::schema_name(schema)),
                  pg::call(get_opname, ordering));
}

// With a leading space; empty for the default.
std::string operator_class_sql(const TableDesc& desc, const KeyPart& part) {
    if (has_default_operators(desc, part)) return "";
    return pg::Query(
               "SELECT format(' %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass"
               " WHERE opcfamily = $1::oid AND opcintype = $2::oid",
               {int64{part.family}, int64{part.type}})
        .text_value()
        .value_or("");
}

}  // namespace

PsaDesc::PsaDesc(const Target& target, const TableDesc& desc)
    : desc(desc),
      key(desc.positions_of(target.key)),
      timestamp(control_column(target, desc, kInscriptionTimestamp)),
      record_id(control_column(target, desc, kInscriptionRecordId)),
      source_timestamp(control_column(target, desc, kSourceTimestamp)),
      indicator(control_column(target, desc, kChangeDataIndicator)),
      audit_trail(control_column(target, desc, kAuditTrailId)),
      checksum(control_column(target, desc, kChecksum)),
      inserted_at(desc.position_of(kRowInsertedAt)),
      load_id(desc.position_of(kRowLoadId)),
      record_order(desc.positions_of(target.record_order)) {
    const Oid time_type = desc.columns[timestamp].base_type;
    const Oid indicator_type = desc.columns[indicator].base_type;
    require_type(desc, timestamp, time_type == TIMESTAMPTZOID || time_type == TIMESTAMPOID, "a timestamp");
    require_type(desc, indicator, is_text_type(indicator_type) && indicator_type != NAMEOID,
                 "text or char(1)");

    Positions uncompared = desc.positions_of(target.untracked_columns);
    append(uncompared, key);
    append(uncompared, {timestamp, record_id, source_timestamp, indicator, audit_trail, checksum});
    for (const std::string& name : target.order_by) uncompared.push_back(find_matching(desc, name));
    for (int position = 0; position < desc.width(); position++) {
        const Column& column = desc.columns[position];
        if (!contains(uncompared, position) && !is_row_column(column.name) && !column.generated)
            tracked.push_back(position);
    }
}

pg::SortKeys PsaDesc::sort_keys(const Positions& columns) const {
    pg::SortKeys keys;
    for (const int column : columns) {
        keys.push_back(pg::default_order(column, desc.columns[column]));
        keys.back().nulls_first = is_nullable_order(*this, column);
    }
    return keys;
}

Strings record_order_for(const Target& target, const TableDesc& desc, const SourceColumns& landing) {
    const int timestamp = control_column(target, desc, kInscriptionTimestamp);
    const int record_id = control_column(target, desc, kInscriptionRecordId);
    const int source_timestamp = control_column(target, desc, kSourceTimestamp);
    const auto is_supplied = [&](int column) { return landing.of_target[column] != kNoColumn; };

    Positions sequence;
    for (const std::string& name : target.order_by) {
        const int column = find_matching(desc, name);
        if (column == kNoColumn || !is_supplied(column)) {
            throw Error(
                ERRCODE_UNDEFINED_COLUMN,
                format("order_by column \"{}\" is not one that {} stores from its landing", name, desc.name))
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
    return desc.names(order);
}

std::optional<Key> find_timeline(const PsaDesc& psa) {
    Positions columns = psa.key;
    append(columns, psa.record_order);
    return find_key(psa.desc, psa.desc.names(columns), [&](const Key& key, Relation index) {
        for (size_t i = psa.key.size(); i < columns.size(); i++) {
            const int options = is_nullable_order(psa, columns[i]) ? INDOPTION_NULLS_FIRST : 0;
            if (key.parts[i].column != columns[i] || index->rd_indoption[i] != options) return false;
        }
        return true;
    });
}

std::string timeline_columns_sql(const PsaDesc& psa) {
    const Strings order = strings_of(psa.record_order, [&](int column) {
        return pg::quote_name(psa.desc.columns[column].name) +
               (is_nullable_order(psa, column) ? " NULLS FIRST" : "");
    });
    const Strings key = strings_of(key_parts(psa), [&](const KeyPart& part) {
        return collated_sql(psa.desc, part, "") + operator_class_sql(psa.desc, part);
    });
    return join(joined(key, order));
}

std::vector<KeyPart> key_parts(const PsaDesc& psa) {
    std::vector<KeyPart> parts;
    if (const std::optional<Key> index = find_key_index(psa)) {
        for (const KeyPart& part : index->parts) {
            if (contains(psa.key, part.column)) parts.push_back(part);
        }
    } else {
        for (const int column : psa.key) parts.push_back(default_key_part(psa.desc, column));
    }
    return parts;
}

std::string key_values_sql(const PsaDesc& psa) {
    return join(
        strings_of(key_parts(psa), [&](const KeyPart& part) { return collated_sql(psa.desc, part, "t."); }));
}

std::string key_order_sql(const PsaDesc& psa, bool descending) {
    return join(strings_of(key_parts(psa), [&](const KeyPart& part) {
        return collated_sql(psa.desc, part, "t.") + direction_sql(psa.desc, part, descending);
    }));
}

std::string latest_records_sql(const PsaDesc& psa, const std::string& select_list,
                               const std::string& condition) {
    // All descending, so that reading the index backwards needs no sort.
    const auto descending = [&](int column) {
        return format("t.{} DESC{}", pg::quote_name(psa.desc.columns[column].name),
                      is_nullable_order(psa, column) ? " NULLS LAST" : "");
    };
    return format("SELECT DISTINCT ON ({}) {} FROM {} t WHERE {} ORDER BY {}, {}", key_values_sql(psa),
                  select_list, only_sql(psa.desc.id), condition, key_order_sql(psa, true),
                  join(strings_of(psa.record_order, descending)));
}

// An adopted table may hold indicators as its source spelt them.
std::string is_live_sql(const PsaDesc& psa) {
    return format("coalesce(t.{}::text, '') <> ALL ('{D,d}'::text[])",
                  pg::quote_name(psa.desc.columns[psa.indicator].name));
}

bool is_delete_indicator(std::string_view stored) {
    const std::string_view indicator = trim(stored);
    return indicator == "D" || indicator == "d";
}

bool is_delete_record(const PsaDesc& psa, pg::Row stored) {
    return !stored.nulls[psa.indicator] &&
           is_delete_indicator(pg::call(pg::bytes_of, stored.values[psa.indicator]));
}

void require_appendable(const PsaDesc& psa, const Triggers& triggers) {
    const auto refuse = [&](const std::string& obstacle) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                    format("{} cannot be a Persistent Staging Area, as it has {}", psa.desc.name, obstacle))
            .with_hint(
                "A PSA records all that lands. Drop that, and put the rule on a keyed table loaded from the "
                "PSA.");
    };

    if (!triggers.outgoing.empty()) refuse(format("foreign key \"{}\"", triggers.outgoing.front().name));

    Positions identity = psa.key;
    append(identity, {psa.timestamp, psa.record_id});
    for (const Uniqueness& rule : read_uniqueness(psa.desc)) {
        const bool follows_from_identity =
            all_of(identity, [&](int column) { return contains(rule.columns, column); });
        const bool is_surrogate = rule.columns.size() == 1 && psa.desc.default_of(rule.columns[0]) != nullptr;
        if (rule.is_exclusion || !(follows_from_identity || is_surrogate))
            refuse(format("constraint \"{}\"", rule.name));
    }
}

}  // namespace loadguard
