#include "commands/relation_array.hpp"

#include "pg/names.hpp"

extern "C" {
#include "utils/array.h"
}

namespace loadguard {

std::vector<Oid> relations_in(Datum array) {
    Datum* elements = nullptr;
    bool* nulls = nullptr;
    int count = 0;
    pg::call([&] {
        deconstruct_array(DatumGetArrayTypeP(array), REGCLASSOID, sizeof(Oid), true, TYPALIGN_INT, &elements,
                          &nulls, &count);
    });
    std::vector<Oid> relations;
    for (int i = 0; i < count; i++) {
        if (nulls[i]) {
            throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, "targets must not contain NULL")
                .with_hint("Remove the NULL from the array.");
        }
        relations.push_back(DatumGetObjectId(elements[i]));
        if (pg::relation_kind(relations.back()) == '\0') {
            throw Error(ERRCODE_UNDEFINED_TABLE,
                        format("relation with OID {}, given in targets, does not exist", relations.back()));
        }
    }
    return relations;
}

Datum relation_array(const std::vector<Oid>& relations) {
    std::vector<Datum> elements(relations.begin(), relations.end());
    return PointerGetDatum(pg::call(construct_array, elements.data(), count_of(elements), REGCLASSOID,
                                    sizeof(Oid), true, TYPALIGN_INT));
}

}  // namespace loadguard
