#include "source/scope.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"

extern "C" {
#include "parser/parse_oper.h"
}

namespace loadguard {

Scope::Scope(const Job& job)
    : desc_(job.desc),
      columns_(job.desc.positions_of(job.target.scope_columns)),
      encoder_(job.desc.fields()),
      seed_(random_seed()),
      recent_(size_t{1} << 14),
      values_(job.desc.fields()),
      row_(pg::Row::allocate(job.desc.width())) {}

Scope::Scope(const Job& job, Callback<void(pg::RowCallback)> producer) : Scope(job) {
    producer([&](pg::Row row) { note(row); });
    share(job);
}

void Scope::note(pg::Row row) {
    const Hash128 hash = encoder_.hash(columns_, row, seed_);
    Hash128& recent = recent_[hash.low % recent_.size()];
    if (recent.low == hash.low && recent.high == hash.high) return;
    recent = hash;
    for (const int column : columns_) {
        row_.take(column, row, column);
        has_null_ = has_null_ || row.nulls[column];
    }
    values_.add(row_);
}

void Scope::share(const Job& job) {
    if (job.shared_scope == nullptr) return;
    job.shared_scope->accepted_here.clear();
    for_each([&](pg::Row row) { job.shared_scope->accepted_here.add(row); });
    job.shared_scope->accepted_anywhere.for_each([&](pg::Row row) { note(row); });
}

std::string Scope::condition(std::optional<Artefact> artefact) const {
    const auto same = [&](int position) {
        const Column& column = desc_.columns[position];
        const std::string ours = "s." + pg::quote_name(column.name);
        const std::string theirs =
            "t." + pg::quote_name(artefact ? artefact_column_name(*artefact, column.name) : column.name);
        Oid equality = InvalidOid;
        pg::call(get_sort_group_operators, column.base_type, false, true, false, nullptr, &equality, nullptr,
                 nullptr);
        const std::string equal = pg::operator_sql(theirs, column.type, equality, ours, column.type);
        // NULL is a scope value like any other, but allowing for it keeps indexes and hash joins out.
        return has_null_ ? format("({} OR num_nulls({}, {}) = 2)", equal, theirs, ours) : equal;
    };
    return format("EXISTS (SELECT FROM scopes s WHERE {})", join(strings_of(columns_, same), " AND "));
}

}  // namespace loadguard
