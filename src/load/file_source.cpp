#include "load/file_source.hpp"

#include "source/json_reader.hpp"
#include "source/unpacked_source.hpp"

extern "C" {
#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "utils/fmgrprotos.h"
}

namespace loadguard {
namespace {

std::string label_of(const InputFile& file) {
    return file.logged.name ? format("file \"{}\"", *file.logged.name) : "the file";
}

pg::Field text_field(const std::string& name) { return {name, TEXTOID, -1, DEFAULT_COLLATION_OID}; }

// A header's names may be longer than the server's.
TableDesc describe_texts(const std::string& label, const pg::Fields& fields) {
    TableDesc desc(label, "", fields);
    for (int column = 0; column < desc.width(); column++) desc.columns[column].name = fields[column].name;
    return desc;
}

std::string clipped(const std::string& name) {
    return name.substr(0,
                       pg::call(pg_mbcliplen, name.c_str(), static_cast<int>(name.size()), NAMEDATALEN - 1));
}

// A long name is cut as CREATE TABLE cuts it, unless an option has it in full or it would become another's.
Strings column_names(const Target& target, Strings header) {
    if (all_of(header, [](const std::string& name) { return name.size() < NAMEDATALEN; })) return header;
    const Strings cut = strings_of(header, clipped);
    for (int i = 0; i < count_of(header); i++) {
        const bool stays = cut[i] == header[i] || std::count(cut.begin(), cut.end(), cut[i]) > 1 ||
                           find_mapped_name(target, header[i]) != nullptr ||
                           is_named_in(target.steering_columns(), header[i]);
        if (!stays) header[i] = cut[i];
    }
    return header;
}

bool names_key(const Target& target, const TableDesc& desc, const Strings& line) {
    const Strings names = column_names(target, line);
    pg::Fields fields;
    for (const std::string& name : names) fields.push_back(text_field(name));
    try {
        const std::vector<int> fed_by =
            match_columns(target, desc, describe_texts("the header", fields)).of_target;
        return all_of(desc.positions_of(target.key), [&](int column) { return fed_by[column] != kNoColumn; });
    } catch (const Error& error) {
        // In the header the load will report this. In a line above it, it does not matter.
        if (error.sqlstate != ERRCODE_AMBIGUOUS_COLUMN) throw;
        const Strings mapped = mapped_names(target, names);
        return all_of(target.key, [&](const std::string& column) { return is_named_in(mapped, column); });
    }
}

HeaderTest header_test(const Target& target) {
    const auto accepts = [&target](const Strings& names) {
        bool is_header = false;
        pg::with_scratch([&] { is_header = names_key(target, TableDesc(target.relation, NoLock), names); });
        return is_header;
    };
    return {accepts, target.key};
}

TableDesc describe_file(const InputFile& file, const FileReader& reader, const Target& target) {
    pg::Fields fields = {{kFileLine, INT8OID}};
    if (reader.is_json_lines()) fields.push_back(text_field(kFilePayload));
    for (const std::string& name : column_names(target, reader.columns())) {
        if (is_file_column(name) || name == kFilePayload) {
            throw Error(ERRCODE_RESERVED_NAME, format("{} has a column \"{}\"", label_of(file), name))
                .with_hint("Loads keep that name for themselves. Rename the column.");
        }
        fields.push_back(text_field(name));
    }
    return describe_texts(label_of(file), joined(fields, {text_field(kFileProblem), text_field(kFileText)}));
}

// Those of the lines at the top, which stand in for a header.
Strings first_keys(FileReader& reader) {
    constexpr int kLines = 100;
    struct Enough {};
    Strings keys;
    int lines = 0;
    const auto note_keys = [&](const std::string& line) {
        const pg::Row json = pg::Row::allocate(1);
        json.set(0, pg::call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(line.c_str())); }));
        for (const std::string& key : members_of(json).keys) {
            if (keys.size() < MaxHeapAttributeNumber && !contains(keys, key)) keys.push_back(key);
        }
    };
    try {
        reader.for_each([&](const FileRecord& record) {
            const auto read = [&] { note_keys(std::string(record.text)); };
            pg::with_scratch([&] { pg::attempt_on_data(read, &Error::could_be_bad_input); });
            if (++lines == kLines) throw Enough{};
        });
    } catch (const Enough&) {
    }
    return keys;
}

// Whether its records bring their place in a PSA must be known for the whole file.
void add_control_keys(TableDesc& file, FileReader& reader, const Target& psa) {
    const Strings keys = mapped_names(psa, first_keys(reader));
    for (const char* control : {kInscriptionTimestamp, kInscriptionRecordId, kChecksum}) {
        if (is_named_in(keys, control)) add_in_payload(file, text_field(control));
    }
}

char* write_text(char* start, char* end, std::string_view text) {
    if (text.size() + VARHDRSZ_SHORT <= VARATT_SHORT_MAX) {
        SET_VARSIZE_SHORT(end, text.size() + VARHDRSZ_SHORT);
        end += VARHDRSZ_SHORT;
    } else {
        while ((end - start) % ALIGNOF_INT != 0) *end++ = '\0';
        SET_VARSIZE(end, text.size() + VARHDRSZ);
        end += VARHDRSZ;
    }
    return std::copy(text.begin(), text.end(), end);
}

}  // namespace

const LoggedFile& InputFile::describe() {
    if (logged.checksum.empty()) logged.checksum = checksum_of(*bytes);
    logged.bytes = bytes->size();
    return logged;
}

FileSource::FileSource(InputFile& file, const Target& target)
    : file_(file),
      reader_(*file.bytes, file.logged.name.value_or(""), target.file, header_test(target)),
      desc_(describe_file(file, reader_, target)) {
    if (target.is_psa && is_json_lines() && !target.has_envelopes()) add_control_keys(desc_, reader_, target);
}

// What heap_form_minimal_tuple() would make, without first copying each field into a value of its own. The
// columns after the fields are left out, and so are NULL.
MinimalTuple FileSource::tuple_of(int64 line, const std::string_view* fields, int count) {
    const size_t header_size = MAXALIGN(SizeofMinimalTupleHeader + BITMAPLEN(count + 1));
    size_t room = header_size + sizeof(line);
    for (int i = 0; i < count; i++) room += fields[i].size() + VARHDRSZ + ALIGNOF_INT;
    if (buffer_.size() * sizeof(uint64) < room) buffer_.resize(room / sizeof(uint64) + 1);

    char* start = reinterpret_cast<char*>(buffer_.data());
    auto* tuple = static_cast<MinimalTuple>(memset(start, 0, header_size));
    tuple->t_infomask = HEAP_HASNULL | HEAP_HASVARWIDTH;
    tuple->t_infomask2 = count + 1;
    tuple->t_hoff = header_size + MINIMAL_TUPLE_OFFSET;
    bits8* has_value = tuple->t_bits;
    has_value[0] = 1;
    memcpy(start + header_size, &line, sizeof(line));
    char* end = start + header_size + sizeof(line);
    for (int i = 0; i < count; i++) {
        if (fields[i].data() == nullptr) continue;
        has_value[(i + 1) / 8] |= 1 << (i + 1) % 8;
        end = write_text(start, end, fields[i]);
    }
    tuple->t_len = end - start;
    return tuple;
}

void FileSource::for_each(Callback<void(MinimalTuple)> visit) {
    const int width = desc_.find(kFileText);
    std::vector<std::string_view> malformed(width);
    const int64 records = reader_.for_each([&](const FileRecord& record) {
        if (record.problem == nullptr) return visit(tuple_of(record.line, record.fields, width - 2));
        malformed[width - 2] = record.problem;
        malformed[width - 1] = record.text;
        visit(tuple_of(record.line, malformed.data(), width));
    });
    file_.bytes->require_unchanged();
    if (records == file_.expected_rows.value_or(records)) return;
    throw Error(ERRCODE_BAD_COPY_FILE_FORMAT, format("{} has {}, but expected_rows is {}", desc_.name,
                                                     counted(records, "data line"), *file_.expected_rows))
        .with_hint("It may have been cut short. Have it sent again.");
}

}  // namespace loadguard
