// Which of two versions of a key is the later, by some of their columns. Text counts by what it means.
#pragma once

#include "source/text_order.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

class VersionOrder {
public:
    VersionOrder(const Target& target, const pg::Fields& fields, const Positions& columns);

    // If not, sorting by the columns gives this order.
    bool has_text() const { return text_order_.has_value(); }
    // Less than zero if the left is the older; NULL is the oldest. Nothing if their texts do not say.
    std::optional<int> compare(pg::Row left, pg::Row right);

    // The text column, if any, by which a sort puts the two in an order that their meaning does not confirm.
    std::optional<int> misleading_column(pg::Row left, pg::Row right);

private:
    struct Part {
        int column;
        bool is_text;
        pg::RowOrder sorted;
    };

    std::optional<int> compare_by(const Part& part, pg::Row left, pg::Row right);

    std::vector<Part> parts_;
    std::optional<TextOrder> text_order_;
};

}  // namespace loadguard
