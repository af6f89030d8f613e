#include "table/table_desc.hpp"

#include "pg/names.hpp"

extern "C" {
#include "access/detoast.h"
#include "access/genam.h"
#include "access/itup.h"
#include "access/nbtree.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "mb/pg_wchar.h"
#include "rewrite/rewriteHandler.h"
#include "utils/typcache.h"
}

namespace loadguard {
namespace {

Column read_column(const FormData_pg_attribute& attribute) {
    Column column;
    column.name = NameStr(attribute.attname);
    column.type = attribute.atttypid;
    column.typmod = column.base_typmod = attribute.atttypmod;
    column.collation = attribute.attcollation;
    column.number = attribute.attnum;
    column.base_type = pg::call(getBaseTypeAndTypmod, column.type, &column.base_typmod);
    column.not_null = attribute.attnotnull;
    column.generated = attribute.attgenerated != '\0';
    column.is_virtual = column.generated && attribute.attgenerated != ATTRIBUTE_GENERATED_STORED;
    column.identity = attribute.attidentity;
    return column;
}

bool is_plain_btree(Relation index) {
    return index->rd_rel->relam == BTREE_AM_OID && pg::call(RelationGetIndexExpressions, index) == NIL &&
           pg::call(RelationGetIndexPredicate, index) == NIL;
}

Key read_key(const TableDesc& desc, Relation index) {
    Key key{RelationGetRelid(index), {}};
    for (int i = 0; i < index->rd_index->indnkeyatts; i++) {
        const Oid family = index->rd_opfamily[i];
        const Oid type = index->rd_opcintype[i];
        const auto member = [&](int16 strategy) {
            return pg::call(get_opfamily_member, family, type, type, strategy);
        };
        key.parts.push_back({desc.position_of(index->rd_index->indkey.values[i]), type,
                             index->rd_indcollation[i], member(BTEqualStrategyNumber),
                             member(BTLessStrategyNumber), family});
    }
    return key;
}

}  // namespace

bool is_row_column(std::string_view name) {
    return name == kRowInsertedAt || name == kRowUpdatedAt || name == kRowDeletedAt || name == kRowLoadId;
}

std::string plain_type_sql(const Column& column) {
    const bool own_collation = column.collation != pg::call(get_typcollation, column.base_type);
    return pg::type_sql(column.base_type, column.base_typmod) +
           (own_collation ? pg::collate_sql(column.collation) : "");
}

std::string plain_definition(const Column& column) {
    return pg::quote_name(column.name) + " " + plain_type_sql(column);
}

std::string equals_sql(const pg::Field& column, const std::string& left, const std::string& right) {
    const Oid equality =
        pg::call(lookup_type_cache, pg::call(getBaseType, column.type), TYPECACHE_EQ_OPR)->eq_opr;
    if (equality == InvalidOid)
        return format("loadguard.checksum(ROW({})) = loadguard.checksum(ROW({}))", left, right);
    return pg::operator_sql(left, column.type, equality, right, column.type) +
           pg::collate_sql(column.collation);
}

TableDesc::TableDesc(Oid relation_id, LOCKMODE lock)
    : id(relation_id),
      relation(pg::call(relation_open, relation_id, lock)),
      name(pg::qualified_name(relation_id)),
      rows_sql(name),
      owner(relation->rd_rel->relowner) {
    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(RelationGetDescr(relation), i);
        if (!attribute->attisdropped) columns.push_back(read_column(*attribute));
    }
}

TableDesc::TableDesc(std::string name, std::string rows_sql, const pg::Fields& fields)
    : name(std::move(name)), rows_sql(std::move(rows_sql)) {
    TupleDesc description = pg::describe(fields);
    for (int i = 0; i < description->natts; i++)
        columns.push_back(read_column(*TupleDescAttr(description, i)));
}

int TableDesc::find(std::string_view column_name) const {
    for (int position = 0; position < width(); position++) {
        if (columns[position].name == column_name) return position;
    }
    return -1;
}

int TableDesc::position_of(std::string_view column_name) const {
    const int position = find(column_name);
    if (position < 0) {
        throw Error(ERRCODE_UNDEFINED_COLUMN, format("column \"{}\" of {} does not exist", column_name, name))
            .with_hint(format("Its columns are: {}.", join(names())));
    }
    return position;
}

int TableDesc::position_of(AttrNumber number) const {
    for (int position = 0; position < width(); position++) {
        if (columns[position].number == number) return position;
    }
    throw Error(ERRCODE_INTERNAL_ERROR, format("attribute {} of {} does not exist", number, name));
}

Positions TableDesc::positions_of(const Strings& column_names) const {
    Positions positions;
    for (const std::string& column_name : column_names) positions.push_back(position_of(column_name));
    return positions;
}

Strings TableDesc::names() const {
    return strings_of(columns, [](const Column& column) { return column.name; });
}

Strings TableDesc::names(const Positions& positions) const {
    return strings_of(positions, [&](int position) { return columns[position].name; });
}

std::string TableDesc::column_list(const Positions& positions, const std::string& prefix) const {
    return join(
        strings_of(positions, [&](int position) { return prefix + pg::quote_name(columns[position].name); }));
}

pg::Fields TableDesc::fields() const { return {columns.begin(), columns.end()}; }

std::string only_sql(Oid table) {
    return (pg::relation_kind(table) == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ") + pg::qualified_name(table);
}

std::string TableDesc::insert_sql(const Positions& positions, const std::string& rows) const {
    Strings targets = strings_of(names(positions), pg::quote_name);
    Strings values = targets;
    for (int position = 0; position < width(); position++) {
        if (columns[position].borrowed_default == nullptr || contains(positions, position)) continue;
        targets.push_back(pg::quote_name(columns[position].name));
        values.push_back(columns[position].borrowed_default_sql);
    }
    return format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}", name, join(targets),
                  join(values), rows);
}

Expr* TableDesc::default_of(int position) const {
    if (columns[position].borrowed_default != nullptr) return columns[position].borrowed_default;
    return reinterpret_cast<Expr*>(pg::call(build_column_default, relation, columns[position].number));
}

Positions Key::columns() const {
    Positions positions;
    for (const KeyPart& part : parts) positions.push_back(part.column);
    return positions;
}

pg::SortKeys Key::sort_keys() const {
    pg::SortKeys keys;
    for (const KeyPart& part : parts)
        keys.push_back({part.column, part.less_than, pg::equality_collation(part.collation, part.type)});
    return keys;
}

bool Key::has_null(pg::Row row) const {
    return any_of(parts, [&](const KeyPart& part) { return row.nulls[part.column]; });
}

bool Key::is_nullable(const TableDesc& desc) const {
    return any_of(parts, [&](const KeyPart& part) { return !desc.columns[part.column].not_null; });
}

bool Key::equals_by_value() const {
    return all_of(parts, [](const KeyPart& part) {
        return part.type == NUMERICOID || pg::call([&] {
                   const Oid test = get_opfamily_proc(part.family, part.type, part.type, BTEQUALIMAGE_PROC);
                   return test != InvalidOid && DatumGetBool(OidFunctionCall1Coll(
                                                    test, part.collation, ObjectIdGetDatum(part.type)));
               });
    });
}

bool Key::fits_index(const TableDesc& desc, pg::Row row) const {
    // A btree page must hold three entries, beside its own overhead.
    constexpr size_t kLargestEntry = BLCKSZ / 3 - 26;
    size_t bytes = 0;
    for (const KeyPart& part : parts) {
        const FormData_pg_attribute* attribute =
            TupleDescAttr(RelationGetDescr(desc.relation), desc.columns[part.column].number - 1);
        if (attribute->attlen == -1 && !row.nulls[part.column])
            bytes += pg::call(toast_raw_datum_size, row.values[part.column]);
    }
    if (bytes < kLargestEntry / 2) return true;

    const pg::Row values = pg::Row::allocate(INDEX_MAX_KEYS);
    for (int i = 0; i < count_of(parts); i++) values.take(i, row, parts[i].column);
    const auto measure = [&] {
        Relation relation = index_open(index, AccessShareLock);
        bytes = IndexTupleSize(index_form_tuple(RelationGetDescr(relation), values.values, values.nulls));
        index_close(relation, NoLock);
    };
    return !pg::attempt_on_data([&] { pg::call(measure); }) && bytes <= kLargestEntry;
}

std::string Key::match_sql(const TableDesc& desc, const std::string& left, const std::string& right) const {
    const auto match = [&](const KeyPart& part) {
        const Column& column = desc.columns[part.column];
        const std::string name = pg::quote_name(column.name);
        return pg::operator_sql(left + "." + name, column.type, part.equality, right + "." + name,
                                column.type) +
               pg::collate_sql(part.collation);
    };
    return join(strings_of(parts, match), " AND ");
}

void for_each_index(Relation table, Callback<void(Relation)> visit) {
    for (const Oid id : pg::oids(pg::call(RelationGetIndexList, table))) {
        Relation index = pg::call(index_open, id, AccessShareLock);
        if (index->rd_index->indisvalid) visit(index);
        pg::call(index_close, index, NoLock);
    }
}

void for_each_btree(const TableDesc& desc, Callback<void(Key, Relation)> visit) {
    for_each_index(desc.relation, [&](Relation index) {
        if (is_plain_btree(index)) visit(read_key(desc, index), index);
    });
}

Strings primary_key_names(const TableDesc& desc) {
    Strings names;
    for_each_index(desc.relation, [&](Relation index) {
        if (!index->rd_index->indisprimary) return;
        for (int i = 0; i < index->rd_index->indnkeyatts; i++) {
            names.push_back(desc.columns[desc.position_of(index->rd_index->indkey.values[i])].name);
        }
    });
    return names;
}

std::optional<Key> find_key(const TableDesc& desc, const Strings& column_names) {
    return find_key(desc, column_names, [](const Key&, Relation) { return true; });
}

std::optional<Key> find_key(const TableDesc& desc, const Strings& column_names,
                            Callback<bool(const Key&, Relation)> suits) {
    const Positions wanted = desc.positions_of(column_names);
    std::optional<Key> found;
    for_each_btree(desc, [&](const Key& key, Relation index) {
        if (!index->rd_index->indisunique || (found && !index->rd_index->indisprimary)) return;
        const Positions columns = key.columns();
        if (std::is_permutation(columns.begin(), columns.end(), wanted.begin(), wanted.end()) &&
            suits(key, index))
            found = key;
    });
    return found;
}

std::string shorten(std::string_view value) {
    constexpr int kLongest = 200;
    if (value.size() <= kLongest) return std::string(value);
    return format("{}...", value.substr(0, pg::call(pg_mbcliplen, value.data(),
                                                    static_cast<int>(value.size()), kLongest)));
}

std::string describe_fields(const Strings& names, const pg::Fields& fields, pg::Row row) {
    Strings values;
    for (int i = 0; i < count_of(fields); i++) {
        values.push_back(row.nulls[i] ? "null" : shorten(pg::value_text(row.values[i], fields[i].type)));
    }
    return format("({})=({})", join(names), join(values));
}

std::string describe_values(const TableDesc& desc, const Positions& positions, pg::Row row) {
    const pg::Row values = pg::Row::allocate(count_of(positions));
    pg::Fields fields;
    for (const int position : positions) {
        values.take(count_of(fields), row, position);
        fields.push_back(desc.columns[position]);
    }
    return describe_fields(desc.names(positions), fields, values);
}

}  // namespace loadguard
