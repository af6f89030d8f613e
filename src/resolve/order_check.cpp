#include "resolve/order_check.hpp"

#include "pg/names.hpp"

namespace loadguard {

OrderCheck::OrderCheck(const Job& job, const Positions& position)
    : desc_(job.desc),
      order_(job.target, job.desc.fields(), position),
      last_(pg::describe(job.desc.fields())) {}

void OrderCheck::check(pg::Row left, pg::Row right) {
    const std::optional<int> column = is_needed() ? order_.misleading_column(left, right) : std::nullopt;
    if (!column) return;
    const std::string& name = desc_.columns[*column].name;
    throw Error(
        ERRCODE_DATATYPE_MISMATCH,
        format("column \"{}\" of {} is text, which does not put a key's records in order", name, desc_.name))
        .with_detail(format("It cannot order \"{}\" and \"{}\".", shorten(left.as_text(*column)),
                            shorten(right.as_text(*column))))
        .with_hint(format(
            "Give it the type of its values, as in ALTER TABLE {} ALTER {} TYPE bigint USING {}::bigint.",
            desc_.name, pg::quote_name(name), pg::quote_name(name)));
}

void OrderCheck::check(KeyGroup& group) {
    if (!is_needed() || group.size() == 1) return;
    bool has_last = false;
    group.for_each([&](const Event& record) {
        if (!record.origin.is_record()) return;
        if (std::exchange(has_last, true)) check(last_.row(), record.row);
        last_.keep(record.row);
    });
}

}  // namespace loadguard
