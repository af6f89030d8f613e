#include "registry/supported.hpp"

#include "pg/names.hpp"
#include "registry/artefacts.hpp"

extern "C" {
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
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

void require_distinct_artefact_names(const Shape& shape) {
    for (const Column& column : shape.columns) {
        if (column.name.rfind("_lg_", 0) == 0)
            refuse(shape, "names that start with _lg_ are for loads' own columns",
                   format("Rename column \"{}\".", column.name));
        for (const ArtefactInfo& artefact : kArtefacts) {
            const std::string name = artefact_column_name(artefact.artefact, column.name);
            if (name == column.name || shape.find(name) < 0) continue;
            refuse(shape,
                   format("its {} table needs the name \"{}\" for column \"{}\"", artefact.suffix, name,
                          column.name),
                   "Rename one of the two columns.");
        }
    }
}

}  // namespace

void refuse(const Shape& shape, const std::string& reason, const std::string& hint) {
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, format("cannot load {}, as {}", shape.name, reason))
        .with_hint(hint);
}

void require_supported(const Shape& shape) {
    const FormData_pg_class& form = *shape.relation->rd_rel;
    if (form.relkind != RELKIND_RELATION && !shape.is_partitioned()) {
        throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("{} is not a table", shape.name))
            .with_hint(
                "A target is a plain or partitioned table. A view or a foreign table can be its source.");
    }
    if (IsSystemRelation(shape.relation) || form.relnamespace == pg::extension_schema()) {
        refuse(shape, "it belongs to the server or to pg_loadguard", "Load a table of your own.");
    }
    if (form.relpersistence == RELPERSISTENCE_TEMP)
        refuse(shape, "it is temporary", "Load a permanent or unlogged table.");
    if (form.relispartition)
        refuse(shape, "it is a partition",
               "Register the partitioned table. scope_columns limits a load to part of it.");
    if (form.reloftype != InvalidOid)
        refuse(shape, "it is a typed table", "Free it of its type with ALTER TABLE ... NOT OF.");
    if (shape.relation->rd_rules != nullptr)
        refuse(shape, "it has rules", "Replace the rules with triggers.");

    const std::vector<Oid> tree = pg::partition_tree(shape.id, AccessShareLock);
    if (!shape.is_partitioned() && tree.size() > 1)
        refuse(shape, "other tables inherit from it", "Use partitioning, or load each table by itself.");
    if (pg::call(has_superclass, shape.id))
        refuse(shape, "it inherits from another table", "Use partitioning, or ALTER TABLE ... NO INHERIT.");
    if (!all_of(tree, is_heap))
        refuse(shape, "it is not stored as a heap", "Use the default table access method.");

    require_distinct_artefact_names(shape);
}

}  // namespace loadguard
