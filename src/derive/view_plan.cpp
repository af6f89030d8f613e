#include "derive/view_plan.hpp"

#include "derive/definition.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "pg/view_query.hpp"
#include "source/matching.hpp"

extern "C" {
#include "access/stratnum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opfamily.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/typcache.h"
}

namespace loadguard::derive {
namespace {

bool can_read_whole(Oid role, Oid table) {
    return pg::call(pg_class_aclcheck, table, role, ACL_SELECT) == ACLCHECK_OK;
}

// Only plain loads and the watch on the table itself are known of.
bool shares_rows_by_inheritance(Oid table) {
    return pg::call(has_superclass, table) || (pg::relation_kind(table) == RELKIND_RELATION &&
                                               pg::partition_tree(table, AccessShareLock).size() > 1);
}

Input describe_input(Oid table) {
    Input input{table, pg::qualified_name(table), find_target(table)};
    if (input.target && !shares_rows_by_inheritance(table)) return input;
    input.strategy = Strategy::Checksum;
    input.reason = input.target ? "it shares rows with other tables by inheritance" : "it is not registered";
    input.target.reset();
    return input;
}

Oid equality_of(Oid type) { return pg::call(lookup_type_cache, type, TYPECACHE_EQ_OPR)->eq_opr; }

// Nothing unless two values are the same key in the table exactly when they are equal in the view.
std::optional<KeyColumn> key_column(int position, const Column& in_view, const Column& in_table,
                                    const KeyPart& part) {
    const auto are_both = [&](std::initializer_list<Oid> types) {
        return contains(types, in_view.base_type) && contains(types, in_table.base_type);
    };
    const auto is_bytewise = [](Oid collation) {
        return collation != InvalidOid && pg::call(get_collation_isdeterministic, collation);
    };
    const bool are_integers = are_both({INT2OID, INT4OID, INT8OID});
    if ((!are_integers && !are_both({TEXTOID, VARCHAROID}) && in_view.base_type != in_table.base_type) ||
        part.equality != equality_of(in_table.base_type))
        return std::nullopt;
    if (part.collation != in_view.collation &&
        !(is_bytewise(part.collation) && is_bytewise(in_view.collation)))
        return std::nullopt;
    KeyColumn column{position, in_view.without_domain(), equality_of(in_view.base_type), in_table,
                     part.equality};
    column.type.typmod = -1;
    column.in_table.collation = part.collation;
    if (are_integers) {
        column.table_equality = pg::call(get_opfamily_member, INTEGER_BTREE_FAM_OID, in_table.base_type,
                                         in_view.base_type, BTEqualStrategyNumber);
    }
    return column;
}

// Whether every changed row would be joined to every key. One way of several may be so, as for the row that a
// COALESCE falls back on.
bool is_untied(const std::vector<PlainJoin>& joins) {
    bool has_untied = false;
    for (const PlainJoin& join : joins) {
        const std::set<int> sources = relations_in(as<Node>(list_of(join.columns)));
        if (join.is_for_nulls || sources.empty()) continue;
        const std::set<int> tied = tied_to(join.changed, join.relations, join.conditions, join.columns);
        if (any_of(sources, [&](int relation) { return tied.count(relation) > 0; })) return false;
        has_untied = true;
    }
    return has_untied;
}

// An index serves in place of one that has only its first columns.
void add_index(std::vector<Strings>& indexes, const Strings& columns) {
    if (columns.empty()) return;
    for (Strings& known : indexes) {
        const auto [rest, known_rest] =
            std::mismatch(columns.begin(), columns.end(), known.begin(), known.end());
        if (rest == columns.end()) return;
        if (known_rest == known.end()) return void(known = columns);
    }
    indexes.push_back(columns);
}

// The table may round a number or a time, or cut spaces off a varchar. Then the key is a further column of
// the query, which does the same.
int position_as_stored(Query* query, const KeyColumn& column) {
    const pg::Field wanted = column.in_table.without_domain();
    auto* value = as<Node>(copy_of(as<TargetEntry>(list_nth(query->targetList, column.in_view))->expr));
    pg::Field given = field_like(value);
    pg::call(getBaseTypeAndTypmod, given.type, &given.typmod);
    if (wanted.typmod < 0 || wanted.typmod == given.typmod || wanted.type == BPCHAROID) return column.in_view;
    Node* stored = pg::call(coerce_to_target_type, nullptr, value, given.type, wanted.type, wanted.typmod,
                            COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
    pg::call(assign_expr_collations, nullptr, stored);
    add_column(query, stored);
    return list_length(query->targetList) - 1;
}

constexpr const char* kComputedKey = "the key is computed by an aggregate, a window or a subquery over it";

}  // namespace

ViewPlan::ViewPlan(const Target& target, Oid view)
    : query(pg::Query("SELECT * FROM " + pg::qualified_name(view)).tree()),
      always_full(why_unrepeatable(query)) {
    find_inputs(target);
    if (always_full.empty()) find_key(target, view);
    const std::vector<Scan> scans = always_full.empty() ? readable_scans(view) : std::vector<Scan>{};
    if (!always_full.empty()) {
        for (Input& input : inputs) input = {input.table, input.name, {}, Strategy::Full, always_full};
        return;
    }
    for (const Scan& scan : scans) scans_.push_back(follow(scan));
    keep_known_key_columns();
    for (Followed& scan : scans_) add_chains(scan);
    choose_narrowings();
}

void ViewPlan::find_inputs(const Target& target) {
    walk(query, [&](Node* node, int) {
        const auto* entry = IsA(node, RangeTblEntry) ? as<RangeTblEntry>(node) : nullptr;
        if (entry != nullptr && entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
            !any_of(inputs, [&](const Input& known) { return known.table == entry->relid; }))
            inputs.push_back(describe_input(entry->relid));
        return true;
    });
    if (is_remote(target.relation)) always_full = format("{} is on other servers", target.name);
    for (const Input& input : inputs) {
        if (is_remote(input.table)) always_full = format("{} is on other servers", input.name);
        if (pg::partition_root(input.table) == target.relation)
            always_full = "the view reads the table itself";
    }
}

void ViewPlan::find_key(const Target& target, Oid view) {
    pg::with_scratch([&] {
        const TableDesc table(target.relation, AccessShareLock), source(view, NoLock);
        const SourceColumns columns = match_source(target, table, source);
        require_supplied(table, source, columns, target.key, "key");
        for (const KeyPart& part : loadguard::find_key(table, target.key).value_or(Key{}).parts) {
            const int position = columns.of_target[part.column];
            const Column &in_view = source.columns[position], &in_table = table.columns[part.column];
            if (const auto column = key_column(position, in_view, in_table, part)) key.push_back(*column);
        }
    });
    for (KeyColumn& column : key) column.in_view = position_as_stored(query, column);
    if (key.empty()) always_full = "the key has another type or collation in the view than in the table";
}

std::vector<Scan> ViewPlan::readable_scans(Oid view) {
    const std::optional<std::vector<Scan>> scans = find_scans(query);
    if (!scans) always_full = "the view reads tables in too many places";
    for (const Scan& scan : scans.value_or(std::vector<Scan>{})) {
        readers[scan.table()] = scan.reader;
        // The lookups would show the view's functions rows that a barrier hides from them.
        const Oid outside = scan.is_behind_barrier ? pg::reader_of_view(view) : scan.reader;
        if (!can_read_whole(scan.reader, scan.table()) || !can_read_whole(outside, scan.table()))
            always_full =
                format("the view's owner may read only part of {}", pg::qualified_name(scan.table()));
    }
    return scans.value_or(std::vector<Scan>{});
}

ViewPlan::Followed ViewPlan::follow(const Scan& scan) {
    Input& input = input_of(scan.table());
    for (const AttrNumber column : scan.columns) {
        if (!contains(input.columns, column)) input.columns.push_back(column);
    }
    if (!scan.affects_all.empty()) return {scan, {}, scan.affects_all};

    Positions columns;
    for (const KeyColumn& column : key) columns.push_back(column.in_view);
    std::optional<std::vector<PlainJoin>> joins;
    // Folding constants can raise what the view itself would not reach.
    pg::attempt_on_data([&] { joins = plain_joins(influence_of(query, scan), columns); });
    if (!joins) return {scan, {}, "it reaches the key in too many ways"};
    const auto is_unknown = [](const PlainJoin& join) {
        return all_of(join.columns, [](Node* column) { return column == nullptr; });
    };
    return any_of(*joins, is_unknown) ? Followed{scan, {}, kComputedKey} : Followed{scan, *joins, ""};
}

void ViewPlan::keep_known_key_columns() {
    for (int i = count_of(key) - 1; i >= 0; i--) {
        const auto lacks_it = [&](const Followed& scan) {
            return any_of(scan.joins, [&](const PlainJoin& join) { return join.columns[i] == nullptr; });
        };
        if (!any_of(scans_, lacks_it)) continue;
        key.erase(key.begin() + i);
        for (Followed& scan : scans_) {
            for (PlainJoin& join : scan.joins) join.columns.erase(join.columns.begin() + i);
        }
    }
}

void ViewPlan::add_chains(Followed& scan) {
    if (scan.problem.empty() && key.empty()) scan.problem = kComputedKey;
    if (scan.problem.empty() && is_untied(scan.joins)) scan.problem = "no condition ties its rows to the key";
    Input& input = input_of(scan.scan.table());
    if (input.strategy != Strategy::Keys) return;
    if (!scan.problem.empty()) {
        input.strategy = Strategy::Full;
        input.reason = scan.problem;
        return;
    }
    for (const PlainJoin& join : scan.joins)
        add_if_new(input.to_keys,
                   chain_of(join.relations, join.conditions, join.changed, join.columns, join.absences));
}

// One for each join, which the planner then drives the rest of that join from.
void ViewPlan::choose_narrowings() {
    std::map<int, Narrowing> best;
    for (const Followed& candidate : scans_) {
        const std::optional<Narrowing> narrowing =
            candidate.scan.can_drive ? narrowing_for(candidate.scan) : std::nullopt;
        const auto rival = best.find(candidate.scan.join_group);
        if (narrowing &&
            (rival == best.end() || narrowing->cost(count_of(key)) < rival->second.cost(count_of(key))))
            best.insert_or_assign(candidate.scan.join_group, *narrowing);
    }
    for (const auto& [group, narrowing] : best) {
        const RangeTblEntry* entry = narrowing.scan.entry;
        if (!any_of(narrowings, [&](const Narrowing& chosen) { return chosen.scan.entry == entry; }))
            narrowings.push_back(narrowing);
    }
}

// The table is read once for all the uses of a WITH query, so its rows must serve them all.
std::optional<Narrowing> ViewPlan::narrowing_for(const Scan& scan) const {
    std::vector<PlainJoin> joins;
    for (const Followed& use : scans_) {
        if (use.scan.entry != scan.entry) continue;
        if (!use.problem.empty()) return std::nullopt;
        append(joins, use.joins);
    }
    return Narrowing::of(scan, joins, key);
}

Input& ViewPlan::input_of(Oid table) {
    return *std::find_if(inputs.begin(), inputs.end(),
                         [&](const Input& input) { return input.table == table; });
}

std::string ViewPlan::why_full() const {
    if (!always_full.empty()) return always_full;
    for (const Input& input : inputs) {
        if (input.strategy == Strategy::Full)
            return format("a change to {} can affect any key: {}", input.name, input.reason);
    }
    return "";
}

Strings ViewPlan::missing_indexes(const Input& input) const {
    std::vector<Chain> chains;
    for (const Input& changed : inputs)
        append(chains, changed.strategy == Strategy::Keys ? changed.to_keys : std::vector<Chain>{});
    for (const Narrowing& narrowing : narrowings) append(chains, narrowing.from_keys);
    // The planner reaches the tables that are not narrowed in much the same way.
    for (const Followed& scan : scans_) {
        const auto is_narrowed = [&](const Narrowing& narrowing) {
            return narrowing.scan.entry == scan.scan.entry;
        };
        const auto lookups = any_of(narrowings, is_narrowed) ? std::nullopt : narrowing_for(scan.scan);
        if (lookups) append(chains, lookups->from_keys);
    }
    std::vector<Strings> indexes;
    for (const Chain& chain : chains) {
        for (const Step& step : chain.steps) {
            const Relation& relation = chain.relation_of(step);
            if (relation.is_table() && relation.entry->relid == input.table)
                add_index(indexes, index_for(chain, step));
        }
    }
    return strings_of(indexes, [&](const Strings& columns) {
        return format("CREATE INDEX ON {} ({});", input.name, join(columns));
    });
}

void require_by_keys(const Target& target, const ViewPlan& plan) {
    if (target.on_full != "fail" || plan.why_full().empty()) return;
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                format("{} needs full loads, as {}", target.name, plan.why_full()))
        .with_hint("Change the view, or allow them with on_full => 'allow'.");
}

}  // namespace loadguard::derive
