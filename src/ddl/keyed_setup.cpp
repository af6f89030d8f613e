#include "ddl/keyed_setup.hpp"

#include "catalog/state.hpp"
#include "ddl/artefact_setup.hpp"
#include "ddl/follow_columns.hpp"
#include "ddl/row_columns.hpp"
#include "load/keyed_loader.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"

namespace loadguard {
namespace {

bool has_column(Oid relation, const std::string& name) {
    return pg::call(get_attnum, relation, name.c_str()) != InvalidAttrNumber;
}

bool has_rows(const std::string& table) {
    return pg::Query(format("SELECT FROM {} LIMIT 1", table)).has_rows();
}

void retype_staging(Target& target, const TableDesc& desc) {
    const std::string staging = target.artefact_name(Artefact::Staging);
    own_ddl(format("LOCK TABLE {}", staging));
    if (has_rows(staging)) {
        throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format("cannot change text_staging while {} holds rows", staging))
            .with_hint("Load or delete them first.");
    }
    // Citus changes no distribution column, and a table of text columns stays on the coordinator.
    if (is_remote(target.artefact(Artefact::Staging))) {
        drop_artefact(target, Artefact::Staging);
        return create_artefact_table(target, desc, Artefact::Staging);
    }
    Strings changes;
    for (const Column& column : desc.columns) {
        if (!has_column(target.artefact(Artefact::Staging), column.name)) continue;
        const std::string name = pg::quote_name(column.name);
        changes.push_back(format("ALTER {} DROP DEFAULT, ALTER {} TYPE {} USING NULL", name, name,
                                 artefact_column_type(Artefact::Staging, target, column)));
    }
    own_ddl(format("ALTER TABLE {} {}", staging, join(changes)));
}

void update_staging(Target& target, const Target& before, const TableDesc& desc) {
    if (target.text_staging != before.text_staging) retype_staging(target, desc);
    for (const int position : desc.positions_of(target.key)) {
        if (target.key == before.key ||
            has_column(target.artefact(Artefact::Staging), desc.columns[position].name))
            continue;
        own_ddl(format("ALTER TABLE {} ADD COLUMN {}", target.artefact_name(Artefact::Staging),
                       artefact_column_definition(Artefact::Staging, target, desc, position)));
    }
    if (target.text_staging == before.text_staging && target.text.decimal_mark == before.text.decimal_mark)
        return;
    for (int position = 0; position < desc.width(); position++) copy_staging_default(target, desc, position);
}

void show_delete_order(const Target& target) {
    if (has_column(target.artefact(Artefact::History), kDeleteOrderColumn)) return;
    const std::string history = target.artefact_name(Artefact::History);
    own_ddl(
        format("ALTER TABLE {} ADD COLUMN {} jsonb; COMMENT ON COLUMN {}.{} IS"
               " 'The order_by values of the flagged delete that ended this version.'",
               history, kDeleteOrderColumn, history, kDeleteOrderColumn));
}

}  // namespace

void copy_staging_default(const Target& target, const TableDesc& desc, int position) {
    const std::string& name = desc.columns[position].name;
    if (target.artefact(Artefact::Staging) == InvalidOid ||
        !has_column(target.artefact(Artefact::Staging), name))
        return;
    const std::optional<std::string> constant = staging_default(target, desc, position);
    alter_artefact(
        target, Artefact::Staging,
        format("ALTER {} {}", pg::quote_name(name), constant ? "SET DEFAULT " + *constant : "DROP DEFAULT"));
}

void create_derived_table(const std::string& name, Oid view, const Target& options) {
    if (options.key.empty()) {
        throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, "a new derived table needs a key")
            .with_hint("Give key => the columns that identify a row of the view.");
    }
    require_privileges(view, ACL_SELECT);
    Strings columns, key;
    pg::with_scratch([&] {
        const TableDesc source = mapped_source(options, TableDesc(view, AccessShareLock));
        for (const Column& column : source.columns) {
            if (!column.name.empty() && !is_row_column(column.name))
                columns.push_back(plain_definition(column));
        }
        for (const std::string& part : options.key)
            key.push_back(pg::quote_name(source.columns[require_matching(source, part, "key")].name));
    });
    own_ddl(format("CREATE TABLE {} ({}, PRIMARY KEY ({})) USING heap", name, join(columns), join(key)));
}

void set_up_keyed(Target& target, const Target& before) {
    pg::with_scratch([&] { require_key(target, TableDesc(target.relation, AccessShareLock)); });
    if (target.artefact(Artefact::History) == InvalidOid && has_column(target.relation, kRowLoadId))
        note_new_history(target.id, target.name, has_rows(target.name));
    add_row_columns(target);
    bool has_positions = false;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        const bool staging_was_dropped =
            !target.source.empty() && pg::find_relation(target.source) == InvalidOid &&
            target.consume_source && target.source == qualified_artefact_name(target, Artefact::Staging);
        if (staging_was_dropped) store_default(target, "source");
        if (target.artefact(Artefact::Staging) != InvalidOid) {
            update_staging(target, before, desc);
        } else if (target.source.empty()) {
            create_artefact_table(target, desc, Artefact::Staging);
        }
        has_positions = !named_in_order_by(target, desc).empty();
    });
    complete_artefacts(target);
    if (target.has_delete_events() && has_positions) show_delete_order(target);
}

}  // namespace loadguard
