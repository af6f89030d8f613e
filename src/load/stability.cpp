#include "load/stability.hpp"

namespace loadguard {
namespace {

std::string number_text(const char* pattern, double number) {
    char text[32];
    snprintf(text, sizeof(text), pattern, number);
    return text;
}

bool exceeds(int64 part, int64 whole, double percent) {
    return static_cast<double>(part) * 100 > percent * static_cast<double>(whole);
}

bool is_many(int64 part, int64 whole, const Thresholds& limits) {
    return part > limits.floor || (whole >= Thresholds::kFewestForMost && part * 2 > whole);
}

std::string over_limit(const char* verb, int64 part, int64 whole, const char* noun, const char* option,
                       double limit) {
    const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
    return format("{} {} of {} ({}%), over {} = {}", verb, part, counted(whole, noun),
                  number_text("%.1f", percent), option, number_text("%g", limit));
}

// The rows that a derived load has left alone count as if it had staged them, and their rejects as its own.
Tally as_of_whole_source(const Job& job, Tally tally) {
    if (job.subset == nullptr) return tally;
    tally.staged +=
        std::max<int64>(tally.rows_before - job.subset->stored.size(), 0) + job.subset->other_rejects;
    tally.rejected_source_rows += job.subset->other_rejects;
    return tally;
}

void judge_changes(const Thresholds& limits, const Tally& tally, Strings& reasons) {
    const int64 upserts = tally.inserted + tally.updated - tally.retried_upserts;
    if (tally.upsert_base > 0 && exceeds(upserts, tally.upsert_base, limits.max_upsert_pct) &&
        upserts > limits.floor) {
        reasons.push_back(over_limit("it would insert or update", upserts, tally.upsert_base, "row",
                                     "max_upsert_pct", limits.max_upsert_pct));
    }
    const int64 deletes = tally.deleted - tally.retried_deletes;
    if (tally.delete_base > 0 && exceeds(deletes, tally.delete_base, limits.max_delete_pct) &&
        is_many(deletes, tally.delete_base, limits)) {
        reasons.push_back(over_limit("it would delete", deletes, tally.delete_base, "row", "max_delete_pct",
                                     limits.max_delete_pct));
    }
}

void judge_rejects(const Job& job, const Tally& tally, Strings& reasons) {
    const Thresholds& limits = job.target.thresholds;
    const int64 staged = tally.staged;
    const int64 suspect = std::min(staged, tally.rejected_source_rows + tally.sharing_key_accepted);
    if (!exceeds(suspect, staged, limits.max_reject_pct) || !is_many(suspect, staged, limits)) return;
    const char* verb = tally.sharing_key_accepted > 0 ? "it would reject or collapse" : "it would reject";
    reasons.push_back(
        over_limit(verb, suspect, staged, "staged row", "max_reject_pct", limits.max_reject_pct));
    if (tally.sharing_key > 0) {
        reasons.push_back(
            format("{} staged rows share their key, which is what two extracts mixed in one staging "
                   "table look like",
                   tally.sharing_key));
    }
    if (job.subset != nullptr && job.subset->other_rejects > 0) {
        reasons.push_back(format("that includes {} in {}", counted(job.subset->other_rejects, "open reject"),
                                 job.target.artefact_name(Artefact::Reject)));
    }
}

}  // namespace

Instability judge_stability(const Job& job, const Tally& of_load, bool is_approved) {
    if (is_approved) return {};
    const Tally tally = as_of_whole_source(job, of_load);
    Instability found;
    if (!job.force) {
        judge_changes(job.target.thresholds, tally, found.reasons);
        judge_rejects(job, tally, found.reasons);
    }

    const bool is_extract = job.full && !(job.consumes_source && tally.staged == 0);
    const int64 rows = tally.staged - tally.skipped;
    if (!is_extract || rows > tally.rejected_source_rows || tally.rejected_source_rows + tally.deleted == 0)
        return found;
    found.can_be_forced = tally.deleted == 0 || (rows > 0 && tally.deleted < tally.upsert_base);
    if (!job.force || !found.can_be_forced) {
        found.reasons.push_back(format("the full extract {}, and would delete {}",
                                       rows == 0 ? "is empty" : "has no acceptable row",
                                       counted(tally.deleted, "row")));
    }
    return found;
}

}  // namespace loadguard
