#include "files/file_bytes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pg/varlena.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

extern "C" {
#include "catalog/pg_authid.h"
#include "storage/fd.h"
}

namespace loadguard {
namespace {

class ValueBytes final : public FileBytes {
public:
    explicit ValueBytes(std::string_view bytes) : bytes_(bytes) {}

    int64 size() const override { return static_cast<int64>(bytes_.size()); }
    size_t read(int64 offset, char* buffer, size_t length) override {
        return offset < size() ? bytes_.copy(buffer, length, offset) : 0;
    }

private:
    std::string_view bytes_;
};

// Raises the error that errno stands for. Call inside a gate.
[[noreturn]] void raise_file_error(const char* verb, const char* path) {
    const bool is_out_of_reach = errno == ENOENT || errno == EACCES;
    ereport(ERROR, errcode_for_file_access(), errmsg("could not %s file \"%s\": %m", verb, path),
            is_out_of_reach
                ? errhint("The server opens it, as its own system user. For a file on the client, use \\copy "
                          "... (FORMAT loadguard), or give its bytes as content.")
                : 0);
    pg_unreachable();
}

// Not one of the server's own kinds of file, which a commit would close.
class Descriptor {
public:
    explicit Descriptor(const char* path)
        : number_(pg::call([&] {
              // Opening a pipe would otherwise wait for its writer.
              const int number = BasicOpenFile(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
              if (number < 0) raise_file_error("open", path);
              ReserveExternalFD();
              return number;
          })) {}
    ~Descriptor() {
        close(number_);
        ReleaseExternalFD();
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    int number() const { return number_; }

private:
    int number_;
};

class ServerFile final : public FileBytes {
public:
    explicit ServerFile(std::string path) : path_(std::move(path)), file_(path_.c_str()), opened_(status()) {
        if (!S_ISREG(opened_.st_mode))
            throw Error(ERRCODE_WRONG_OBJECT_TYPE, format("\"{}\" is not a regular file", path_));
    }

    int64 size() const override { return opened_.st_size; }

    size_t read(int64 offset, char* buffer, size_t length) override {
        const size_t wanted = std::clamp<int64>(size() - offset, 0, static_cast<int64>(length));
        for (size_t filled = 0; filled < wanted;) {
            const size_t count = read_some(offset + filled, buffer + filled, wanted - filled);
            if (count == 0) throw changed();
            filled += count;
        }
        return wanted;
    }

    void require_unchanged() override {
        const struct stat now = status();
        if (now.st_size != opened_.st_size || modified_at(now) != modified_at(opened_)) throw changed();
    }

private:
    static std::pair<int64, int64> modified_at(const struct stat& file) {
#ifdef __APPLE__
        return {file.st_mtimespec.tv_sec, file.st_mtimespec.tv_nsec};
#else
        return {file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
#endif
    }

    struct stat status() const {
        struct stat result {};
        pg::call([&] {
            if (fstat(file_.number(), &result) < 0) raise_file_error("stat", path_.c_str());
        });
        return result;
    }

    size_t read_some(int64 offset, char* buffer, size_t length) const {
        return pg::call([&] {
            for (;;) {
                CHECK_FOR_INTERRUPTS();
                const ssize_t count = pread(file_.number(), buffer, length, offset);
                if (count >= 0) return static_cast<size_t>(count);
                if (errno != EINTR) raise_file_error("read", path_.c_str());
            }
        });
    }

    Error changed() const {
        return Error(ERRCODE_OBJECT_IN_USE, format("file \"{}\" changed while it was read", path_))
            .with_hint("Write the file under another name, and rename it when it is complete.");
    }

    std::string path_;
    Descriptor file_;
    struct stat opened_;
};

}  // namespace

std::unique_ptr<FileBytes> bytes_of_value(Datum bytea) {
    return std::make_unique<ValueBytes>(pg::call(pg::bytes_of, bytea));
}

void require_server_file_privilege() {
    if (pg::call(has_privs_of_role, GetUserId(), ROLE_PG_READ_SERVER_FILES)) return;
    throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied to read a file on the server")
        .with_detail("Only roles with privileges of the \"pg_read_server_files\" role may.")
        .with_hint(
            "Ask for pg_read_server_files, or send the file from the client, with \\copy or as content.");
}

std::unique_ptr<FileBytes> open_server_file(const std::string& path) {
    require_server_file_privilege();
    return std::make_unique<ServerFile>(path);
}

std::string checksum_of(FileBytes& bytes) {
    XXH3_state_t state{};
    XXH3_128bits_reset(&state);
    std::vector<char> chunk(kChunkBytes);
    for (int64 offset = 0; offset < bytes.size();) {
        pg::check_for_interrupts();
        const size_t count = bytes.read(offset, chunk.data(), chunk.size());
        XXH3_128bits_update(&state, chunk.data(), count);
        offset += static_cast<int64>(count);
    }
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&state));
    std::string hex(2 * sizeof(digest), '\0');
    hex_encode(reinterpret_cast<const char*>(&digest), sizeof(digest), hex.data());
    return hex;
}

}  // namespace loadguard
