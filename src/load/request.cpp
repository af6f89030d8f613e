#include "load/request.hpp"

#include "pg/names.hpp"
#include "source/matching.hpp"

namespace loadguard {
namespace {

Error bad_instant(const std::string& problem, const std::string& hint) {
    return Error(ERRCODE_INVALID_PARAMETER_VALUE, "effective_at " + problem).with_hint(hint);
}

void require_resyncable(const Request& request, const Target& target) {
    if (target.is_psa) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                    format("cannot resync {}, which is a Persistent Staging Area", target.name))
            .with_hint("Its records keep their order for good. Register a new PSA for the new source.");
    }
    if (request.source != InvalidOid || (!target.consume_source && target.source_path.empty())) return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                format("resync of {} needs a source, as its own is {}", target.name,
                       target.source_path.empty() ? "consumed" : "a folder"))
        .with_hint("Give source => a relation that has every row.");
}

AclMode privileges_needed(const Request& request, const Target& target) {
    // The rest depend on what the change holds.
    if (request.steering != nullptr && request.purpose != Purpose::Load) return ACL_SELECT;
    if (target.is_psa) return ACL_SELECT | ACL_INSERT;
    const bool may_delete = request.is_full(target) || target.has_delete_events() ||
                            !target.delete_source.empty() || request.delete_source != InvalidOid;
    return ACL_SELECT | ACL_INSERT | ACL_UPDATE | (may_delete ? ACL_DELETE : 0);
}

}  // namespace

const char* Request::action() const {
    if (purpose == Purpose::Load && steering != nullptr) return "approve";
    if (purpose == Purpose::Load && forgets_positions) return "resync";
    constexpr const char* kNames[] = {"load", "retry_rejects", "approve", "undo"};
    return kNames[static_cast<int>(purpose)];
}

std::string Request::forced_sql(const Target& options) const {
    Strings arguments = {pg::quote_text(options.name)};
    if (file != nullptr) arguments.emplace_back("<the file>");
    if (source != InvalidOid) arguments.push_back("source => " + pg::quote_text(pg::qualified_name(source)));
    if (mode && !forgets_positions) arguments.push_back("mode => " + pg::quote_text(*mode));
    if (delete_source != InvalidOid)
        arguments.push_back("delete_source => " + pg::quote_text(pg::qualified_name(delete_source)));
    if (effective_at)
        arguments.push_back("effective_at => " + pg::quote_text(pg::call(timestamptz_to_str, *effective_at)));
    return format("SELECT * FROM loadguard.{}({}, force => true);", file != nullptr ? "load_file" : action(),
                  join(arguments));
}

Target admit(const Request& request) {
    require_primary("load a table");
    Target target = require_target(request.target);
    if (request.mode && request.mode != "full" && request.mode != "incremental" &&
        (request.mode != "derived" || !target.is_derived())) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for mode: \"{}\"", *request.mode))
            .with_hint("Use 'full' or 'incremental'.");
    }
    if (request.forgets_positions && request.purpose == Purpose::Load) require_resyncable(request, target);
    require_privileges(request.target, privileges_needed(request, target));
    if (request.watches_folder(target)) require_server_file_privilege();
    if (request.source != InvalidOid) require_readable_kind(request.source, "source");
    if (request.delete_source != InvalidOid) require_readable_kind(request.delete_source, "delete_source");
    if (request.delete_source != InvalidOid && target.is_psa) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, "a Persistent Staging Area takes no delete_source")
            .with_hint(
                "Land deletes as records with the indicator D, or load a snapshot with mode => 'full'.");
    }
    return target;
}

void require_valid_instant(const Request& request, const Target& target, const TargetState& previous) {
    if (!request.effective_at) return;
    const TimestampTz instant = *request.effective_at;
    if (instant > GetCurrentTimestamp() || TIMESTAMP_NOT_FINITE(instant)) {
        throw bad_instant(instant > 0 ? "is in the future" : "is not a finite time",
                          "Give the time at which the extract was taken.");
    }
    if (previous.stamped_at && instant <= *previous.stamped_at) {
        throw bad_instant(format("is out of order: {} was last loaded as of {}", target.name,
                                 pg::call(timestamptz_to_str, *previous.stamped_at)),
                          "Replay extracts oldest first, each with a later time.");
    }
    std::string reader;
    pg::catalog(
        "SELECT target::text FROM loadguard.source_reads JOIN loadguard.registry USING (target)"
        " WHERE reads_target = $1 AND mode <> 'derived'",
        {pg::Param::relation(target.relation)}, [&](pg::Row row) { reader = row.as_text(0); });
    if (!reader.empty()) {
        throw bad_instant(format("cannot be used, as the registered table {} reads {}", reader, target.name),
                          "Its bookmark would skip rows stamped in the past. Replay before registering it.");
    }
}

}  // namespace loadguard
