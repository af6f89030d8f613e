#include "validate/validation.hpp"

#include "pg/fast_paths.hpp"

namespace loadguard {

Validation::Validation(const Job& job, TableReader& table, Proposal& proposal)
    : job_(job),
      table_(table),
      proposal_(proposal),
      changes_(proposal.changes),
      checker_(job, table, proposal),
      constraints_(read_uniqueness(job.desc)),
      rounds_(changes_) {
    check_single_rows();
    narrow_scope();

    constexpr int kFewConstraints = 8;
    std::optional<PartitionChanges> by_partition;
    if (job.desc.is_partitioned() && pg::takes_fast_path(count_of(constraints_) > kFewConstraints))
        by_partition.emplace(changes_, table);
    const RuleContext context{job,      table,   checker_.rows(),
                              changes_, rounds_, by_partition ? &*by_partition : nullptr};
    for (int index = 0; index < count_of(constraints_); index++) {
        if (constraints_[index].index != table.key().index)
            add_uniqueness_rules(context, constraints_[index], index, handovers_);
    }
    if (by_partition) by_partition->free();
    add_foreign_key_rules(context);
    judge_rules();
}

void Validation::check_single_rows() {
    // The later rules need the defaults and generated values that checking fills in.
    auto completed =
        checker_.rows().evaluates() ? std::make_unique<pg::RowStore>(changes_.rows().description()) : nullptr;
    MemoryContext row_context = pg::new_context();
    const auto conclude = [&](const Change& change, const std::optional<Violation>& violation) {
        if (violation && !checker_.is_mended(change, change.row)) changes_.reject(change, *violation);
        if (completed) completed->add(change.row);
    };
    const auto check = [&](int64 number) {
        MemoryContextReset(row_context);
        pg::in_context(row_context, [&] {
            const Change change = changes_.at(number);
            conclude(change, changes_.is_live(number) ? checker_.check(change) : std::nullopt);
        });
    };
    pg::attempt_each(changes_.size(), check, [&](int64 number, const Error& error) {
        pg::in_context(row_context, [&] { conclude(changes_.at(number), checker_.rows().explain(error)); });
    });
    if (completed) changes_.replace_rows(std::move(completed));
}

// A scope value that only rejected rows have deletes nothing.
void Validation::narrow_scope() {
    if (!proposal_.unchanged_scope || changes_.struck_out().empty() || changes_.live(Operation::Delete) == 0)
        return;
    const Scope scope = proposal_.accepted_scope(job_);
    const auto absent = changes_.select(
        scope.columns(), [](const Change& change) { return change.origin.kind == Origin::Kind::Absence; });
    pg::Query("SELECT _lg_number FROM absent t WHERE NOT " + scope.condition())
        .with("absent", *absent)
        .with("scopes", scope.values())
        .for_each([&](pg::Row row) { changes_.strike_out(row.as_int64(0)); });
    absent->clear();
}

void Validation::judge_rules() {
    for (int64 struck_out = -1; struck_out != changes_.struck_out().size();) {
        rounds_.run();
        struck_out = changes_.struck_out().size();
        narrow_scope();
        if (handovers_.empty() || struck_out != changes_.struck_out().size()) continue;
        if (order_.emplace(handovers_, changes_).has_cycle() && !can_detour()) reject_cycles();
    }
}

// Only if nothing can tell a delete and an insert from an update.
bool Validation::can_detour() const {
    return !job_.triggers.of_users && job_.triggers.incoming.empty() &&
           has_privileges(job_.desc.id, ACL_DELETE);
}

void Validation::reject_cycles() {
    changes_.for_each_live([&](const Change& change) {
        const std::optional<int> index = order_->cycle_constraint(change.number);
        if (!index) return;
        const Uniqueness& constraint = constraints_[*index];
        // A foreign key cannot point at a deferrable constraint.
        const bool deferring_helps =
            constraint.could_be_deferred && !any_of(job_.triggers.incoming, [&](const ForeignKey& key) {
                return all_of(job_.desc.positions_of(key.parent_names()),
                              [&](int column) { return contains(constraint.columns, column); });
            });
        changes_.reject(change,
                        {Reason::Uniqueness,
                         format("constraint \"{}\": {} is part of a swap or cycle, which cannot be written "
                                "one row at a time{}",
                                constraint.name, describe_values(job_.desc, constraint.columns, change.row),
                                deferring_helps ? ": make the constraint DEFERRABLE" : "")});
    });
}

void Validation::fill(Statement& statement) {
    if (!order_)
        return changes_.for_each_live(
            [&](const Change& change) { statement.add(step_for(change.operation), change.row); });

    pg::Fields fields = pg::fields_of(changes_.rows().description());
    const int rank = count_of(fields);
    fields.push_back({"_lg_rank", INT8OID});
    pg::RowStore updates(fields);
    const pg::Row ranked = pg::Row::allocate(rank + 1);
    changes_.for_each_live([&](const Change& change) {
        if (change.operation != Operation::Update)
            return statement.add(step_for(change.operation), change.row);
        if (order_->cycle_constraint(change.number)) {
            statement.add(Step::TakeOut, change.row);
            return statement.add(Step::PutBack, change.row);
        }
        ranked.take_all(change.row, rank);
        ranked.set_int64(rank, order_->rank(change.number));
        updates.add(ranked);
    });
    updates.drain_by(rank, [&](pg::Row update) { statement.add(Step::Update, update); });
}

}  // namespace loadguard
