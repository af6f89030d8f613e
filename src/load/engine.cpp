#include "load/engine.hpp"

#include "load/keyed_loader.hpp"
#include "load/psa_loader.hpp"
#include "model/yielding.hpp"
#include "pg/names.hpp"
#include "pg/partition_tree.hpp"
#include "source/consume.hpp"
#include "source/feed.hpp"
#include "source/unpacked_source.hpp"

extern "C" {
#include "storage/lmgr.h"
}

namespace loadguard {
namespace {

class LocalEngine final : public Engine {
public:
    explicit LocalEngine(Job& job) : job_(job) {}

    Findings prepare(const Preparation& preparation) override {
        Findings findings;
        prepared_ = preparation.prepare(job_, findings);
        job_.prepared = prepared_.get();
        findings.rows = prepared_->rows.size();
        return findings;
    }

    void propose() override {
        loader_ = job_.target.is_psa ? make_psa_loader(job_) : make_keyed_loader(job_);
        loader_->propose();
    }

    void validate() override { loader_->validate(); }
    bool apply() override { return loader_->apply(); }
    void hold() override { loader_->hold(); }
    Tally tally() override { return loader_->tally(); }
    void conclude(const Preparation& preparation) override { preparation.conclude(job_); }
    Digest digest_of(Oid source) override { return digest_of_rows(source, job_.snapshot); }
    void consume(Oid source) override {
        yielding(job_, source, [&] { consume_rows(job_.target, source, job_.snapshot); });
    }
    Digest keep_rows(const ConsumedSource& source) override { return keep_rows_read(job_, source); }
    std::optional<Unmatched> consume_kept(const ConsumedSource& source, int64 held_load,
                                          bool was_full) override {
        return consume_kept_rows(job_, source, held_load, was_full);
    }

private:
    Job& job_;
    std::unique_ptr<PreparedChange> prepared_;
    std::unique_ptr<Loader> loader_;
};

}  // namespace

void waive_options(Target& target, Purpose purpose) {
    if (purpose == Purpose::Approve || purpose == Purpose::Undo) target.untracked_columns.clear();
    if (purpose != Purpose::Undo) return;
    target.order_by.clear();
    // The rows that it brings back had these values before those that it deletes.
    target.reuse_deleted_values = true;
}

void waive_feed_columns(Target& target, const TableDesc& desc, const TableDesc& source) {
    if (lacks_payloads(target, source)) {
        target.reads_plain_copy = !target.is_psa;
        target.payload_column = target.payload_table = "";
        target.payload_format = "row";
    }
    const TableDesc unpacked = mapped_source(target, unpacked_source(target, desc, source));
    const auto is_missing = [&](const std::string& name) {
        return find_matching(unpacked, name) == kNoColumn;
    };
    if (is_missing(target.delete_flag)) target.delete_flag = target.operations = "";
    if (any_of(target.previous_key, is_missing)) target.previous_key.clear();
    if (is_missing(target.watermark_column)) target.watermark_column.clear();
    // A stored position must be replaced.
    const size_t stored = named_in_order_by(target, desc).size();
    if (std::any_of(target.order_by.begin() + stored, target.order_by.end(), is_missing))
        target.order_by.resize(stored);
}

void lock_out_writers(Oid table) {
    pg::call(LockRelationOid, table, ShareRowExclusiveLock);
    pg::partition_tree(table, ShareRowExclusiveLock);
}

std::unique_ptr<Engine> make_local_engine(Job& job) { return std::make_unique<LocalEngine>(job); }

}  // namespace loadguard
