#include "files/csv_records.hpp"

#include "pg/loose_form.hpp"

namespace loadguard {
namespace {

// Up to its last value. A spreadsheet fills a title out with separators.
size_t width_of_title(const std::string& title, char delimiter) {
    const size_t end = title.find_last_not_of(std::string{delimiter, ' ', '"'}) + 1;
    return std::count(title.data(), title.data() + end, delimiter) + 1;
}

// A name such as # is nothing but punctuation.
std::string form_of_name(std::string_view name) {
    const std::string form = loose_form(name);
    return form.empty() ? std::string(name) : form;
}

// The first and last byte of a text that is not empty, in any case. Beyond ASCII only its length stays so.
size_t ends_of(std::string_view text) {
    constexpr int kCaseBit = 0x20, kBeyondAscii = 0x8000;
    if (IS_HIGHBIT_SET(text.front()) || IS_HIGHBIT_SET(text.back()))
        return kBeyondAscii | text.size() % kBeyondAscii;
    return (text.front() | kCaseBit) << 8 | text.back() | kCaseBit;
}

}  // namespace

CsvRecords::CsvRecords(LineReader& lines, const CsvLayout& layout, const std::string& file_name)
    : lines_(lines),
      layout_(layout),
      file_name_(file_name),
      splitter_(lines, layout.dialect),
      columns_(layout.columns()),
      header_(strings_of(layout.header, form_of_name)) {
    for (int i = 0; i < count_of(layout.names); i++)
        (layout.names[i].empty() ? unnamed_ : named_).push_back(i);
    for (const std::string& name : layout.header) ends_of_names_.set(ends_of(name));
    while (lines.last_line() < layout.lines_above_data && lines.next_line()) {
        if (!is_blank_line(lines.record())) top_.emplace_back(lines.record());
    }
    if (top_.size() > 1) title_width_ = width_of_title(top_[top_.size() - 2], layout.dialect.delimiter);
}

bool CsvRecords::next() {
    do {
        if (!splitter_.next()) return false;
    } while (skip_repeated_top() || is_header());
    require_readable();
    find_problem();
    if (title_width_ > 0) follows_title_ = looks_like_title();
    if (lines_.last_line() == lines_.first_line()) return true;
    if (!problem_.empty()) {
        problem_ += format(", in a record whose quotes run on to line {}", lines_.last_line());
    } else if (!doubt_ && lines_look_like_records()) {
        note_doubt("a quoted value runs over lines that each look like a record",
                   "They were read as one record. If the quote is a stray one, correct the file.");
    }
    return true;
}

const std::string_view* CsvRecords::fields() {
    if (unnamed_.empty() || unnamed_.front() > named_.back()) return splitter_.fields().data();
    named_fields_.clear();
    for (const int i : named_) named_fields_.push_back(splitter_.fields()[i]);
    return named_fields_.data();
}

void CsvRecords::require_readable() const {
    if (splitter_.fault() == CsvSplitter::Fault::UnclosedQuote) {
        throw error_at_line(
            file_name_, splitter_.quote_line(),
            Error(ERRCODE_BAD_COPY_FILE_FORMAT, "a quote is opened and never closed")
                .with_hint("The file may be cut short. Within quotes, a quote is written twice."));
    }
    if (splitter_.fault() == CsvSplitter::Fault::TooManyFields)
        throw error_at_line(file_name_, lines_.first_line(), too_many_fields());
}

bool CsvRecords::is_blank_line(std::string_view line) const {
    return all_of(
        line, [&](char c) { return c == ' ' || c == '\t' || c == '"' || c == layout_.dialect.delimiter; });
}

// Skips the titles and the header if they all come again here. A title alone could be a record.
bool CsvRecords::skip_repeated_top() {
    if (top_.empty() || lines_.record().substr(0, top_[0].size()) != top_[0]) return false;
    lines_.unread();
    size_t matched = lines_.next_line() && lines_.record() == top_[0] ? 1 : 0;
    while (matched > 0 && matched < top_.size()) {
        const size_t start = lines_.record().size() + 1;
        if (!lines_.add_line()) break;
        const std::string_view line = lines_.record().substr(start);
        if (!is_blank_line(line)) matched = line == top_[matched] ? matched + 1 : 0;
    }
    if (matched < top_.size()) {
        lines_.unread();
        splitter_.next();
        return false;
    }
    if (top_.size() == 1) note_repeated_header();
    return true;
}

// Whether the record has no more values than the file's last title.
bool CsvRecords::looks_like_title() const {
    const std::vector<std::string_view>& fields = splitter_.fields();
    const auto width = static_cast<int64>(std::min(title_width_, fields.size()));
    return problem_.empty() && std::all_of(fields.begin() + width, fields.end(), is_blank_text);
}

void CsvRecords::note_repeated_header() {
    if (columns_.size() == 1)
        note_doubt("the column's name was skipped as a repeated header", "It cannot be loaded as a value.");
}

// Whether it could have more than half of the header's names.
bool CsvRecords::may_be_header() const {
    size_t most_alike = splitter_.fields().size();
    for (const std::string_view field : splitter_.fields()) {
        const std::string_view name = without_outer_spaces(field);
        if (name.empty() || !ends_of_names_.test(ends_of(name))) most_alike--;
        if (2 * most_alike <= header_.size()) return false;
    }
    return splitter_.fault() == CsvSplitter::Fault::None;
}

// Throws for the header's names in another order, below which every value would be misplaced.
bool CsvRecords::is_header() {
    if (!may_be_header()) return false;
    Strings spelt;
    for (const std::string_view field : splitter_.fields()) {
        const std::string_view name = without_outer_spaces(field);
        if (!name.empty()) spelt.emplace_back(name);
    }
    Strings names = strings_of(spelt, form_of_name);
    if (names == header_) {
        if (spelt != layout_.header)
            note_doubt("the header's names in another spelling were skipped as a repeated header",
                       "They cannot be loaded as values.");
        note_repeated_header();
        if (follows_title_)
            note_doubt("the header is repeated below what may be other titles than the first",
                       "They were read as records. If they are titles, load each part as a file of its own.");
        return true;
    }
    Strings expected = header_, shared;
    std::sort(names.begin(), names.end());
    std::sort(expected.begin(), expected.end());
    if (names != expected) {
        std::set_intersection(names.begin(), names.end(), expected.begin(), expected.end(),
                              std::back_inserter(shared));
        if (shared.size() > 1 && 2 * shared.size() > expected.size())
            note_doubt(
                "a record has most of the header's names",
                "If it is the header of a part with other columns, load each part as a file of its own.");
        return false;
    }
    throw error_at_line(
        file_name_, lines_.first_line(),
        Error(ERRCODE_BAD_COPY_FILE_FORMAT, "the header is repeated with its columns in another order")
            .with_hint("Load each part as a file of its own."));
}

void CsvRecords::find_problem() {
    const std::vector<std::string_view>& fields = splitter_.fields();
    problem_.clear();
    if (splitter_.fault() == CsvSplitter::Fault::TextAfterQuote) {
        problem_ = "text follows a closing quote";
    } else if (fields.size() != layout_.names.size()) {
        problem_ =
            format("too {} fields: {} instead of {}", fields.size() < layout_.names.size() ? "few" : "many",
                   fields.size(), layout_.names.size());
    } else {
        for (const int i : unnamed_) {
            if (is_blank_text(fields[i])) continue;
            problem_ = format("field {} has a value, but no name in the header", i + 1);
            break;
        }
    }
}

// As when one stray quote is closed by another. That is valid CSV all the same, so it can only be doubted.
bool CsvRecords::lines_look_like_records() const {
    const size_t width = layout_.names.size();
    size_t fields = 1;
    for (const char c : lines_.record()) {
        if (c == layout_.dialect.delimiter) fields++;
        if (c == '\n' && std::exchange(fields, 1) != width) return false;
    }
    return width > 1 && fields == width;
}

void CsvRecords::note_doubt(const char* message, const char* hint) {
    if (doubt_) return;
    doubt_ = error_at_line(file_name_, lines_.first_line(), Error(ERRCODE_WARNING, message).with_hint(hint));
}

}  // namespace loadguard
