#include "store/own_columns.hpp"

#include <set>

#include "source/matching.hpp"
#include "store/version_queries.hpp"

extern "C" {
#include "optimizer/optimizer.h"
}

namespace loadguard {
namespace {

int id_of(const Job& job, int column) { return job.target.column_id(job.desc.columns[column].name); }

bool has_mutable_default(const Job& job, int column) {
    return pg::call(contain_mutable_functions, reinterpret_cast<Node*>(job.desc.default_of(column)));
}

// Nothing says what supplied the records of an adopted table, so only the default can tell. An envelope
// leaves out less than a row does.
bool seems_named(const Job& job, int column) {
    const TargetState& state = job.previous;
    if (state.target_rows == 0) return false;
    if (contains(state.supplied_columns, job.desc.columns[column].name)) return true;
    if (job.target.has_envelopes()) return !has_mutable_default(job, column);
    return !pg::call(contain_volatile_functions, reinterpret_cast<Node*>(job.desc.default_of(column)));
}

}  // namespace

OwnColumns::OwnColumns(const Job& job, const Positions& supplied)
    : job_(job), is_wal2json_(job.target.payload_format == "wal2json") {
    const ColumnSet listed(job.target.payload_column.empty() ? supplied : Positions{});
    const std::set<std::string> named(job.previous.named_columns.begin(), job.previous.named_columns.end());
    const auto was_named = [&](int column) {
        return named.empty() ? seems_named(job, column) : named.count(std::to_string(id_of(job, column))) > 0;
    };
    for (const int column : all_columns(job.desc)) {
        if (!listed.has(column) && !was_named(column)) unnamed_.push_back(column);
    }
}

void OwnColumns::note(const Cells& cells) {
    const auto is_named = [&](int column) {
        return cells[column] != Cell::Absent && !(cells[column] == Cell::Marked && is_wal2json_);
    };
    unnamed_.erase(std::remove_if(unnamed_.begin(), unnamed_.end(), is_named), unnamed_.end());
}

Positions OwnColumns::positions() const {
    Positions own;
    for (const int position : unnamed_) {
        const Column& column = job_.desc.columns[position];
        const bool is_attribute =
            !column.generated && !is_row_column(column.name) && !is_control_column(column.name);
        if (is_attribute &&
            (is_wal2json_ ? has_mutable_default(job_, position) : job_.desc.default_of(position) != nullptr))
            own.push_back(position);
    }
    return own;
}

Strings OwnColumns::named_ids() const {
    const ColumnSet unnamed(unnamed_);
    Strings ids;
    for (const int column : all_columns(job_.desc)) {
        if (!unnamed.has(column)) ids.push_back(std::to_string(id_of(job_, column)));
    }
    return ids;
}

}  // namespace loadguard
