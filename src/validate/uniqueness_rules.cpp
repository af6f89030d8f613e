// A change claims a value if it gives its row one that the row did not have. A claim loses to a stored row
// that holds the value, unless that row's own change gives it up; and rival claims all lose.
#include <set>

#include "table/pruning.hpp"
#include "validate/exclusion_rivals.hpp"
#include "validate/rules.hpp"

namespace loadguard {
namespace {

class UniquenessRules {
public:
    UniquenessRules(const RuleContext& context, const Uniqueness& constraint, int index,
                    Handovers& handovers);
    void add();

private:
    // The fields of a claim; the values and then the row's key follow.
    enum { kNumber, kTable, kTid, kValues };

    pg::Fields claim_fields() const;
    void find_claims(const pg::RowStore& touched);
    std::string holders_sql(uint32 null_parts, const std::string& in_partitions) const;
    std::string partitions_of_claims(std::vector<pg::Param>& parameters);
    void find_holders(pg::RowStore& holders);
    void add_holder_rules(const pg::RowStore& holders);
    void add_unique_rivals();
    void add_exclusion_rivals();
    void add_rival(int64 number, const std::string& value, const std::string& rival_key);

    std::string describe_value(pg::Row claim) const;
    std::string describe_key(pg::Row key) const;
    pg::Row key_of(pg::Row claim) const { return claim.from(kValues + part_count_); }

    const RuleContext& context_;
    const TableDesc& desc_;
    const Uniqueness& constraint_;
    int index_;
    Handovers& handovers_;
    int part_count_;
    Positions key_;
    pg::Fields value_fields_, key_fields_;
    pg::RowStore claims_;
    // Each combination of NULL parts among the claims needs a query of its own to use the index.
    std::set<uint32> null_patterns_;
    // By change: those that alter the constraint's columns, and those that keep their value all the same.
    pg::PagedBits touched_, keepers_;
};

pg::Fields values_of(const Uniqueness& constraint) {
    pg::Fields fields;
    for (const Uniqueness::Part& part : constraint.parts) fields.push_back(part.value);
    return fields;
}

pg::Fields numbered_fields(const TableDesc& desc, const Positions& columns) {
    pg::Fields fields;
    for (const int column : columns) {
        fields.push_back(desc.columns[column]);
        fields.back().name = format("k{}", fields.size());
    }
    return fields;
}

UniquenessRules::UniquenessRules(const RuleContext& context, const Uniqueness& constraint, int index,
                                 Handovers& handovers)
    : context_(context),
      desc_(context.job.desc),
      constraint_(constraint),
      index_(index),
      handovers_(handovers),
      part_count_(count_of(constraint.parts)),
      key_(context.table.key().columns()),
      value_fields_(values_of(constraint)),
      key_fields_(numbered_fields(desc_, key_)),
      claims_(claim_fields()) {}

pg::Fields UniquenessRules::claim_fields() const {
    pg::Fields fields = {{"number", INT8OID}, {"stored_table", OIDOID}, {"stored_tid", TIDOID}};
    append(fields, value_fields_);
    append(fields, key_fields_);
    return fields;
}

void UniquenessRules::add() {
    Positions needed = constraint_.columns;
    append(needed, key_);
    const Positions inputs = context_.checker.with_inputs(constraint_.columns);
    const bool is_of_one_partition =
        context_.by_partition != nullptr && pg::relation_kind(constraint_.table) == RELKIND_RELATION;
    const auto touched = context_.changes.collect(needed, [&](ChangeCallback add) {
        const auto note = [&](const Change& change) {
            if (!context_.sets(change, inputs)) return;
            touched_.set(change.number);
            add(change);
        };
        is_of_one_partition ? context_.by_partition->for_each(constraint_.table, note)
                            : context_.changes.for_each_live(note);
    });
    if (!touched->empty()) find_claims(*touched);
    touched->clear();

    if (!claims_.empty() && context_.table.known_blocks() > 0) {
        pg::RowStore holders(
            {{"number", INT8OID}, {"stored_table", OIDOID}, {"stored_tid", TIDOID}, {"detail", TEXTOID}});
        find_holders(holders);
        if (!holders.empty()) add_holder_rules(holders);
        holders.clear();
    }
    if (claims_.size() > 1) constraint_.is_exclusion ? add_exclusion_rivals() : add_unique_rivals();
    claims_.clear();
}

void UniquenessRules::find_claims(const pg::RowStore& touched) {
    const Strings values =
        strings_of(constraint_.parts, [](const Uniqueness::Part& part) { return part.sql; });
    const std::string sql = format("SELECT _lg_number, _lg_table, _lg_tid, {}, {} FROM touched WHERE {}",
                                   join(values), desc_.column_list(key_), constraint_.predicate);
    pg::Query(sql).with("touched", touched).for_each([&](pg::Row claim) {
        uint32 null_parts = 0;
        for (int part = 0; part < part_count_; part++)
            null_parts |= claim.nulls[kValues + part] ? 1U << part : 0;
        if (null_parts != 0 && !constraint_.nulls_clash) return;
        null_patterns_.insert(null_parts);
        claims_.add(claim);
    });
}

std::string UniquenessRules::holders_sql(uint32 null_parts, const std::string& in_partitions) const {
    Strings clashes, pattern, stored_values;
    for (int i = 0; i < part_count_; i++) {
        const Uniqueness::Part& part = constraint_.parts[i];
        const std::string claimed = "_lg_claim." + part.value.name;
        const bool is_null = (null_parts >> i & 1) != 0;
        pattern.push_back(format("num_nulls({}) = {}", claimed, is_null ? 1 : 0));
        clashes.push_back(is_null ? part.sql + " IS NOT DISTINCT FROM NULL"
                                  : pg::operator_sql(part.sql, part.value.type, part.clash_operator, claimed,
                                                     part.value.type) +
                                        pg::collate_sql(part.value.collation));
        stored_values.push_back(part.sql);
    }
    // A range may overlap its own old self without being the same.
    const std::string same =
        constraint_.is_exclusion
            ? format("loadguard.checksum(ROW({})) = loadguard.checksum(ROW({}))", join(stored_values),
                     join(numbered_values("_lg_claim.", part_count_)))
            : "true";
    return format(
        "SELECT _lg_claim.*, h.* FROM claims _lg_claim,"
        " LATERAL (SELECT tableoid, ctid, {}, {} FROM {} WHERE {} AND {} AND {} OFFSET 0) h WHERE {}",
        same, desc_.column_list(key_), only_sql(desc_.id), constraint_.predicate, in_partitions,
        join(clashes, " AND "), join(pattern, " AND "));
}

// A constraint on the whole table includes its partition key. One on a partition has its bounds as predicate.
std::string UniquenessRules::partitions_of_claims(std::vector<pg::Param>& parameters) {
    if (constraint_.table != desc_.id) return "true";
    const auto field_of = [&](int column) {
        return kValues + part_count_ +
               static_cast<int>(std::find(key_.begin(), key_.end(), column) - key_.begin());
    };
    return pruning_sql(desc_, context_.table.key(), "", claims_, field_of, parameters);
}

void UniquenessRules::find_holders(pg::RowStore& holders) {
    enum { kHolderTable, kHolderTid, kSameValue, kHolderKey };
    const auto note = [&](pg::Row claim) {
        const pg::Row holder = claim.from(claims_.description()->natts);
        ItemPointerData holder_tid = holder.as_tid(kHolderTid);
        ItemPointerData own_tid = claim.nulls[kTid] ? ItemPointerData{} : claim.as_tid(kTid);
        if (claim.as_oid(kTable) == holder.as_oid(kHolderTable) && ItemPointerEquals(&own_tid, &holder_tid)) {
            if (holder.as_bool(kSameValue)) keepers_.set(claim.as_int64(kNumber));
            return;
        }
        const std::string detail =
            format("{} is held by key {}", describe_value(claim), describe_key(holder.from(kHolderKey)));
        holders.add({claim.values[kNumber], holder.values[kHolderTable], holder.values[kHolderTid],
                     pg::text_datum(detail)});
    };
    std::vector<pg::Param> parameters;
    const std::string in_partitions = partitions_of_claims(parameters);
    for (const uint32 null_parts : null_patterns_) {
        pg::Query(holders_sql(null_parts, in_partitions), parameters)
            .with("claims", claims_)
            .under(context_.job.snapshot)
            .planned(pg::Planning::ByIndex)
            .for_each(note);
    }
}

void UniquenessRules::add_holder_rules(const pg::RowStore& holders) {
    const ChangeSet& changes = context_.changes;
    const Target& target = context_.job.target;
    const auto gives_up = [&](int64 holder) {
        if (holder == kNoChange || !changes.is_live(holder)) return false;
        if (changes.operation(holder) == Operation::Delete)
            return target.reuse_deleted_values || target.has_envelopes() || changes.makes_way(holder);
        return touched_.test(holder) && !keepers_.test(holder);
    };
    pg::Query(
        "SELECT h.number, c._lg_number, h.detail FROM holders h"
        " LEFT JOIN changes c ON c._lg_table = h.stored_table AND c._lg_tid = h.stored_tid")
        .with("holders", holders)
        .with("changes", changes.rows())
        .for_each([&](pg::Row row) {
            const int64 taker = row.as_int64(0);
            const int64 holder = row.optional_int64(1).value_or(kNoChange);
            const int64 giver = gives_up(holder) ? holder : kNoChange;
            const bool is_being_deleted =
                giver == kNoChange && holder != kNoChange && changes.operation(holder) == Operation::Delete;
            const char* advice =
                is_being_deleted
                    ? ", which this load would delete: it is free at once only with reuse_deleted_values"
                    : "";
            context_.rounds.add({taker, {giver, kNoChange}}, {Reason::Uniqueness, row.as_text(2) + advice});
            // Deletes go first and inserts last anyway.
            if (giver != kNoChange && !constraint_.deferrable &&
                changes.operation(giver) == Operation::Update &&
                changes.operation(taker) == Operation::Update) {
                handovers_.add(taker, giver, index_);
            }
        });
}

void UniquenessRules::add_unique_rivals() {
    pg::SortKeys keys;
    for (const Uniqueness::Part& part : constraint_.parts) {
        keys.push_back({kValues + count_of(keys), part.less_than,
                        pg::equality_collation(part.value.collation, part.value.type)});
    }
    // Then by number, so that which rival a reject names does not depend on the other rows.
    const pg::SortKey by_number = pg::default_order(kNumber, {"number", INT8OID});
    pg::RowSorter sorter(claims_.description(), joined(keys, {by_number}), pg::MemoryUse::Sort);
    claims_.for_each([&](pg::Row claim) {
        if (!keepers_.test(claim.as_int64(kNumber))) sorter.add(claim);
    });

    const pg::RowOrder order(keys);
    pg::KeptRow first(claims_.description());
    int64 alike = 0;
    sorter.drain([&](pg::Row claim) {
        if (alike == 0 || order.compare(claim, first.row()) != 0) {
            first.keep(claim);
            alike = 1;
            return;
        }
        if (alike++ == 1)
            add_rival(first.row().as_int64(kNumber), describe_value(first.row()),
                      describe_key(key_of(claim)));
        add_rival(claim.as_int64(kNumber), describe_value(claim), describe_key(key_of(first.row())));
    });
}

void UniquenessRules::add_exclusion_rivals() {
    pg::RowStore newcomers(claims_.description());
    claims_.for_each([&](pg::Row claim) {
        if (!keepers_.test(claim.as_int64(kNumber))) newcomers.add(claim);
    });
    if (newcomers.size() < 2) return;
    pg::RowStore pairs({{"loser", INT8OID}, {"rival", INT8OID}});
    find_exclusion_rivals(constraint_, newcomers, [&](int64 loser, int64 rival) {
        pairs.add({Int64GetDatum(loser), Int64GetDatum(rival)});
    });
    pg::Query(
        "SELECT a.*, b.* FROM pairs JOIN claims a ON a.number = loser JOIN claims b ON b.number = rival")
        .with("pairs", pairs)
        .with("claims", newcomers)
        .for_each([&](pg::Row loser) {
            const pg::Row rival = loser.from(claims_.description()->natts);
            add_rival(loser.as_int64(kNumber), describe_value(loser), describe_key(key_of(rival)));
        });
    newcomers.clear();
}

void UniquenessRules::add_rival(int64 number, const std::string& value, const std::string& rival_key) {
    context_.rounds.add({number},
                        {Reason::Uniqueness, format("{} is also wanted by key {}", value, rival_key)});
}

std::string UniquenessRules::describe_value(pg::Row claim) const {
    const Strings names = strings_of(constraint_.parts, [](const Uniqueness::Part& part) {
        return part.sql.substr(1, part.sql.size() - 2);
    });
    return format("{} \"{}\": {}", constraint_.is_exclusion ? "exclusion constraint" : "unique index",
                  constraint_.name, describe_fields(names, value_fields_, claim.from(kValues)));
}

std::string UniquenessRules::describe_key(pg::Row key) const {
    return describe_fields(desc_.names(key_), key_fields_, key);
}

}  // namespace

void add_uniqueness_rules(const RuleContext& context, const Uniqueness& constraint, int index,
                          Handovers& handovers) {
    UniquenessRules(context, constraint, index, handovers).add();
}

}  // namespace loadguard
