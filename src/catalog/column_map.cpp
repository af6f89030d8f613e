#include "catalog/column_map.hpp"

extern "C" {
#include "utils/json.h"
#include "utils/jsonb.h"
}

namespace loadguard {
namespace {

Error invalid_column_map(const std::string& detail) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, "invalid value for column_map")
        .with_detail(detail)
        .with_hint(
            R"(Map each source name to a column or to null, as in '{"Ticker": "symbol", "Notes": null}'.)");
}

std::string string_or_empty(const JsonbValue& value) {
    return value.type == jbvString ? std::string(value.val.string.val, value.val.string.len) : "";
}

std::string string_or_null_json(const std::string& text) {
    if (text.empty()) return "null";
    return pg::call([&] {
        StringInfo json = makeStringInfo();
        escape_json(json, text.c_str());
        return json->data;
    });
}

}  // namespace

ColumnMap column_map_of(Datum jsonb) {
    JsonbContainer* root = pg::call([&] { return &DatumGetJsonbP(jsonb)->root; });
    if (!JsonContainerIsObject(root)) throw invalid_column_map("It is not a JSON object.");
    ColumnMap map;
    JsonbIterator* iterator = pg::call(JsonbIteratorInit, root);
    JsonbValue item;
    for (JsonbIteratorToken token;
         (token = pg::call(JsonbIteratorNext, &iterator, &item, true)) != WJB_DONE;) {
        if (token == WJB_KEY) map.push_back({string_or_empty(item), ""});
        if (token != WJB_VALUE) continue;
        MappedName& name = map.back();
        name.column = string_or_empty(item);
        if (name.source.empty()) throw invalid_column_map("A source name is empty.");
        if (item.type != jbvNull && (name.column.empty() || name.column.size() >= NAMEDATALEN))
            throw invalid_column_map(format("\"{}\" is not mapped to the name of a column.", name.source));
    }
    return map;
}

pg::Param as_jsonb(const ColumnMap& map) {
    const Strings members = strings_of(map, [](const MappedName& name) {
        return string_or_null_json(name.source) + ":" + string_or_null_json(name.column);
    });
    const std::string json = "{" + join(members) + "}";
    return {JSONBOID, pg::call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.c_str())); }),
            false};
}

}  // namespace loadguard
