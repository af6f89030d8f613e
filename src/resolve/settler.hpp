// Settles one key at a time: which of its versions counts, and how that differs from the stored row.
#pragma once

#include "model/version_order.hpp"
#include "resolve/candidates.hpp"
#include "store/proposal.hpp"

namespace loadguard {

// Newest first, with NULL as the oldest.
pg::SortKeys newest_first(const pg::Fields& fields, const Positions& order);

// For a version whose order_by text cannot be compared with that of another.
Violation unordered_against(const TableDesc& desc, const Positions& order, pg::Row version,
                            const char* other);

class Settler {
public:
    Settler(const Job& job, Proposal& proposal);

    // `filtered` says that the source has the key too, in a row that the filter found unchanged.
    void settle(KeyGroup& group, const StoredRow* stored, bool filtered);
    // For the version that counts.
    void propose(const Candidate& version, const StoredRow* stored);
    void propose_delete(const StoredRow& stored, Origin origin, const Candidate* version = nullptr);

private:
    int64 find_newest(KeyGroup& group, Origin::Kind kind);
    void settle_versions(KeyGroup& group, Origin::Kind kind, int64 versions, const StoredRow* stored);
    void settle_rivals(KeyGroup& group, const Candidate& newest, int64 versions, const StoredRow* stored);
    void propose_insert(const Candidate& version);
    void propose_update(const Candidate& version, const StoredRow& stored);
    void close_rejects(KeyGroup& group, std::optional<pg::Row> brought);

    bool has_come_back(KeyGroup& group);
    bool is_same(const Candidate& left, const Candidate& right);
    bool is_outdated(const Candidate& version, const StoredRow& stored);
    void reject(const Candidate& version, Violation violation, bool superseded = false);

    const Job& job_;
    Proposal& proposal_;
    int width_;
    Positions key_, stored_order_columns_, data_columns_;
    ColumnSet untracked_, source_columns_;
    VersionOrder version_order_, stored_order_;
    RowEncoder encoder_;
    pg::KeptRow newest_;
    pg::Row row_;
    int inserted_at_, updated_at_, deleted_at_, load_id_;
};

}  // namespace loadguard
