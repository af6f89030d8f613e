#include "source/json_values.hpp"

#include "pg/varlena.hpp"
#include "source/text_parser.hpp"

namespace loadguard {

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
