#include "commands/row_events.hpp"

#include "commands/match.hpp"
#include "commands/transitions.hpp"
#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace loadguard {
namespace {

// Each part of the query gives events as RowEvents::fields().
class EventQuery {
public:
    EventQuery(const Target& target, const std::string& key)
        : target_(target),
          desc_(target.relation, NoLock),
          key_(target, desc_, key, "key"),
          columns_(data_columns(target, desc_, all_columns(desc_))) {}

    void read(Snapshot snapshot, pg::RowStore& rows) const;

private:
    std::string has_key(const char* alias) const;
    std::string events(const Transitions& transitions, const std::string& instant, const char* load) const;
    std::string keyed_events() const;
    std::string psa_events() const;
    std::string reject_events() const;

    const Target& target_;
    TableDesc desc_;
    Match key_;
    Positions columns_;
};

// By the rules of the key's unique index, which need not be those of its columns.
std::string EventQuery::has_key(const char* alias) const {
    const std::optional<Key> key =
        target_.is_psa ? Key{InvalidOid, key_parts(PsaDesc(target_, desc_))} : find_key(desc_, target_.key);
    if (!key) return key_.condition(alias);
    const Positions& given = key_.columns();
    const Strings tests = strings_of(key->parts, [&](const KeyPart& part) {
        const Column& column = desc_.columns[part.column];
        const auto parameter = std::find(given.begin(), given.end(), part.column) - given.begin() + 1;
        return pg::operator_sql(format("{}.{}", alias, pg::quote_name(column.name)), column.type,
                                part.equality, format("${}", parameter), column.base_type) +
               pg::collate_sql(part.collation);
    });
    return join(tests, " AND ");
}

std::string EventQuery::events(const Transitions& transitions, const std::string& instant,
                               const char* load) const {
    return select_changes_sql(
        desc_, transitions,
        {instant, transitions.operation, load, "NULL::text", "NULL::text", transitions.order});
}

std::string EventQuery::keyed_events() const {
    const std::string ended =
        format("(SELECT * FROM {} h WHERE {} OFFSET 0)", history_rows_sql(target_, desc_), has_key("h"));
    const std::string versions =
        format("(SELECT {} FROM {} h UNION ALL SELECT * FROM {} t WHERE {})",
               desc_.column_list(all_columns(desc_)), ended, target_rows_sql(desc_, {}), has_key("t"));
    const Transitions writes{kBeganBySql,
                             format("{} n LEFT JOIN {} o ON o.row_deleted_at = n.row_updated_at"
                                    " AND o._lg_ended_by = 'update' WHERE true",
                                    versions, ended),
                             "n", columns_};
    const Transitions deletes{
        "'delete'::text",
        format("{} o {} WHERE o._lg_ended_by = 'delete'", ended, missing_row_sql(desc_, "n")), "o", columns_};
    return format("{} UNION ALL {}", events(writes, "n.row_updated_at", "n.row_load_id"),
                  events(deletes, "o.row_deleted_at", "o._lg_ended_load"));
}

std::string EventQuery::psa_events() const {
    const PsaDesc psa(target_, desc_);
    const std::string records =
        format("SELECT * FROM {} t WHERE {}", target_rows_sql(desc_, {"true AS _lg_wanted"}), has_key("t"));
    return events(psa_transitions(psa, records, columns_), inscribed_at_sql(target_, psa, "n"),
                  "n.row_load_id");
}

std::string EventQuery::reject_events() const {
    return format("SELECT NULL, 'reject', _lg_load, _lg_reason, _lg_detail, 0, NULL FROM {} r WHERE {}",
                  artefact_rows_sql(target_, desc_, Artefact::Reject,
                                    {"load_id AS _lg_load", "reject_reason::text AS _lg_reason",
                                     "reject_detail::text AS _lg_detail"}),
                  has_key("r"));
}

void EventQuery::read(Snapshot snapshot, pg::RowStore& rows) const {
    if (!key_.is_key()) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("key must name exactly the key columns of {}", desc_.name))
            .with_hint(format("They are: {}.", join(target_.key)));
    }
    pg::Query query(
        format("SELECT instant, operation, load_id::bigint, reason, detail, place::bigint, changes"
               " FROM ({} UNION ALL {}) e (instant, operation, load_id, reason, detail, place, changes)",
               target_.is_psa ? psa_events() : keyed_events(), reject_events()),
        key_.params());
    read_changes(desc_, query.under(snapshot), rows);
}

}  // namespace

pg::Fields RowEvents::fields() {
    const auto text = [](const char* name) { return pg::Field{name, TEXTOID, -1, DEFAULT_COLLATION_OID}; };
    return {{"instant", TIMESTAMPTZOID},
            text("operation"),
            {"load_id", INT8OID},
            text("reason"),
            text("detail"),
            {"place", INT8OID},
            {"changes", JSONBOID}};
}

void RowEvents::read(const Target& target, CatalogAccess&, Snapshot snapshot, pg::RowStore& rows) const {
    EventQuery(target, key).read(snapshot, rows);
}

}  // namespace loadguard
