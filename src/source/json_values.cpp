#include "source/json_values.hpp"

#include "pg/numeric.hpp"
#include "pg/varlena.hpp"
#include "source/text_parser.hpp"

namespace loadguard {

std::optional<int64> integer_in(const JsonbValue& value) {
    if (value.type != jbvNumeric) return std::nullopt;
    return pg::as_integer(pg::read_numeric(pg::bytes_of(PointerGetDatum(value.val.numeric))));
}

JsonbValue json_root(Datum document, Oid type) {
    if (type != JSONBOID) {
        const std::string_view text = trim(pg::bytes_of(document));
        if (text.empty()) return json_null();
        document = DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(text.data(), text.size())));
    }
    Jsonb* jsonb = DatumGetJsonbP(document);
    JsonbValue root;
    if (!JsonbExtractScalar(&jsonb->root, &root)) JsonbToJsonbValue(jsonb, &root);
    return root;
}

}  // namespace loadguard
