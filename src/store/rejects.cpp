#include "store/rejects.hpp"

#include "catalog/artefacts.hpp"
#include "store/artefact_rows.hpp"
#include "store/json_writer.hpp"

namespace loadguard {
namespace {

enum { kRejectOrigin, kOperation, kReason, kDetail, kSuperseded, kSourceRow, kRejectFields };

pg::Fields reject_fields(const TableDesc& desc) {
    pg::Fields fields = desc.fields();
    append(fields, {{"_lg_origin", INT8OID},
                    {"_lg_operation", TEXTOID},
                    {"_lg_reason", TEXTOID},
                    {"_lg_detail", TEXTOID},
                    {"_lg_superseded", BOOLOID},
                    {"_lg_source_row", JSONBOID}});
    return fields;
}

void set_source_row(pg::Row own, const JsonRow& json) {
    own.set(kSourceRow, json.object);
    if (json.cut.empty()) return;
    own.set_text(kDetail, format("{}; too large for source_row, which has only the start of: {}",
                                 own.as_text(kDetail), join(json.cut)));
}

// A PSA's reject stays open until its record is accepted, so a replay of the record needs no second one.
void select_unseen(const Job& job, const pg::RowStore& rejects, pg::RowStore& unseen) {
    pg::Query query(
        format("SELECT * FROM rejects r WHERE NOT EXISTS (SELECT FROM ONLY {} t"
               " WHERE t.resolved_by_load_id IS NULL AND t.source_row = r._lg_source_row)",
               job.target.artefact_name(Artefact::Reject)));
    pg::as_role(job.desc.owner, [&] { query.with("rejects", rejects).into(unseen); });
}

}  // namespace

Rejects::Rejects(const Job& job, ColumnSet supplied)
    : job_(job),
      supplied_(std::move(supplied)),
      earlier_(job),
      rows_(reject_fields(job.desc)),
      row_(pg::Row::allocate(job.desc.width() + kRejectFields)) {
    if (job.source != nullptr)
        arrivals_[static_cast<int>(Origin::Kind::Source)].emplace(job.source->fields());
    if (job.delete_source != nullptr) {
        arrivals_[static_cast<int>(Origin::Kind::DeleteSource)].emplace(job.delete_source->fields());
    }
}

Origin Rejects::keep(Origin::Kind kind, MinimalTuple raw) {
    pg::RowStore& arrivals = *arrivals_[static_cast<int>(kind)];
    arrivals.add(raw);
    return {kind, arrivals.size() - 1};
}

void Rejects::add(const Reject& reject) {
    if (job_.purpose == Purpose::Undo && !obstacle_to_undo_) obstacle_to_undo_ = reject.violation;
    if (reject.origin.kind == Origin::Kind::Retry) {
        if (reject.superseded) return;
        if (job_.purpose == Purpose::RetryRejects) count_++;
        return earlier_.keep_open(reject.origin, reject.violation);
    }
    const int width = job_.desc.width();
    row_.take_all(reject.row, width);
    for (int column = 0; column < width; column++) {
        const bool shows_stored_row = reject.is_delete && !job_.target.is_psa;
        if (!shows_stored_row && !supplied_.has(column)) row_.set_null(column);
    }
    const pg::Row own = row_.from(width);
    own.set_int64(kRejectOrigin, reject.origin.packed());
    own.set_text(kOperation, reject.is_delete ? "delete" : "upsert");
    own.set_text(kReason, reason_name(reject.violation.reason));
    own.set_text(kDetail, job_.catalog.in_users_terms(reject.violation.detail));
    own.set(kSuperseded, BoolGetDatum(reject.superseded));
    rows_.add(row_);
    count_++;
    if (reject.origin.kind == Origin::Kind::Source) count_from_source_++;
}

void Rejects::write_for_reading() {
    earlier_.put_off_closing();
    earlier_.write();
    insert(false);
}

void Rejects::note_superseded(const pg::RowStore& complete) {
    pg::RowStore noted({{"reject", UUIDOID}});
    pg::Query(format("SELECT {} FROM rejects WHERE _lg_superseded",
                     reject_identity_sql("$1", "_lg_operation", "_lg_source_row")),
              {job_.load_id})
        .with("rejects", complete)
        .into(noted);
    job_.catalog.add_closures(job_.load_id, noted);
}

void Rejects::write() {
    if (obstacle_to_undo_) {
        throw Error(
            ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
            format("the constraints of {} refuse the undo of {}", job_.desc.name, counted(count_, "row")))
            .with_detail(obstacle_to_undo_->detail)
            .with_hint("An undo is all or nothing. First undo or mend what stands in its way.");
    }
    earlier_.write();
    insert(true);
}

void Rejects::insert(bool open) {
    if (rows_.empty()) return;
    const int width = job_.desc.width();
    const JsonWriter json;
    pg::RowStore complete(rows_.description());
    const Positions supplied = supplied_.positions();
    pg::Fields supplied_fields;
    for (const int column : supplied) supplied_fields.push_back(job_.desc.columns[column]);
    TupleDesc supplied_description = pg::describe(supplied_fields);
    const pg::Row supplied_values = pg::Row::allocate(width);
    const auto add_source_row = [&](pg::Row row) {
        const Origin origin = Origin::unpack(row.as_int64(width + kRejectOrigin));
        if (origin.kind == Origin::Kind::Source && job_.prepared != nullptr) {
            // A held row is all that is left of the row as it arrived.
            for (int i = 0; i < count_of(supplied); i++) supplied_values.take(i, row, supplied[i]);
            set_source_row(row.from(width), json.write(supplied_values, supplied_description));
        } else if (origin.kind != Origin::Kind::Absence) {
            pg::RowStore& arrivals = *arrivals_[static_cast<int>(origin.kind)];
            set_source_row(row.from(width), json.write(arrivals.at(origin.position), arrivals.description()));
        }
        complete.add(row);
    };
    pg::with_fixed_formats(job_.target.text.time_zone.c_str(),
                           [&] { rows_.for_each_by(width + kRejectOrigin, add_source_row); });
    std::vector<ExtraColumn> extras = {
        {"load_id", "$1"},
        {"operation", "_lg_operation"},
        {"reject_reason", "_lg_reason"},
        {"reject_detail", "_lg_detail"},
        {"source_row", "_lg_source_row"},
        {"resolved_by_load_id", open ? "CASE WHEN _lg_superseded THEN $1 END" : "$1"}};
    if (const std::optional<std::string> key = job_.catalog.shard_key_sql())
        extras.push_back({kShardKeyColumn, *key});
    const bool may_be_replay = open && job_.target.is_psa && !job_.full && !job_.consumes_source;
    pg::RowStore unseen(rows_.description());
    if (may_be_replay) select_unseen(job_, complete, unseen);
    insert_into_artefact(job_, Artefact::Reject, may_be_replay ? unseen : complete, extras);
    if (!open) note_superseded(complete);
}

}  // namespace loadguard
