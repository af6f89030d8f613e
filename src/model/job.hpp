// What the driver hands a keyed or PSA loader, and what it gets back.
#pragma once

#include "catalog/load_log.hpp"
#include "catalog/state.hpp"
#include "catalog/target.hpp"
#include "model/catalog_access.hpp"
#include "model/event.hpp"
#include "model/file_rows.hpp"
#include "table/constraints.hpp"

namespace loadguard {

// Where a load's rows come from.
enum class Purpose : uint8 { Load, RetryRejects, Approve, Undo };

// The events of an approve or an undo, at most one for each row of the target.
struct PreparedChange {
    // What an event did when it was worked out. kRemember touches only the tombstones.
    enum Effect : int32 { kInsert, kUpdate, kDelete, kRemember };

    PreparedChange(const TableDesc& desc, Positions columns)
        : columns(std::move(columns)),
          rows(joined(joined(desc.fields(), EventFields::fields()), {{"_lg_effect", INT4OID}})),
          width_(desc.width()),
          row_(pg::Row::allocate(rows.description()->natts)) {}

    void add(Event event, Effect effect) {
        event.origin = {Origin::Kind::Source, rows.size()};
        row_.take_all(event.row, width_);
        EventFields::write(event, row_.from(width_));
        row_.set(width_ + EventFields::kCount, Int32GetDatum(effect));
        rows.add(row_);
    }

    void for_each(Callback<void(Event, Effect)> visit) {
        rows.for_each([&](pg::Row row) {
            visit(EventFields::read(row, row.from(width_)),
                  static_cast<Effect>(DatumGetInt32(row.values[width_ + EventFields::kCount])));
        });
    }

    // Those that it writes.
    Positions columns;
    // For an undo, which itself compares every column: the target's untracked ones.
    Positions untracked;
    pg::RowStore rows;

private:
    int width_;
    pg::Row row_;
};

// What an attempt tells the driver, so that after an error it can choose how to start again.
struct AttemptLog {
    // Set by the driver: whether the attempt may give up waiting for a row.
    bool may_yield = false;
    // The first load's shortcut was taken, which cannot set a bad row aside.
    bool took_shortcut = false;
    // The table in which the attempt gave up waiting for a row that another transaction has locked.
    Oid blocked_in = InvalidOid;
};

// What a part of a full extract shows that matters to the other parts.
struct Extract {
    void add(const Extract& other) {
        *this = {has_rows || other.has_rows, hides_identity || other.hides_identity,
                 std::max(later_record, other.later_record), std::max(snapshot_time, other.snapshot_time),
                 std::min(snapshot_start, other.snapshot_start)};
    }

    bool has_rows = false;
    // A key or scope value did not convert, or a line was malformed.
    bool hides_identity = false;
    // For a PSA: the timestamp of the latest stored record that follows one of the snapshot's, and the
    // snapshot's own latest and earliest.
    TimestampTz later_record = DT_NOBEGIN;
    TimestampTz snapshot_time = DT_NOBEGIN, snapshot_start = DT_NOEND;
};

// The scope values that the shards of a load tell each other, as the target's columns.
struct SharedScope {
    explicit SharedScope(const pg::Fields& fields) : accepted_here(fields), accepted_anywhere(fields) {}

    pg::RowStore accepted_here, accepted_anywhere;
};

// The keys that a derived load speaks for. It treats them as a full load would, and leaves the others alone.
struct Subset {
    static pg::Fields reject_fields() { return {{"load_id", INT8OID}, {"number", INT8OID}}; }

    explicit Subset(const pg::Fields& source)
        : rows(source), stored({{"tableoid", OIDOID}, {"ctid", TIDOID}}), rejects(reject_fields()) {}

    // With those keys: the source's rows, the target's, and the open rejects.
    pg::RowStore rows, stored, rejects;
    // The open rejects of the other keys.
    int64 other_rejects = 0;
};

// What holds for all of a load, wherever its rows are.
struct JobTerms {
    // Old rejects that are tried again unasked are not among the staged rows.
    bool is_staged(Origin origin) const {
        return origin.kind == Origin::Kind::Source ||
               (origin.kind == Origin::Kind::Retry && purpose == Purpose::RetryRejects);
    }

    Purpose purpose = Purpose::Load;
    bool full = false;
    bool force = false, dry_run = false;
    bool only_blocked_deletes = false;  // of the open rejects
    // For resync: the source is newer than what is stored, whatever its positions say.
    bool forgets_positions = false;
    bool consumes_source = false, reads_file = false;
    // Whether a bad row that equals an open reject is taken to be the same event, read again.
    bool may_be_rerun = false;
    // Whether the source is the one that the watermark describes.
    bool tracks_watermark = false;
    // Whether a table lock keeps direct writers out. If not, a loader that meets one throws
    // concurrent_write().
    bool excludes_writers = false;

    int64 load_id = 0;
    TimestampTz instant = 0;
    bool replays_past = false;  // the caller chose the instant
};

struct Job : JobTerms {
    // Whether a key that the source lacks is gone. It is not if the source is an empty staging table.
    bool is_whole_extract(int64 staged) const {
        return full && (!consumes_source || staged > 0 || elsewhere.has_rows);
    }

    const Target& target;
    const TableDesc& desc;
    const Triggers& triggers;
    const TargetState& previous;
    CatalogAccess& catalog;

    const TableDesc* source = nullptr;
    // The rows of the source, if that is a file.
    FileRows* file = nullptr;
    Subset* subset = nullptr;
    // For approve, when it repeats a load whose source has grown since: the checksums of the rows to read.
    pg::RowStore* rows_to_repeat = nullptr;
    const TableDesc* delete_source = nullptr;
    PreparedChange* prepared = nullptr;
    Snapshot snapshot = nullptr;
    // Without one, the load cannot start again.
    AttemptLog* attempt = nullptr;

    // The rest are for a shard. What the other shards have found:
    Extract elsewhere{};
    // The columns that some payload of a full extract has.
    Positions columns_elsewhere{};
    // A reject can be given any key, and so move to any shard.
    bool has_rejects_elsewhere = false;
    SharedScope* shared_scope = nullptr;
    // All of a source of which only a part was routed here, or which is read only to look keys up.
    const TableDesc* whole_source = nullptr;
};

struct Tally : Counts {
    int64 rows_before = 0;
    // Of the counts above, the changes that were old rejects tried again unasked.
    int64 retried_upserts = 0, retried_deletes = 0;
    int64 rejected_source_rows = 0;
    // Source rows that share their key, and how many of those were not rejected.
    int64 sharing_key = 0, sharing_key_accepted = 0;

    // A PSA's records that are older than what an earlier load read.
    int64 late = 0;
    // Changes at the position of the version that they replace.
    int64 tied = 0;
    // Changes by old rejects that had no key, and so could not be closed by a load that brought it.
    int64 unplaced = 0;
    // Debezium deletes that found no row, and may have had a stand-in for a part of the key.
    int64 stand_ins = 0;
    // Stale events that were partial, or half of a key change.
    int64 unfolded = 0;
    // Of the unchanged rows, those that say nothing about any row.
    int64 skipped = 0;
    // Keys of payloads that the target has no column for.
    pg::Fields new_columns;
    Extract extract;
    std::optional<std::string> watermark, newest_record;
    std::optional<Strings> supplied_columns;
    // As in TargetState.
    Strings named_columns;
    Positions written_columns;
    WrittenRows written_rows;
    std::vector<Error> warnings;
};

// Those that add up over the parts of a load.
constexpr int64 Tally::*kTallyCounts[] = {&Tally::staged,
                                          &Tally::inserted,
                                          &Tally::updated,
                                          &Tally::deleted,
                                          &Tally::unchanged,
                                          &Tally::rejected,
                                          &Tally::target_rows,
                                          &Tally::upsert_base,
                                          &Tally::delete_base,
                                          &Tally::rows_before,
                                          &Tally::retried_upserts,
                                          &Tally::retried_deletes,
                                          &Tally::rejected_source_rows,
                                          &Tally::sharing_key,
                                          &Tally::sharing_key_accepted,
                                          &Tally::stale,
                                          &Tally::tied,
                                          &Tally::unplaced,
                                          &Tally::stand_ins,
                                          &Tally::late,
                                          &Tally::skipped,
                                          &Tally::unfolded};

class Loader {
public:
    virtual ~Loader() = default;

    // Finds the genuine changes, and the rows that are bad whatever the target holds.
    virtual void propose() = 0;
    // Rejects the changes that the target's constraints would refuse.
    virtual void validate() = 0;
    // Writes the target, its history and the rejects. If it finds more to reject, writes nothing and returns
    // false.
    virtual bool apply() = 0;
    // Instead of apply(): writes the change and the rejects for people to read.
    virtual void hold() = 0;

    virtual Tally tally() = 0;
};

inline Error concurrent_write(const TableDesc& desc) {
    return Error(ERRCODE_T_R_SERIALIZATION_FAILURE,
                 format("{} was changed by another transaction during the load", desc.name))
        .with_hint("Run the load again.");
}

}  // namespace loadguard
