// The relations that a load reads: finding them, and dealing with their new columns.
#pragma once

#include "load/request.hpp"

namespace loadguard {

struct Sources {
    // Locks them, and throws if one is missing or cannot be read.
    Sources(const Request& request, const Target& target, InputFile* input);

    bool has_source() const { return source != InvalidOid || file; }
    TableDesc describe_source() const { return file ? file->desc() : TableDesc(source, NoLock); }

    Oid source = InvalidOid, delete_source = InvalidOid;
    // In place of the source.
    std::unique_ptr<FileSource> file;
    // For a retry or a load of another source: the registered one, in which a key that is to be deleted may
    // have come back.
    Oid looked_up = InvalidOid;
    // Whether the caller lacks the privilege to read that one.
    bool may_not_look_up = false;
    bool is_registered_source = false;
    bool is_consumed = false;
    // Whether a loader other than the owner may add the source's new columns. The owner has agreed to follow
    // the registered source or folder, but not any relation or file that a caller names.
    bool is_followed = false;

private:
    void look_up_in_source(const Target& target);
};

// Acts on on_new_column, also for the keys that an earlier attempt found in payloads. Returns the columns
// that it added to the target.
Strings handle_new_columns(const Target& target, const Sources& sources, const pg::Fields& payload_keys);

}  // namespace loadguard
