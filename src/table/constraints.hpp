// The constraints that relate one row to others, and the triggers that could notice a write.
#pragma once

#include "table/table_desc.hpp"

namespace loadguard {

// A unique index or an exclusion constraint. Two rows clash if the operator of every part holds.
struct Uniqueness {
    struct Part {
        std::string sql;  // a column or an expression, over unqualified column names
        pg::Field value;
        Oid clash_operator;
        Oid less_than;  // unique indexes only
        std::string operator_class;
    };

    std::string name;
    Oid index = InvalidOid, table = InvalidOid;
    std::vector<Part> parts;
    std::string predicate;  // "true" for a whole table
    Positions columns;      // all that the parts and the predicate read
    std::string access_method;
    bool is_exclusion = false;
    bool nulls_clash = false;
    bool deferrable = false;
    bool could_be_deferred = false;  // as a constraint, which takes only plain columns
};

// Of the table and of its single partitions, by name.
std::vector<Uniqueness> read_uniqueness(const TableDesc& desc);

struct ForeignKey {
    struct Part {
        pg::Field child, parent;
        Oid equality;  // parent on the left
        Oid parent_equality;
    };

    // For a copy of a Citus reference table: a referencing table that is spread over other nodes.
    struct RemoteChild {
        std::string name;
        // The values that it references, under the parent's names.
        std::string rows_sql;
        // The registered table, if any, that the key's actions could reach.
        std::optional<std::string> registered;
    };

    // Equality of a parent's and a child's values, each given as one SQL expression a part.
    std::string match_sql(const Strings& parent_values, const Strings& child_values) const;
    std::string parents_match_sql(const Strings& left, const Strings& right) const;
    Strings child_names() const;
    Strings parent_names() const;

    Oid id = InvalidOid;
    std::string name;
    Oid child = InvalidOid, parent = InvalidOid;

    std::vector<Part> parts;
    bool match_full = false;
    bool deferrable = false;
    char on_delete = '\0', on_update = '\0';  // FKCONSTR_ACTION_*
    std::optional<RemoteChild> remote = std::nullopt;
};

struct Triggers {
    // Those of the table and its partitions.
    explicit Triggers(Oid table);

    std::vector<ForeignKey> outgoing, incoming;  // by name; one that refers to its own table is in both
    bool any = false;                            // the server's own included
    bool of_users = false;
    bool before_row = false;
    std::vector<Oid> deferrable_constraints;
};

// An expression over a table's attributes as SQL, in parentheses, that means the same under any settings.
std::string deparse(Relation table, void* expression);

// Of one column of an index, quoted and qualified.
std::string operator_class_sql(Oid index, int part);

// v0, v1 and so on, each with the prefix: how relations that pass between queries name a constraint's values.
Strings numbered_values(const std::string& prefix, size_t count);

// The positions of the columns that an expression over the table's attributes reads.
Positions columns_read(const TableDesc& desc, Relation relation, Node* expression);

}  // namespace loadguard
