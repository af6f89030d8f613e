#include "resolve/settler.hpp"

namespace loadguard {
namespace {

bool is_reject(Origin origin) {
    return origin.kind == Origin::Kind::OpenReject || origin.kind == Origin::Kind::Retry;
}

}  // namespace

pg::SortKeys newest_first(const pg::Fields& fields, const Positions& order) {
    pg::SortKeys keys;
    for (const int column : order) {
        keys.push_back(pg::default_order(column, fields[column]));
        keys.back().ordering = pg::call(get_commutator, keys.back().ordering);
    }
    return keys;
}

Violation unordered_against(const TableDesc& desc, const Positions& order, pg::Row version,
                            const char* other) {
    return {Reason::DuplicateKey, format("order_by does not settle whether the text {} is newer than {}",
                                         describe_values(desc, order, version), other)};
}

Settler::Settler(const Job& job, Proposal& proposal)
    : job_(job),
      proposal_(proposal),
      width_(job.desc.width()),
      key_(job.desc.positions_of(job.target.key)),
      stored_order_columns_(proposal.feed.order_in_target()),
      untracked_(job.desc.positions_of(job.target.untracked_columns)),
      source_columns_(proposal.feed.supplied()),
      version_order_(job.target, proposal.feed.fields(), proposal.feed.order()),
      stored_order_(job.target, proposal.feed.fields(), stored_order_columns_),
      encoder_(job.desc.fields()),
      newest_(pg::describe(proposal.feed.fields())),
      row_(pg::Row::allocate(proposal.feed.width())),
      inserted_at_(job.desc.position_of(kRowInsertedAt)),
      updated_at_(job.desc.position_of(kRowUpdatedAt)),
      deleted_at_(job.desc.position_of(kRowDeletedAt)),
      load_id_(job.desc.position_of(kRowLoadId)) {
    for (int column = 0; column < width_; column++) {
        if (!is_row_column(job.desc.columns[column].name)) data_columns_.push_back(column);
    }
}

void Settler::settle(KeyGroup& group, const StoredRow* stored, bool filtered) {
    using Kind = Origin::Kind;
    const bool has_rejects = group.count(Kind::OpenReject) + group.count(Kind::Retry) > 0;
    if (group.count(Kind::Source) > 0) {
        settle_versions(group, Kind::Source, group.count(Kind::Source), stored);
        if (has_rejects) close_rejects(group, newest_.row());
    } else if (filtered) {
        close_rejects(group, stored->row);
    } else if (group.count(Kind::DeleteSource) > 0 && group.count(Kind::StillInSource) == 0) {
        int64 index = 0;
        while (group.at(index).origin.kind != Kind::DeleteSource) index++;
        if (stored != nullptr) propose_delete(*stored, group.at(index).origin);
        close_rejects(group, std::nullopt);
    } else if (group.count(Kind::Retry) > 0 && !has_come_back(group)) {
        settle_versions(group, Kind::Retry, group.count(Kind::Retry), stored);
    }
}

// Whether all that is tried again is the delete of a key that the source has by now.
bool Settler::has_come_back(KeyGroup& group) {
    bool has_come_back = group.count(Origin::Kind::StillInSource) > 0;
    group.for_each([&](const Candidate& candidate) {
        if (candidate.origin.kind != Origin::Kind::Retry) return;
        has_come_back = has_come_back && proposal_.rejects.earlier().is_tombstone(candidate.origin);
    });
    return has_come_back;
}

// The key has been brought or deleted. A replay of something older than a reject says nothing about it,
// though.
void Settler::close_rejects(KeyGroup& group, std::optional<pg::Row> brought) {
    OpenRejects& rejects = proposal_.rejects.earlier();
    group.for_each([&](const Candidate& candidate) {
        if (!is_reject(candidate.origin)) return;
        const bool has_order =
            brought && !stored_order_columns_.empty() && !brought->nulls[stored_order_columns_[0]];
        const bool is_newer = has_order && stored_order_.is_older(*brought, candidate.row);
        is_newer ? rejects.keep_open(candidate.origin) : rejects.close(candidate.origin);
    });
}

// The group is sorted newest first, but text by the alphabet.
int64 Settler::find_newest(KeyGroup& group, Origin::Kind kind) {
    int64 newest = 0;
    while (group.at(newest).origin.kind != kind) newest++;
    if (!version_order_.has_text()) return newest;
    newest_.keep(group.at(newest).row);
    for (int64 index = newest + 1; index < group.size(); index++) {
        group.step([&] {
            const Candidate version = group.at(index);
            if (version.origin.kind != kind || !version_order_.is_older(newest_.row(), version.row)) return;
            newest_.keep(version.row);
            newest = index;
        });
    }
    return newest;
}

void Settler::settle_versions(KeyGroup& group, Origin::Kind kind, int64 versions, const StoredRow* stored) {
    Candidate newest = group.at(group.size() > 1 ? find_newest(group, kind) : 0);
    if (group.size() > 1) {
        newest_.keep(newest.row);
        newest.row = newest_.row();
    }
    if (versions > 1) return settle_rivals(group, newest, versions, stored);
    newest.flaw ? reject(newest, {Reason::Conversion, *newest.flaw}) : propose(newest, stored);
}

void Settler::settle_rivals(KeyGroup& group, const Candidate& newest, int64 versions,
                            const StoredRow* stored) {
    const auto is_contender = [&](const Candidate& version) {
        return version.is_unordered || !version_order_.is_older(version.row, newest.row);
    };
    bool unsettled = false;
    group.for_each([&](const Candidate& version) {
        if (version.origin.kind == newest.origin.kind && is_contender(version)) {
            unsettled =
                unsettled || (!is_same(version, newest) &&
                              (version.is_unordered || stored == nullptr || !is_outdated(version, *stored)));
        }
    });

    const int64 rejected_before = proposal_.rejects.count();
    group.for_each([&](const Candidate& version) {
        if (version.origin.kind != newest.origin.kind) return;
        if (version.flaw) {
            reject(version, {Reason::Conversion, *version.flaw}, !is_contender(version));
        } else if (unsettled && is_contender(version)) {
            reject(version,
                   {Reason::DuplicateKey,
                    format("key {} has differing versions{}", describe_values(job_.desc, key_, version.row),
                           job_.target.order_by.empty() ? "" : " that order_by does not settle")});
        } else {
            version.origin.position == newest.origin.position ? propose(newest, stored)
                                                              : proposal_.count_unchanged(version.origin);
        }
    });
    if (job_.full && job_.target.order_by.empty()) {
        proposal_.tally.sharing_key += versions;
        proposal_.tally.sharing_key_accepted += versions - (proposal_.rejects.count() - rejected_before);
    }
}

bool Settler::is_same(const Candidate& left, const Candidate& right) {
    if (left.flaw || right.flaw || left.is_delete != right.is_delete) return false;
    return left.is_delete || encoder_.same_values(data_columns_, left.row, right.row);
}

bool Settler::is_outdated(const Candidate& version, const StoredRow& stored) {
    if (!stored_order_columns_.empty() && !version.is_unordered)
        return stored_order_.is_older(version.row, stored.row);
    if (version.origin.kind != Origin::Kind::Retry || stored.row.nulls[updated_at_]) return false;
    // For a version that an undo restored, only the history can tell.
    const bool is_restored =
        !stored.row.nulls[load_id_] &&
        contains(job_.previous.undone_loads, std::to_string(stored.row.as_int64(load_id_)));
    return !is_restored &&
           stored.row.as_int64(updated_at_) > proposal_.rejects.earlier().rejected_at(version.origin);
}

void Settler::propose(const Candidate& version, const StoredRow* stored) {
    if (stored != nullptr && stored_order_.has_text() && !stored_order_.compare(version.row, stored->row)) {
        reject(version,
               unordered_against(job_.desc, stored_order_columns_, version.row, "the stored version"));
    } else if (stored == nullptr ? version.is_delete : is_outdated(version, *stored)) {
        proposal_.accept_unchanged(version.origin, version.row, !version.is_delete);
    } else if (version.is_delete) {
        propose_delete(*stored, version.origin, &version);
    } else {
        if (version.supplied) proposal_.written.add_all(*version.supplied);
        row_.take_all(version.row, proposal_.feed.width());
        row_.set_int64(updated_at_, job_.instant);
        row_.set_int64(load_id_, job_.load_id);
        stored == nullptr ? propose_insert(version) : propose_update(version, *stored);
    }
}

void Settler::propose_insert(const Candidate& version) {
    row_.set_int64(inserted_at_, job_.instant);
    row_.set_int64(deleted_at_, kEndOfTime);
    proposal_.changes.add(Operation::Insert, version.origin, row_,
                          version.supplied ? *version.supplied : source_columns_, nullptr);
}

void Settler::propose_update(const Candidate& version, const StoredRow& stored) {
    const ColumnSet& supplied = version.supplied ? *version.supplied : source_columns_;
    ColumnSet changed;
    bool is_change = false;
    for (const int column : data_columns_) {
        if (supplied.has(column) && !encoder_.same_value(column, version.row, stored.row)) {
            changed.add(column);
            is_change = is_change || !untracked_.has(column);
        } else {
            // The stored form stays, so that a large value is not written again.
            row_.take(column, stored.row, column);
        }
    }
    if (!is_change) return proposal_.accept_unchanged(version.origin, version.row);
    proposal_.altered.add_all(changed);
    changed.add(updated_at_);
    changed.add(load_id_);
    row_.take(inserted_at_, stored.row, inserted_at_);
    row_.take(deleted_at_, stored.row, deleted_at_);
    proposal_.changes.add(Operation::Update, version.origin, row_, changed, &stored);
}

void Settler::propose_delete(const StoredRow& stored, Origin origin, const Candidate* version) {
    version != nullptr ? row_.take_all(version->row, proposal_.feed.width())
                       : row_.clear(proposal_.feed.width());
    row_.take_all(stored.row, width_);
    // A flagged delete keeps its own place in the order, by which later arrivals are judged.
    if (version != nullptr && !version->is_unordered) {
        for (const int column : stored_order_columns_) row_.take(column, version->row, column);
    }
    proposal_.changes.add(Operation::Delete, origin, row_, {}, &stored);
}

void Settler::reject(const Candidate& version, Violation violation, bool superseded) {
    proposal_.rejects.add({version.row, version.origin, version.is_delete, std::move(violation), superseded});
}

}  // namespace loadguard
