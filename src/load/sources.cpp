#include "load/sources.hpp"

#include "pg/names.hpp"
#include "source/unpacked_source.hpp"
#include "table/identity.hpp"

namespace loadguard {
namespace {

Oid lock_readable(const Target& target, Oid given, const std::string& registered, const char* option) {
    const Oid relation =
        lock_source(target, given != InvalidOid ? pg::qualified_name(given) : registered, option);
    require_readable_kind(relation, option);
    require_privileges(relation, ACL_SELECT);
    return relation;
}

// The registered source, if it keeps its rows and so can say which deleted keys have come back.
Oid source_to_look_up(const Target& target) {
    if (target.is_psa || target.consume_source || !target.source_path.empty()) return InvalidOid;
    return pg::find_relation(target.source_name());
}

// Whether a load brings part of the table from another source, and has the registered delete source.
bool loads_beside_source(const Request& request, const Target& target, const Sources& sources) {
    const bool is_whole_table = request.is_full(target) && target.scope_columns.empty();
    return !sources.is_registered_source && !is_whole_table && source_to_look_up(target) != InvalidOid &&
           (request.delete_source == InvalidOid ||
            request.delete_source == pg::find_relation(target.delete_source));
}

Error unknown_columns(const Target& target, const std::string& source, const Strings& names,
                      const Strings& unsupplied) {
    const auto quoted = [](const Strings& list) {
        return join(strings_of(list, [](const std::string& name) { return format("\"{}\"", name); }));
    };
    const std::string renamed =
        unsupplied.empty()
            ? ""
            : format("The source lacks {}: if that was renamed, rename it back or set column_map. ",
                     quoted(unsupplied));
    return Error(ERRCODE_UNDEFINED_COLUMN,
                 format("{} has {} {}, which {} lacks", source, names.size() == 1 ? "column" : "columns",
                        quoted(names), target.name))
        .with_hint(format("{}Add the column to the target, or call {} or 'add'.", renamed,
                          target.register_call("on_new_column => 'ignore'")));
}

Error only_owner_may_add(const Target& target, const Strings& names) {
    return Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
                 format("must be owner of table {} to add {} from a given source or file: {}", target.name,
                        names.size() == 1 ? "a column" : "columns", join(names)))
        .with_hint("Have the owner add them or run this load, or leave them out.");
}

// The server would cut the name short, and the source's column would then not feed it.
std::string addition_of(const Column& column) {
    if (column.in_payload || column.name.size() < NAMEDATALEN)
        return "ADD COLUMN " + plain_definition(column);
    throw Error(ERRCODE_NAME_TOO_LONG, format("\"{}\" is too long for the name of a new column", column.name))
        .with_hint("Map it to a shorter name, or to null, in column_map.");
}

}  // namespace

Sources::Sources(const Request& request, const Target& target, InputFile* input) {
    if (request.purpose == Purpose::RetryRejects && !request.only_blocked_deletes) look_up_in_source(target);
    if (request.purpose != Purpose::Load) return;
    if (input != nullptr) {
        file = std::make_unique<FileSource>(*input, target);
        // An approve reads the copy of a file whose columns were allowed when it was held.
        is_followed = request.watches_folder(target) || request.steering != nullptr;
    } else {
        const bool is_given = request.source != InvalidOid;
        source = lock_readable(target, request.source, is_given ? "" : target.source_name(), "source");
        is_registered_source =
            !is_given || source == (target.source.empty() ? target.artefact(Artefact::Staging)
                                                          : pg::find_relation(target.source));
        is_followed = is_registered_source;
        is_consumed = !is_given && target.consume_source;
    }
    if (request.delete_source == InvalidOid && target.delete_source.empty()) return;
    if (loads_beside_source(request, target, *this)) {
        // Payloads cannot be looked up, as this load may have waived the options that unpack them.
        if (target.payload_column.empty()) look_up_in_source(target);
        // Without a look-up, the deletes wait for a load of the registered source.
        if (looked_up == InvalidOid && request.delete_source == InvalidOid) return;
    }
    delete_source = lock_readable(target, request.delete_source, target.delete_source, "delete_source");
}

void Sources::look_up_in_source(const Target& target) {
    const Oid registered = source_to_look_up(target);
    if (registered == InvalidOid) return;
    may_not_look_up = !has_privileges(registered, ACL_SELECT);
    if (!may_not_look_up) looked_up = lock_readable(target, InvalidOid, target.source_name(), "source");
}

Strings handle_new_columns(const Target& target, const Sources& sources, const pg::Fields& payload_keys) {
    if (!sources.has_source() || target.on_new_column == "ignore") return {};
    Strings names, additions;
    pg::with_scratch([&] {
        const TableDesc desc(target.relation, NoLock);
        TableDesc source = unpacked_source(target, desc, sources.describe_source());
        SourceColumns columns = match_source(target, desc, source);
        source = mapped_source(target, source);
        for (const pg::Field& key : payload_keys) {
            columns.unknown.push_back(source.width());
            add_in_payload(source, key);
        }
        names = source.names(columns.unknown);
        if (!names.empty() && target.on_new_column == "fail") {
            Strings unsupplied;
            for (int position = 0; position < desc.width(); position++) {
                const Column& column = desc.columns[position];
                const bool is_expected = !is_row_column(column.name) && !is_control_column(column.name) &&
                                         desc.default_of(position) == nullptr;
                if (is_expected && columns.of_target[position] == kNoColumn)
                    unsupplied.push_back(column.name);
            }
            throw unknown_columns(target, source.name, names, unsupplied);
        }
        for (const int column : columns.unknown) additions.push_back(addition_of(source.columns[column]));
    });
    if (names.empty()) return {};

    if (!sources.is_followed && !pg::call(pg::owns_relation, GetUserId(), target.relation))
        throw only_owner_may_add(target, names);
    as_owner_of(target.relation,
                [&] { pg::utility(format("ALTER TABLE {} {}", target.name, join(additions))); });
    return names;
}

}  // namespace loadguard
