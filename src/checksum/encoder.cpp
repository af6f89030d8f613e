#include "checksum/encoder.hpp"

#include "checksum/scalars.hpp"
#include "pg/fast_paths.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "access/detoast.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"
#include "utils/uuid.h"
}

namespace loadguard {

enum class Encoder::Kind : uint8 {
    Int2,
    Int4,
    Int8,
    Oid,
    Numeric,
    Float4,
    Float8,
    Text,
    PaddedText,
    Bytea,
    Uuid,
    Boolean,
    Date,
    Time,
    TimeTz,
    Timestamp,
    TimestampTz,
    Interval,
    Money,
    Jsonb,
    Array,
    Composite,
    Range,
    Multirange,
    // As the type's output function writes it. Only extra_float_digits could alter that,
    Printed,
    // or else any setting could.
    PrintedUnderFixedSettings,
};

Encoder::Kind Encoder::kind_of(Oid type) {
    static constexpr std::pair<Oid, Kind> kBuiltIn[] = {{INT2OID, Kind::Int2},
                                                        {INT4OID, Kind::Int4},
                                                        {INT8OID, Kind::Int8},
                                                        {OIDOID, Kind::Oid},
                                                        {NUMERICOID, Kind::Numeric},
                                                        {FLOAT4OID, Kind::Float4},
                                                        {FLOAT8OID, Kind::Float8},
                                                        {TEXTOID, Kind::Text},
                                                        {VARCHAROID, Kind::Text},
                                                        {JSONOID, Kind::Text},
                                                        {XMLOID, Kind::Text},
                                                        {BPCHAROID, Kind::PaddedText},
                                                        {BYTEAOID, Kind::Bytea},
                                                        {UUIDOID, Kind::Uuid},
                                                        {BOOLOID, Kind::Boolean},
                                                        {DATEOID, Kind::Date},
                                                        {TIMEOID, Kind::Time},
                                                        {TIMETZOID, Kind::TimeTz},
                                                        {TIMESTAMPOID, Kind::Timestamp},
                                                        {TIMESTAMPTZOID, Kind::TimestampTz},
                                                        {INTERVALOID, Kind::Interval},
                                                        {MONEYOID, Kind::Money},
                                                        {JSONBOID, Kind::Jsonb}};
    for (const auto& [built_in, kind] : kBuiltIn) {
        if (built_in == type) return kind;
    }
    if (get_element_type(type) != InvalidOid) return Kind::Array;
    if (type_is_rowtype(type)) return Kind::Composite;
    if (type_is_range(type)) return Kind::Range;
    if (type_is_multirange(type)) return Kind::Multirange;
    if (type_is_enum(type)) return Kind::Printed;

    char category = '\0';
    bool preferred = false;
    get_type_category_preferred(type, &category, &preferred);
    // The built-in numeric types that remain are regclass and its relatives, which print by search_path.
    const bool depends_on_settings =
        type >= FirstGenbkiObjectId ? category != TYPCATEGORY_STRING : category == TYPCATEGORY_NUMERIC;
    return depends_on_settings ? Kind::PrintedUnderFixedSettings : Kind::Printed;
}

Encoder* Encoder::for_type(Oid type) {
    check_stack_depth();
    auto* encoder = static_cast<Encoder*>(palloc0(sizeof(Encoder)));
    encoder->type_ = getBaseType(type);
    encoder->kind_ = kind_of(encoder->type_);
    encoder->context_ = CurrentMemoryContext;
    if (encoder->kind_ == Kind::Array) {
        encoder->element_ = for_type(get_element_type(encoder->type_));
    } else if (encoder->kind_ == Kind::Range) {
        encoder->element_ = for_type(get_range_subtype(encoder->type_));
    } else if (encoder->kind_ == Kind::Multirange) {
        encoder->element_ = for_type(get_multirange_range(encoder->type_));
    } else if (encoder->kind_ >= Kind::Printed) {
        Oid output = InvalidOid;
        bool is_varlena = false;
        getTypeOutputInfo(encoder->type_, &output, &is_varlena);
        fmgr_info(output, &encoder->output_);
    }
    return encoder;
}

void Encoder::encode(Datum value, bool is_null, Bytes& out) {
    if (is_null) return put(out, Tag::Null);
    switch (kind_) {
        case Kind::Int2:
            return put(out, Tag::Integer, int64{DatumGetInt16(value)});
        case Kind::Int4:
            return put(out, Tag::Integer, int64{DatumGetInt32(value)});
        case Kind::Int8:
            return put(out, Tag::Integer, DatumGetInt64(value));
        case Kind::Oid:
            return put(out, Tag::Integer, int64{DatumGetObjectId(value)});
        case Kind::Numeric:
            return put_numeric(out, value);
        case Kind::Float4:
            return put_float(out, DatumGetFloat4(value));
        case Kind::Float8:
            return put_float(out, DatumGetFloat8(value));
        case Kind::Text:
            return put_text(out, pg::bytes_of(value));
        case Kind::PaddedText: {
            const std::string_view text = pg::bytes_of(value);
            return put_text(out, text.substr(0, text.find_last_not_of(' ') + 1));
        }
        case Kind::Bytea:
            return put_binary(out, pg::bytes_of(value));
        case Kind::Uuid:
            return put_binary(out, {DatumGetPointer(value), UUID_LEN});
        case Kind::Boolean:
            return put(out, Tag::Boolean, static_cast<uint8>(DatumGetBool(value)));
        case Kind::Date:
            return put(out, Tag::Date, DatumGetDateADT(value));
        case Kind::Time:
            return put(out, Tag::Time, DatumGetTimeADT(value));
        case Kind::TimeTz:
            return put(out, Tag::TimeWithZone, DatumGetTimeTzADTP(value)->time,
                       DatumGetTimeTzADTP(value)->zone);
        case Kind::Timestamp:
            return put(out, Tag::Timestamp, DatumGetTimestamp(value));
        case Kind::TimestampTz:
            return put(out, Tag::Instant, DatumGetTimestampTz(value));
        case Kind::Interval: {
            const ::Interval* span = DatumGetIntervalP(value);
            return put(out, Tag::Interval, span->month, span->day, span->time);
        }
        case Kind::Money:
            return put(out, Tag::Money, DatumGetInt64(value));
        case Kind::Jsonb:
            return put_jsonb(out, value);
        case Kind::Array:
            return encode_array(value, out);
        case Kind::Composite:
            put(out, Tag::Composite);
            encode_fields(value, out);
            return put(out, Tag::End);
        case Kind::Range:
            return encode_range(DatumGetRangeTypeP(value), out);
        case Kind::Multirange:
            return encode_multirange(value, out);
        case Kind::Printed:
        case Kind::PrintedUnderFixedSettings:
            return encode_printed(value, out);
    }
}

void Encoder::prepare_fields(Oid row_type, int32 typmod) {
    const uint64 id = assign_record_type_identifier(row_type, typmod);
    if (id == description_id_) return;
    description_id_ = 0;
    MemoryContext caller_context = MemoryContextSwitchTo(context_);
    description_ = lookup_rowtype_tupdesc_copy(row_type, typmod);
    row_ = pg::Row::allocate(description_->natts);
    fields_ = pg::allocate<Encoder*>(description_->natts);
    for (int i = 0; i < description_->natts; i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(description_, i);
        if (!attribute->attisdropped) fields_[i] = for_type(attribute->atttypid);
    }
    MemoryContextSwitchTo(caller_context);
    description_id_ = id;
}

void Encoder::encode_fields(Datum composite, Bytes& out) {
    check_stack_depth();
    HeapTupleData tuple{};
    tuple.t_data = DatumGetHeapTupleHeader(composite);
    tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
    prepare_fields(HeapTupleHeaderGetTypeId(tuple.t_data), HeapTupleHeaderGetTypMod(tuple.t_data));
    heap_deform_tuple(&tuple, description_, row_.values, row_.nulls);

    int width = description_->natts;
    while (width > 0 && (row_.nulls[width - 1] || fields_[width - 1] == nullptr)) width--;
    for (int i = 0; i < width; i++) {
        if (fields_[i] != nullptr) fields_[i]->encode(row_.values[i], row_.nulls[i], out);
    }
}

void Encoder::encode_array(Datum value, Bytes& out) {
    ArrayType* array = DatumGetArrayTypeP(value);
    put(out, Tag::Array, static_cast<uint8>(ARR_NDIM(array)));
    for (int i = 0; i < ARR_NDIM(array); i++) {
        out.add_little_endian(int32{ARR_LBOUND(array)[i]});
        out.add_little_endian(int32{ARR_DIMS(array)[i]});
    }
    ArrayIterator elements = array_create_iterator(array, 0, nullptr);
    Datum element = 0;
    bool is_null = false;
    while (array_iterate(elements, &element, &is_null)) {
        CHECK_FOR_INTERRUPTS();
        element_->encode(element, is_null, out);
    }
    array_free_iterator(elements);
}

void Encoder::encode_range(const void* range, Bytes& out) {
    RangeBound lower{};
    RangeBound upper{};
    bool is_empty = false;
    range_deserialize(lookup_type_cache(type_, TYPECACHE_RANGE_INFO), static_cast<const RangeType*>(range),
                      &lower, &upper, &is_empty);
    put(out, Tag::Range, static_cast<uint8>(is_empty));
    if (is_empty) return;
    for (const RangeBound& bound : {lower, upper}) {
        out.add_little_endian(static_cast<uint8>(bound.inclusive));
        element_->encode(bound.val, bound.infinite, out);
    }
}

void Encoder::encode_multirange(Datum value, Bytes& out) {
    int32 count = 0;
    RangeType** ranges = nullptr;
    multirange_deserialize(lookup_type_cache(element_->type_, TYPECACHE_RANGE_INFO),
                           DatumGetMultirangeTypeP(value), &count, &ranges);
    put(out, Tag::Multirange, count);
    for (int i = 0; i < count; i++) element_->encode_range(ranges[i], out);
}

void Encoder::encode_printed(Datum value, Bytes& out) {
    const char* text = nullptr;
    const auto print = [&] { text = pg::call(OutputFunctionCall, &output_, value); };
    if (kind_ == Kind::Printed) {
        const Override<int> shortest_exact(extra_float_digits, 1);
        print();
    } else {
        pg::with_fixed_formats("UTC", [&] { pg::with_pinned_search_path(print); });
    }
    put_text(out, text);
}

namespace {

// Fetches two values that are stored out of line, and then decompresses them. Returns whether either step has
// shown the same bytes, which is far quicker than encoding a large value. Needs a gate.
bool unpack_until_equal(Datum& left, Datum& right) {
    for (const auto unpack : {detoast_external_attr, detoast_attr}) {
        const Datum old_left = left, old_right = right;
        for (Datum* value : {&left, &right}) {
            auto* packed = reinterpret_cast<varlena*>(DatumGetPointer(*value));
            if (VARATT_IS_EXTERNAL(packed) || VARATT_IS_COMPRESSED(packed))
                *value = PointerGetDatum(unpack(packed));
        }
        if ((left != old_left || right != old_right) && datumIsEqual(left, right, false, -1)) return true;
    }
    return false;
}

}  // namespace

RowEncoder::RowEncoder(const pg::Fields& fields) {
    for (const pg::Field& field : fields) {
        Column column{pg::call(Encoder::for_type, field.type), 0, false};
        pg::call(get_typlenbyval, field.type, &column.length, &column.by_value);
        columns_.push_back(column);
    }
}

bool RowEncoder::judge(int column, pg::Row left, pg::Row right) {
    if (left.nulls[column] || right.nulls[column]) return left.nulls[column] == right.nulls[column];
    const Column& type = columns_[column];
    // Equal bytes prove the values the same. Different bytes prove nothing.
    if (datumIsEqual(left.values[column], right.values[column], type.by_value, type.length)) return true;
    Datum left_value = left.values[column], right_value = right.values[column];
    if (type.length == -1 && pg::takes_fast_path(true) && unpack_until_equal(left_value, right_value))
        return true;
    left_.clear();
    right_.clear();
    type.encoder->encode(left_value, false, left_);
    type.encoder->encode(right_value, false, right_);
    return left_.view() == right_.view();
}

bool RowEncoder::same_value(int column, pg::Row left, pg::Row right) {
    const bool identical =
        !left.nulls[column] && !right.nulls[column] && left.values[column] == right.values[column];
    return identical || pg::call([&] { return judge(column, left, right); });
}

bool RowEncoder::same_values(const std::vector<int>& columns, pg::Row left, pg::Row right) {
    return pg::call([&] { return all_of(columns, [&](int column) { return judge(column, left, right); }); });
}

Hash128 RowEncoder::hash(const std::vector<int>& columns, pg::Row row, uint64 seed) {
    return pg::call([&] { return hash_inside_gate(columns, row, seed); });
}

Hash128 RowEncoder::hash_inside_gate(const std::vector<int>& columns, pg::Row row, uint64 seed) {
    size_t count = columns.size();
    while (count > 0 && row.nulls[columns[count - 1]]) count--;
    left_.clear();
    for (size_t i = 0; i < count; i++)
        columns_[columns[i]].encoder->encode(row.values[columns[i]], row.nulls[columns[i]], left_);
    return hash_bytes128(left_.view(), seed);
}

Datum uuid_datum(Hash128 hash) {
    auto* uuid = pg::allocate<pg_uuid_t>();
    const uint64 halves[] = {pg_hton64(hash.high), pg_hton64(hash.low)};
    memcpy(uuid->data, halves, UUID_LEN);
    return PointerGetDatum(uuid);
}

}  // namespace loadguard
