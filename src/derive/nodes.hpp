// Small helpers for reading and building the server's query trees.
#pragma once

#include "pg/rows.hpp"
#include "pg/trees.hpp"

extern "C" {
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/parsenodes.h"
}

namespace loadguard::derive {

using Nodes = std::vector<Node*>;
using pg::rewritten;

template <typename T>
T* as(void* node) {
    return static_cast<T*>(node);
}

template <typename T>
T* make_node(NodeTag tag) {
    T* node = pg::allocate<T>();
    NodeSetTag(node, tag);
    return node;
}

template <typename T>
T* copy_of(const T* node) {
    return static_cast<T*>(pg::call(copyObjectImpl, node));
}

List* list_of(const Nodes& nodes);

// pg::walk_tree(), without the columns of joins that nothing uses.
void walk(void* node, Callback<bool(Node*, int depth)> visit);
bool has_node(void* node, Callback<bool(Node*)> test);

// The parts of an AND, however nested. None for nullptr.
Nodes conjuncts(Node* condition);
// Without casts that leave the bytes as they are.
Node* without_relabelling(Node* expression);
// Whether a query refers to a column of one around it.
bool is_correlated(Query* query);

pg::Field field_like(Node* expression);
Node* make_var(int relation, AttrNumber column, const pg::Field& type);
Node* null_like(Node* expression);
Node* is_null(Node* expression);
Node* equals(Node* left, Node* right, Oid equality, Oid collation);
// IS NOT DISTINCT FROM.
Node* is_same(Node* left, Node* right, Oid equality, Oid collation);
// The comparison inside such a condition, or else nullptr.
OpExpr* sameness_in(Node* condition);
// Of a function that needs no collation.
Node* call_of(Oid function, Oid type, const Nodes& arguments);
Node* cast_to(Node* expression, Oid type);

// For a range table. The query must be run with the store under that name.
RangeTblEntry* store_entry(const char* name, const pg::RowStore& rows);
// Returns its number.
int add_entry(Query* query, RangeTblEntry* entry);
Node* reference_to(int entry);
void add_column(Query* query, Node* expression);

}  // namespace loadguard::derive
