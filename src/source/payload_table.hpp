// The option payload_table: which of a landing's events belong to a target.
#pragma once

#include "source/envelope.hpp"

namespace loadguard {

class PayloadTable {
public:
    // Without the option, it takes every table.
    explicit PayloadTable(const Target& target);

    bool takes(std::string_view schema, std::string_view table) const;
    bool is_foreign(const Envelope& envelope) const {
        return envelope.names_table() && !takes(envelope.schema, envelope.table);
    }

    // Whose row it is that has this payload. A load reads, and so consumes, all but those of another table.
    // The type is json, jsonb or a text type, and all but jsonb cost a subtransaction. It allocates in the
    // current memory context.
    enum class Owner : uint8 { This, Another, Nobody };
    Owner owner_of(Datum payload, bool is_null, Oid type) const;

private:
    PayloadFormat format_;
    std::string pattern_;
};

// Throws if the option could match no event.
void check_payload_table(const Target& target);

// Whether some table matches both values of the option. An empty one matches all.
bool tables_overlap(const std::string& left, const std::string& right);

}  // namespace loadguard
