#include "catalog/supported.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"

extern "C" {
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "utils/partcache.h"
}

namespace loadguard {
namespace {

bool is_heap(Oid table) {
    return pg::call([&] {
        Relation relation = table_open(table, AccessShareLock);
        const bool heap = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
                          relation->rd_tableam == GetHeapamTableAmRoutine();
        table_close(relation, NoLock);
        return heap;
    });
}

bool is_partitioned_by_expression(Oid table) {
    return pg::call([&] {
        Relation relation = table_open(table, AccessShareLock);
        const PartitionKeyData* key = RelationGetPartitionKey(relation);
        const bool by_expression = key != nullptr && key->partexprs != NIL;
        table_close(relation, NoLock);
        return by_expression;
    });
}

// Loads find rows through a unique index, which the server cannot build on such a table.
void require_partitioned_by_columns(const TableDesc& desc, pg::PartitionTree& tree) {
    const std::vector<Oid>& tables = tree.tables();
    const auto table =
        tree.learnt([&] { return std::find_if(tables.begin(), tables.end(), is_partitioned_by_expression); });
    if (table == tables.end()) return;
    refuse(desc,
           format("{} is partitioned by an expression, which allows no unique index",
                  *table == desc.id ? "it" : "its partition " + pg::qualified_name(*table)),
           "Partition it by columns of its key.");
}

void require_distinct_artefact_names(const TableDesc& desc) {
    for (const Column& column : desc.columns) {
        if (column.name.rfind("_lg_", 0) == 0)
            refuse(desc, "names that start with _lg_ are for loads' own columns",
                   format("Rename column \"{}\".", column.name));
        for (const ArtefactInfo& artefact : kArtefacts) {
            const std::string name = artefact_column_name(artefact.artefact, column.name);
            if (name == column.name || desc.find(name) < 0) continue;
            refuse(desc,
                   format("its {} table needs the name \"{}\" for column \"{}\"", artefact.suffix, name,
                          column.name),
                   "Rename one of the two columns.");
        }
    }
}

}  // namespace

void refuse(const TableDesc& desc, const std::string& reason, const std::string& hint) {
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, format("cannot load {}, as {}", desc.name, reason))
        .with_hint(hint);
}

void require_supported(const TableDesc& desc) {
    const FormData_pg_class& form = *desc.relation->rd_rel;
    if (form.relkind != RELKIND_RELATION && !desc.is_partitioned()) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is not a table", desc.name))
            .with_hint(
                "A target is a plain or partitioned table. A view or a foreign table can be its source.");
    }
    if (IsSystemRelation(desc.relation) || form.relnamespace == pg::extension_schema()) {
        refuse(desc, "it belongs to the server or to pg_loadguard", "Load a table of your own.");
    }
    if (form.relpersistence == RELPERSISTENCE_TEMP)
        refuse(desc, "it is temporary", "Load a permanent or unlogged table.");
    if (form.relispartition)
        refuse(desc, "it is a partition",
               "Register the partitioned table. scope_columns limits a load to part of it.");
    if (form.reloftype != InvalidOid)
        refuse(desc, "it is a typed table", "Free it of its type with ALTER TABLE ... NOT OF.");
    if (desc.relation->rd_rules != nullptr) refuse(desc, "it has rules", "Replace the rules with triggers.");

    const std::shared_ptr<pg::PartitionTree> tree = pg::PartitionTree::of(desc.id);
    if (!desc.is_partitioned() && tree->tables().size() > 1)
        refuse(desc, "other tables inherit from it", "Use partitioning, or load each table by itself.");
    if (pg::call(has_superclass, desc.id))
        refuse(desc, "it inherits from another table", "Use partitioning, or ALTER TABLE ... NO INHERIT.");
    if (!tree->learnt([&] { return all_of(tree->tables(), is_heap); }))
        refuse(desc, "it is not stored as a heap", "Use the default table access method.");

    if (desc.is_partitioned()) require_partitioned_by_columns(desc, *tree);
    require_distinct_artefact_names(desc);
}

}  // namespace loadguard
