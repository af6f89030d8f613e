// One payload at a time, taken apart into values by name. Everything here runs inside a gate.
#pragma once

#include "source/payload_keys.hpp"
#include "source/payload_value.hpp"

namespace loadguard {

class PayloadParts {
public:
    struct Member {
        std::string_view key;
        PayloadValue value;
    };

    // Values are asked for by an index into the names. Those of positions are also looked for in the
    // envelope.
    PayloadParts(const Target& target, const Strings& names, const Strings& position_names, Strings ignored);

    // Refuses the envelope if its columns are not as the format has them. Throws if a key's name is in doubt.
    void take_apart(Envelope& envelope);

    // Each is null if there is no such value. For a delete, the row is the one that was deleted.
    const PayloadValue* in_row(int name) const { return row_.find(name); }
    const PayloadValue* in_old_row(int name) const { return old_row_.find(name); }
    const PayloadValue* in_envelope(int name) const { return origin_.find(name); }
    // The columns of the row that match no name, and are not ignored.
    const std::vector<Member>& unknown() const { return unknown_; }

private:
    struct Part {
        struct Entry {
            Member member;
            bool is_set, is_exact;
        };

        const PayloadValue* find(int name) const {
            return entries[name].is_set ? &entries[name].member.value : nullptr;
        }

        // Each part has its own, as that remembers the order of the last keys.
        PayloadKeys keys;
        std::vector<Entry> entries;
    };

    void gather(const JsonbValue& row, Part& part, Envelope& envelope);
    void place(const Member& member, size_t number, Part& part);
    void describe(const JsonbValue& columns, Part& part);
    void gather_wal2json_origin(const JsonbValue& origin);
    void gather_debezium_origin(const JsonbValue& origin);
    void offer_position(std::string_view key, size_t number, const PayloadValue& value);

    PayloadFormat format_;
    Strings names_;
    bool has_positions_;
    Part row_, old_row_, origin_;
    std::vector<Member> unknown_;
};

}  // namespace loadguard
