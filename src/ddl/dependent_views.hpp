// Users' objects that depend on one of the extension's views, when that view has to be made again.
#pragma once

#include "pg/query.hpp"

namespace loadguard {

// Gives a view another query with the same columns, as the view's owner. All else about the view stays, and
// unlike CREATE OR REPLACE VIEW this needs no right to create objects in its schema.
void replace_view_query(Oid view, const std::string& query);

// As for a column of a table: what uses it is dropped too, or is an error. The view must not be read again.
void drop_view_column(Oid view, AttrNumber column, DropBehavior behavior);
// Throws what the server would if the column of a table were retyped.
void require_unused_column(Oid view, AttrNumber column);

// Only the query of a plain view can be pointed at another view. Throws if anything else depends on this one.
void require_movable_dependents(Oid view);

// The plain views that read a view directly.
std::vector<Oid> views_reading(Oid view);

// Their queries, but for those that have a column of the view's row type.
class DependentViews {
public:
    explicit DependentViews(Oid view);

    // The successor must have the name that the view had.
    void point_at(Oid successor) const;

private:
    struct Dependent {
        Oid id;
        std::string query;
        std::optional<std::string> used_columns;
    };

    std::vector<Dependent> views_;
};

}  // namespace loadguard
