// The one seam for tables whose rows are on other servers. The defaults are what a single server does.
#pragma once

#include <memory>

#include "pg/rows.hpp"

namespace loadguard {

class Engine;
struct Erased;
struct Job;
struct TableDesc;
struct Target;

// The readers whose work is done where the rows are.
enum class Reader : uint8 { Diff, Timeline };

class Adapter {
public:
    virtual ~Adapter() = default;

    // Whether any table of this database could be remote.
    virtual bool is_active() const { return false; }
    // The heap of a remote table is empty or stale, so only SQL and the methods at the end can reach its
    // rows.
    virtual bool is_remote(Oid table) const { return false; }

    // Each throws, with the reason, for what a load would misread.
    virtual void require_supported(const Target& target, const TableDesc& desc) const {}
    virtual void require_placed(const Target& target) const {}
    virtual void require_consumable(const Target& target, Oid source) const {}

    // Puts the artefacts where their target is, and a new PSA where its landing is.
    virtual void place_artefacts(Target& target) const {}
    virtual void place_new_psa(Oid psa, Oid landing, const Strings& key) const {}

    // Called for users' DDL. Each throws if the statement must not go ahead.
    virtual void check_drop(Oid table) const {}
    virtual void check_rename(Oid table) const {}
    // Runs the extension's own DDL of that kind.
    virtual void creating_triggers(Action ddl) const { ddl(); }
    virtual void creating_views(Action ddl) const { ddl(); }

    // How far a bookmark may advance if a view can read other servers, given how far it may on this one.
    virtual std::optional<TimestampTz> limit_bookmark(std::optional<TimestampTz> horizon) const {
        return horizon;
    }

    // Gives the other servers these settings too, until the subtransaction in hand is rolled back.
    virtual void share_settings(const std::vector<pg::Setting>& settings) const {}

    // Only for a remote target.
    virtual void make_engine(const Job& job, std::unique_ptr<Engine>& engine) const {}
    virtual void read(const Target& target, Reader reader, const std::string& arguments,
                      pg::RowStore& rows) const {}
    virtual void erase(const Target& target, const std::string& match, Erased& erased) const {}
};

// The installed adapter if it is active in this database, and otherwise the defaults.
const Adapter& adapter();
void install_adapter(const Adapter& installed);

// pg::with_settings(), on the other servers too.
void with_shared_settings(const std::vector<pg::Setting>& settings, Action action);

inline bool is_remote(Oid table) { return adapter().is_remote(table); }

}  // namespace loadguard
