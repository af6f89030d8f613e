// Citus behind the core's seam. Loading the library installs it; nothing outside this folder names it.
#include "citus/cluster.hpp"
#include "citus/cluster_engine.hpp"
#include "citus/distribution.hpp"
#include "citus/horizon.hpp"
#include "citus/placement.hpp"
#include "citus/replacement.hpp"
#include "citus/support.hpp"
#include "commands/erasure.hpp"
#include "pg/names.hpp"
#include "table/identity.hpp"

namespace loadguard {
namespace {

Erased erase_on_shards(const Target& target, const std::string& match) {
    const Oid staging = target.artefact(Artefact::Staging);
    const bool stages_here = staging != InvalidOid && !distribution_of(staging);
    announce_writes(target);
    rehome_rejects(target);
    Cluster cluster(target, Cluster::Use::Write);
    Erased erased;
    for (const Erased& part : cluster.ask_all<Erased>(Task::Erase, ErasureOrder{match, stages_here}))
        erased.add(part);
    cluster.forget_keys();
    if (stages_here) erase_staged_rows(target, match, erased);
    return erased;
}

class CitusAdapter final : public Adapter {
public:
    CitusAdapter() { install_adapter(*this); }

    bool is_active() const override { return has_citus(); }
    bool is_remote(Oid table) const override { return static_cast<bool>(distribution_of(table)); }

    void require_supported(const Target& target, const TableDesc& desc) const override {
        require_supported_on_citus(target, desc);
    }
    void require_placed(const Target& target) const override { loadguard::require_placed(target); }
    void require_consumable(const Target& target, Oid source) const override {
        require_consumable_on_citus(target, source);
    }

    void place_artefacts(Target& target) const override { place_on_citus(target); }
    void place_new_psa(Oid psa, Oid landing, const Strings& key) const override {
        distribute_like_landing(psa, landing, key);
    }

    void check_drop(Oid table) const override { refuse_replacing_drop(table); }
    void check_rename(Oid table) const override { refuse_replacing_rename(table); }

    // Citus calls every trigger unsafe, as it might read other shards. The guards read nothing.
    void creating_triggers(Action ddl) const override {
        pg::with_settings({{"citus.enable_unsafe_triggers", "on"}}, ddl);
    }

    // The workers learn of a new column only after its views are made, and need none.
    void creating_views(Action ddl) const override {
        pg::with_settings({{"citus.enable_ddl_propagation", "off"}}, ddl);
    }

    std::optional<TimestampTz> limit_bookmark(std::optional<TimestampTz> horizon) const override {
        return bookmark_horizon_of_cluster(horizon);
    }

    void share_settings(const std::vector<pg::Setting>& settings) const override {
        pg::with_settings({{"citus.propagate_set_commands", "local"}}, [&] {
            for (const pg::Setting& setting : settings)
                pg::utility(format("SET LOCAL {} = {}", setting.name, pg::quote_text(setting.value)));
        });
    }

    void make_engine(const Job& job, std::unique_ptr<Engine>& engine) const override {
        engine = make_cluster_engine(job);
    }

    void read(const Target& target, Reader reader, const std::string& arguments,
              pg::RowStore& rows) const override {
        require_placed(target);
        Cluster(target, Cluster::Use::Read)
            .read(reader == Reader::Diff ? Task::Diff : Task::Timeline, arguments, rows);
    }

    void erase(const Target& target, const std::string& match, Erased& erased) const override {
        erased = erase_on_shards(target, match);
    }
};

const CitusAdapter citus_adapter;

}  // namespace

}  // namespace loadguard
