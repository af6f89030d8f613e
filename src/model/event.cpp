#include "model/event.hpp"

namespace loadguard {
namespace {

// The cells and the parts of the old key follow it, each ended by a NUL.
struct PackedPartial {
    int64 link, step;
    bool lacks_values, is_in_doubt, is_whole;
    char padding[5]{};
};

}  // namespace

Datum Partial::to_datum() const {
    const PackedPartial head{link, step, lacks_values, is_in_doubt, is_whole};
    std::string bytes(reinterpret_cast<const char*>(&head), sizeof(head));
    (bytes += cells.letters()) += '\0';
    for (const std::string& part : old_key) (bytes += part) += '\0';
    return pg::text_datum(bytes);
}

Partial Partial::from_datum(Datum bytea) {
    std::string_view bytes = pg::call(pg::bytes_of, bytea);
    PackedPartial head{};
    memcpy(&head, bytes.data(), sizeof(head));
    bytes.remove_prefix(sizeof(head));
    const auto next_text = [&] {
        const std::string_view text = bytes.substr(0, bytes.find('\0'));
        bytes.remove_prefix(text.size() + 1);
        return text;
    };
    Partial partial{Cells(next_text()), head.link,        head.step,
                    head.lacks_values,  head.is_in_doubt, head.is_whole};
    while (!bytes.empty()) partial.old_key.emplace_back(next_text());
    return partial;
}

void keep_filled_values(Event& event) {
    if (!event.partial || !event.carried) return;
    Cells& cells = event.partial->cells;
    for (int column = 0; column < cells.size(); column++) {
        if (is_left_out(cells[column]) && event.carried->has(column)) cells.set(column, Cell::Inherited);
    }
}

}  // namespace loadguard
