#include "derive/positions.hpp"

namespace loadguard::derive {

std::string encode_positions(const std::vector<Position>& positions) {
    const Strings objects = strings_of(positions, [](const Position& at) {
        // A form is a digest, and has nothing to escape.
        return format(
            R"({"relid": {}, "form": "{}", "target_id": {}, "stamped_at": "{}", "loads": {}, "direct_writes": {}, "rejects": "{}", "settings": "{}"})",
            at.table, at.form, at.target_id, pg::call(timestamptz_to_str, at.stamped_at), at.loads,
            at.direct_writes, at.rejects, at.settings);
    });
    return format("[{}]", join(objects));
}

std::vector<Position> decode_positions(const std::optional<std::string>& text) {
    std::vector<Position> positions;
    pg::Query query(
        "SELECT * FROM json_to_recordset($1::json)"
        " AS (relid oid, form text, target_id bigint, stamped_at timestamptz, loads bigint, direct_writes "
        "bigint, rejects text, settings text)",
        {text});
    query.for_each([&](pg::Row row) {
        positions.push_back({row.as_oid(0), row.as_text(1), row.as_int64(2), row.as_int64(3), row.as_int64(4),
                             row.as_int64(5), row.as_text(6), row.as_text(7)});
    });
    return positions;
}

bool have_same_inputs(Oid derived, const std::optional<std::string>& before,
                      const std::optional<std::string>& after) {
    if (before == after) return true;
    std::vector<Position> moved = decode_positions(before);
    // Its own last load is no news.
    for (Position& position : moved) position.loads += position.table == derived ? 1 : 0;
    return moved == decode_positions(after);
}

}  // namespace loadguard::derive
