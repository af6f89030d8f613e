#include "derive/chain_runner.hpp"

#include <memory>

#include "derive/bounds.hpp"
#include "derive/distinct_rows.hpp"
#include "pg/paged_array.hpp"
#include "pg/query.hpp"

extern "C" {
#include "access/table.h"
#include "parser/parse_relation.h"
}

namespace loadguard::derive {
namespace {

constexpr const char* kEarlier = "earlier";
constexpr const char* kStored = "stored";

int position_among(const Nodes& vars, const Var* var) {
    const auto is_it = [&](Node* other) {
        return as<Var>(other)->varno == var->varno && as<Var>(other)->varattno == var->varattno;
    };
    return static_cast<int>(std::find_if(vars.begin(), vars.end(), is_it) - vars.begin());
}

// The columns of the steps up to this one that later ones, or the outputs, need.
Nodes carried_after(const Chain& chain, size_t step) {
    Nodes later = chain.outputs, carried;
    std::set<int> reached;
    for (size_t i = 0; i < chain.steps.size(); i++) {
        if (i <= step) reached.insert(chain.steps[i].relation);
        if (i > step)
            append(later, joined(chain.steps[i].conditions, {chain.relation_of(chain.steps[i]).computation}));
    }
    walk(list_of(later), [&](Node* node, int) {
        if (IsA(node, Var) && reached.count(as<Var>(node)->varno) > 0 &&
            position_among(carried, as<Var>(node)) == count_of(carried))
            carried.push_back(node);
        return true;
    });
    // Whether there is a row still matters.
    if (carried.empty()) carried.push_back(make_var(0, 0, {"", BOOLOID}));
    return carried;
}

int add_table(Query* query, const RangeTblEntry* table, Oid reader) {
    return pg::call([&] {
        ParseState* state = make_parsestate(nullptr);
        state->p_rtable = query->rtable;
        ::Relation relation = table_open(table->relid, NoLock);
        ParseNamespaceItem* item =
            addRangeTableEntryForRelation(state, relation, AccessShareLock, nullptr, table->inh, true);
        table_close(relation, NoLock);
#if PG_VERSION_NUM >= 160000
        item->p_perminfo->checkAsUser = reader;
        query->rteperminfos = state->p_rteperminfos;
#else
        item->p_rte->checkAsUser = reader;
#endif
        query->rtable = state->p_rtable;
        return item->p_rtindex;
    });
}

RangeTblEntry* computed_entry(const RangeTblEntry* original, Node* computation) {
    RangeTblEntry* entry = copy_of(original);
    entry->lateral = true;
    if (entry->rtekind == RTE_FUNCTION) entry->functions = as<List>(computation);
    if (entry->rtekind == RTE_VALUES) entry->values_lists = as<List>(computation);
    if (entry->rtekind == RTE_TABLEFUNC) entry->tablefunc = as<TableFunc>(computation);
    return entry;
}

}  // namespace

// One query: the rows of the earlier steps, joined to one relation.
struct ChainRunner::Lookup {
    // The expression over the query's own range table.
    Node* local(Node* expression) const {
        return rewritten(expression, [&](Node* node) -> Node* {
            if (!IsA(node, Var)) return nullptr;
            const Var* var = as<Var>(node);
            if (var->varno == 0) return pg::call(makeBoolConst, true, false);
            if (var->varno != number)
                return make_var(1, static_cast<AttrNumber>(position_among(carried, var) + 1),
                                field_like(node));
            return make_var(earlier != nullptr ? 2 : 1, stored_column(var->varattno), field_like(node));
        });
    }

    AttrNumber stored_column(AttrNumber column) const {
        if (stored == nullptr || stored->columns.empty()) return column;
        const auto found = std::find(stored->columns.begin(), stored->columns.end(), column);
        if (found == stored->columns.end())
            throw Error(ERRCODE_INTERNAL_ERROR, "a changed row lacks a column");
        return static_cast<AttrNumber>(found - stored->columns.begin() + 1);
    }

    pg::RowStore* earlier = nullptr;
    Nodes carried;
    int number = 0;
    const Relation* relation = nullptr;
    // In place of the relation.
    const StoredRows* stored = nullptr;
    Nodes conditions, outputs;
};

pg::Fields fields_like(const Nodes& expressions) {
    pg::Fields fields;
    for (Node* expression : expressions) fields.push_back(field_like(expression));
    return fields;
}

void ChainRunner::run(const Chain& chain, const std::map<int, StoredRows>& stores,
                      pg::RowCallback visit) const {
    pg::with_scratch([&] {
        std::unique_ptr<pg::RowStore> earlier;
        Lookup lookup;
        for (size_t i = 0; i < chain.steps.size(); i++) {
            const Step& step = chain.steps[i];
            const auto found = stores.find(step.relation);
            const StoredRows* stored = found != stores.end() ? &found->second : nullptr;
            const bool is_last = i + 1 == chain.steps.size();
            lookup.outputs = is_last ? chain.outputs : carried_after(chain, i);
            if (is_last) return run_step(chain, step, stored, lookup, visit);

            auto next = std::make_unique<pg::RowStore>(fields_like(lookup.outputs));
            DistinctRows distinct(next->description());
            run_step(chain, step, stored, lookup, [&](pg::Row row) { distinct.add(row); });
            distinct.drain_into(*next);
            if (next->empty()) return;
            if (earlier) earlier->clear();
            earlier = std::move(next);
            lookup.earlier = earlier.get();
            lookup.carried = lookup.outputs;
        }
    });
}

const ChainRunner::Versions* ChainRunner::versions_of(const Relation& relation) const {
    const auto found = relation.is_table() ? versions_.find(relation.entry->relid) : versions_.end();
    return found != versions_.end() ? &found->second : nullptr;
}

void ChainRunner::run_step(const Chain& chain, const Step& step, const StoredRows* stored, Lookup lookup,
                           pg::RowCallback visit) const {
    lookup.number = step.relation;
    lookup.relation = &chain.relation_of(step);
    if (step.is_absence) return run_absence(step, lookup, visit);
    std::vector<const StoredRows*> sources = {stored};
    if (const Versions* versions = stored == nullptr ? versions_of(*lookup.relation) : nullptr)
        sources.push_back(&versions->changed);
    run_join(step, sources, lookup, visit);
}

// A row that has a partner now also had one before, if an old version is one, or if no changed row is.
void ChainRunner::run_absence(const Step& step, Lookup lookup, pg::RowCallback visit) const {
    Node* number = make_var(kUnknown, 1, {"", INT8OID});
    const int width = count_of(lookup.carried);
    lookup.carried.push_back(number);
    pg::RowStore numbered(fields_like(lookup.carried)), unmatched(numbered.description());
    const pg::Row copy = pg::Row::allocate(width + 1);
    lookup.earlier->for_each([&](pg::Row row) {
        copy.take_all(row, width);
        copy.set_int64(width, numbered.size());
        numbered.add(copy);
    });

    Lookup search = lookup;
    search.earlier = &numbered;
    search.outputs = {number};
    const auto find_partners = [&](const StoredRows* source, pg::PagedBits& found) {
        run_join(step, {source}, search, [&](pg::Row row) { found.set(row.as_int64(0)); });
    };
    pg::PagedBits has_current, has_changed, has_old;
    find_partners(nullptr, has_current);
    if (const Versions* versions = versions_of(*lookup.relation)) {
        find_partners(&versions->changed, has_changed);
        find_partners(&versions->old, has_old);
    }
    numbered.for_each([&](pg::Row row) {
        const int64 at = row.as_int64(width);
        if (!has_current.test(at) || (has_changed.test(at) && !has_old.test(at))) unmatched.add(row);
    });
    lookup.earlier = &unmatched;
    lookup.relation = nullptr;
    lookup.conditions.clear();
    if (!unmatched.empty()) run_query(lookup, visit);
}

// IS NOT DISTINCT FROM can use neither an index nor a hash. So the earlier rows are taken apart by where they
// are NULL, and each part is joined by = and IS NULL.
void ChainRunner::run_join(const Step& step, const std::vector<const StoredRows*>& sources, Lookup lookup,
                           pg::RowCallback visit) const {
    constexpr size_t kMostParts = 63;
    Nodes others, samenesses, given;
    for (Node* condition : step.conditions) {
        const std::optional<int> side = side_looked_up(condition, step.relation);
        const bool is_taken_apart = side && sameness_in(condition) != nullptr && given.size() < kMostParts;
        (is_taken_apart ? samenesses : others).push_back(condition);
        if (is_taken_apart) given.push_back(as<Node>(list_nth(sameness_in(condition)->args, 1 - *side)));
    }

    int64 rows = 0;
    const auto counting = [&](pg::Row row) {
        if (++rows > most_rows_) throw Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a lookup has too many rows");
        visit(row);
    };
    for (const uint64 nulls : null_patterns(lookup, given)) {
        lookup.conditions = others;
        for (size_t i = 0; i < samenesses.size(); i++) {
            const OpExpr* same = sameness_in(samenesses[i]);
            const Nodes sides = pg::items<Node>(same->args);
            append(lookup.conditions, (nulls >> i & 1) != 0
                                          ? Nodes{is_null(sides[0]), is_null(sides[1])}
                                          : Nodes{equals(sides[0], sides[1], same->opno, same->inputcollid)});
        }
        for (Node* condition : Nodes(lookup.conditions))
            append(lookup.conditions, bounds_from(condition, step.relation));
        for (const StoredRows* source : sources) {
            lookup.stored = source;
            run_query(lookup, counting);
        }
    }
}

// For each earlier row, a bit for each of the values that is NULL.
std::set<uint64> ChainRunner::null_patterns(const Lookup& lookup, const Nodes& values) const {
    if (values.empty()) return {0};
    Lookup earlier_alone = lookup;
    earlier_alone.relation = nullptr;
    earlier_alone.outputs = values;
    std::set<uint64> patterns;
    run_query(earlier_alone, [&](pg::Row row) {
        uint64 nulls = 0;
        for (size_t i = 0; i < values.size(); i++) nulls |= static_cast<uint64>(row.nulls[i]) << i;
        patterns.insert(nulls);
    });
    return patterns;
}

int ChainRunner::add_relation(Query* query, const Lookup& lookup) const {
    const Relation& relation = *lookup.relation;
    if (lookup.stored != nullptr) return add_entry(query, store_entry(kStored, *lookup.stored->rows));
    if (!relation.is_table())
        return add_entry(query, computed_entry(relation.entry, lookup.local(relation.computation)));
    const auto reader = readers_.find(relation.entry->relid);
    return add_table(query, relation.entry, reader != readers_.end() ? reader->second : InvalidOid);
}

void ChainRunner::run_query(const Lookup& lookup, pg::RowCallback visit) const {
    auto* query = make_node<Query>(T_Query);
    query->commandType = CMD_SELECT;
    query->canSetTag = true;
    Nodes from;
    if (lookup.earlier != nullptr)
        from.push_back(reference_to(add_entry(query, store_entry(kEarlier, *lookup.earlier))));
    if (lookup.relation != nullptr) from.push_back(reference_to(add_relation(query, lookup)));
    Node* conditions = lookup.local(as<Node>(pg::call(make_ands_explicit, list_of(lookup.conditions))));
    query->jointree = pg::call(makeFromExpr, list_of(from), conditions);
    for (Node* output : lookup.outputs) add_column(query, lookup.local(output));

    pg::Query select(query);
    if (lookup.earlier != nullptr) select.with(kEarlier, *lookup.earlier);
    if (lookup.stored != nullptr) select.with(kStored, *lookup.stored->rows);
    select.under(snapshot_).for_each(visit);
}

}  // namespace loadguard::derive
