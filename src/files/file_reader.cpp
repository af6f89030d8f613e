#include "files/file_reader.hpp"

#include <set>

#include "files/csv_records.hpp"

namespace loadguard {
namespace {

bool remove_extension(std::string_view& name, std::string_view extension) {
    const size_t length = extension.size();
    if (name.size() < length || pg_strncasecmp(&name[name.size() - length], extension.data(), length) != 0)
        return false;
    name.remove_suffix(length);
    return true;
}

bool holds_json_lines(std::string_view name, const FileOptions& options) {
    if (!options.file_format.empty()) return options.file_format == "jsonl";
    remove_extension(name, ".gz");
    return remove_extension(name, ".jsonl") || remove_extension(name, ".ndjson");
}

void check_file_columns(const Strings& names) {
    std::set<std::string_view> seen;
    for (const std::string& name : names) {
        if (is_blank_text(name))
            throw Error(ERRCODE_INVALID_PARAMETER_VALUE, "file_columns has an empty name");
        if (!seen.insert(name).second)
            throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                        format("file_columns names column \"{}\" twice", name));
    }
}

using RecordVisitor = Callback<void(const FileRecord&)>;

// A NUL makes any record malformed, as text cannot hold one. It is shown as \0.
void visit_record(RecordVisitor visit, const FileRecord& record) {
    if (record.text.find('\0') == std::string_view::npos) return visit(record);
    std::string shown;
    shown.reserve(record.text.size() + std::count(record.text.begin(), record.text.end(), '\0'));
    for (const char& c : record.text) shown.append(c == '\0' ? "\\0" : std::string_view(&c, 1));
    visit({record.line, nullptr, "it has a NUL byte, shown as \\0", shown});
}

}  // namespace

void check_file_options(const FileOptions& options) {
    if (!contains(Strings{"", "csv", "jsonl"}, options.file_format)) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format("file_format \"{}\" is not known", options.file_format))
            .with_hint("Use 'csv', which takes any delimiter, or 'jsonl'.");
    }
    require_known_encoding(options.file_encoding);
    delimiter_of(options);
    check_file_columns(options.file_columns);
}

class FileReader::State {
public:
    LineReader open() const { return {bytes, name, encoding}; }

    int64 visit_json_lines(RecordVisitor visit) const {
        int64 count = 0;
        for (LineReader lines = open(); lines.next_line();) {
            const std::string_view text = lines.record();
            if (is_blank_text(text)) continue;
            visit_record(visit, {lines.first_line(), &text, nullptr, text});
            count++;
        }
        return count;
    }

    int64 visit_csv(RecordVisitor visit) {
        int64 count = 0;
        LineReader lines = open();
        CsvRecords records(lines, layout, name);
        for (; records.next(); count++) {
            const char* problem = records.problem();
            visit_record(visit, {lines.first_line(), problem != nullptr ? nullptr : records.fields(), problem,
                                 lines.record()});
        }
        doubt = records.doubt();
        return count;
    }

    FileBytes& bytes;
    std::string name, encoding;
    bool is_json_lines;
    CsvLayout layout{};
    Strings columns{};
    std::optional<Error> doubt = std::nullopt;
};

FileReader::FileReader(FileBytes& bytes, std::string name, const FileOptions& options,
                       const HeaderTest& header) {
    check_file_options(options);
    const bool is_json = holds_json_lines(name, options);
    state_ = std::make_unique<State>(State{bytes, std::move(name), options.file_encoding, is_json});
    if (is_json) return;
    LineReader lines = state_->open();
    state_->layout = find_layout(CsvSample(lines), state_->name, options, header);
    state_->columns = state_->layout.columns();
}

FileReader::~FileReader() = default;

bool FileReader::is_json_lines() const { return state_->is_json_lines; }

const Strings& FileReader::columns() const { return state_->columns; }

const std::optional<Error>& FileReader::doubt() const { return state_->doubt; }

int64 FileReader::for_each(RecordVisitor visit) {
    const int64 count = is_json_lines() ? state_->visit_json_lines(visit) : state_->visit_csv(visit);
    state_->bytes.require_unchanged();
    return count;
}

}  // namespace loadguard
