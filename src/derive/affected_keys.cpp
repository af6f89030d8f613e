#include "derive/affected_keys.hpp"

#include "catalog/artefacts.hpp"
#include "derive/distinct_rows.hpp"
#include "pg/names.hpp"
#include "pg/paged_array.hpp"
#include "store/version_queries.hpp"
#include "table/blocks.hpp"

extern "C" {
#include "access/sysattr.h"
}

namespace loadguard::derive {
namespace {

// Below this, no lookup is worth giving up.
constexpr int64 kFewRows = 100000;

template <typename F>
pg::Fields fields_of_key(const ViewPlan& plan, const F& field_of) {
    pg::Fields fields;
    for (const KeyColumn& column : plan.key) fields.push_back(field_of(column));
    return fields;
}

// The first columns of a store that stands for that relation.
Nodes first_columns(int relation, const pg::Fields& fields) {
    Nodes columns;
    for (const pg::Field& field : fields)
        columns.push_back(make_var(relation, static_cast<AttrNumber>(columns.size() + 1), field));
    return columns;
}

std::string history_purged(const std::string& table) {
    return format("the history of {} has been purged", table);
}

}  // namespace

AffectedKeys::AffectedKeys(const Job& job, const ViewPlan& plan, const Survey& survey)
    : job_(job),
      plan_(plan),
      survey_(survey),
      runner_(job.snapshot, plan.readers),
      table_key_(
          fields_of_key(plan, [](const KeyColumn& column) { return column.in_table.without_domain(); })),
      keys_(fields_of_key(plan, [](const KeyColumn& column) { return column.type; })),
      own_keys_(table_key_),
      rejects_(joined(table_key_, Subset::reject_fields())) {}

std::string AffectedKeys::fill(Subset& subset) {
    for (const auto read :
         {&AffectedKeys::read_changed_rows, &AffectedKeys::read_other_loads, &AffectedKeys::read_rejects}) {
        std::string reason = (this->*read)();
        if (!reason.empty()) return reason;
    }
    // With no column of the key to go by, anything at all affects everything.
    if (plan_.key.empty()) return own_keys_.empty() && rejects_.empty() ? "" : plan_.why_full();
    find_keys();
    if (keys_.empty()) return "";
    const int64 table_rows = survey_.rows_of(job_.desc.id);
    constexpr const char* kManyKeys = "over a tenth of the keys are affected";
    // A view that keeps few rows of large inputs has many more keys to ask about than rows.
    if (is_large_share(keys_.size(), std::max(table_rows, survey_.rows_of_inputs() / 10))) return kManyKeys;
    find_stored_rows(subset);
    if (is_large_share(subset.stored.size(), table_rows)) return kManyKeys;
    find_rejects(subset);
    evaluate_view(subset);
    return "";
}

std::string AffectedKeys::read_changed_rows() {
    for (const Input& input : plan_.inputs) {
        if (!input.is_tracked() || survey_.loads.at(input.table).changes() == 0) continue;
        ChangedRows& rows =
            changed_rows_.try_emplace(input.table, fields_of_columns(input.table, input.columns))
                .first->second;
        if (!find_changed_rows(*input.target, survey_.loads.at(input.table), input.columns, job_.snapshot,
                               rows))
            return history_purged(input.name);
        if (rows.all.empty()) continue;
        if (input.strategy == Strategy::Full)
            return format("{} has changed, and {}", input.name, input.reason);
        runner_.add_versions(input.table, {&rows.all, input.columns}, {&rows.old, input.columns});
    }
    return "";
}

// An undo, a retry or a load from elsewhere has left rows that the view may not have.
std::string AffectedKeys::read_other_loads() {
    const Loads& loads = survey_.loads.at(job_.desc.id);
    if (loads.changes() == 0) return "";
    std::vector<AttrNumber> columns;
    for (const KeyColumn& column : plan_.key) columns.push_back(column.in_table.number);
    // With this, no update is without effect.
    columns.push_back(job_.desc.columns[job_.desc.position_of(kRowLoadId)].number);
    ChangedRows rows(fields_of_columns(job_.desc.id, columns));
    if (!find_changed_rows(job_.target, loads, columns, job_.snapshot, rows))
        return history_purged(job_.desc.name);
    rows.all.for_each([&](pg::Row row) { own_keys_.add(row); });
    return "";
}

// A reject that the view's rows alone explain stays open until its key is affected. The others are tried at
// every load, as another row, a type, a function or the clock may have changed. So are those that other loads
// have raised or closed.
std::string AffectedKeys::read_rejects() {
    enum { kIsOpen, kIsTried, kHidesKey, kKey };
    const Loads& others = survey_.loads.at(job_.desc.id);
    if (!others.ids.empty() &&
        pg::catalog("SELECT FROM loadguard.loads WHERE load_id = ANY ($1::bigint[]) AND is_purged",
                    {others.ids}) > 0)
        return history_purged(job_.desc.name);
    const std::string rows_sql =
        artefact_rows_sql(job_.target, job_.desc, Artefact::Reject,
                          {"load_id AS _lg_load", "_lg_number", "reject_reason AS _lg_reason",
                           "resolved_by_load_id AS _lg_closer"});
    if (has_no_pages(job_.target.artefact(Artefact::Reject))) return "";
    const Strings values =
        strings_of(table_key_, [](const pg::Field& field) { return pg::quote_name(field.name) + ", "; });
    const std::string lacks_key =
        format("num_nulls({}) > 0", job_.desc.column_list(job_.desc.positions_of(job_.target.key)));
    pg::Query query(
        format("SELECT _lg_closer IS NULL,"
               " cardinality($1::bigint[]) > 0 OR NOT (_lg_reason = 'duplicate_key' OR _lg_reason = "
               "'existence' AND {}),"
               " _lg_reason = 'conversion' AND {}, {}_lg_load::bigint, _lg_number::bigint FROM {} t"
               " WHERE _lg_closer IS NULL OR _lg_closer = ANY ($1::bigint[])"
               " OR (_lg_load = $2 AND _lg_reason = 'conversion')",
               lacks_key, lacks_key, join(values, ""), rows_sql),
        {others.ids, job_.previous.load_id});
    bool hides_key = false;
    pg::as_role(job_.desc.owner, [&] {
        query.under(job_.snapshot).for_each([&](pg::Row row) {
            if (row.as_bool(kIsOpen)) rejects_.add(row.from(kKey));
            if (row.as_bool(kIsTried)) own_keys_.add(row.from(kKey));
            hides_key = hides_key || row.as_bool(kHidesKey);
        });
    });
    return hides_key ? "the key of a rejected row did not convert" : "";
}

void AffectedKeys::find_keys() {
    DistinctRows keys(keys_.description());
    const auto add = [&](pg::Row key) { keys.add(key); };
    runner_.limit_to(std::max(kFewRows, 2 * survey_.rows_of_inputs()));
    for (const Input& input : plan_.inputs) {
        const auto changed = changed_rows_.find(input.table);
        if (changed == changed_rows_.end() || changed->second.all.empty()) continue;
        for (const Chain& chain : input.to_keys)
            runner_.run(chain, {{chain.steps.front().relation, {&changed->second.all, input.columns}}}, add);
    }
    runner_.limit_to(PG_INT64_MAX);
    if (!own_keys_.empty()) {
        Nodes columns = first_columns(1, table_key_);
        for (size_t i = 0; i < columns.size(); i++) columns[i] = cast_to(columns[i], plan_.key[i].type.type);
        runner_.run({{{}}, {{1, {}}}, columns}, {{1, {&own_keys_}}}, add);
    }
    keys.drain_into(keys_);
}

void AffectedKeys::for_each_match(Relation relation, const StoredRows& rows, const Nodes& key,
                                  bool is_of_table, const Nodes& outputs, pg::RowCallback visit) {
    const Nodes affected = first_columns(1, pg::fields_of(keys_.description()));
    Step step{2, {}};
    for (size_t i = 0; i < key.size(); i++) {
        const KeyColumn& column = plan_.key[i];
        step.conditions.push_back(is_same(key[i], affected[i],
                                          is_of_table ? column.table_equality : column.equality,
                                          field_like(key[i]).collation));
    }
    std::map<int, StoredRows> stores = {{1, {&keys_}}};
    if (rows.rows != nullptr) stores[2] = rows;
    runner_.run({{{}, relation}, {{1, {}}, step}, outputs}, stores, visit);
}

void AffectedKeys::find_stored_rows(Subset& subset) {
    auto* table = make_node<RangeTblEntry>(T_RangeTblEntry);
    table->relid = job_.desc.id;
    table->inh = true;
    Nodes key;
    for (const KeyColumn& column : plan_.key)
        key.push_back(make_var(2, column.in_table.number, column.in_table));
    const Nodes address = {make_var(2, TableOidAttributeNumber, {"", OIDOID}),
                           make_var(2, SelfItemPointerAttributeNumber, {"", TIDOID})};
    // Keys that are equal need not be alike.
    DistinctRows stored(subset.stored.description());
    for_each_match({table}, {}, key, true, address, [&](pg::Row row) { stored.add(row); });
    stored.drain_into(subset.stored);
}

void AffectedKeys::find_rejects(Subset& subset) {
    if (rejects_.empty()) return;
    const Nodes columns = first_columns(2, pg::fields_of(rejects_.description()));
    const auto end_of_key = columns.begin() + count_of(table_key_);
    DistinctRows found(subset.rejects.description());
    for_each_match({}, {&rejects_}, {columns.begin(), end_of_key}, true, {end_of_key, columns.end()},
                   [&](pg::Row row) { found.add(row); });
    found.drain_into(subset.rejects);
    subset.other_rejects = rejects_.size() - subset.rejects.size();
}

// A table of which the keys need a large part is read as it is.
void AffectedKeys::narrow(const Narrowing& narrowing, pg::Query& query) {
    pg::RowStore& rows = narrowed_.emplace_back(fields_like(narrowing.from_keys.front().outputs));
    ChainRunner current_rows(job_.snapshot, plan_.readers);
    current_rows.limit_to(std::max(kFewRows, survey_.rows_of_inputs() / 10));
    const auto find_rows = [&] {
        DistinctRows found(rows.description());
        for (const Chain& chain : narrowing.from_keys)
            current_rows.run(chain, {{chain.steps.front().relation, {&keys_}}},
                             [&](pg::Row row) { found.add(row); });
        found.drain_into(rows);
    };
    if (pg::attempt_on_data([&] { pg::with_scratch(find_rows); })) return;
    const char* name = pg::call(pstrdup, format("narrowed{}", narrowed_.size()).c_str());
    narrowing.apply(name, rows);
    query.with(name, rows);
}

// What the narrowed view gives for other keys may be wrong, and is dropped.
void AffectedKeys::evaluate_view(Subset& subset) {
    pg::Query view(plan_.query);
    for (const Narrowing& narrowing : plan_.narrowings) narrow(narrowing, view);

    const pg::Fields columns = job_.source->fields();
    pg::Fields fields = fields_of_key(plan_, [](const KeyColumn& column) { return column.type; });
    fields.push_back({"number", INT8OID});
    pg::RowStore all(columns), their_keys(fields);
    const pg::Row key = pg::Row::allocate(count_of(fields));
    view.under(job_.snapshot).planned(pg::Planning::Source).for_each([&](pg::Row row) {
        for (int i = 0; i < count_of(plan_.key); i++) key.take(i, row, plan_.key[i].in_view);
        key.set_int64(count_of(plan_.key), all.size());
        their_keys.add(key);
        all.add(row);
    });

    pg::PagedBits is_affected;
    Nodes stored = first_columns(2, fields);
    Node* number = stored.back();
    stored.pop_back();
    for_each_match({}, {&their_keys}, stored, false, {number},
                   [&](pg::Row row) { is_affected.set(row.as_int64(0)); });
    int64 position = 0;
    all.for_each([&](pg::Row row) {
        if (is_affected.test(position++)) subset.rows.add(row);
    });
}

}  // namespace loadguard::derive
