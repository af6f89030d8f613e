#include "load/warnings.hpp"

#include "catalog/file_log.hpp"
#include "files/line_reader.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"

namespace loadguard {
namespace {

// From what this load has read: another source could lack rows, which resync would then delete.
std::string how_to_resync(const Job& job) {
    const std::string target = pg::quote_text(job.target.name);
    if (job.reads_file || job.consumes_source) {
        return format(
            "If the extract is right, copy it into a table, and run loadguard.resync({}, source => ...).",
            target);
    }
    const bool is_registered = job.source->id == pg::find_relation(job.target.source);
    return format("If the source is right, run: SELECT * FROM loadguard.resync({}{});", target,
                  is_registered ? "" : ", source => " + pg::quote_text(job.source->name));
}

// Of columns that the last load's source had, and this one's lacks.
std::vector<Error> warnings_of_lost_columns(const Job& job, const Tally& tally) {
    Strings lost;
    for (const std::string& name : job.previous.supplied_columns) {
        if (!tally.supplied_columns || contains(*tally.supplied_columns, name) || job.desc.find(name) < 0)
            continue;
        const bool was_never_named =
            job.target.is_psa && !contains(tally.named_columns, std::to_string(job.target.column_id(name)));
        if (was_never_named) continue;
        // A JSON line counts as having every column, and few have a PSA's own.
        if (job.target.is_psa && is_control_column(name) && has_read_json_lines(job.target.id)) continue;
        lost.push_back(format("\"{}\"", name));
    }
    if (lost.empty()) return {};
    return {Error(ERRCODE_WARNING, format("the source of {} no longer has {}", job.desc.name, join(lost)))
                .with_hint("Stored values stay as they are, and new rows get the default.")};
}

}  // namespace

std::string stale_rows_note(const Target& target, const Tally& tally) {
    return format("{} of {} {} stale: older than what is stored", counted(tally.stale, "row"), target.name,
                  tally.stale == 1 ? "is" : "are");
}

void report_restart(const Target& target, std::vector<Error>& warnings) {
    const std::string emptied = format("{} is unlogged and may have been emptied by a crash", target.name);
    const bool is_watched = !target.source_path.empty();
    if (!is_watched && !(target.consume_source && target.mode == "incremental"))
        return pg::notice(emptied + ", so its source is read from the beginning");
    const char* gone = is_watched ? "files that it has loaded" : "rows that it has consumed";
    warnings.push_back(Error(ERRCODE_WARNING, format("{}, and the {} are not read again", emptied, gone))
                           .with_hint("If rows are missing, load a full extract."));
}

Error lost_rows_not_read_again(const Target& target) {
    return Error(ERRCODE_WARNING,
                 format("{} has lost rows, as by TRUNCATE, and they are not read again", target.name))
        .with_hint(target.source_path.empty()
                       ? format("To read them again, call loadguard.reset_bookmark({}) and load.",
                                pg::quote_text(target.name))
                       : "If rows are missing, load a full extract.");
}

Error deletes_not_looked_up(const Target& target) {
    return Error(ERRCODE_WARNING, format("rows were deleted that {} may have again, as you may not read it",
                                         target.source_name()))
        .with_hint("A full load brings back any that it has.");
}

std::vector<Error> warnings_of(const Job& job, const Tally& tally) {
    const Target& target = job.target;
    std::vector<Error> warnings = joined(warnings_of_lost_columns(job, tally), tally.warnings);
    if (job.file != nullptr && job.file->doubt()) warnings.push_back(*job.file->doubt());
    const auto warn = [&](const std::string& message, const std::string& hint) {
        warnings.push_back(Error(ERRCODE_WARNING, message).with_hint(hint));
    };
    if (tally.late > 0) {
        warn(format("{} of {} came late: older than what an earlier load read", counted(tally.late, "record"),
                    target.name),
             "If a repeat was dropped after one of them, replay the stream to repair the current value.");
    }
    if (tally.unfolded > 0) {
        warn(format("{} of {} came late, behind a newer one of an earlier load, and could not be folded",
                    counted(tally.unfolded, "event"), target.name),
             "If it is a replay, nothing is wrong. Otherwise its values are missing: deliver each key's "
             "events in order.");
    }
    if (tally.tied > 0) {
        warn(format("order_by does not tell {} of {} apart from the stored version, which was replaced",
                    counted(tally.tied, "row"), target.name),
             "Add a column to order_by that rises with every change, or a replay can put the other version "
             "back.");
    }
    if (tally.stand_ins > 0) {
        warn(format("a delete of {} found no row, and had a zero or empty value in its key", target.name),
             "Debezium sends that for a column that the source's replica identity lacks, and then deletes "
             "and key changes are lost. Give the source's table REPLICA IDENTITY FULL, and run resync.");
    }
    if (tally.unplaced > 0) {
        warn(format("{} of {} changed by a reject that had no key, and is older than the last load",
                    counted(tally.unplaced, "row"), target.name),
             "If a load since then brought that key unchanged, or its delete source listed it, that was the "
             "newer word. Check with "
             "loadguard.diff, and undo if need be.");
    }
    // A full extract should be the present state, so its counter or clock may have started again.
    if (tally.stale > 0 && job.full) {
        warn(stale_rows_note(target, tally) + ", which only resync replaces", how_to_resync(job));
    }
    return warnings;
}

std::vector<Error> discarded_files(const Job& job, const LogEntry& entry, const std::vector<int64>& loads) {
    const Target& target = job.target;
    const bool replaces_them =
        job.full && !entry.is_dry_run && !target.is_psa && target.scope_columns.empty();
    if (replaces_them) return {};
    std::vector<Error> warnings;
    for (const int64 load_id : loads) {
        // A watched file stays next, unless a poll has now found another in its place.
        const std::optional<LoggedFile> held = aborted_file(load_id, entry.is_like_poll);
        const std::optional<LoggedFile> own = held ? file_of_entry(entry) : std::nullopt;
        if (!held || (own && own->checksum == held->checksum)) continue;
        warnings.push_back(
            Error(ERRCODE_WARNING,
                  format("the held change of load {} of {} is discarded, so {} is not loaded", load_id,
                         target.name, file_label(held->name.value_or(""))))
                .with_hint("Unless this load replaces that file, load it again, and then each later one."));
    }
    return warnings;
}

Error source_read_again_after_resync(const Target& target) {
    return Error(
               ERRCODE_WARNING,
               format("the next load of {} reads {} from its start, and its old rows would undo this resync",
                      target.name, target.source_name()))
        .with_hint(
            format("First delete those, or skip them with loadguard.reset_bookmark({}, watermark => ...).",
                   pg::quote_text(target.name)));
}

Error file_skipped_while_paused(const Target& target) {
    return Error(ERRCODE_WARNING, format("the file is not loaded, as loads of {} are paused", target.name))
        .with_hint(format("It is not kept. Resume them with {}, and load it before any later one.",
                          target.register_call("paused => false")));
}

}  // namespace loadguard
