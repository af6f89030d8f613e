// One payload at a time, taken apart into values by name. Everything here runs inside a gate.
#pragma once

#include <map>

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
    const PayloadValue* in_envelope(int name) const;
    // The columns of the row that match no name, and are not ignored.
    const std::vector<Member>& unknown() const { return unknown_; }
    std::string_view column_name_for(std::string_view key);
    // The keys so far that would match a name, had they not come beside its exact spelling; each with that
    // name.
    using Twins = std::map<std::string, std::string, std::less<>>;
    const Twins& twins() const { return twins_; }
    // A key that has been ignored for having the name of a PSA's control column, or "".
    const std::string& control_key() const { return control_key_; }

private:
    struct Part {
        struct Entry {
            Member member;
            bool is_set, is_exact, is_mapped;
        };

        const PayloadValue* find(int name) const {
            return entries[name].is_set ? &entries[name].member.value : nullptr;
        }

        // Each part has its own, as that remembers the order of the last keys.
        PayloadKeys keys;
        std::vector<Entry> entries;
    };

    // Each is looked for by itself, as several may be one field of the envelope.
    struct Position {
        int name;
        PayloadKeys keys;
        std::optional<PayloadValue> value;
    };

    bool is_twin(std::string_view key) const { return twins_.find(key) != twins_.end(); }
    void gather(const JsonbValue& row, Part& part, Envelope& envelope);
    void place(const Member& member, size_t number, Part& part);
    void describe(const JsonbValue& columns, Part& part);
    static void find_in_wal2json(const JsonbValue& origin, Position& position);
    static void find_in_debezium(const JsonbValue& source, Position& position);

    PayloadFormat format_;
    Strings names_;
    Part row_, old_row_;
    std::vector<Position> positions_;
    std::vector<Member> unknown_;
    Twins twins_;
    std::string control_key_;
};

}  // namespace loadguard
