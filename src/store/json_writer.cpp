#include "store/json_writer.hpp"

#include "pg/names.hpp"
#include "pg/varlena.hpp"
#include "source/json_reader.hpp"
#include "table/table_desc.hpp"

extern "C" {
#include "access/detoast.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
}

namespace loadguard {
namespace {

// What jsonb holds, less room for the names.
constexpr size_t kMostBytes = JENTRY_OFFLENMASK - (1 << 20);

size_t stored_bytes(pg::Row row, TupleDesc description, int column) {
    if (row.nulls[column] || TupleDescAttr(description, column)->attlen != -1) return 0;
    return pg::call(toast_raw_datum_size, row.values[column]);
}

// Nothing for a value so large that the server may be unable to print it.
std::optional<std::string_view> text_of(pg::Row row, TupleDesc description, int column) {
    const Oid type = TupleDescAttr(description, column)->atttypid;
    if (stored_bytes(row, description, column) <= kMostBytes)
        return pg::call(pg::bytes_of, pg::text_datum(pg::value_text(row.values[column], type)));
    return is_text_type(type) ? std::optional(pg::call(pg::bytes_of, row.values[column])) : std::nullopt;
}

JsonRow object_of_texts(pg::Row row, TupleDesc description) {
    const pg::Fields fields = pg::fields_of(description);
    const pg::Row pairs = pg::Row::allocate(2 * count_of(fields));
    JsonRow json;
    size_t room = kMostBytes;
    for (int i = 0; i < count_of(fields); i++) {
        pairs.set_text(2 * i, fields[i].name);
        if (row.nulls[i]) continue;
        const std::optional<std::string_view> text = text_of(row, description, i);
        if (text && text->size() <= room) {
            room -= text->size();
            pairs.set_text(2 * i + 1, *text);
        } else {
            json.cut.push_back(fields[i].name);
            pairs.set_text(2 * i + 1, shorten(text.value_or("")).append(kCutMark));
        }
    }
    json.object = pg::call([&] {
        int length = 2 * count_of(fields);
        int lower_bound = 1;
        return DirectFunctionCall1(jsonb_object, PointerGetDatum(construct_md_array(
                                                     pairs.values, pairs.nulls, 1, &length, &lower_bound,
                                                     TEXTOID, -1, false, TYPALIGN_INT)));
    });
    return json;
}

}  // namespace

JsonWriter::JsonWriter() : to_jsonb_(pg::allocate<FmgrInfo>()) {
    pg::call([&] {
        fmgr_info(F_TO_JSONB, to_jsonb_);
        // That is where a polymorphic function looks for its argument's type.
        List* arguments = lappend(NIL, makeNullConst(RECORDOID, -1, InvalidOid));
        to_jsonb_->fn_expr = reinterpret_cast<Node*>(
            makeFuncExpr(F_TO_JSONB, JSONBOID, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
    });
}

JsonRow JsonWriter::write(pg::Row row, TupleDesc description) const {
    size_t bytes = 0;
    for (int column = 0; column < description->natts; column++)
        bytes += stored_bytes(row, description, column);
    Datum object = 0;
    const auto as_json = [&] {
        const HeapTupleData* tuple = heap_form_tuple(BlessTupleDesc(description), row.values, row.nulls);
        object = FunctionCall1(to_jsonb_, HeapTupleGetDatum(tuple));
    };
    // jsonb cannot hold every json value either: \u0000, for one.
    const bool is_refused = bytes > kMostBytes || pg::attempt_on_data([&] { pg::call(as_json); });
    return is_refused ? object_of_texts(row, description) : JsonRow{object, {}};
}

}  // namespace loadguard
