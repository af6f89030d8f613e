#include "table/constraints.hpp"

#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/genam.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/partcache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
}

namespace loadguard {
namespace {

// The visitor says whether a table has added anything. One that has not is left out from then on.
template <typename F>
void for_each_telling_table(Oid table, const F& visit) {
    const auto tells = [&](Oid id) {
        Relation relation = pg::call(relation_open, id, AccessShareLock);
        const bool has_added = visit(relation);
        pg::call(relation_close, relation, NoLock);
        return has_added;
    };
    if (pg::relation_kind(table) != RELKIND_PARTITIONED_TABLE) return void(tells(table));
    const std::shared_ptr<pg::PartitionTree> tree = pg::PartitionTree::of(table);
    bool has_visited = false;
    const std::vector<Oid>& telling = tree->learnt([&] {
        has_visited = true;
        std::vector<Oid> tables;
        std::copy_if(tree->tables().begin(), tree->tables().end(), std::back_inserter(tables), tells);
        return tables;
    });
    if (!has_visited) std::for_each(telling.begin(), telling.end(), tells);
}

// One expression for each key column of an index. Call inside a gate.
List* part_expressions(Relation table, Relation index) {
    List* written = RelationGetIndexExpressions(index);
    List* all = NIL;
    int next_written = 0;
    for (int i = 0; i < index->rd_index->indnkeyatts; i++) {
        const AttrNumber number = index->rd_index->indkey.values[i];
        if (number == 0) {
            all = lappend(all, list_nth(written, next_written++));
        } else {
            const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
            all = lappend(all,
                          makeVar(1, number, column->atttypid, column->atttypmod, column->attcollation, 0));
        }
    }
    return all;
}

Uniqueness::Part read_part(Relation table, Relation index, int i, Node* expression) {
    const pg::Field value{format("v{}", i), pg::call(exprType, expression), -1, index->rd_indcollation[i]};
    Uniqueness::Part part{deparse(table, expression), value, InvalidOid, InvalidOid, ""};
    if (index->rd_index->indisexclusion) {
        Oid* operators = nullptr;
        Oid* functions = nullptr;
        uint16* strategies = nullptr;
        pg::call(RelationGetExclusionInfo, index, &operators, &functions, &strategies);
        part.clash_operator = operators[i];
        part.operator_class = operator_class_sql(RelationGetRelid(index), i);
    } else {
        const Oid type = index->rd_opcintype[i];
        part.clash_operator =
            pg::call(get_opfamily_member, index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
        part.less_than =
            pg::call(get_opfamily_member, index->rd_opfamily[i], type, type, BTLessStrategyNumber);
    }
    return part;
}

Uniqueness read_rule(const TableDesc& desc, Relation table, Relation index) {
    List* parts = pg::call(part_expressions, table, index);
    // An index of one partition is a partial index of the whole table.
    List* conditions = pg::call(
        [&] { return list_concat_copy(RelationGetIndexPredicate(index), RelationGetPartitionQual(table)); });

    Uniqueness rule;
    rule.name = RelationGetRelationName(index);
    rule.index = RelationGetRelid(index);
    rule.table = RelationGetRelid(table);
    for (Node* part : pg::items<Node>(parts))
        rule.parts.push_back(read_part(table, index, count_of(rule.parts), part));
    rule.predicate = conditions == NIL ? "true" : deparse(table, pg::call(make_ands_explicit, conditions));
    rule.columns =
        columns_read(desc, table, reinterpret_cast<Node*>(pg::call(list_concat_copy, parts, conditions)));
    rule.access_method = pg::call(get_am_name, index->rd_rel->relam);
    rule.is_exclusion = index->rd_index->indisexclusion;
    rule.nulls_clash = index->rd_index->indnullsnotdistinct;
    rule.deferrable = !index->rd_index->indimmediate;
    rule.could_be_deferred =
        rule.is_exclusion || (conditions == NIL && pg::call(RelationGetIndexExpressions, index) == NIL);
    return rule;
}

pg::Field read_field(Oid table, AttrNumber number) {
    pg::Field field{pg::call(get_attname, table, number, false)};
    pg::call(get_atttypetypmodcoll, table, number, &field.type, &field.typmod, &field.collation);
    return field;
}

// Nothing for another kind of constraint, or a partition's copy of one.
std::optional<ForeignKey> read_foreign_key(Oid constraint) {
    HeapTuple tuple = pg::call(SearchSysCache1, CONSTROID, ObjectIdGetDatum(constraint));
    if (tuple == nullptr) return std::nullopt;
    const auto* form = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(tuple));
    bool wanted = form->contype == CONSTRAINT_FOREIGN && form->conparentid == InvalidOid;
#if PG_VERSION_NUM >= 180000
    // A PERIOD key is met by several parents together, which is left to the executor to judge.
    wanted = wanted && !form->conperiod;
#endif
    std::optional<ForeignKey> key;
    if (wanted) {
        key = {constraint,
               NameStr(form->conname),
               form->conrelid,
               form->confrelid,
               {},
               form->confmatchtype == FKCONSTR_MATCH_FULL,
               form->condeferrable,
               form->confdeltype,
               form->confupdtype};
        int count = 0;
        AttrNumber children[INDEX_MAX_KEYS];
        AttrNumber parents[INDEX_MAX_KEYS];
        Oid equalities[INDEX_MAX_KEYS];
        Oid parent_equalities[INDEX_MAX_KEYS];
        pg::call([&] {
            DeconstructFkConstraintRow(tuple, &count, children, parents, equalities, parent_equalities,
                                       nullptr, nullptr, nullptr);
        });
        for (int i = 0; i < count; i++) {
            key->parts.push_back({read_field(key->child, children[i]), read_field(key->parent, parents[i]),
                                  equalities[i], parent_equalities[i]});
        }
    }
    pg::call(ReleaseSysCache, tuple);
    return key;
}

template <typename T>
void sort_by_name(std::vector<T>& items) {
    std::stable_sort(items.begin(), items.end(), [](const T& a, const T& b) { return a.name < b.name; });
}

void note_trigger(Triggers& all, Oid table, const Trigger& trigger) {
    // The extension's own triggers neither change nor defer anything.
    if (!trigger.tgisinternal && pg::call(get_func_namespace, trigger.tgfoid) == pg::extension_schema())
        return;
    all.any = true;
    if (trigger.tgdeferrable) all.deferrable_constraints.push_back(trigger.tgconstraint);
    if (!trigger.tgisinternal) {
        all.of_users = true;
        all.before_row =
            all.before_row || (TRIGGER_FOR_ROW(trigger.tgtype) && TRIGGER_FOR_BEFORE(trigger.tgtype));
    } else if (TRIGGER_FOR_UPDATE(trigger.tgtype)) {
        // A foreign key has exactly one update trigger at each of its ends.
        const std::optional<ForeignKey> key = read_foreign_key(trigger.tgconstraint);
        const bool at_parent = RI_FKey_trigger_type(trigger.tgfoid) == RI_TRIGGER_PK;
        if (key && (at_parent ? key->parent : key->child) == table) {
            (at_parent ? all.incoming : all.outgoing).push_back(*key);
        }
    }
}

}  // namespace

std::string deparse(Relation table, void* expression) {
    const char* sql = nullptr;
    const auto print = [&] {
        sql = pg::call([&] {
            List* context = deparse_context_for(RelationGetRelationName(table), RelationGetRelid(table));
            return deparse_expression(static_cast<Node*>(expression), context, false, false);
        });
    };
    // A lone column needs none of the settings, and is by far the commonest case.
    if (IsA(expression, Var)) {
        print();
    } else {
        pg::with_fixed_formats("UTC", [&] {
            pg::with_settings({{"search_path", "pg_catalog, pg_temp"}, {"standard_conforming_strings", "on"}},
                              print);
        });
    }
    return format("({})", sql);
}

std::string operator_class_sql(Oid index, int part) {
    const Oid id = pg::call(get_index_column_opclass, index, part + 1);
    HeapTuple tuple = pg::call(SearchSysCache1, CLAOID, ObjectIdGetDatum(id));
    const FormData_pg_opclass form = *reinterpret_cast<Form_pg_opclass>(GETSTRUCT(tuple));
    pg::call(ReleaseSysCache, tuple);
    return pg::quote_name(pg::schema_name(form.opcnamespace)) + "." + pg::quote_name(NameStr(form.opcname));
}

Strings numbered_values(const std::string& prefix, size_t count) {
    Strings names;
    for (size_t i = 0; i < count; i++) names.push_back(format("{}v{}", prefix, i));
    return names;
}

Positions columns_read(const TableDesc& desc, Relation relation, Node* expression) {
    Bitmapset* numbers = nullptr;
    pg::call(pull_varattnos, expression, 1, &numbers);
    Positions positions;
    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        const FormData_pg_attribute* attribute = TupleDescAttr(RelationGetDescr(relation), i);
        const auto reads = [&](int number) {
            return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, numbers);
        };
        if (!attribute->attisdropped && (reads(attribute->attnum) || reads(InvalidAttrNumber))) {
            positions.push_back(desc.position_of(NameStr(attribute->attname)));
        }
    }
    return positions;
}

std::vector<Uniqueness> read_uniqueness(const TableDesc& desc) {
    std::vector<Uniqueness> rules;
    for_each_telling_table(desc.id, [&](Relation table) {
        bool has_own_rule = false;
        for (const Oid id : pg::oids(pg::call(RelationGetIndexList, table))) {
            // Its parent stands for it, so it need not be locked.
            if (pg::call(get_rel_relispartition, id)) continue;
            Relation index = pg::call(index_open, id, AccessShareLock);
            const FormData_pg_index& form = *index->rd_index;
            const bool is_rule = form.indisunique || form.indisexclusion;
            if (is_rule && form.indisvalid) rules.push_back(read_rule(desc, table, index));
            has_own_rule = has_own_rule || is_rule;
            pg::call(index_close, index, NoLock);
        }
        return has_own_rule;
    });
    sort_by_name(rules);
    return rules;
}

std::string ForeignKey::match_sql(const Strings& parent_values, const Strings& child_values) const {
    Strings conditions;
    for (size_t i = 0; i < parts.size(); i++) {
        const Part& part = parts[i];
        const bool collations_differ = part.parent.collation != part.child.collation;
        conditions.push_back(pg::operator_sql(parent_values[i], part.parent.type, part.equality,
                                              child_values[i], part.child.type) +
                             (collations_differ ? pg::collate_sql(part.parent.collation) : ""));
    }
    return join(conditions, " AND ");
}

std::string ForeignKey::parents_match_sql(const Strings& left, const Strings& right) const {
    ForeignKey between_parents = *this;
    for (Part& part : between_parents.parts)
        part = {part.parent, part.parent, part.parent_equality, part.parent_equality};
    return between_parents.match_sql(left, right);
}

Strings ForeignKey::child_names() const {
    return strings_of(parts, [](const Part& part) { return part.child.name; });
}

Strings ForeignKey::parent_names() const {
    return strings_of(parts, [](const Part& part) { return part.parent.name; });
}

Triggers::Triggers(Oid table) {
    const auto noted = [&] {
        return std::tuple(any, of_users, before_row,
                          outgoing.size() + incoming.size() + deferrable_constraints.size());
    };
    for_each_telling_table(table, [&](Relation relation) {
        const auto before = noted();
        // A copy, as a catalog lookup may rebuild the relation's own.
        const TriggerDesc* triggers = pg::call(CopyTriggerDesc, relation->trigdesc);
        for (int i = 0; triggers != nullptr && i < triggers->numtriggers; i++) {
            const Trigger& trigger = triggers->triggers[i];
            if (trigger.tgenabled != TRIGGER_DISABLED)
                note_trigger(*this, RelationGetRelid(relation), trigger);
        }
        return noted() != before;
    });
    sort_by_name(outgoing);
    sort_by_name(incoming);
}

}  // namespace loadguard
