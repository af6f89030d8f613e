#include "pg/result_set.hpp"

extern "C" {
#include "funcapi.h"
}

namespace loadguard::pg {

ResultSet::ResultSet(FunctionCallInfo call_info) {
    const bool is_one_column = !call([&] { return type_is_rowtype(get_fn_expr_rettype(call_info->flinfo)); });
    call(InitMaterializedSRF, call_info, is_one_column ? MAT_SRF_USE_EXPECTED_DESC : MAT_SRF_BLESS);
    const auto* result = reinterpret_cast<ReturnSetInfo*>(call_info->resultinfo);
    tuples_ = result->setResult;
    description_ = result->setDesc;
    row_ = Row::allocate(description_->natts);
}

void ResultSet::add(Row row) {
    for (int attribute = 0, column = 0; attribute < description_->natts; attribute++) {
        if (!TupleDescAttr(description_, attribute)->attisdropped) row_.take(attribute, row, column++);
    }
    call(tuplestore_putvalues, tuples_, description_, row_.values, row_.nulls);
}

void ResultSet::add_all(Query& query) {
    query.for_each([&](Row row) { add(row); });
}

}  // namespace loadguard::pg
