// The encoding that defines what a change is: two values are the same if they encode alike.
// Users store checksums of it, so it is a stored format. docs/checksum.md specifies it.
#pragma once

#include "checksum/bytes.hpp"
#include "pg/rows.hpp"

namespace loadguard {

// Encodes the values of one type. It lives in a memory context, and all its methods need a gate.
class Encoder {
public:
    static Encoder* for_type(Oid type);

    void encode(Datum value, bool is_null, Bytes& out);

    // The fields of a composite value, without the trailing NULLs and with nothing around them.
    void encode_fields(Datum composite, Bytes& out);

private:
    enum class Kind : uint8;

    static Kind kind_of(Oid base_type);
    void prepare_fields(Oid row_type, int32 typmod);
    void encode_array(Datum value, Bytes& out);
    void encode_range(const void* range, Bytes& out);
    void encode_multirange(Datum value, Bytes& out);
    void encode_printed(Datum value, Bytes& out);

    Kind kind_;
    Oid type_;
    MemoryContext context_;
    FmgrInfo output_;
    Encoder* element_;
    // For composites: the row type last seen.
    uint64 description_id_;
    TupleDesc description_;
    Encoder** fields_;
    pg::Row row_;
};

// Judges and checksums chosen columns of rows.
class RowEncoder {
public:
    explicit RowEncoder(const pg::Fields& fields);

    bool same_value(int column, pg::Row left, pg::Row right);
    bool same_values(const std::vector<int>& columns, pg::Row left, pg::Row right);

    // What loadguard.checksum() gives for a record of these columns, with seed 0.
    Hash128 hash(const std::vector<int>& columns, pg::Row row, uint64 seed);
    Hash128 hash_inside_gate(const std::vector<int>& columns, pg::Row row, uint64 seed);

private:
    struct Column {
        Encoder* encoder;
        int16 length;
        bool by_value;
    };

    bool judge(int column, pg::Row left, pg::Row right);

    std::vector<Column> columns_;
    Bytes left_, right_;
};

Datum uuid_datum(Hash128 hash);

}  // namespace loadguard
