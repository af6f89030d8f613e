#include "files/line_reader.hpp"

namespace loadguard {
namespace {

constexpr size_t kMaxRecordBytes = kMaxRecordMegabytes * 1024 * 1024;
// The last bytes read wait for more, since they may turn out to be the file's end marker.
constexpr size_t kHeldBackBytes = 16;

}  // namespace

std::string file_label(const std::string& file_name) {
    return file_name.empty() ? "the file" : format("file \"{}\"", file_name);
}

Error error_at_line(const std::string& file_name, int64 line, Error cause) {
    cause.message = format("line {} of {}: {}", line, file_label(file_name), cause.message);
    return cause;
}

LineReader::LineReader(FileBytes& bytes, std::string file_name, const std::string& encoding)
    : stream_(decode(unpack(bytes), encoding)),
      file_name_(std::move(file_name)),
      strips_marks_(database_takes_utf8()) {}

bool LineReader::next_line() {
    start_ = next_;
    first_line_ = last_line_ + 1;
    if (!add_line()) return false;
    // Not only on the first line: files get concatenated.
    for (std::string_view line = record(); strips_marks_ && remove_byte_order_mark(line);)
        start_ = line.data() - data_;
    return true;
}

bool LineReader::add_line() {
    pg::check_for_interrupts();
    for (size_t searched = 0;; fill()) {
        const size_t end = stream_ ? size_ - std::min(size_ - next_, kHeldBackBytes) : size_;
        const size_t line_end = std::string_view(data_, end).find('\n', next_ + searched);
        require_within_limit(std::min(line_end, end));
        if (line_end != std::string_view::npos) {
            next_ = line_end + 1;
            last_line_++;
            return true;
        }
        if (!stream_) return false;
        searched = end - next_;
    }
}

void LineReader::require_within_limit(size_t end) const {
    if (end - start_ <= kMaxRecordBytes) return;
    const bool has_several_lines = last_line_ >= first_line_;
    throw error_at_line(
        file_name_, first_line_,
        Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
              format("{} the limit of {} MB for a record",
                     has_several_lines ? "a quote is not closed within" : "the line is longer than",
                     kMaxRecordMegabytes)));
}

void LineReader::fill() {
    pg::check_for_interrupts();
    make_room();
    char* chunk = buffer_.get() + size_;
    if (const size_t count = read_chunk(chunk)) {
        size_ += unify_line_ends(chunk, count);
    } else {
        stream_.reset();
        end_last_line();
    }
}

void LineReader::make_room() {
    if (start_ > 0) {
        memmove(buffer_.get(), data_ + start_, size_ - start_);
        next_ -= start_;
        size_ -= std::exchange(start_, 0);
    }
    if (size_ + kChunkBytes <= capacity_) return;
    // Unlike a vector, realloc() neither touches the spare room nor holds a long record twice.
    const size_t capacity = 2 * (size_ + kChunkBytes);
    char* old = buffer_.release();
    char* grown = static_cast<char*>(realloc(old, capacity));
    buffer_.reset(grown != nullptr ? grown : old);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = grown;
    capacity_ = capacity;
}

size_t LineReader::read_chunk(char* chunk) {
    try {
        return stream_->read(chunk);
    } catch (const UnreadableBytes& fault) {
        throw error_at_line(file_name_, last_line_ + 1 + std::count(data_ + next_, data_ + size_, '\n'),
                            fault);
    }
}

// Returns how many bytes are left.
size_t LineReader::unify_line_ends(char* chunk, size_t count) {
    std::string_view rest(chunk, count);
    bool follows_cr = std::exchange(chunk_ended_in_cr_, rest.back() == '\r');
    char* out = chunk;
    for (; !rest.empty(); follows_cr = true) {
        if (follows_cr && rest.front() == '\n') rest.remove_prefix(1);
        const size_t length = std::min(rest.find('\r'), rest.size());
        if (out != rest.data()) memmove(out, rest.data(), length);
        out += length;
        if (length == rest.size()) break;
        *out++ = '\n';
        rest.remove_prefix(length + 1);
    }
    return out - chunk;
}

void LineReader::end_last_line() {
    // Only what was held back may change, as add_line() has searched the rest.
    const size_t settled = size_ - std::min(size_ - next_, kHeldBackBytes);
    while (size_ > settled && (data_[size_ - 1] == '\n' || data_[size_ - 1] == '\x1A')) size_--;
    if (size_ >= settled + 2 && memcmp(data_ + size_ - 2, "\\.", 2) == 0 &&
        (size_ - 2 == next_ || data_[size_ - 3] == '\n'))
        size_ -= 2;
    buffer_.get()[size_++] = '\n';
}

}  // namespace loadguard
