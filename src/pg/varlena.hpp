// Reading variable-length values without copying them.
#pragma once

#include "pg/server.hpp"

namespace loadguard::pg {

// The bytes of a text, numeric or other variable-length value. Call inside a gate: it may detoast.
inline std::string_view bytes_of(Datum value) {
    auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(value));
    if (VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored)) stored = pg_detoast_datum_packed(stored);
    return {VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)};
}

}  // namespace loadguard::pg
