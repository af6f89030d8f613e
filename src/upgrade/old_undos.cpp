#include "upgrade/old_undos.hpp"

#include <numeric>

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "resolve/version_order.hpp"
#include "source/feed.hpp"
#include "store/open_rejects.hpp"
#include "store/version_queries.hpp"

namespace loadguard {
namespace {

class Reopenings {
public:
    Reopenings(const Target& target, const TableDesc& desc, const OldLog& log);
    void note();

private:
    pg::Fields key_and_order_fields(const pg::Fields& own) const;
    std::string key_and_order_sql(Artefact artefact) const;
    void mark(const std::string& condition, const pg::Param& value, int64 closed_by, int64 opened_by) const;
    void mark_closed_by(int64 root, int64 last_undo);
    Strings rejects_of_keys_brought(int64 root, int64 first_undo);

    const Target& target_;
    const TableDesc& desc_;
    const OldLog& log_;
    Positions order_;
    pg::RowStore open_;
};

Reopenings::Reopenings(const Target& target, const TableDesc& desc, const OldLog& log)
    : target_(target),
      desc_(desc),
      log_(log),
      order_(named_in_order_by(target, desc)),
      open_(key_and_order_fields({{"identity", UUIDOID}, {"arrived_at", INT8OID}})) {}

pg::Fields Reopenings::key_and_order_fields(const pg::Fields& own) const {
    pg::Fields fields = joined(own, {{"key", UUIDOID}});
    for (const int column : order_) {
        fields.push_back(desc_.columns[column].without_domain());
        fields.back().name = format("order{}", column);
    }
    return fields;
}

std::string Reopenings::key_and_order_sql(Artefact artefact) const {
    const auto value = [&](int column) {
        return format("{}::{}", artefact_column_list(artefact, desc_, {column}),
                      pg::type_sql(desc_.columns[column].base_type, -1));
    };
    const std::string key =
        format("loadguard.checksum(ROW({}))", join(strings_of(desc_.positions_of(target_.key), value)));
    return join(joined({key}, strings_of(order_, value)));
}

// The value is $1 in the condition. Several undos can have opened one row.
void Reopenings::mark(const std::string& condition, const pg::Param& value, int64 closed_by,
                      int64 opened_by) const {
    pg::Query update(
        format("UPDATE ONLY {} t SET _lg_event = jsonb_set(jsonb_set(_lg_event, ARRAY['closed_by'],"
               " coalesce(_lg_event -> 'closed_by', '[]') || $2::jsonb), ARRAY['opened_by'],"
               " coalesce(_lg_event -> 'opened_by', '[]') || $3::jsonb)"
               " WHERE resolved_by_load_id IS NULL AND {}",
               target_.artefact_name(Artefact::Reject), condition),
        {value, std::to_string(closed_by), std::to_string(opened_by)});
    as_owner_of(target_.relation, [&] { update.run(); });
}

// The identities of those that arrived before the load, and are no newer than an event that it had for their
// key: a version, which its undo ended, a delete, or another reject.
Strings Reopenings::rejects_of_keys_brought(int64 root, int64 first_undo) {
    pg::RowStore changed(key_and_order_fields({}));
    const auto read = [&](Artefact artefact, const char* load_column, int64 load_id) {
        if (target_.artefact(artefact) == InvalidOid) return;
        pg::Query events(format("SELECT {} FROM ONLY {} WHERE {} = $1", key_and_order_sql(artefact),
                                target_.artefact_name(artefact), load_column),
                         {load_id});
        as_owner_of(target_.relation, [&] { events.into(changed); });
    };
    read(Artefact::History, "ended_by_load_id", first_undo);
    read(Artefact::Tombstone, "load_id", root);
    read(Artefact::Reject, "load_id", root);

    // Both rows of the join have their order_by values at this place.
    constexpr int kFirstOrder = 3;
    Positions order(order_.size());
    std::iota(order.begin(), order.end(), kFirstOrder);
    VersionOrder version_order(target_, pg::fields_of(open_.description()), order);
    Strings identities;
    pg::Query pairs(
        "SELECT r.*, NULL::int, NULL::int, c.* FROM open r JOIN changed c USING (key) WHERE arrived_at < $1",
        {int64{log_.find(root)->stamped_at}});
    pairs.with("open", open_).with("changed", changed).for_each([&](pg::Row reject) {
        const pg::Row version = reject.from(kFirstOrder + count_of(order_));
        if (version_order.compare(reject, version).value_or(0) <= 0)
            identities.push_back(pg::value_text(reject.values[0], UUIDOID));
    });
    changed.clear();
    return identities;
}

void Reopenings::mark_closed_by(int64 root, int64 last_undo) {
    const OldLog::Load* load = log_.find(root);
    if (load == nullptr) return;
    if (load->read_whole_extract && target_.scope_columns.empty())
        return mark("(_lg_event ->> 'arrived_at')::bigint < $1", int64{load->stamped_at}, root, last_undo);
    const Strings identities = rejects_of_keys_brought(root, log_.undos_of_chain(root).front());
    if (identities.empty()) return;
    // In a subquery, as Citus allows no checksum in an UPDATE's own condition.
    mark(format("_lg_number IN (SELECT _lg_number FROM ONLY {} t WHERE {} = ANY ($1::uuid[]))",
                target_.artefact_name(Artefact::Reject), reject_identity_sql(target_)),
         identities, root, last_undo);
}

void Reopenings::note() {
    pg::Query open(
        format("SELECT {}, (_lg_event ->> 'arrived_at')::bigint, {} FROM ONLY {} t"
               " WHERE resolved_by_load_id IS NULL",
               reject_identity_sql(target_), key_and_order_sql(Artefact::Reject),
               target_.artefact_name(Artefact::Reject)));
    as_owner_of(target_.relation, [&] { open.into(open_); });
    if (open_.empty()) return;
    for (const auto& [root, undos] : log_.chains()) {
        const int64 last = undos.back();
        // While a load is undone, the rejects that it closed are open. Once it is applied again, its own are.
        log_.is_undone(root) ? mark_closed_by(root, last)
                             : mark("load_id = $1", root, *log_.find(last)->undoes, last);
    }
}

}  // namespace

void note_reopened_rejects(const Target& target, const TableDesc& desc, const OldLog& log) {
    if (!log.chains().empty() && target.artefact(Artefact::Reject) != InvalidOid)
        Reopenings(target, desc, log).note();
}

// It went back to where the load that it undid had begun, unless it was further back already. Then the
// watermark logged here is not the present one, and so is not moved.
void note_progress_of_undos(const Target& target) {
    pg::catalog(
        "UPDATE loadguard.loads u SET bookmark_after = least(u.bookmark_before, l.bookmark_before),"
        " watermark_after = l.watermark_before FROM loadguard.loads l"
        " WHERE u.target_id = $1 AND u.action = 'undo' AND u.status = 'succeeded' AND l.load_id = "
        "u.of_load_id",
        {target.id});
}

}  // namespace loadguard
