// A row as bytes that mean the same on every node: each value's text, after its length.
#pragma once

#include "pg/rows.hpp"

namespace loadguard {

// Lives in the current memory context, and has no destructor.
class Packer {
public:
    explicit Packer(TupleDesc description);
    explicit Packer(const pg::Fields& fields) : Packer(pg::describe(fields)) {}

    std::string pack(pg::Row row) const;
    // The values are allocated in the current memory context.
    pg::Row unpack(std::string_view bytes) const;
    TupleDesc description() const { return description_; }

private:
    struct Codec {
        FmgrInfo output, input;
        Oid input_parameter;
    };

    TupleDesc description_;
    Codec* codecs_;
};

Datum bytea_datum(std::string_view bytes);
Datum bytea_array_datum(const Strings& elements);
std::string datum_bytes(Datum bytea);

}  // namespace loadguard
