// The tables that registering makes beside a target: their columns, names and creation.
#pragma once

#include "catalog/target.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

// In the history of a change feed: the order_by values of the delete that ended the version.
constexpr const char* kDeleteOrderColumn = "ended_by_order";

// On Citus: the column that distributes an artefact whose rows may have no key.
constexpr const char* kShardKeyColumn = "_lg_shard_key";

// What an artefact calls a column of the target: the same, unless the artefact needs the name for itself.
std::string artefact_column_name(Artefact artefact, const std::string& column);
std::string artefact_column_list(Artefact artefact, const TableDesc& desc, const Positions& positions,
                                 const std::string& prefix = "");

// The target's columns that an artefact has.
Positions artefact_columns(Artefact artefact, const Target& target, const TableDesc& desc);
// The type and collation of one of them, and then its default, if any.
std::string artefact_column_type(Artefact artefact, const Target& target, const Column& column);
std::optional<std::string> staging_default(const Target& target, const TableDesc& desc, int position);
std::string artefact_column_definition(Artefact artefact, const Target& target, const TableDesc& desc,
                                       int position);

Oid artefact_schema(const Target& target);
// <target>_<suffix>, cut to fit and numbered if the name is taken.
std::string free_artefact_name(const Target& target, Artefact artefact, Oid schema);
// The same, quoted and qualified, in the schema where the artefacts belong.
std::string qualified_artefact_name(const Target& target, Artefact artefact);
// The relations there that have the names which come before the free one.
std::vector<Oid> namesakes_of(const Target& target, Artefact artefact);

// Runs DDL that the extension's own event triggers leave alone.
void run_own_ddl(Action action);
void own_ddl(const std::string& sql);
bool is_own_ddl_running();

void create_artefact_table(Target& target, const TableDesc& desc, Artefact artefact);
// Tells the user of an unusual name, and of the columns that a staging table lacks. Creating a table does so,
// except within without_announcing().
void announce_artefact_table(const Target& target, const TableDesc& desc, Artefact artefact);
void without_announcing(Action action);
// The two columns that an artefact which holds events has after its own. store/stored_events.hpp says what
// they hold.
void add_event_columns(const Target& target, Artefact artefact);
// Gives one of an artefact's own columns today's comment, unless the user has replaced the outdated one.
void renew_comment(const Target& target, Artefact artefact, const char* column, const char* outdated);
// Gives a relation just made the target's owner and grants, and records it.
void adopt_artefact(Target& target, Artefact artefact, Oid relation);
void drop_artefact(Target& target, Artefact artefact, bool cascade = false);
// Puts every artefact in the schema where it belongs and, if asked, names it after the target again.
void place_artefacts(const Target& target, bool rename);

// Indexes columns of an artefact, unless an index starts with them already.
void index_artefact(const Target& target, Artefact artefact, const Strings& columns);
void index_table(Oid relation, const Strings& columns, const std::string& predicate = "");

}  // namespace loadguard
