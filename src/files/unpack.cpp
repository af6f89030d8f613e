#include <zlib.h>

#include "files/byte_stream.hpp"

namespace loadguard {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kGzipMagic = "\x1F\x8B";

struct OtherFormat {
    size_t offset;
    std::string_view magic;
    const char* description;
};

constexpr OtherFormat kOtherFormats[] = {
    {0, "PK\x03\x04", "a workbook (xlsx, ods) or another zip archive"},
    {0, "\xD0\xCF\x11\xE0", "a workbook (xls) or another Office document"},
    {0, "PAR1\x15", "a Parquet file"},
    {0, "7z\xBC\xAF", "a 7z archive"},
    {0, "Rar!\x1A\x07", "a RAR archive"},
    {257, "ustar\0"sv, "a tar archive"},
    {257, "ustar  \0"sv, "a tar archive"},
    {4, "1AY&SY", "compressed with bzip2"},
    {0, "\xFD\x37zXZ", "compressed with xz"},
    {0, "\x28\xB5\x2F\xFD", "compressed with zstd"},
    {0, "\x04\x22\x4D\x18", "compressed with lz4"},
    {0, kGzipMagic, "compressed twice"},
};

void refuse_other_formats(std::string_view start) {
    for (const auto& [offset, magic, description] : kOtherFormats) {
        if (start.size() < offset || start.substr(offset, magic.size()) != magic) continue;
        throw UnreadableBytes(Error(ERRCODE_BAD_COPY_FILE_FORMAT, format("the file is {}", description))
                                  .with_hint("Save or extract it as CSV or JSON Lines, plain or gzipped."));
    }
}

class StoredStream final : public ByteStream {
public:
    explicit StoredStream(FileBytes& bytes) : bytes_(bytes) {}

    size_t read(char* chunk) override {
        pg::check_for_interrupts();
        const size_t count = bytes_.read(offset_, chunk, kChunkBytes);
        offset_ += static_cast<int64>(count);
        return count;
    }

private:
    FileBytes& bytes_;
    int64 offset_ = 0;
};

// Reads every member of the file, as gunzip does.
class GzipStream final : public ByteStream {
public:
    explicit GzipStream(FileBytes& bytes) : stored_(bytes), input_(kChunkBytes) {
        constexpr int kGzipWrapperOnly = 16;
        if (inflateInit2(&zlib_, MAX_WBITS + kGzipWrapperOnly) != Z_OK) throw std::bad_alloc();
    }
    ~GzipStream() override { inflateEnd(&zlib_); }
    GzipStream(const GzipStream&) = delete;
    GzipStream& operator=(const GzipStream&) = delete;

    size_t read(char* chunk) override {
        zlib_.next_out = reinterpret_cast<Bytef*>(chunk);
        zlib_.avail_out = kChunkBytes;
        while (zlib_.avail_out > 0 && fault_.empty() && inflate_more()) pg::check_for_interrupts();
        const size_t count = kChunkBytes - zlib_.avail_out;
        if (count > 0 || fault_.empty()) return count;
        throw UnreadableBytes(
            Error(ERRCODE_BAD_COPY_FILE_FORMAT, fault_).with_hint("Fetch or compress the file again."));
    }

private:
    // Returns false at the end of the last member.
    bool inflate_more() {
        if (zlib_.avail_in == 0) {
            zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
            zlib_.avail_in = stored_.read(input_.data());
        }
        if (status_ == Z_STREAM_END) {
            if (zlib_.avail_in == 0) return false;
            inflateReset(&zlib_);
            is_later_member_ = true;
        }
        status_ = inflate(&zlib_, Z_NO_FLUSH);
        if (status_ == Z_MEM_ERROR) throw std::bad_alloc();
        if (status_ != Z_OK && status_ != Z_STREAM_END) fault_ = describe_fault();
        return true;
    }

    std::string describe_fault() const {
        if (status_ == Z_BUF_ERROR) return "the gzip data is cut short";
        if (is_later_member_ && zlib_.total_out == 0) return "other bytes follow the end of the gzip data";
        return format("the gzip data is corrupt ({})", zlib_.msg != nullptr ? zlib_.msg : zError(status_));
    }

    StoredStream stored_;
    std::vector<char> input_;
    z_stream zlib_{};
    int status_ = Z_OK;
    bool is_later_member_ = false;
    std::string fault_;
};

template <typename Stream>
class TextOnly final : public ByteStream {
public:
    explicit TextOnly(FileBytes& bytes) : stream_(bytes) {}

    size_t read(char* chunk) override {
        const size_t count = stream_.read(chunk);
        if (std::exchange(is_at_start_, false)) refuse_other_formats({chunk, count});
        return count;
    }

private:
    Stream stream_;
    bool is_at_start_ = true;
};

}  // namespace

std::unique_ptr<ByteStream> unpack(FileBytes& bytes) {
    char start[kGzipMagic.size()];
    if (std::string_view(start, bytes.read(0, start, sizeof(start))) == kGzipMagic)
        return std::make_unique<TextOnly<GzipStream>>(bytes);
    return std::make_unique<TextOnly<StoredStream>>(bytes);
}

}  // namespace loadguard
