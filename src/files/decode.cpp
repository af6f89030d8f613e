#include <iconv.h>

#include "files/byte_stream.hpp"

extern "C" {
#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
}

namespace loadguard {
namespace {

// Keeps a character that is cut by the end of a chunk for the next.
class Recoder : public ByteStream {
public:
    explicit Recoder(std::unique_ptr<ByteStream> source)
        : source_(std::move(source)), buffer_(kLongestCharacter + kChunkBytes) {}

    size_t read(char* chunk) final {
        for (;;) {
            const size_t before = input_.size();
            if (const size_t count = input_.empty() ? 0 : convert(input_, chunk)) return count;
            if (input_.size() < before || (input_.size() < kLongestCharacter && refill())) continue;
            if (!input_.empty()) throw UnreadableBytes(refusal(input_));
            return finish(chunk);
        }
    }

private:
    // In any encoding, with room for an escape sequence.
    static constexpr size_t kLongestCharacter = 16;

    // Takes whole characters off the input, up to a bad one at most. Returns how many bytes it wrote.
    virtual size_t convert(std::string_view& input, char* chunk) = 0;
    virtual size_t finish(char* chunk) { return 0; }
    virtual Error refusal(std::string_view input) const = 0;

    bool refill() {
        if (!input_.empty()) memmove(buffer_.data(), input_.data(), input_.size());
        const size_t count = source_->read(buffer_.data() + input_.size());
        input_ = {buffer_.data(), input_.size() + count};
        return count > 0;
    }

    std::unique_ptr<ByteStream> source_;
    std::vector<char> buffer_;
    std::string_view input_;
};

std::string first_byte_in_hex(std::string_view input) {
    std::string hex = "0x00";
    hex_encode(input.data(), 1, &hex[2]);
    return hex;
}

Error undecodable(std::string_view input, const std::string& encoding) {
    return Error(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
                 format("byte {} does not begin a valid character in file_encoding \"{}\"",
                        first_byte_in_hex(input), encoding))
        .with_hint("Set file_encoding to the encoding that the file was saved in, such as 'WINDOWS-1252'.");
}

iconv_t open_iconv(const std::string& encoding) {
    // A suffix such as //IGNORE would drop what does not decode.
    const bool has_suffix = encoding.find("//") != std::string::npos;
    iconv_t failed = reinterpret_cast<iconv_t>(-1);
    iconv_t converter = has_suffix ? failed : iconv_open("UTF-8", encoding.c_str());
    if (converter != failed) return converter;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("file_encoding \"{}\" is not known", encoding))
        .with_hint("Use a name that iconv -l lists, such as 'UTF-16', 'WINDOWS-1252' or 'ISO-8859-1'.");
}

class ToUtf8 final : public Recoder {
public:
    ToUtf8(std::unique_ptr<ByteStream> source, std::string encoding)
        : Recoder(std::move(source)), encoding_(std::move(encoding)), converter_(open_iconv(encoding_)) {}
    ~ToUtf8() override { iconv_close(converter_); }
    ToUtf8(const ToUtf8&) = delete;
    ToUtf8& operator=(const ToUtf8&) = delete;

private:
    size_t convert(std::string_view& input, char* chunk) override {
        char* next = const_cast<char*>(input.data());
        size_t left = input.size(), room = kChunkBytes;
        iconv(converter_, &next, &left, &chunk, &room);
        input = {next, left};
        return kChunkBytes - room;
    }

    // Some converters hold a letter back, in case an accent follows.
    size_t finish(char* chunk) override {
        size_t room = kChunkBytes;
        iconv(converter_, nullptr, nullptr, &chunk, &room);
        return kChunkBytes - room;
    }

    Error refusal(std::string_view input) const override { return undecodable(input, encoding_); }

    std::string encoding_;
    iconv_t converter_;
};

// The server's functions stop at a NUL, which here spoils only its own record.
size_t pass_nuls(std::string_view& input, char* chunk) {
    const size_t count = input.copy(chunk, std::min(input.find_first_not_of('\0'), kChunkBytes));
    input.remove_prefix(count);
    return count;
}

class VerifiedUtf8 final : public Recoder {
public:
    using Recoder::Recoder;

private:
    size_t convert(std::string_view& input, char* chunk) override {
        if (input.front() == '\0') return pass_nuls(input, chunk);
        const size_t length = std::min({input.find('\0'), input.size(), kChunkBytes});
        const size_t count = input.copy(chunk, pg_encoding_verifymbstr(PG_UTF8, input.data(), length));
        input.remove_prefix(count);
        return count;
    }

    Error refusal(std::string_view input) const override {
        if (input.substr(0, 2) != "\xFF\xFE" && input.substr(0, 2) != "\xFE\xFF")
            return undecodable(input, "UTF-8");
        return Error(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
                     "there is a UTF-16 byte-order mark, but file_encoding is \"UTF-8\"")
            .with_hint("Set file_encoding to 'UTF-16'.");
    }
};

class ToDatabaseEncoding final : public Recoder {
public:
    explicit ToDatabaseEncoding(std::unique_ptr<ByteStream> source)
        : Recoder(std::move(source)),
          conversion_(pg::call(FindDefaultConversionProc, PG_UTF8, GetDatabaseEncoding())) {
        if (conversion_ != InvalidOid) return;
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED,
                    format("files cannot be read in a database of encoding {}", GetDatabaseEncodingName()));
    }

private:
    size_t convert(std::string_view& input, char* chunk) override {
        if (input.front() == '\0') return pass_nuls(input, chunk);
        if (remove_byte_order_mark(input)) return 0;
        auto* from = reinterpret_cast<unsigned char*>(const_cast<char*>(input.data()));
        auto* to = reinterpret_cast<unsigned char*>(chunk);
        input.remove_prefix(pg::call(pg_do_encoding_conversion_buf, conversion_, PG_UTF8,
                                     GetDatabaseEncoding(), from, input.size(), to, kChunkBytes, true));
        return strlen(chunk);
    }

    Error refusal(std::string_view input) const override {
        return Error(ERRCODE_UNTRANSLATABLE_CHARACTER,
                     format("a character has no equivalent in the database's encoding, {}",
                            GetDatabaseEncodingName()))
            .with_hint("Check file_encoding, or load the file into a UTF8 database.");
    }

    Oid conversion_;
};

bool is_utf8(const std::string& encoding) {
    return encoding.empty() || pg_strcasecmp(encoding.c_str(), "UTF-8") == 0 ||
           pg_strcasecmp(encoding.c_str(), "UTF8") == 0;
}

}  // namespace

bool database_takes_utf8() {
    return GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII;
}

std::unique_ptr<ByteStream> decode(std::unique_ptr<ByteStream> bytes, const std::string& encoding) {
    if (!is_utf8(encoding)) bytes = std::make_unique<ToUtf8>(std::move(bytes), encoding);
    bytes = std::make_unique<VerifiedUtf8>(std::move(bytes));
    if (!database_takes_utf8()) bytes = std::make_unique<ToDatabaseEncoding>(std::move(bytes));
    return bytes;
}

void require_known_encoding(const std::string& encoding) {
    if (!is_utf8(encoding)) iconv_close(open_iconv(encoding));
}

}  // namespace loadguard
