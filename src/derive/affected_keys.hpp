// The keys that a derived load recomputes, and the rows that it then compares: the view's, and the table's.
#pragma once

#include <deque>

#include "derive/chain_runner.hpp"
#include "derive/survey.hpp"
#include "model/job.hpp"

namespace loadguard::derive {

class AffectedKeys {
public:
    AffectedKeys(const Job& job, const ViewPlan& plan, const Survey& survey);

    // Returns why the load must be a full one after all, or else nothing. It uses up the plan's query.
    std::string fill(Subset& subset);

private:
    std::string read_changed_rows();
    std::string read_rejects();
    std::string read_other_loads();
    void find_keys();
    // Passes on the outputs of each row of a table or a store whose columns match an affected key.
    void for_each_match(Relation relation, const StoredRows& rows, const Nodes& key, bool is_of_table,
                        const Nodes& outputs, pg::RowCallback visit);
    void find_stored_rows(Subset& subset);
    void find_rejects(Subset& subset);
    void narrow(const Narrowing& narrowing, pg::Query& query);
    void evaluate_view(Subset& subset);

    const Job& job_;
    const ViewPlan& plan_;
    const Survey& survey_;
    ChainRunner runner_;
    pg::Fields table_key_;
    // As the view's columns.
    pg::RowStore keys_;
    // As the table's columns: keys that its own past makes affected.
    pg::RowStore own_keys_;
    // The key of each open one, and then its load_id and number.
    pg::RowStore rejects_;
    std::map<Oid, ChangedRows> changed_rows_;
    std::deque<pg::RowStore> narrowed_;
};

}  // namespace loadguard::derive
