// Text, a line at a time. CR LF and a lone CR become LF, and a final Ctrl-Z or \. line is dropped.
#pragma once

#include "files/byte_stream.hpp"

namespace loadguard {

constexpr size_t kMaxRecordMegabytes = 70;

// What messages call a file, which may have no name.
std::string file_label(const std::string& file_name);
// An error that begins with the file's name and the line.
Error error_at_line(const std::string& file_name, int64 line, Error cause);

// A record is one line or several in a row. Only the current one is kept in memory.
class LineReader {
public:
    LineReader(FileBytes& bytes, std::string file_name, const std::string& encoding);
    // Reads again lines that another reader gave, each followed by LF. They must outlast this.
    explicit LineReader(std::string_view lines) : data_(lines.data()), size_(lines.size()) {}

    // Begins a new record with the next line, less any byte-order mark. Returns false at the end.
    bool next_line();
    // Adds the next line to the record, which may move. Returns false at the end.
    bool add_line();
    // Makes next_line() begin the current record again.
    void unread() {
        next_ = start_;
        last_line_ = first_line_ - 1;
    }

    // Without the last line end.
    std::string_view record() const { return {data_ + start_, next_ - 1 - start_}; }
    // Counted from 1.
    int64 first_line() const { return first_line_; }
    int64 last_line() const { return last_line_; }

private:
    void require_within_limit(size_t end) const;
    void fill();
    void make_room();
    size_t read_chunk(char* chunk);
    size_t unify_line_ends(char* chunk, size_t count);
    void end_last_line();

    struct Free {
        void operator()(char* memory) const { free(memory); }
    };

    std::unique_ptr<ByteStream> stream_;  // null once it has ended
    std::string file_name_;
    bool strips_marks_ = false;
    std::unique_ptr<char, Free> buffer_;
    size_t capacity_ = 0;
    const char* data_ = "";
    // Offsets in data_: of the record, of the line after it, and of the end of what has been read.
    size_t start_ = 0, next_ = 0, size_ = 0;
    int64 first_line_ = 0, last_line_ = 0;
    bool chunk_ended_in_cr_ = false;
};

}  // namespace loadguard
