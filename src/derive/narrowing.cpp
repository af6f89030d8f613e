#include "derive/narrowing.hpp"

#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"
}

namespace loadguard::derive {
namespace {

// What the join says is equal to the key's value is equal to the key too, which can save a step.
void add_implied_conditions(Node* key, Node* value, const KeyColumn& column, Nodes& conditions) {
    const Nodes given = conditions;
    Nodes values = {without_relabelling(value)};
    const auto is_known = [&](Node* side) {
        return any_of(values, [&](Node* known) { return pg::call(equal, known, without_relabelling(side)); });
    };
    for (size_t before = 0; before != values.size();) {
        before = values.size();
        for (Node* condition : given) {
            const auto* comparison = IsA(condition, OpExpr) ? as<OpExpr>(condition) : nullptr;
            if (comparison == nullptr || comparison->opno != column.equality ||
                comparison->inputcollid != column.type.collation)
                continue;
            const Nodes sides = pg::items<Node>(comparison->args);
            if (is_known(sides[0]) == is_known(sides[1])) continue;
            Node* other = sides[is_known(sides[0]) ? 1 : 0];
            values.push_back(without_relabelling(other));
            conditions.push_back(equals(key, other, column.equality, column.type.collation));
        }
    }
}

bool is_bytewise_text(const pg::Field& field) {
    return (field.type == TEXTOID || field.type == VARCHAROID) && field.collation != InvalidOid &&
           pg::call(get_collation_isdeterministic, field.collation);
}

// One way in which a key comes about: from a plainer value, where some conditions hold.
struct Origin {
    Node* value;
    Nodes conditions;
};

// An index on a column serves neither a COALESCE of it nor a cast that may cut it short. It serves each case.
std::vector<Origin> origins_of(Node* key, Node* value) {
    Node* bare = without_relabelling(value);
    if (IsA(bare, CoalesceExpr)) {
        std::vector<Origin> origins;
        Nodes nulls;
        for (Node* argument : pg::items<Node>(as<CoalesceExpr>(bare)->args)) {
            origins.push_back({argument, nulls});
            nulls.push_back(is_null(argument));
        }
        return origins;
    }
    const bool may_cut = IsA(bare, FuncExpr) && as<FuncExpr>(bare)->funcid == F_VARCHAR_VARCHAR_INT4_BOOL &&
                         field_like(bare).typmod >= VARHDRSZ && is_bytewise_text(field_like(key));
    if (!may_cut) return {{value, {}}};
    Const* limit = pg::call(makeConst, INT4OID, -1, InvalidOid, 4,
                            Int32GetDatum(field_like(bare).typmod - VARHDRSZ), false, true);
    Node* is_full =
        equals(call_of(F_LENGTH_TEXT, INT4OID, {key}), as<Node>(limit), Int4EqualOperator, InvalidOid);
    return {{as<Node>(linitial(as<FuncExpr>(bare)->args)), {}}, {value, {is_full}}};
}

std::vector<Chain> chains_from_keys(PlainJoin join, const std::vector<KeyColumn>& key, const Nodes& outputs) {
    constexpr size_t kMostWays = 16;
    join.relations.emplace_back();
    const int keys = count_of(join.relations);
    std::vector<Nodes> ways = {join.conditions};
    for (int i = 0; i < count_of(key); i++) {
        Node* column = make_var(keys, static_cast<AttrNumber>(i + 1), key[i].type);
        std::vector<Origin> origins = origins_of(column, join.columns[i]);
        if (ways.size() * origins.size() > kMostWays) origins = {{join.columns[i], {}}};
        for (const Nodes& way : std::exchange(ways, {})) {
            for (const Origin& origin : origins) {
                Nodes& conditions = ways.emplace_back(joined(way, origin.conditions));
                add_implied_conditions(column, origin.value, key[i], conditions);
                conditions.push_back(is_same(column, origin.value, key[i].equality, key[i].type.collation));
                // It ties a default to its rows, and there may be an index on the whole expression.
                if (origin.value != join.columns[i])
                    conditions.push_back(
                        is_same(column, join.columns[i], key[i].equality, key[i].type.collation));
            }
        }
    }
    std::vector<Chain> chains;
    chains.reserve(ways.size());
    for (const Nodes& way : ways) chains.push_back(chain_of(join.relations, way, keys, outputs));
    return chains;
}

}  // namespace

std::optional<Narrowing> Narrowing::of(const Scan& scan, const std::vector<PlainJoin>& joins,
                                       const std::vector<KeyColumn>& key) {
    Narrowing narrowing;
    narrowing.scan = scan;
    if (!narrowing.find_identity()) return std::nullopt;
    for (const PlainJoin& join : joins) {
        Nodes outputs;
        for (const Part& part : narrowing.identity_)
            outputs.push_back(make_var(join.changed, part.column, part.type));
        for (const Chain& chain : chains_from_keys(join, key, outputs))
            add_if_new(narrowing.from_keys, chain);
    }
    return narrowing.from_keys.empty() ? std::nullopt : std::optional(narrowing);
}

// A tuple id is the quickest. But it would be sought in every partition, and a primary key is sought in one.
bool Narrowing::find_identity() {
    const std::vector<Oid> tree = pg::partition_tree(scan.table(), NoLock);
    const auto is_stored = [](Oid table) {
        return contains(
            std::initializer_list<char>{RELKIND_RELATION, RELKIND_MATVIEW, RELKIND_PARTITIONED_TABLE},
            pg::relation_kind(table));
    };
    if (!all_of(tree, is_stored)) return false;
    pg::with_scratch([&] {
        const TableDesc desc(scan.table(), NoLock);
        const std::optional<Key> key =
            desc.is_partitioned() ? find_key(desc, primary_key_names(desc)) : std::nullopt;
        for (const KeyPart& part : key ? key->parts : std::vector<KeyPart>{})
            identity_.push_back({desc.columns[part.column].number, desc.columns[part.column], part.equality});
    });
    if (!identity_.empty()) return true;
    identity_.push_back({SelfItemPointerAttributeNumber, {"ctid", TIDOID}, TIDEqualOperator});
    const Oid oid_equality = pg::call(lookup_type_cache, OIDOID, TYPECACHE_EQ_OPR)->eq_opr;
    if (tree.size() > 1) identity_.push_back({TableOidAttributeNumber, {"tableoid", OIDOID}, oid_equality});
    return true;
}

int Narrowing::cost(int key_columns) const {
    int worst = 0;
    for (const Chain& chain : from_keys) {
        std::set<AttrNumber> used;
        int cost = 0;
        for (const Step& step : chain.steps) {
            cost += lacks_index(chain, step) ? 4 : 1;
            walk(list_of(step.conditions), [&](Node* node, int) {
                if (IsA(node, Var) && as<Var>(node)->varno == chain.steps.front().relation)
                    used.insert(as<Var>(node)->varattno);
                return true;
            });
        }
        worst = std::max(worst, cost + 10 * (key_columns - count_of(used)));
    }
    return worst;
}

// The table is joined to the store where it stands in the FROM clause, so nothing that refers to it changes.
void Narrowing::apply(const char* name, const pg::RowStore& rows) const {
    const int table = as<RangeTblRef>(*scan.reference)->rtindex;
    const int store = add_entry(scan.query, store_entry(name, rows));
    Nodes conditions;
    for (const Part& part : identity_) {
        conditions.push_back(
            equals(make_var(table, part.column, part.type),
                   make_var(store, static_cast<AttrNumber>(conditions.size() + 1), part.type), part.equality,
                   part.type.collation));
    }
    Node* all = as<Node>(pg::call(make_ands_explicit, list_of(conditions)));
    *scan.reference = as<Node>(pg::call(makeFromExpr, list_of({*scan.reference, reference_to(store)}), all));
}

}  // namespace loadguard::derive
