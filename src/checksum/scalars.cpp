#include "checksum/scalars.hpp"

#include <cmath>

#include "pg/numeric.hpp"
#include "pg/util.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "mb/pg_wchar.h"
#include "utils/jsonb.h"
}

namespace loadguard {
namespace {

// Nothing if a character has no equivalent.
std::optional<std::string_view> to_utf8(std::string_view text) {
    if (!any_of(text, [](char c) { return IS_HIGHBIT_SET(c); })) return text;
    const Oid conversion = FindDefaultConversion(PG_CATALOG_NAMESPACE, GetDatabaseEncoding(), PG_UTF8);
    const size_t room = text.size() * MAX_CONVERSION_GROWTH + 1;
    auto* converted = static_cast<char*>(palloc(room));
    const int length = static_cast<int>(text.size());
    const bool is_whole =
        conversion != InvalidOid &&
        pg_do_encoding_conversion_buf(conversion, GetDatabaseEncoding(), PG_UTF8,
                                      reinterpret_cast<unsigned char*>(const_cast<char*>(text.data())),
                                      length, reinterpret_cast<unsigned char*>(converted),
                                      static_cast<int>(room), true) == length;
    return is_whole ? std::optional<std::string_view>(converted) : std::nullopt;
}

void put_json_scalar(Bytes& out, const JsonbValue& value) {
    switch (value.type) {
        case jbvString:
            return put_text(out, {value.val.string.val, static_cast<size_t>(value.val.string.len)});
        case jbvNumeric:
            return put_numeric(out, PointerGetDatum(value.val.numeric));
        case jbvBool:
            return put(out, Tag::Boolean, static_cast<uint8>(value.val.boolean));
        default:
            return put(out, Tag::Null);
    }
}

}  // namespace

void put_binary(Bytes& out, std::string_view bytes) {
    put(out, Tag::Binary, static_cast<uint32>(bytes.size()));
    out.add(bytes);
}

void put_text(Bytes& out, std::string_view text) {
    static const bool is_utf8 = GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII;
    if (!is_utf8) {
        const std::optional<std::string_view> converted = to_utf8(text);
        if (!converted) return put_binary(out, text);
        text = *converted;
    }
    put(out, Tag::Text, static_cast<uint32>(text.size()));
    out.add(text);
}

void put_float(Bytes& out, double value) {
    constexpr uint64 kQuietNan = 0x7FF8000000000000;
    uint64 bits = 0;  // also for minus zero
    if (std::isnan(value)) {
        bits = kQuietNan;
    } else if (value != 0) {
        memcpy(&bits, &value, sizeof(bits));
    }
    put(out, Tag::Float, bits);
}

void put_numeric(Bytes& out, Datum value) {
    const pg::NumericParts number = pg::read_numeric(pg::bytes_of(value));
    if (number.kind != pg::NumericParts::Kind::Finite) {
        return put(out, Tag::NumericSpecial, static_cast<uint8>(number.kind));
    }
    if (const auto integer = pg::as_integer(number)) return put(out, Tag::Integer, *integer);
    put(out, Tag::Decimal, static_cast<uint8>(number.negative), static_cast<int16>(number.weight),
        static_cast<uint32>(number.limb_count));
    for (int i = 0; i < number.limb_count; i++) out.add_little_endian(number.limb(i));
}

void put_jsonb(Bytes& out, Datum value) {
    Jsonb* document = DatumGetJsonbP(value);
    // The server keeps a lone scalar as an array of one element.
    const bool is_scalar = JB_ROOT_IS_SCALAR(document);
    JsonbIterator* iterator = JsonbIteratorInit(&document->root);
    JsonbValue item;
    put(out, Tag::Jsonb);
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE;) {
        CHECK_FOR_INTERRUPTS();
        if (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM) {
            put_json_scalar(out, item);
        } else if (!is_scalar) {
            put(out, token == WJB_BEGIN_ARRAY    ? Tag::JsonArray
                     : token == WJB_BEGIN_OBJECT ? Tag::JsonObject
                                                 : Tag::End);
        }
    }
}

}  // namespace loadguard
