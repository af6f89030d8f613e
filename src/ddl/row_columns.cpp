#include "ddl/row_columns.hpp"

#include "catalog/artefacts.hpp"
#include "pg/names.hpp"
#include "source/watermark.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

struct RowColumn {
    const char* name;
    Oid type;
    const char* constraints;
    bool is_now;
    bool in_psa;
    const char* comment;
};

constexpr RowColumn kRowColumns[] = {
    {kRowInsertedAt, TIMESTAMPTZOID, "NOT NULL", true, true, "When the row first came."},
    {kRowUpdatedAt, TIMESTAMPTZOID, "NOT NULL", true, false, "When this version became current."},
    {kRowDeletedAt, TIMESTAMPTZOID, "NOT NULL DEFAULT '9999-12-31 00:00:00+00'", false, false,
     "The end of time, while the version is current."},
    {kRowLoadId, INT8OID, "", false, true, "The load that wrote this version."},
};

}  // namespace

void add_row_columns(const Target& target) {
    // A constant for the rows that exist: on Citus, each shard would give them its own now().
    const std::string now = pg::quote_text(
        stable_text(TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()), TIMESTAMPTZOID));
    Strings additions, finish;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, AccessShareLock);
        for (const RowColumn& wanted : kRowColumns) {
            if (target.is_psa && !wanted.in_psa) continue;
            const std::string type = pg::type_sql(wanted.type, -1);
            const int position = desc.find(wanted.name);
            if (position < 0) {
                additions.push_back(format("ADD COLUMN {} {} {}{}", wanted.name, type, wanted.constraints,
                                           wanted.is_now ? " DEFAULT " + now : ""));
                if (wanted.is_now)
                    finish.push_back(
                        format("ALTER TABLE {} ALTER {} SET DEFAULT now()", desc.name, wanted.name));
                finish.push_back(format("COMMENT ON COLUMN {}.{} IS {}", desc.name, wanted.name,
                                        pg::quote_text(wanted.comment)));
                continue;
            }
            const Column& column = desc.columns[position];
            if (column.type == wanted.type && column.typmod < 0 && !column.generated &&
                column.identity == '\0')
                continue;
            throw Error(ERRCODE_DUPLICATE_COLUMN,
                        format("column \"{}\" of {} is not the plain {} that loads keep there", wanted.name,
                               desc.name, type))
                .with_hint("Rename the column.");
        }
    });
    if (!additions.empty())
        own_ddl(format("ALTER TABLE {} {}; {}", target.name, join(additions), join(finish, "; ")));
}

}  // namespace loadguard
