#include "steer/result_set.hpp"

extern "C" {
#include "funcapi.h"
}

namespace loadguard {

ResultSet::ResultSet(FunctionCallInfo call_info) {
    pg::call(InitMaterializedSRF, call_info, MAT_SRF_BLESS);
    const auto* result = reinterpret_cast<ReturnSetInfo*>(call_info->resultinfo);
    tuples_ = result->setResult;
    description_ = result->setDesc;
    row_ = pg::Row::allocate(description_->natts);
}

void ResultSet::add(pg::Row row) {
    for (int attribute = 0, column = 0; attribute < description_->natts; attribute++) {
        if (!TupleDescAttr(description_, attribute)->attisdropped) row_.take(attribute, row, column++);
    }
    pg::call(tuplestore_putvalues, tuples_, description_, row_.values, row_.nulls);
}

void ResultSet::add_all(pg::Query& query) {
    query.for_each([&](pg::Row row) { add(row); });
}

}  // namespace loadguard
