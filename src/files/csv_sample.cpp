#include "files/csv_sample.hpp"

extern "C" {
#include "mb/pg_wchar.h"
}

namespace loadguard {

int SampleRecord::used_width() const {
    int width = count_of(fields);
    while (width > 0 && fields[width - 1].empty()) width--;
    return width;
}

CsvSample::CsvSample(LineReader& lines) {
    constexpr size_t kMaxSampleBytes = 1024 * 1024;
    while (line_count() < 2 * kHeaderLines && text_.size() < kMaxSampleBytes && lines.next_line()) {
        line_starts_.push_back(text_.size());
        std::string_view line = lines.record();
        if (line.size() > kMaxSampleBytes)
            line = line.substr(0, pg_mbcliplen(line.data(), line.size(), kMaxSampleBytes));
        text_.append(line).push_back('\n');
    }
}

std::vector<SampleRecord> CsvSample::records(int64 from_line, CsvDialect dialect, int count) const {
    std::vector<SampleRecord> records;
    if (from_line > line_count()) return records;
    LineReader lines(text().substr(line_starts_[from_line - 1]));
    CsvSplitter splitter(lines, dialect);
    while (count_of(records) < count && splitter.next()) {
        const bool has_nul = lines.record().find('\0') != std::string_view::npos;
        records.push_back(
            {strings_of(splitter.fields(), [](auto f) { return std::string(without_outer_spaces(f)); }),
             from_line + lines.first_line() - 1, from_line + lines.last_line() - 1,
             splitter.fault() == CsvSplitter::Fault::None && !has_nul, splitter.met_padding()});
    }
    return records;
}

std::string_view without_outer_spaces(std::string_view text) {
    while (!text.empty() && is_blank_text(text.substr(0, 1))) text.remove_prefix(1);
    while (!text.empty() && is_blank_text(text.substr(text.size() - 1))) text.remove_suffix(1);
    return text;
}

}  // namespace loadguard
