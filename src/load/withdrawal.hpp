// What approve needs to repeat a load whose new columns are taken back, and its held change with them.
#pragma once

#include "catalog/withdrawn.hpp"
#include "load/request.hpp"

namespace loadguard {

// It lives outside the subtransaction that is rolled back.
class Withdrawal {
public:
    // Inside, once the change is held. The progress is what the load would have left.
    void describe(const Request& request, const Job& job, Engine& engine, const Progress& progress);
    // Afterwards. Does nothing unless a load was described. The file, if any, is the one that it read.
    void write(int64 target_id, int64 load_id, InputFile* file);
    // Instead, after an error.
    void discard();

private:
    MemoryContext context_ = CurrentMemoryContext;
    ResourceOwner owner_ = CurrentResourceOwner;
    std::optional<WithdrawnLoad> load_;
    std::optional<pg::RowStore> rows_read_;
};

// Whether the checksums of the rows that it read are kept, so that it can be repeated on just those.
bool can_find_rows_again(const Job& job);

std::string digest_of_sources(const Job& job, Engine& engine);
// Whether two such digests agree in all but the rows of the source.
bool differ_only_in_rows(const std::string& left, const std::string& right);

}  // namespace loadguard
