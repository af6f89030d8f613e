// Unpacking the payloads of rejects and staged rows, whose columns may have been renamed since they arrived.
#pragma once

#include "source/json_reader.hpp"
#include "source/payload_reader.hpp"
#include "store/stored_events.hpp"

namespace loadguard {

class KeptPayloads {
public:
    KeptPayloads(const Target& target, const TableDesc& desc) : target_(target), desc_(desc) {}

    // Before the first read. The field is looked for under the name that this column had.
    void add_field(const PayloadField& field, int column);
    // Likewise, under its own name.
    void add_field(const PayloadField& field) { add_field(field, kNoColumn); }

    // The names are those of an EventNote, or none for today's. The result lasts until the next call.
    const Unpacked& read(const std::string& payload, const Strings& names);

private:
    std::string name_then(int column) const;
    void start_reader();

    const Target& target_;
    const TableDesc& desc_;
    MemoryContext context_ = CurrentMemoryContext;
    std::vector<std::pair<PayloadField, int>> fields_;
    Strings names_;
    // The target's options, with a column_map that leads to those names.
    Target options_;
    std::optional<PayloadReader> reader_;
};

// The payload in a reject's source_row, of which these are the members. Nothing if it has none.
std::optional<std::string> payload_in(const Target& target, const EventNote& note, pg::Row source_row,
                                      const JsonMembers& members);

}  // namespace loadguard
