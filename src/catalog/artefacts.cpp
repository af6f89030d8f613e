#include "catalog/artefacts.hpp"

#include "catalog/access.hpp"
#include "pg/names.hpp"

extern "C" {
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"
}

namespace loadguard {
namespace {

bool own_ddl_running = false;
bool announces_tables = true;

struct OwnColumn {
    Artefact artefact;
    const char* name;
    const char* definition;
    const char* comment;
};

constexpr OwnColumn kOwnColumns[] = {
    {Artefact::History, "ended_by_load_id", "bigint NOT NULL",
     "The load that replaced or deleted this version."},
    {Artefact::History, "ended_by", "text NOT NULL", "'update' or 'delete'."},
    {Artefact::Reject, "load_id", "bigint NOT NULL", "The load that set this row aside."},
    {Artefact::Reject, "operation", "text NOT NULL", "'upsert', 'delete' or 'truncate'."},
    {Artefact::Reject, "reject_reason", "text NOT NULL",
     "'conversion', 'existence', 'duplicate_key', 'check', 'uniqueness', 'foreign_key' or 'malformed'."},
    {Artefact::Reject, "reject_detail", "text", "The column or constraint, and the value."},
    {Artefact::Reject, "source_row", "jsonb", "The row as it arrived."},
    {Artefact::Reject, "resolved_by_load_id", "bigint",
     "NULL while the reject is open. An aborted load or a dry run closes its own."},
    {Artefact::Upsert, "load_id", "bigint NOT NULL", "The aborted load or dry run that holds this change."},
    {Artefact::Upsert, "is_new_row", "boolean NOT NULL", "True for an insert, false for an update."},
    {Artefact::Delete, "load_id", "bigint NOT NULL", "The aborted load or dry run that holds this delete."},
    {Artefact::Tombstone, "load_id", "bigint NOT NULL", "The load that wrote this row."},
    {Artefact::Tombstone, "resolved_by_load_id", "bigint", "NULL while the row is in force."},
    {Artefact::Transit, "_lg_kind", "text NOT NULL", "What the row is to the load."},
    {Artefact::Transit, "_lg_payload", "bytea NOT NULL", "The row, packed."},
    {Artefact::Notes, "_lg_kind", "text NOT NULL", "What the note is about."},
    {Artefact::Notes, "_lg_load_id", "bigint", "The load, if it is about one."},
    {Artefact::Notes, "_lg_payload", "bytea NOT NULL", "The note."},
    {Artefact::Versions, "valid_from", "", "When this version became current."},
    {Artefact::Versions, "valid_to", "", "When it stopped being current; 9999-12-31 until then."},
    {Artefact::Changes, "operation", "",
     "'insert', 'update', 'delete', or 'update_old' for the row as it was before an update."},
    {Artefact::Changes, "changed_at", "", "The instant of the load that made the change."},
};

const char* table_comment(Artefact artefact) {
    switch (artefact) {
        case Artefact::Staging:
            return "Rows waiting to be loaded.";
        case Artefact::History:
            return "Each version that a load replaced or deleted.";
        case Artefact::Reject:
            return "Rows that loads set aside.";
        case Artefact::Tombstone:
            return "Private to loads: what is known of a key that no stored row shows, such as where it was "
                   "deleted.";
        case Artefact::Transit:
            return "Private: rows on their way to the shards, during a load.";
        case Artefact::Notes:
            return "Private: what each shard remembers of past loads.";
        case Artefact::Upsert:
            return "The inserts and updates of the latest aborted load and the latest dry run.";
        default:
            return "The deletes of the latest aborted load and the latest dry run.";
    }
}

void comment_own_column(const Target& target, const OwnColumn& own) {
    own_ddl(format("COMMENT ON COLUMN {}.{} IS {}", target.artefact_name(own.artefact), own.name,
                   pg::quote_text(own.comment)));
}

void comment_own_columns(const Target& target, Artefact artefact) {
    for (const OwnColumn& own : kOwnColumns) {
        if (own.artefact == artefact) comment_own_column(target, own);
    }
}

bool fills_itself(const TableDesc& desc, int position) {
    Node* value = reinterpret_cast<Node*>(desc.default_of(position));
    return value != nullptr && pg::call(contain_mutable_functions, value);
}

bool has_column(Artefact artefact, const Target& target, const TableDesc& desc, int position) {
    const Column& column = desc.columns[position];
    if (info(artefact).is_internal()) return false;
    if (is_row_column(column.name)) return artefact == Artefact::History;
    if (artefact != Artefact::Staging || contains(target.key, column.name)) return true;
    return !column.generated && !fills_itself(desc, position);
}

std::optional<std::string> constant_text(Expr* constant, Oid type, const TextOptions& options) {
    bool is_null = false;
    const Datum value = pg::call([&] {
        EState* state = CreateExecutorState();
        return ExecEvalExpr(ExecPrepareExpr(constant, state), GetPerTupleExprContext(state), &is_null);
    });
    if (is_null) return std::nullopt;
    std::string text;
    pg::with_fixed_formats(options.time_zone.c_str(), [&] { text = pg::value_text(value, type); });
    return text;
}

bool is_number(Oid type) { return type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID; }

void announce_left_out(const Target& target, const TableDesc& desc) {
    Strings names;
    for (int position = 0; position < desc.width(); position++) {
        if (!has_column(Artefact::Staging, target, desc, position))
            names.push_back(desc.columns[position].name);
    }
    pg::notice(format("{} leaves out the columns that fill themselves: {}",
                      target.artefact_name(Artefact::Staging), join(names)));
}

std::string numbered_name(const Target& target, Artefact artefact, int number) {
    const std::string suffix = info(artefact).suffix + (number == 0 ? "" : std::to_string(number));
    return pg::call(makeObjectName, pg::relation_name(target.relation).c_str(), nullptr, suffix.c_str());
}

bool is_name_taken(const std::string& name, Oid schema) {
    return pg::call([&] {
        return get_relname_relid(name.c_str(), schema) != InvalidOid ||
               SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name.c_str()), ObjectIdGetDatum(schema));
    });
}

}  // namespace

std::string artefact_column_name(Artefact artefact, const std::string& column) {
    const bool taken = (artefact == Artefact::History && column == kDeleteOrderColumn) ||
                       any_of(kOwnColumns, [&](const OwnColumn& own) {
                           return own.artefact == artefact && column == own.name;
                       });
    return taken ? "target_" + column : column;
}

std::string artefact_column_list(Artefact artefact, const TableDesc& desc, const Positions& positions,
                                 const std::string& prefix) {
    return join(strings_of(positions, [&](int position) {
        return prefix + pg::quote_name(artefact_column_name(artefact, desc.columns[position].name));
    }));
}

Positions artefact_columns(Artefact artefact, const Target& target, const TableDesc& desc) {
    Positions positions;
    for (int position = 0; position < desc.width(); position++) {
        if (has_column(artefact, target, desc, position)) positions.push_back(position);
    }
    return positions;
}

std::string artefact_column_type(Artefact artefact, const Target& target, const Column& column) {
    return artefact == Artefact::Staging && target.text_staging ? "text" : plain_type_sql(column);
}

std::optional<std::string> staging_default(const Target& target, const TableDesc& desc, int position) {
    const Column& column = desc.columns[position];
    Expr* constant = column.generated || fills_itself(desc, position) ? nullptr : desc.default_of(position);
    if (constant == nullptr) return std::nullopt;
    // The default is the owner's code.
    std::optional<std::string> text;
    pg::as_role(desc.owner, [&] {
        pg::attempt_on_data([&] { text = constant_text(constant, column.type, target.text); });
    });
    if (!text) return std::nullopt;
    if (target.text_staging && target.text.decimal_mark == "," && is_number(column.base_type)) {
        std::replace(text->begin(), text->end(), '.', ',');
    }
    return pg::quote_text(*text);
}

std::string artefact_column_definition(Artefact artefact, const Target& target, const TableDesc& desc,
                                       int position) {
    const Column& column = desc.columns[position];
    const auto constant =
        artefact == Artefact::Staging ? staging_default(target, desc, position) : std::nullopt;
    return format("{} {}{}", pg::quote_name(artefact_column_name(artefact, column.name)),
                  artefact_column_type(artefact, target, column), constant ? " DEFAULT " + *constant : "");
}

Oid artefact_schema(const Target& target) {
    if (target.artefact_schema.empty()) return pg::relation_schema(target.relation);
    const Oid schema = pg::call(GetSysCacheOid, NAMESPACENAME, Anum_pg_namespace_oid,
                                CStringGetDatum(target.artefact_schema.c_str()), 0, 0, 0);
    if (schema != InvalidOid) return schema;
    throw Error(ERRCODE_UNDEFINED_SCHEMA,
                format("artefact_schema \"{}\" does not exist", target.artefact_schema))
        .with_hint("Create the schema, or name another.");
}

std::string free_artefact_name(const Target& target, Artefact artefact, Oid schema) {
    const Oid existing = target.artefact(artefact);
    for (int number = 0;; number++) {
        std::string name = numbered_name(target, artefact, number);
        if (!is_name_taken(name, schema)) return name;
        if (existing != InvalidOid && existing == pg::call(get_relname_relid, name.c_str(), schema))
            return name;
    }
}

std::vector<Oid> namesakes_of(const Target& target, Artefact artefact) {
    const Oid schema = artefact_schema(target);
    std::vector<Oid> relations;
    for (int number = 0;; number++) {
        const Oid relation =
            pg::call(get_relname_relid, numbered_name(target, artefact, number).c_str(), schema);
        if (relation == InvalidOid) return relations;
        relations.push_back(relation);
    }
}

std::string qualified_artefact_name(const Target& target, Artefact artefact) {
    const Oid schema = artefact_schema(target);
    return pg::quote_name(pg::schema_name(schema)) + "." +
           pg::quote_name(free_artefact_name(target, artefact, schema));
}

void run_own_ddl(Action action) {
    const Override<bool> running(own_ddl_running, true);
    action();
}

void own_ddl(const std::string& sql) {
    run_own_ddl([&] { pg::utility(sql); });
}

bool is_own_ddl_running() { return own_ddl_running; }

void announce_artefact_table(const Target& target, const TableDesc& desc, Artefact artefact) {
    if (pg::relation_name(target.artefact(artefact)) !=
        format("{}_{}", pg::relation_name(target.relation), info(artefact).suffix)) {
        const std::string message =
            format("the {} table of {} is {}, as the usual name is taken or too long", info(artefact).suffix,
                   target.name, target.artefact_name(artefact));
        // A job that went on filling the table of the usual name would load nothing.
        artefact == Artefact::Staging ? pg::warn(Error(ERRCODE_WARNING, message)) : pg::notice(message);
    }
    if (artefact == Artefact::Staging) announce_left_out(target, desc);
}

void without_announcing(Action action) {
    const Override<bool> silent(announces_tables, false);
    action();
}

void create_artefact_table(Target& target, const TableDesc& desc, Artefact artefact) {
    const std::string table = qualified_artefact_name(target, artefact);
    Strings columns = strings_of(artefact_columns(artefact, target, desc), [&](int position) {
        return artefact_column_definition(artefact, target, desc, position);
    });
    // With no replica identity, a publication for all tables would make updates and deletes fail.
    const Strings finish = {
        format("ALTER TABLE {} REPLICA IDENTITY FULL", table),
        format("COMMENT ON TABLE {} IS {}", table, pg::quote_text(table_comment(artefact)))};
    for (const OwnColumn& own : kOwnColumns) {
        if (own.artefact == artefact) columns.push_back(format("{} {}", own.name, own.definition));
    }
    own_ddl(format("CREATE TABLE {} ({}) USING heap; {}", table, join(columns), join(finish, "; ")));
    adopt_artefact(target, artefact, pg::find_relation(table));
    if (info(artefact).holds_events()) add_event_columns(target, artefact);
    if (announces_tables) announce_artefact_table(target, desc, artefact);
    if (artefact == Artefact::Reject || artefact == Artefact::Tombstone)
        index_artefact(target, artefact, {"resolved_by_load_id"});
}

void renew_comment(const Target& target, Artefact artefact, const char* column, const char* outdated) {
    if (pg::catalog("SELECT FROM pg_attribute WHERE attrelid = $1 AND attname = $2"
                    " AND col_description(attrelid, attnum) = $3",
                    {pg::Param::relation(target.artefact(artefact)), column, outdated}) == 0)
        return;
    for (const OwnColumn& own : kOwnColumns) {
        if (own.artefact == artefact && strcmp(own.name, column) == 0) comment_own_column(target, own);
    }
}

void add_event_columns(const Target& target, Artefact artefact) {
    const std::string table = target.artefact_name(artefact);
    // A row that no load numbered gets a negative number, which no load uses.
    own_ddl(
        format("ALTER TABLE {} ADD COLUMN _lg_number bigint NOT NULL DEFAULT -1 - (random() * 9e18)::bigint, "
               "ADD COLUMN _lg_event jsonb;"
               "COMMENT ON COLUMN {}._lg_number IS 'Private: with load_id, identifies the row.';"
               "COMMENT ON COLUMN {}._lg_event IS 'Private: what loads need to read the row back whole.'",
               table, table, table));
}

void adopt_artefact(Target& target, Artefact artefact, Oid relation) {
    store(target, info(artefact).registry_column, pg::Param::relation(relation));
    comment_own_columns(target, artefact);
    mirror_access(target, artefact);
}

void drop_artefact(Target& target, Artefact artefact, bool cascade) {
    if (target.artefact(artefact) == InvalidOid) return;
    own_ddl(format("DROP {} {}{}", info(artefact).is_view ? "VIEW" : "TABLE", target.artefact_name(artefact),
                   cascade ? " CASCADE" : ""));
    store_default(target, info(artefact).registry_column);
}

void place_artefacts(const Target& target, bool rename) {
    const Oid schema = artefact_schema(target);
    for (const ArtefactInfo& artefact : kArtefacts) {
        const Oid relation = target.artefact(artefact.artefact);
        const bool moves = relation != InvalidOid && pg::relation_schema(relation) != schema;
        if (relation == InvalidOid || !(moves || rename)) continue;

        const std::string before = pg::qualified_name(relation);
        if (rename || is_name_taken(pg::relation_name(relation), schema)) {
            const std::string name = free_artefact_name(target, artefact.artefact, schema);
            if (name != pg::relation_name(relation)) {
                own_ddl(format("ALTER TABLE {} RENAME TO {}", before, pg::quote_name(name)));
            }
        }
        if (moves) {
            own_ddl(format("ALTER TABLE {} SET SCHEMA {}", pg::qualified_name(relation),
                           pg::quote_name(pg::schema_name(schema))));
        }
        follow_source_name(before, pg::qualified_name(relation));
    }
}

void index_artefact(const Target& target, Artefact artefact, const Strings& columns) {
    index_table(pg::find_relation(target.artefact_name(artefact)), columns);
}

void index_table(Oid relation, const Strings& columns, const std::string& predicate) {
    bool indexed = false;
    pg::with_scratch([&] {
        const TableDesc table(relation, AccessShareLock);
        const Positions wanted = table.positions_of(columns);
        for_each_index(table.relation, [&](Relation index) {
            const int16* numbers = index->rd_index->indkey.values;
            const auto same = [&](int position, int16 number) {
                return table.columns[position].number == number;
            };
            indexed = indexed || (index->rd_index->indnkeyatts >= count_of(wanted) &&
                                  std::equal(wanted.begin(), wanted.end(), numbers, same));
        });
    });
    if (indexed) return;
    own_ddl(format("CREATE INDEX ON {} ({}){}", pg::qualified_name(relation),
                   join(strings_of(columns, pg::quote_name)),
                   predicate.empty() ? "" : " WHERE " + predicate));
}

}  // namespace loadguard
