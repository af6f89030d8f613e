#include "pg/row_array.hpp"

extern "C" {
#include "access/htup_details.h"
}

namespace loadguard::pg {

void RowArray::copy(int64 offset, char* bytes, size_t length, bool to_write) {
    while (length > 0) {
        const size_t part = std::min<size_t>(length, BLCKSZ - offset % BLCKSZ);
        char* stored = bytes_.page(offset / BLCKSZ, to_write) + offset % BLCKSZ;
        to_write ? memcpy(stored, bytes, part) : memcpy(bytes, stored, part);
        offset += static_cast<int64>(part);
        bytes += part;
        length -= part;
    }
}

int64 RowArray::add(Row row) {
    HeapTuple tuple = call(heap_form_tuple, description_, row.values, row.nulls);
    copy(end_, reinterpret_cast<char*>(tuple->t_data), tuple->t_len, true);
    starts_.push(end_);
    end_ += tuple->t_len;
    call(heap_freetuple, tuple);
    return size() - 1;
}

Row RowArray::at(int64 index) {
    const int64 start = starts_.get(index);
    HeapTupleData tuple{};
    tuple.t_len = (index + 1 < size() ? starts_.get(index + 1) : end_) - start;
    char* bytes = allocate<char>(tuple.t_len);
    copy(start, bytes, tuple.t_len, false);
    tuple.t_data = reinterpret_cast<HeapTupleHeader>(bytes);
    const Row row = Row::allocate(description_->natts);
    call(heap_deform_tuple, &tuple, description_, row.values, row.nulls);
    return row;
}

}  // namespace loadguard::pg
