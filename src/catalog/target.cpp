#include "catalog/target.hpp"

#include <unordered_map>

#include "catalog/checks.hpp"
#include "catalog/lost_rows.hpp"
#include "catalog/option_log.hpp"
#include "catalog/row_lookup.hpp"
#include "catalog/state.hpp"
#include "pg/lock_kind.hpp"
#include "pg/names.hpp"
#include "upgrade/old_catalog.hpp"

extern "C" {
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/rls.h"
}

namespace loadguard {
namespace {

class RegistryRow {
public:
    RegistryRow(TupleDesc description, pg::Row row) : description_(description), row_(row) {}

    std::string text(const char* name) const { return row_.as_text(at(name)); }
    bool flag(const char* name) const { return row_.as_bool(at(name)); }
    int64 integer(const char* name) const { return row_.as_int64(at(name)); }
    double number(const char* name) const { return DatumGetFloat8(row_.values[at(name)]); }
    Oid relation(const char* name) const { return row_.as_oid(at(name)); }
    std::string json(const char* name) const {
        return row_.nulls[at(name)] ? "" : pg::value_text(row_.values[at(name)], JSONBOID);
    }
    Strings list(const char* name) const {
        return row_.nulls[at(name)] ? Strings{} : pg::datum_text_array(row_.values[at(name)], name);
    }
    ColumnMap column_map(const char* name) const {
        return row_.nulls[at(name)] ? ColumnMap{} : column_map_of(row_.values[at(name)]);
    }

private:
    // By name, as a restored or an old catalog has other columns. Where one was last time is tried first.
    int at(const char* name) const {
        static std::unordered_map<const char*, int> last_found;
        int& column = last_found[name];
        if (column < description_->natts &&
            namestrcmp(&TupleDescAttr(description_, column)->attname, name) == 0)
            return column;
        const int number = SPI_fnumber(description_, name);
        if (number <= 0) throw catalog_is_outdated();
        return column = number - 1;
    }

    TupleDesc description_;
    pg::Row row_;
};

void read_options(Target& target, const RegistryRow& row) {
    target.source = row.text("source");
    target.delete_source = row.text("delete_source");
    target.artefact_schema = row.text("artefact_schema");
    target.mode = row.text("mode");
    target.on_empty = row.text("on_empty");
    target.on_new_column = row.text("on_new_column");
    target.on_full = row.text("on_full");
    target.key = row.list("key");
    target.untracked_columns = row.list("untracked_columns");
    target.order_by = row.list("order_by");
    target.scope_columns = row.list("scope_columns");
    target.delete_flag = row.text("delete_flag");
    target.watermark_column = row.text("watermark_column");
    target.lookback = row.text("lookback");
    target.operations = row.json("operations");
    target.unchanged_marker = row.text("unchanged_marker");
    target.previous_key = row.list("previous_key");
    target.payload_column = row.text("payload_column");
    target.payload_format = row.text("payload_format");
    target.payload_table = row.text("payload_table");
    target.source_path = row.text("source_path");
    target.file = {row.text("file_format"), row.text("file_encoding"), row.text("delimiter"),
                   row.list("file_columns"), row.flag("keep_empty_strings")};
    target.consume_table = row.text("consume_table");
    target.thresholds = {row.number("max_upsert_pct"), row.number("max_delete_pct"),
                         row.number("max_reject_pct"), row.integer("threshold_floor")};
    target.text = {row.text("date_order"),      row.text("decimal_mark"), row.text("time_zone"),
                   row.list("null_strings"),    row.text("epoch_unit"),   row.text("on_rounding"),
                   row.list("currency_symbols")};
    target.column_map = row.column_map("column_map");
    target.reuse_deleted_values = row.flag("reuse_deleted_values");
    target.consume_source = row.flag("consume_source");
    target.text_staging = row.flag("text_staging");
    target.protect = row.flag("protect");
    target.paused = row.flag("paused");
    target.keep_repeats = row.flag("keep_repeats");
}

Target read_target(const RegistryRow& row) {
    Target target;
    target.id = row.integer("target_id");
    target.relation = row.relation("target");
    target.name = row.text("table_name");
    target.is_psa = row.text("kind") == "psa";
    read_options(target, row);
    for (const ArtefactInfo& artefact : kArtefacts) {
        target.artefacts[static_cast<int>(artefact.artefact)] = row.relation(artefact.registry_column);
    }
    target.has_checks = row.flag("has_checks");
    target.record_order = row.list("record_order");
    target.retired_columns = row.list("retired_columns");
    target.column_names = row.list("column_names");
    target.artefact_version = static_cast<int32>(row.integer("artefact_version"));
    const Strings triples = row.list("former_names");
    for (size_t i = 0; i + 2 < triples.size(); i += 3)
        target.former_names.push_back({triples[i], triples[i + 1], triples[i + 2] == "landing"});
    return target;
}

std::optional<Target> first_of(const std::vector<Target>& targets) {
    return targets.empty() ? std::nullopt : std::optional(targets.front());
}

std::optional<Target> look_up_target(const char* index, const pg::Param& key) {
    std::optional<Target> target;
    pg::with_scratch([&] {
        look_up_row({"registry", index}, key, nullptr, [&](TupleDesc description, pg::Row row) {
            target = read_target({description, row});
        });
    });
    return target;
}

void update_registry(Target& target, const std::string& column, const char* value,
                     std::vector<pg::Param> params) {
    const std::string sql = format("UPDATE loadguard.registry SET {} = {} WHERE target_id = $1 RETURNING *",
                                   pg::quote_name(column), value);
    target = find_targets(sql.c_str(), std::move(params)).at(0);
}

}  // namespace

void Target::require(Artefact which) const {
    if (artefact(which) != InvalidOid) return;
    throw Error(ERRCODE_UNDEFINED_TABLE,
                format("the {} table of {} has been dropped", info(which).suffix, name))
        .with_hint(format("Make a new one with {}.", register_call("")));
}

std::string Target::artefact_name(Artefact which) const {
    require(which);
    return pg::qualified_name(artefact(which));
}

std::string Target::source_name() const { return source.empty() ? artefact_name(Artefact::Staging) : source; }

Strings Target::steering_columns() const {
    Strings names = joined(order_by, previous_key);
    if (!delete_flag.empty()) names.push_back(delete_flag);
    if (!watermark_column.empty()) names.push_back(watermark_column);
    return names;
}

int Target::column_id(const std::string& column) const {
    const auto found = std::find(column_names.begin(), column_names.end(), column);
    return found == column_names.end() ? -1 : static_cast<int>(found - column_names.begin());
}

std::string Target::register_call(const std::string& options) const {
    return format("loadguard.{}({}{}{})", is_psa ? "register_psa" : "register", pg::quote_text(name),
                  options.empty() ? "" : ", ", options);
}

std::vector<Target> find_targets(const char* sql, std::vector<pg::Param> params) {
    std::vector<Target> targets;
    pg::as_extension_owner([&] {
        pg::Query(sql, std::move(params)).for_each_slot([&](TupleTableSlot* slot) {
            targets.push_back(read_target({slot->tts_tupleDescriptor, pg::Row::of(slot)}));
        });
    });
    return targets;
}

std::optional<Target> find_target(Oid relation) {
    return look_up_target("registry_target_key", pg::Param::relation(relation));
}

std::optional<Target> find_target_by_id(int64 target_id) {
    return look_up_target("registry_pkey", target_id);
}

Target require_target(Oid relation) {
    if (std::optional<Target> target = find_target(relation)) return *target;
    const std::string name = pg::qualified_name(relation);
    const Error error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format("{} is not registered", name));
    if (const std::optional<Target> owner = find_target_of_artefact(relation))
        throw Error(error).with_hint(
            format("It is an artefact of {}. Name that table instead.", owner->name));
    const char kind = pg::call(get_rel_relkind, relation);
    if (kind == RELKIND_VIEW || kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE)
        throw Error(error).with_hint("It can only be a source. Name the table that is loaded from it.");
    throw Error(error).with_hint(
        format("Register it with SELECT loadguard.register({}).", pg::quote_text(name)));
}

std::optional<Target> find_target_of_artefact(Oid relation) {
    Strings columns;
    for (const ArtefactInfo& artefact : kArtefacts) columns.emplace_back(artefact.registry_column);
    // Other tables' DDL comes here too, and must work before the extension is updated.
    if (is_catalog_old()) columns.erase(std::find(columns.begin(), columns.end(), "tombstone_table"));
    const std::string sql = format("SELECT * FROM loadguard.registry WHERE $1 IN ({})", join(columns));
    return first_of(find_targets(sql.c_str(), {pg::Param::relation(relation)}));
}

void store(Target& target, const std::string& column, const pg::Param& value) {
    update_registry(target, column, "$2", {target.id, value});
}

void store_default(Target& target, const std::string& column) {
    update_registry(target, column, "DEFAULT", {target.id});
}

void assign_column_ids(Target& target, const Strings& columns) {
    Strings names = target.column_names;
    std::copy_if(columns.begin(), columns.end(), std::back_inserter(names),
                 [&](const std::string& name) { return target.column_id(name) < 0; });
    if (names != target.column_names) store(target, "column_names", names);
}

void store_former_names(Target& target) {
    Strings triples;
    for (const FormerName& name : target.former_names)
        append(triples, {name.former, name.current, name.is_in_landing ? "landing" : "target"});
    store(target, "former_names", triples);
}

void forget_target(const Target& target) {
    log_unregistering(target);
    forget_state(target.id);
    forget_files(target.id);
    forget_checks(target.id);
    pg::catalog("DELETE FROM loadguard.direct_writes WHERE target_id = $1", {target.id});
    pg::catalog("DELETE FROM loadguard.registry WHERE target_id = $1", {target.id});
}

void follow_source_name(const std::string& before, const std::string& after) {
    pg::catalog("UPDATE loadguard.registry SET source = $2 WHERE source = $1", {before, after});
    pg::catalog("UPDATE loadguard.registry SET delete_source = $2 WHERE delete_source = $1", {before, after});
    follow_relation_name(before, after);
}

void follow_relation_name(const std::string& before, const std::string& after) {
    if (is_catalog_old()) return;
    pg::catalog("UPDATE loadguard.registry SET consume_table = $2 WHERE consume_table = $1", {before, after});
    pg::catalog("UPDATE loadguard.target_checks SET check_view = $2 WHERE check_view = $1", {before, after});
}

void lock_target(Oid relation, LOCKMODE mode) {
    pg::call(LockDatabaseObject, ExtensionRelationId, relation, pg::kTargetLock, mode);
}

void unlock_target(Oid relation, LOCKMODE mode) {
    pg::call(UnlockDatabaseObject, ExtensionRelationId, relation, pg::kTargetLock, mode);
}

void lock_as_owner(Oid relation, const char* action) {
    require_primary(action);
    require_owner(relation);
    lock_target(relation);
    pg::call(LockRelationOid, relation, AccessShareLock);
}

void require_owner(Oid relation) {
    if (pg::call(pg::owns_relation, GetUserId(), relation)) return;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
                format("must be owner of table {}", pg::qualified_name(relation)))
        .with_hint(format("Run this as {}.", pg::quote_name(pg::role_name(pg::relation_owner(relation)))));
}

bool has_privileges(Oid relation, AclMode privileges) {
    return pg::call(pg_class_aclmask, relation, GetUserId(), privileges, ACLMASK_ALL) == privileges;
}

void require_privileges(Oid relation, AclMode privileges) {
    constexpr std::pair<AclMode, const char*> kNames[] = {
        {ACL_SELECT, "SELECT"}, {ACL_INSERT, "INSERT"}, {ACL_UPDATE, "UPDATE"}, {ACL_DELETE, "DELETE"}};
    Strings missing;
    for (const auto& [privilege, name] : kNames) {
        if ((privileges & privilege) != 0 && !has_privileges(relation, privilege)) missing.emplace_back(name);
    }
    if (!missing.empty()) {
        const std::string table = pg::qualified_name(relation);
        throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, format("permission denied for table {}", table))
            .with_hint(format("Ask its owner to GRANT {} ON {} TO {}.", join(missing), table,
                              pg::quote_name(pg::role_name(GetUserId()))));
    }
    if (pg::call(check_enable_rls, relation, InvalidOid, true) == RLS_ENABLED) {
        throw Error(
            ERRCODE_INSUFFICIENT_PRIVILEGE,
            format("row-level security could hide rows of {} from this role", pg::qualified_name(relation)))
            .with_hint("Use a role that the policies do not apply to.");
    }
}

bool can_read(Oid relation) {
    bool is_missing = false;
    return pg::call(pg_class_aclcheck_ext, relation, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
           pg::call(check_enable_rls, relation, InvalidOid, true) != RLS_ENABLED;
}

void require_primary(const char* action) {
    if (pg::call(RecoveryInProgress)) {
        throw Error(ERRCODE_READ_ONLY_SQL_TRANSACTION, format("cannot {} on a standby server", action))
            .with_hint("Connect to the primary.");
    }
    if (XactReadOnly) {
        throw Error(ERRCODE_READ_ONLY_SQL_TRANSACTION, format("cannot {} in a read-only transaction", action))
            .with_hint("Use a READ WRITE transaction.");
    }
}

}  // namespace loadguard
