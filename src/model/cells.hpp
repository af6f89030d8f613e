// What an event of a change feed says about each of its columns.
#pragma once

#include <string>
#include <string_view>

namespace loadguard {

// The letters are stored in a reject's note.
enum class Cell : char {
    // The event has the value, which may be NULL.
    Given = 'v',
    // It does not mention the column. An earlier version supplies the value, or else the default does.
    Absent = '-',
    // It says that the value did not change. An earlier version must supply it.
    Marked = 'm',
    // The value did not convert.
    Flawed = 'x',
    // It comes from another event, which will not be there to ask again.
    Inherited = 'i',
    // It should have, but that event had no good one.
    Doubtful = '?',
};

inline bool has_value(Cell cell) { return cell == Cell::Given || cell == Cell::Inherited; }
inline bool is_left_out(Cell cell) { return cell == Cell::Absent || cell == Cell::Marked; }

class Cells {
public:
    Cells() = default;
    Cells(int width, Cell cell) : letters_(width, static_cast<char>(cell)) {}
    explicit Cells(std::string_view letters) : letters_(letters) {}

    bool empty() const { return letters_.empty(); }
    int size() const { return static_cast<int>(letters_.size()); }
    Cell operator[](int column) const { return static_cast<Cell>(letters_[column]); }
    void set(int column, Cell cell) { letters_[column] = static_cast<char>(cell); }
    bool has(Cell cell) const { return letters_.find(static_cast<char>(cell)) != std::string::npos; }
    const std::string& letters() const { return letters_; }

private:
    std::string letters_;
};

}  // namespace loadguard
