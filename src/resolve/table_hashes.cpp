#include "resolve/table_hashes.hpp"

#include "pg/varlena.hpp"
#include "source/text_parser.hpp"
#include "table/shared_scan.hpp"

namespace loadguard {
namespace {

struct HashTask {
    Oid target;
    Positions columns;
    uint64 seed;
    std::optional<int> never_blank;
};

void carry(pg::Wire& wire, HashTask& task) { wire(task.target, task.columns, task.seed, task.never_blank); }

class RowHasher {
public:
    using Task = HashTask;
    using Result = HashedRow;
    static constexpr const char* kEntryPoint = "loadguard_hash_rows";

    explicit RowHasher(const HashTask& task)
        : never_blank_(task.never_blank),
          image_(TableDesc(task.target, AccessShareLock), task.columns, task.seed) {}

    void begin(const PieceReader& reader) {
        fits_ = image_.fits(reader.description(), reader.attribute_of());
    }

    HashedRow digest(PieceReader& reader, HeapTuple tuple, RowAddress address) {
        if (never_blank_ && is_blank(reader, tuple)) return HashedRow::of({}, address);
        const std::optional<Hash128> as_it_lies = fits_ ? image_.of_tuple(*tuple) : std::nullopt;
        return HashedRow::of(as_it_lies ? *as_it_lies : image_.of_row(reader.row_of(tuple)), address);
    }

private:
    bool is_blank(const PieceReader& reader, HeapTuple tuple) const {
        bool is_null = false;
        const Datum text =
            heap_getattr(tuple, reader.attribute_of()[*never_blank_] + 1, reader.description(), &is_null);
        return is_null || trim(pg::bytes_of(text)).empty();
    }

    std::optional<int> never_blank_;
    RowImage image_;
    bool fits_ = false;
};

}  // namespace

void hash_rows(const HashedTable& table, const RowImage& image,
               Callback<void(const HashedRow*, size_t)> visit) {
    scan_shared<RowHasher>(ScanPlan(table.reader, table.column_of), table.reader.snapshot(),
                           {image.table(), image.columns(), image.seed(), table.never_blank}, visit);
}

}  // namespace loadguard

extern "C" PGDLLEXPORT void loadguard_hash_rows(dsm_segment* segment, shm_toc* contents) {
    loadguard::serve_scan<loadguard::RowHasher>(segment, contents);
}
