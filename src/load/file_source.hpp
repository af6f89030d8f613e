// A file that a load reads, as rows of text.
#pragma once

#include "catalog/load_log.hpp"
#include "catalog/target.hpp"
#include "model/file_rows.hpp"

namespace loadguard {

struct InputFile {
    // For the log. The checksum is computed once.
    const LoggedFile& describe();

    std::unique_ptr<FileBytes> bytes;
    LoggedFile logged{};
    std::optional<int64> expected_rows = std::nullopt;
};

class FileSource final : public FileRows {
public:
    // Reads as far as the header.
    FileSource(InputFile& file, const Target& target);

    bool is_json_lines() const { return reader_.is_json_lines(); }
    const TableDesc& desc() const { return desc_; }

    void for_each(Callback<void(MinimalTuple)> visit) override;
    const std::string& checksum() const override { return file_.logged.checksum; }
    const std::optional<Error>& doubt() const override { return reader_.doubt(); }

private:
    MinimalTuple tuple_of(int64 line, const std::string_view* fields, int count);

    InputFile& file_;
    FileReader reader_;
    TableDesc desc_;
    // Of uint64, to align the tuple in it.
    std::vector<uint64> buffer_;
};

}  // namespace loadguard
