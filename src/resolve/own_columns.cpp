#include "resolve/own_columns.hpp"

extern "C" {
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

bool may_be_own(const Job& job, int column) {
    auto* value = reinterpret_cast<Node*>(job.desc.default_of(column));
    if (value == nullptr || contains(job.previous.supplied_columns, job.desc.columns[column].name))
        return false;
    if (job.previous.load_id || job.previous.target_rows == 0) return true;
    // Nothing says what supplied the records of an adopted table, so only the default can tell. An envelope
    // leaves out less than a row does.
    return job.target.has_envelopes() ? pg::call(contain_mutable_functions, value)
                                      : pg::call(contain_volatile_functions, value);
}

}  // namespace

OwnColumns::OwnColumns(const Job& job, const Positions& columns)
    : is_wal2json_(job.target.payload_format == "wal2json") {
    if (!job.target.is_psa || job.target.payload_column.empty()) return;
    std::copy_if(columns.begin(), columns.end(), std::back_inserter(positions_),
                 [&](int column) { return may_be_own(job, column); });
}

void OwnColumns::note(const Cells& cells) {
    const auto is_named = [&](int column) {
        return is_wal2json_ ? !is_left_out(cells[column]) : cells[column] != Cell::Absent;
    };
    positions_.erase(std::remove_if(positions_.begin(), positions_.end(), is_named), positions_.end());
}

}  // namespace loadguard
