#include "source/bookmark.hpp"

#include "catalog/state.hpp"
#include "catalog/target.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "pg/view_query.hpp"
#include "source/watermark.hpp"

extern "C" {
#include "nodes/parsenodes.h"
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

struct Answer {
    Oid target;
    TimestampTz bookmark;
    bool asked;
};

Answer* current_answer = nullptr;

// The table of a call of bookmark() on a constant, or else InvalidOid.
Oid bookmark_named_by(const Node* node) {
    if (!IsA(node, FuncExpr)) return InvalidOid;
    const auto* call = reinterpret_cast<const FuncExpr*>(node);
    if (pg::call(get_func_namespace, call->funcid) != pg::extension_schema() ||
        std::string_view(pg::call(get_func_name, call->funcid)) != "bookmark")
        return InvalidOid;
    const auto* table = static_cast<const Const*>(linitial(call->args));
    return IsA(table, Const) && !table->constisnull ? DatumGetObjectId(table->constvalue) : InvalidOid;
}

}  // namespace

bool with_bookmark(Oid target, TimestampTz bookmark, Action action) {
    Answer answer{target, bookmark, false};
    const Override<Answer*> current(current_answer, &answer);
    action();
    return answer.asked;
}

void OtherBookmarks::search(Oid source) {
    if (pg::relation_kind(source) != RELKIND_VIEW || contains(searched_, source)) return;
    searched_.push_back(source);
    pg::call(check_stack_depth);
    pg::call(LockRelationOid, source, AccessShareLock);
    pg::walk_view(source, [&](const Node* node) {
        if (IsA(node, RangeTblEntry)) search(reinterpret_cast<const RangeTblEntry*>(node)->relid);
        if (const Oid asked = bookmark_named_by(node)) note(target_, asked);
    });
}

void OtherBookmarks::note(Oid reader, Oid asked) {
    if (current == nullptr || current->target_ != reader || asked == reader) return;
    if (!contains(current->tables_, asked)) current->tables_.push_back(asked);
}

std::vector<Error> OtherBookmarks::warnings() const {
    std::vector<Error> warnings;
    for (const Oid table : tables_) {
        const std::string name = pg::qualified_name(target_);
        warnings.push_back(
            Error(ERRCODE_WARNING,
                  format("a source of {} reads the bookmark of {}", name, pg::qualified_name(table)))
                .with_hint(format("That one moves with the other table's loads, so rows can be missed. Use "
                                  "loadguard.bookmark({}).",
                                  pg::quote_text(name))));
    }
    return warnings;
}

SQL_FUNCTION(loadguard_bookmark) {
    const Oid relation = PG_GETARG_OID(0);
    if (current_answer != nullptr && current_answer->target == relation) {
        current_answer->asked = true;
        return TimestampTzGetDatum(current_answer->bookmark);
    }
    const Target target = require_target(pg::Arguments(fcinfo).required_relation("target"));
    require_privileges(relation, ACL_SELECT);
    if (current_answer != nullptr) OtherBookmarks::note(current_answer->target, relation);
    return TimestampTzGetDatum(read_state(target.id).progress.bookmark_at);
}

}  // namespace loadguard
