#include "pg/packing.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"

extern "C" {
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/typcache.h"
#include "utils/xml.h"
}

namespace loadguard {
namespace {

constexpr uint32 kNullLength = UINT32_MAX;

// The settings that could make a value read back as another. Setting them the usual way would cost more than
// a row does.
struct ExactFormats {
    Override<int> dates{DateStyle, USE_ISO_DATES};
    Override<int> intervals{IntervalStyle, INTSTYLE_POSTGRES};
    Override<int> floats{extra_float_digits, 1};
    Override<bool> arrays{Array_nulls, true};
    Override<int> xml{xmloption, XMLOPTION_CONTENT};
};

std::string_view take(std::string_view& bytes, size_t length) {
    if (length > bytes.size())
        throw Error(ERRCODE_INVALID_BINARY_REPRESENTATION, "a packed row is cut short");
    const std::string_view taken = bytes.substr(0, length);
    bytes.remove_prefix(length);
    return taken;
}

}  // namespace

Packer::Packer(TupleDesc description)
    : description_(description), codecs_(pg::allocate<Codec>(description->natts)) {
    pg::call([&] {
        for (int i = 0; i < description->natts; i++) {
            const FormData_pg_attribute* attribute = TupleDescAttr(description, i);
            if (attribute->attisdropped) continue;
            Oid output = InvalidOid;
            Oid input = InvalidOid;
            bool is_varlena = false;
            // The text of money depends on lc_monetary, and its number does not.
            const Oid type = attribute->atttypid == MONEYOID ? INT8OID : attribute->atttypid;
            getTypeOutputInfo(type, &output, &is_varlena);
            getTypeInputInfo(type, &input, &codecs_[i].input_parameter);
            fmgr_info(output, &codecs_[i].output);
            fmgr_info(input, &codecs_[i].input);
        }
    });
}

std::string Packer::pack(pg::Row row) const {
    const ExactFormats formats;
    std::string bytes;
    for (int i = 0; i < description_->natts; i++) {
        if (TupleDescAttr(description_, i)->attisdropped) continue;
        const std::string_view text =
            row.nulls[i] ? "" : pg::call(OutputFunctionCall, &codecs_[i].output, row.values[i]);
        // Big-endian, so that packed counters sort in their order.
        const uint32 length = pg_hton32(row.nulls[i] ? kNullLength : static_cast<uint32>(text.size()));
        bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
    }
    return bytes;
}

pg::Row Packer::unpack(std::string_view bytes) const {
    const ExactFormats formats;
    const pg::Row row = pg::Row::allocate(description_->natts);
    for (int i = 0; i < description_->natts; i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(description_, i);
        if (attribute->attisdropped) continue;
        uint32 length = 0;
        memcpy(&length, take(bytes, sizeof(length)).data(), sizeof(length));
        if (length == kNullLength) continue;
        const std::string_view text = take(bytes, pg_ntoh32(length));
        row.set(i, pg::call([&] {
                    pg_verifymbstr(text.data(), static_cast<int>(text.size()), false);
                    return InputFunctionCall(&codecs_[i].input, pnstrdup(text.data(), text.size()),
                                             codecs_[i].input_parameter, attribute->atttypmod);
                }));
    }
    return row;
}

// The two types are laid out alike.
Datum bytea_datum(std::string_view bytes) { return pg::text_datum(bytes); }

Datum bytea_array_datum(const Strings& elements) {
    const Datum array = pg::text_array_datum(elements);
    ARR_ELEMTYPE(reinterpret_cast<ArrayType*>(DatumGetPointer(array))) = BYTEAOID;
    return array;
}

std::string datum_bytes(Datum bytea) { return std::string(pg::call(pg::bytes_of, bytea)); }

}  // namespace loadguard
