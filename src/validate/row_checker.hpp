// The rules that judge a row by itself: NOT NULL, CHECK, and having a partition.
#pragma once

#include <map>

#include "model/event.hpp"
#include "table/column_set.hpp"
#include "table/table_reader.hpp"

struct EState;
struct ExprState;

namespace loadguard {

class RowChecker {
public:
    // The columns are those that the inserts will name.
    RowChecker(const TableDesc& desc, TableReader& table, const ColumnSet& written);

    // Whether check() evaluates expressions, which may raise and may fill in columns.
    bool evaluates() const { return evaluates_; }
    // Columns of a new row whose value only the insert itself will give, such as an identity.
    const ColumnSet& unknown_in_new_rows() const { return unknown_; }
    // The given columns, and all that a generated one among them is computed from.
    Positions with_inputs(Positions columns) const;

    // Fills in the row's generated columns and, if `given` says that it is new, the defaults of the others.
    // The values last until the next call.
    std::optional<Violation> check(pg::Row row, const ColumnSet* given);
    // Only the filling in.
    void fill(pg::Row row, const ColumnSet* given);
    // Like check(), but bad data is a violation too, at the cost of a subtransaction.
    std::optional<Violation> check_safely(pg::Row row, const ColumnSet* given);
    // The violation behind bad data that check() raised.
    Violation explain(const Error& error) const;

private:
    struct Expression {
        std::string label;
        ExprState* state;
        Positions reads;
        int column = -1;  // that it computes
    };
    struct PartitionRules {
        TupleTableSlot* slot;
        Positions not_null;
        std::vector<Expression> checks;
        // Only so that one that raises is found here.
        std::vector<Expression> index_expressions;
    };

    Expression prepare(std::string label, Relation relation, Expr* expression, int column = -1);
    void prepare_defaults(const ColumnSet& written);
    PartitionRules prepare_rules(const Partition& partition);
    const PartitionRules& rules_of(const Partition& partition);
    Datum evaluate(const Expression& expression, TupleTableSlot* slot, bool& is_null);
    std::optional<Violation> check_not_null(const Positions& columns, pg::Row row, bool is_new) const;
    std::optional<Violation> check_expressions(const Partition& partition, const PartitionRules& rules,
                                               pg::Row row, bool is_new);

    const TableDesc& desc_;
    TableReader& table_;
    EState* executor_;
    TupleTableSlot* slot_;
    Positions not_null_;
    std::vector<Expression> defaults_, generated_;
    std::map<Oid, PartitionRules> rules_;
    ColumnSet unknown_;
    bool evaluates_ = false;
    const Expression* evaluating_ = nullptr;
};

// "existence" for the first of the columns that is NULL, if any is.
std::optional<Violation> missing_value(const TableDesc& desc, const Positions& columns, pg::Row row,
                                       const char* role);

}  // namespace loadguard
