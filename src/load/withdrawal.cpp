#include "load/withdrawal.hpp"

#include "catalog/held.hpp"
#include "load/consuming.hpp"
#include "pg/names.hpp"

namespace loadguard {

// Under consume_table, the rows to consume are not those that the source shows.
bool can_find_rows_again(const Job& job) {
    return !job.full && job.file == nullptr && !is_remote(job.desc.id) && !is_remote(job.source->id) &&
           (!job.consumes_source || job.target.consume_table.empty());
}

void Withdrawal::describe(const Request& request, const Job& job, Engine& engine, const Progress& progress) {
    const auto name = [](Oid given) {
        return given != InvalidOid ? std::optional(pg::qualified_name(given)) : std::nullopt;
    };
    load_ = {name(request.source), name(request.delete_source),    job.full ? "full" : "incremental",
             request.effective_at, digest_of_sources(job, engine), request.force};
    load_->bookmark_at = progress.bookmark_at;
    load_->watermark = progress.watermark;
    if (!can_find_rows_again(job)) return;
    pg::in_context(context_, [&] {
        const Override<ResourceOwner> owner(CurrentResourceOwner, owner_);
        rows_read_.emplace(source_row_fields());
    });
    if (!read_source_rows(job.load_id, *rows_read_)) checksum_rows_read(job, *rows_read_);
}

void Withdrawal::write(int64 target_id, int64 load_id, InputFile* file) {
    if (!load_) return;
    write_withdrawn(target_id, load_id, *load_);
    if (file != nullptr) write_withdrawn_file(load_id, *file->bytes);
    if (!rows_read_) return;
    pg::with_scratch([&] { write_source_rows(load_id, *rows_read_); });
    discard();
}

void Withdrawal::discard() {
    if (rows_read_) rows_read_->clear();
}

std::string digest_of_sources(const Job& job, Engine& engine) {
    const auto digest = [&](const TableDesc* relation) -> std::string {
        if (relation == job.source && job.file != nullptr) return job.file->checksum();
        return relation != nullptr ? engine.digest_of(relation->id).text() : "";
    };
    return format("{}; {}; {}", join(job.source->names()), digest(job.source), digest(job.delete_source));
}

bool differ_only_in_rows(const std::string& left, const std::string& right) {
    const auto without_rows = [](std::string digest) {
        const size_t end = digest.rfind(';');
        const size_t start = digest.rfind(';', end - 1);
        return digest.erase(start, end - start);
    };
    return without_rows(left) == without_rows(right);
}

}  // namespace loadguard
