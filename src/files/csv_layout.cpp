// Each line at the top, split at each delimiter, is a possible header. The records below one that names the
// key vote on it, which tells a header from a title and one delimiter from another.
#include "files/csv_layout.hpp"

#include <map>
#include <set>

namespace loadguard {
namespace {

Strings without_empty(Strings names) {
    names.erase(std::remove(names.begin(), names.end(), ""), names.end());
    return names;
}

Strings distinct_names(const Strings& fields) {
    const std::set<std::string> names(fields.begin(), fields.end());
    return without_empty({names.begin(), names.end()});
}

// One way to read the file, and how the records below its header take to it.
struct Reading {
    CsvLayout layout;
    int64 header_line = 0;
    int records = 0;
    int fitting = 0;

    bool fits() const { return 2 * fitting > records; }
    int column_count() const { return count_of(layout.columns()); }
};

using Readings = std::vector<Reading>;
using SampleRecords = std::vector<SampleRecord>;

// The delimiter in Excel's first line, sep=;, or '\0'.
char declared_delimiter(std::string_view text) {
    std::string_view line = text.substr(0, text.find('\n'));
    if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
    const bool declares = line.size() == 5 && pg_strncasecmp(line.data(), "sep=", 4) == 0 && line[4] != '"';
    return declares ? line[4] : '\0';
}

int count_fitting(const SampleRecords& records, int width, int named_width) {
    return std::count_if(records.begin(), records.end(), [&](const SampleRecord& record) {
        return record.is_well_formed && count_of(record.fields) == width &&
               record.used_width() <= named_width;
    });
}

// A separator may end the data lines and not the header, or the reverse. That is settled for the whole file:
// line by line, a value with an unquoted separator in it would pass whenever the last field is empty.
int choose_width(const SampleRecords& records, int header_width, int named_width) {
    if (header_width == named_width) {
        const bool more = count_fitting(records, named_width + 1, named_width) >
                          count_fitting(records, named_width, named_width);
        return more ? named_width + 1 : named_width;
    }
    // Only a line that ends in a value is sure to have no separator at its end.
    const int without_separator = count_fitting(records, named_width, named_width) -
                                  count_fitting(records, named_width, named_width - 1);
    return without_separator > count_fitting(records, header_width, named_width) ? named_width : header_width;
}

std::string name_of_unnamed(int field) { return format("column_{}", field + 1); }

// The key may be such a column.
Strings with_numbered_gaps(const SampleRecord& header) {
    Strings names = header.fields;
    for (int i = 0; i < header.used_width(); i++) {
        if (names[i].empty()) names[i] = name_of_unnamed(i);
    }
    return names;
}

// An unnamed field between others is a column if it has values, such as the row numbers of a data frame.
void name_unnamed_columns(Strings& names, int named_width, const SampleRecords& records) {
    for (int i = 0; i < named_width; i++) {
        const auto has_value = [&](const SampleRecord& record) {
            return record.fields.size() == names.size() && !record.fields[i].empty();
        };
        if (names[i].empty() && any_of(records, has_value)) names[i] = name_of_unnamed(i);
    }
}

// The commonest count of fields; of two as common, the greater.
int usual_width(const SampleRecords& records) {
    std::map<int, int> counts;
    for (const SampleRecord& record : records)
        counts[count_of(record.fields)] += record.is_well_formed ? 1 : 0;
    std::pair<int, int> best{0, 0};
    for (const auto& [width, count] : counts) {
        if (count >= best.second) best = {width, count};
    }
    return best.first;
}

class LayoutFinder {
public:
    LayoutFinder(const CsvSample& sample, const std::string& file_name, const FileOptions& options)
        : sample_(sample), file_name_(file_name), options_(options) {
        const char declared = declared_delimiter(sample.text());
        const char given = delimiter_of(options) != '\0' ? delimiter_of(options) : declared;
        delimiters_ = given != '\0' ? std::string(1, given) : ",;\t|";
        first_line_ = declared != '\0' ? 2 : 1;
    }

    Reading without_header() const {
        const SampleRecord header{options_.file_columns, first_line_, first_line_ - 1, true, false};
        Readings readings;
        for (const char delimiter : delimiters_) readings.push_back(reading_of(header, delimiter));
        return choose_delimiter(readings);
    }

    // The first line that names the key, unless that proves to be a title over a wider header.
    Reading with_key(const HeaderTest& test) const {
        std::optional<Reading> first;
        for (int64 line = first_line_; line <= kHeaderLines; line++) {
            const Readings readings = readings_of_line(line, test);
            if (readings.empty()) continue;
            Reading reading = choose_delimiter(readings);
            if (!first) first = reading;
            // Any line without a comma fits a header of one column, so that proves nothing.
            if (first->fits() && first->column_count() > 1) break;
            if (reading.fits() && reading.column_count() > first->column_count()) return reading;
        }
        if (!first) throw no_header(format("names the key ({})", join(test.key_columns)));
        return *first;
    }

    Reading with_full_width() const {
        Readings readings;
        for (const char delimiter : delimiters_) {
            if (const auto header = first_of_full_width(delimiter))
                readings.push_back(reading_of(*header, delimiter));
        }
        if (readings.empty()) throw no_header("names the columns");
        std::stable_sort(readings.begin(), readings.end(),
                         [](const Reading& a, const Reading& b) { return a.header_line < b.header_line; });
        const Reading* best = &readings.front();
        for (const Reading& lower : readings) {
            if (is_title_over(*best, lower)) best = &lower;
        }
        const int64 header_line = best->header_line;
        const auto is_elsewhere = [&](const Reading& reading) { return reading.header_line != header_line; };
        readings.erase(std::remove_if(readings.begin(), readings.end(), is_elsewhere), readings.end());
        return choose_delimiter(readings);
    }

private:
    std::optional<SampleRecord> header_at(int64 line, char delimiter) const {
        const SampleRecords records = sample_.records(line, {delimiter, true, false}, 1);
        if (records.empty() || records[0].first_line != line) return std::nullopt;
        if (!records[0].is_well_formed) return std::nullopt;
        return records[0];
    }

    Readings readings_of_line(int64 line, const HeaderTest& test) const {
        Readings readings;
        for (const char delimiter : delimiters_) {
            const std::optional<SampleRecord> header = header_at(line, delimiter);
            if (header && test.accepts(distinct_names(with_numbered_gaps(*header))))
                readings.push_back(reading_of(*header, delimiter));
        }
        return readings;
    }

    // A spreadsheet fills a title out with separators, so the values must span the width too.
    std::optional<SampleRecord> first_of_full_width(char delimiter) const {
        const SampleRecords records = sample_.records(first_line_, {delimiter, true, false});
        const int width = usual_width(records);
        int used_width = 0;
        for (const SampleRecord& record : records) {
            if (count_of(record.fields) == width) used_width = std::max(used_width, record.used_width());
        }
        for (const SampleRecord& record : records) {
            if (!record.is_well_formed || record.first_line > kHeaderLines) continue;
            if (record.used_width() >= used_width) return header_at(record.first_line, delimiter);
        }
        return std::nullopt;
    }

    // The lower line is data instead if it fits the upper one, and only happens to hold another delimiter.
    bool is_title_over(const Reading& upper, const Reading& lower) const {
        if (lower.column_count() < 2 || !lower.fits()) return false;
        if (upper.column_count() < 2 || !upper.fits()) return true;
        const int width = count_of(upper.layout.names);
        return count_fitting(sample_.records(lower.header_line, upper.layout.dialect, 1), width, width) ==
                   0 &&
               lower.records - lower.fitting < upper.records - upper.fitting;
    }

    Reading reading_of(const SampleRecord& header, char delimiter) const {
        const CsvDialect dialect{delimiter, header.met_padding, options_.keep_empty_strings};
        const SampleRecords records = sample_.records(header.last_line + 1, dialect);
        const int named_width = header.used_width();
        Strings names = header.fields;
        names.resize(choose_width(records, count_of(names), named_width));
        name_unnamed_columns(names, named_width, records);
        const int fitting = count_fitting(records, count_of(names), named_width);
        return {{dialect, std::move(names), without_empty(header.fields), header.last_line},
                header.first_line,
                count_of(records),
                fitting};
    }

    // Among readings of one header. Ties go to the first, as for a file of one column, which has no
    // delimiter.
    Reading choose_delimiter(const Readings& readings) const {
        const auto is_split = [](const Reading& reading) { return reading.column_count() > 1; };
        const auto rank = [&](const Reading& reading) {
            const int fitting = is_split(reading) ? reading.fitting : 0;
            return std::tuple(is_split(reading), fitting, reading.layout.names.size());
        };
        const Reading& best =
            *std::max_element(readings.begin(), readings.end(),
                              [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
        for (const Reading& other : readings) {
            if (&other != &best && is_split(other) && other.fits()) throw two_delimiters(best, other);
        }
        return best;
    }

    Error two_delimiters(const Reading& one, const Reading& other) const {
        const auto shown = [](const Reading& reading) {
            const char delimiter = reading.layout.dialect.delimiter;
            return delimiter == '\t' ? "tab" : std::string(1, delimiter);
        };
        return error_at_line(
            file_name_, one.header_line,
            Error(ERRCODE_BAD_COPY_FILE_FORMAT,
                  format("cannot tell whether the delimiter is \"{}\" or \"{}\"", shown(one), shown(other)))
                .with_hint("Set the option delimiter."));
    }

    Error no_header(const std::string& wanted) const {
        const std::string_view text = sample_.text();
        for (const char delimiter : delimiters_) {
            const SampleRecords top = sample_.records(first_line_, {delimiter, true, false}, 1);
            if (!top.empty() && top[0].fields.size() == kMaxFields)
                return error_at_line(file_name_, top[0].first_line, too_many_fields());
        }
        const bool is_empty = text.find_first_not_of(" \t\n") == std::string_view::npos;
        const std::string cause =
            is_empty ? "it is empty" : format("none of its first {} lines {}", kHeaderLines, wanted);
        return Error(ERRCODE_BAD_COPY_FILE_FORMAT,
                     format("{} has no header: {}", file_label(file_name_), cause))
            .with_hint(is_empty ? "Fetch it again. Even an extract of no rows needs a header."
                                : hint_for_no_header(text));
    }

    static const char* hint_for_no_header(std::string_view text) {
        if (text.find('\0') != std::string_view::npos)
            return "It has NUL bytes. If it is UTF-16, set file_encoding to 'UTF-16LE' or 'UTF-16BE'.";
        if (text.front() == '{') return "If it is JSON Lines, set file_format to 'jsonl'.";
        return "Set column_map if the header has other names, delimiter if it has another separator, or "
               "file_columns if there is none.";
    }

    const CsvSample& sample_;
    const std::string& file_name_;
    const FileOptions& options_;
    std::string delimiters_;
    int64 first_line_;
};

void require_usable_columns(const Reading& reading, const std::string& file_name) {
    if (reading.column_count() > MaxHeapAttributeNumber) {
        throw error_at_line(
            file_name, reading.header_line,
            Error(ERRCODE_TOO_MANY_COLUMNS,
                  format("the header has more than the limit of {} columns", MaxHeapAttributeNumber)));
    }
    std::set<std::string> seen;
    for (const std::string& name : reading.layout.columns()) {
        if (seen.insert(name).second) continue;
        throw error_at_line(
            file_name, reading.header_line,
            Error(ERRCODE_DUPLICATE_COLUMN, format("the header names column \"{}\" twice", name))
                .with_hint("Rename one of them."));
    }
}

}  // namespace

Strings CsvLayout::columns() const { return without_empty(names); }

CsvLayout find_layout(const CsvSample& sample, const std::string& file_name, const FileOptions& options,
                      const HeaderTest& header) {
    const LayoutFinder finder(sample, file_name, options);
    const Reading reading = !options.file_columns.empty() ? finder.without_header()
                            : header.accepts              ? finder.with_key(header)
                                                          : finder.with_full_width();
    require_usable_columns(reading, file_name);
    return reading.layout;
}

char delimiter_of(const FileOptions& options) {
    const std::string& given = options.delimiter;
    if (given.empty()) return '\0';
    if (given == "\\t" || pg_strcasecmp(given.c_str(), "tab") == 0) return '\t';
    if (given.size() == 1 && !IS_HIGHBIT_SET(given[0]) && strchr("\"\r\n", given[0]) == nullptr)
        return given[0];
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("delimiter \"{}\" is not valid", given))
        .with_hint("Give one ASCII character other than a quote or a line end, or 'tab'.");
}

}  // namespace loadguard
