#include "pg/bulk_insert.hpp"

extern "C" {
#include "access/tableam.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
}

namespace loadguard::pg {
namespace {

// AFTER ROW triggers, foreign keys among them, wait for the end of the statement anyway. BEFORE STATEMENT
// ones are fired here.
bool has_other_insert_triggers(const TriggerDesc* triggers) {
    return triggers != nullptr && (triggers->trig_insert_before_row || triggers->trig_insert_new_table ||
                                   triggers->trig_insert_after_statement);
}

// A volatile function could read the table, and miss the rows that are waiting in a batch.
bool has_volatile_check(const TupleConstr* constraints) {
    for (int i = 0; constraints != nullptr && i < constraints->num_check; i++) {
        if (contain_volatile_functions(static_cast<Node*>(stringToNode(constraints->check[i].ccbin))))
            return true;
    }
    return false;
}

bool is_plain_table(const ResultRelInfo* target) {
    Relation table = target->ri_RelationDesc;
    const TupleConstr* constraints = RelationGetDescr(table)->constr;
    return table->rd_rel->relkind == RELKIND_RELATION && !table->rd_rel->relispartition &&
           target->ri_WithCheckOptions == NIL && !has_other_insert_triggers(target->ri_TrigDesc) &&
           (constraints == nullptr || !constraints->has_generated_stored) && !has_volatile_check(constraints);
}

class Batch {
public:
    Batch(QueryDesc* execution, ResultRelInfo* target)
        : state_(execution->estate), receiver_(execution->dest), target_(target) {}

    void add(TupleTableSlot* row) {
        Relation table = target_->ri_RelationDesc;
        TupleTableSlot*& slot = slots_[size_++];
        if (slot == nullptr) slot = table_slot_create(table, &state_->es_tupleTable);
        ExecCopySlot(slot, row);
        slot->tts_tableOid = RelationGetRelid(table);
        if (RelationGetDescr(table)->constr != nullptr) ExecConstraints(target_, slot, state_);
        ResetPerTupleExprContext(state_);
        bytes_ += ExecFetchSlotHeapTuple(slot, false, nullptr)->t_len;
        if (size_ == kMostRows || bytes_ >= kMostBytes) flush();
    }

    void flush() {
        if (size_ == 0) return;
        MemoryContext query_context = MemoryContextSwitchTo(GetPerTupleMemoryContext(state_));
        table_multi_insert(target_->ri_RelationDesc, slots_, size_, state_->es_output_cid, 0, nullptr);
        MemoryContextSwitchTo(query_context);
        for (int i = 0; i < size_; i++) finish(slots_[i]);
        state_->es_processed += size_;
        size_ = 0;
        bytes_ = 0;
    }

private:
    static constexpr int kMostRows = 256;
    static constexpr size_t kMostBytes = size_t{64} * 1024;

    // Returns the deferrable unique indexes that must be checked again.
    List* index(TupleTableSlot* slot) {
        if (target_->ri_NumIndices == 0) return NIL;
#if PG_VERSION_NUM >= 160000
        return ExecInsertIndexTuples(target_, slot, state_, false, false, nullptr, NIL, false);
#else
        return ExecInsertIndexTuples(target_, slot, state_, false, false, nullptr, NIL);
#endif
    }

    void finish(TupleTableSlot* slot) {
        List* to_recheck = index(slot);
        ExecARInsertTriggers(state_, target_, slot, to_recheck, nullptr);
        list_free(to_recheck);
        if (ProjectionInfo* returning = target_->ri_projectReturning) {
            ResetExprContext(returning->pi_exprContext);
            returning->pi_exprContext->ecxt_scantuple = slot;
            receiver_->receiveSlot(ExecProject(returning), receiver_);
        }
        ExecClearTuple(slot);
        ResetPerTupleExprContext(state_);
    }

    EState* state_;
    DestReceiver* receiver_;
    ResultRelInfo* target_;
    TupleTableSlot* slots_[kMostRows] = {};
    int size_ = 0;
    size_t bytes_ = 0;
};

// The innermost one. A plan node has no way to its statement's receiver.
QueryDesc* bulk_statement = nullptr;

// In place of ExecModifyTable(). The batches send RETURNING's rows themselves, so one call does it all.
TupleTableSlot* insert_all_rows(PlanState* node) {
    Assert(bulk_statement->planstate == node);
    ResultRelInfo* target = reinterpret_cast<ModifyTableState*>(node)->resultRelInfo;
    if (target->ri_IndexRelationDescs == nullptr) ExecOpenIndices(target, false);
    ExecBSInsertTriggers(node->state, target);
    Batch batch(bulk_statement, target);
    PlanState* rows = outerPlanState(node);
    for (TupleTableSlot* row = ExecProcNode(rows); !TupIsNull(row); row = ExecProcNode(rows)) {
        CHECK_FOR_INTERRUPTS();
        batch.add(row);
    }
    batch.flush();
    return nullptr;
}

}  // namespace

bool can_insert_in_bulk(const QueryDesc* execution) {
    if (execution->operation != CMD_INSERT || execution->plannedstmt->hasModifyingCTE ||
        !IsA(execution->planstate, ModifyTableState))
        return false;
    const auto* insert = reinterpret_cast<const ModifyTable*>(execution->planstate->plan);
    const ResultRelInfo* target = reinterpret_cast<ModifyTableState*>(execution->planstate)->resultRelInfo;
    // Such a plan has one row.
    if (IsA(outerPlan(insert), Result) && outerPlan(outerPlan(insert)) == nullptr) return false;
    List* values = outerPlan(insert)->targetlist;
    return insert->onConflictAction == ONCONFLICT_NONE &&
           list_length(values) == RelationGetDescr(target->ri_RelationDesc)->natts && call([&] {
               return is_plain_table(target) &&
                      !contain_volatile_functions_not_nextval(reinterpret_cast<Node*>(values));
           });
}

void inserting_in_bulk(QueryDesc* execution, Action run) {
    const Override<QueryDesc*> current(bulk_statement, execution);
    ExecSetExecProcNode(execution->planstate, insert_all_rows);
    run();
}

}  // namespace loadguard::pg
