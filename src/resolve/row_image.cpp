#include "resolve/row_image.hpp"

extern "C" {
#include "access/detoast.h"
}

namespace loadguard {
namespace {

constexpr int kWordBytes = 8;

uint8 alignment_of(char code) {
    return code == TYPALIGN_DOUBLE  ? ALIGNOF_DOUBLE
           : code == TYPALIGN_INT   ? ALIGNOF_INT
           : code == TYPALIGN_SHORT ? ALIGNOF_SHORT
                                    : 1;
}

}  // namespace

RowImage::RowImage(const TableDesc& desc, Positions columns, uint64 seed)
    : table_(desc.id), columns_(std::move(columns)), bitmap_bytes_(BITMAPLEN(columns_.size())), seed_(seed) {
    for (const int column : columns_) {
        const FormData_pg_attribute* attribute =
            TupleDescAttr(RelationGetDescr(desc.relation), desc.columns[column].number - 1);
        layouts_.push_back({attribute->attlen, attribute->attbyval, attribute->attstorage != TYPSTORAGE_PLAIN,
                            alignment_of(attribute->attalign)});
    }
}

bool RowImage::fits(TupleDesc description, const std::vector<int>& attribute_of_column) const {
    for (int i = 0; i < count_of(columns_); i++) {
        if (attribute_of_column[columns_[i]] != i) return false;
    }
    // What follows, usually the row_* columns, must be easy to cut off.
    for (int i = count_of(columns_); i < description->natts; i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(description, i);
        if (attribute->attlen != kWordBytes || attribute->attalign != TYPALIGN_DOUBLE) return false;
    }
    return true;
}

// Trailing zeros go, as they may be padding. The data is read by its layout, so that makes no two rows alike.
Hash128 RowImage::hash_with(const uint8* present) {
    bytes_.truncate(bytes_.view().find_last_not_of('\0') + 1);
    auto* bitmap = reinterpret_cast<uint8*>(bytes_.extend(bitmap_bytes_));
    for (size_t i = 0; i < bitmap_bytes_; i++) bitmap[i] = present != nullptr ? present[i] : 0xFF;
    if (const size_t bits = columns_.size() % 8)
        bitmap[bitmap_bytes_ - 1] &= static_cast<uint8>((1 << bits) - 1);
    return hash_bytes128(bytes_.view(), seed_);
}

inline void RowImage::align(const Layout& layout) {
    const size_t aligned = TYPEALIGN(layout.alignment, bytes_.size());
    bytes_.add_little_endian(uint64{0});
    bytes_.truncate(aligned);
}

void RowImage::add_referenced(const Layout& layout, Datum value) {
    const char* pointer = DatumGetPointer(value);
    if (layout.length > 0) {
        align(layout);
        bytes_.add({pointer, static_cast<size_t>(layout.length)});
    } else if (VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_EXTERNAL_ONDISK(pointer)) {
        add_referenced(
            layout,
            PointerGetDatum(detoast_external_attr(reinterpret_cast<varlena*>(DatumGetPointer(value)))));
    } else if (layout.packable && VARATT_CAN_MAKE_SHORT(pointer)) {
        const size_t size = VARATT_CONVERTED_SHORT_SIZE(pointer);
        char* place = bytes_.extend(size);
        SET_VARSIZE_SHORT(place, size);
        memcpy(place + VARHDRSZ_SHORT, VARDATA(pointer), size - VARHDRSZ_SHORT);
    } else {
        if (!VARATT_IS_SHORT(pointer)) align(layout);
        bytes_.add({pointer, VARSIZE_ANY(pointer)});
    }
}

Hash128 RowImage::of_row(pg::Row row) {
    uint8 present[BITMAPLEN(MaxTupleAttributeNumber)];
    memset(present, 0xFF, bitmap_bytes_);
    bytes_.clear();
    for (size_t i = 0; i < columns_.size(); i++) {
        const Layout layout = layouts_[i];
        const Datum value = row.values[columns_[i]];
        if (row.nulls[columns_[i]]) {
            present[i / 8] &= static_cast<uint8>(~(1 << i % 8));
        } else if (layout.by_value) {
            align(layout);
            store_att_byval(bytes_.extend(layout.length), value, layout.length);
        } else {
            add_referenced(layout, value);
        }
    }
    return hash_with(present);
}

std::optional<Hash128> RowImage::of_tuple(const HeapTupleData& tuple) {
    const HeapTupleHeaderData* header = tuple.t_data;
    const int stored = header->t_infomask2 & HEAP_NATTS_MASK;
    const int wanted = count_of(columns_);
    if (stored < wanted) return std::nullopt;

    const bool has_nulls = (header->t_infomask & HEAP_HASNULL) != 0;
    size_t size = tuple.t_len - header->t_hoff;
    for (int i = wanted; i < stored; i++) size -= has_nulls && att_isnull(i, header->t_bits) ? 0 : kWordBytes;
    bytes_.clear();
    bytes_.add({reinterpret_cast<const char*>(header) + header->t_hoff, size});
    return hash_with(has_nulls ? header->t_bits : nullptr);
}

}  // namespace loadguard
