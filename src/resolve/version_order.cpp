#include "resolve/version_order.hpp"

#include "pg/varlena.hpp"

namespace loadguard {

VersionOrder::VersionOrder(const Target& target, const pg::Fields& fields, const Positions& columns) {
    for (const int column : columns) {
        pg::SortKey key = pg::default_order(column, fields[column]);
        key.nulls_first = true;
        const bool is_text =
            is_text_type(fields[column].type) && pg::call(get_typlen, fields[column].type) == -1;
        parts_.push_back({column, is_text, pg::RowOrder({key})});
        if (is_text && !text_order_) text_order_.emplace(target.text);
    }
}

std::optional<int> VersionOrder::compare_by(const Part& part, pg::Row left, pg::Row right) {
    if (!part.is_text || !text_order_ || left.nulls[part.column] || right.nulls[part.column])
        return part.sorted.compare(left, right);
    return text_order_->compare(pg::call(pg::bytes_of, left.values[part.column]),
                                pg::call(pg::bytes_of, right.values[part.column]));
}

std::optional<int> VersionOrder::compare(pg::Row left, pg::Row right) {
    for (const Part& part : parts_) {
        if (const std::optional<int> order = compare_by(part, left, right); order != 0) return order;
    }
    return 0;
}

std::optional<int> VersionOrder::misleading_column(pg::Row left, pg::Row right) {
    for (const Part& part : parts_) {
        const int sorted = part.sorted.compare(left, right);
        if (sorted == 0) continue;
        const std::optional<int> meant = compare_by(part, left, right);
        const bool agrees = meant && *meant != 0 && (*meant < 0) == (sorted < 0);
        return agrees ? std::nullopt : std::optional(part.column);
    }
    return std::nullopt;
}

}  // namespace loadguard
