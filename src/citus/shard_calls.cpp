// loadguard.serve_shard() and loadguard.read_shard(): where the coordinator's calls arrive.
#include "citus/session.hpp"
#include "citus/shard.hpp"
#include "commands/diff_rows.hpp"
#include "commands/erasure.hpp"
#include "commands/row_events.hpp"
#include "load/relations_read.hpp"
#include "pg/function.hpp"
#include "pg/packing.hpp"
#include "pg/result_set.hpp"

namespace loadguard {
namespace {

struct Call {
    explicit Call(FunctionCallInfo fcinfo)
        : brief(pg::decode<Brief>(datum_bytes(PG_GETARG_DATUM(0)))),
          message(pg::decode<Message>(datum_bytes(PG_GETARG_DATUM(1)))) {}

    void with_callers_settings(Action action) const {
        std::vector<pg::Setting> settings;
        for (const NamedText& setting : message.settings)
            settings.push_back({setting.name.c_str(), setting.text.c_str()});
        pg::with_settings(settings, action);
    }

    void on_shard(Callback<void(Shard&)> task) const {
        Shard shard(brief, message);
        in_users_terms(shard, [&] { pg::with_scratch([&] { task(shard); }); });
    }

    Brief brief;
    Message message;
};

std::string erase(const Call& call) {
    const auto order = pg::decode<ErasureOrder>(call.message.arguments);
    Erased erased;
    call.on_shard([&](Shard& shard) {
        erased = erase_rows(shard.target(), order.match, order.lists_keys);
        shard.notes().forget_size();
    });
    return pg::encode(erased);
}

template <typename Reading>
void read(const Call& call, pg::ResultSet& result) {
    const auto reading = pg::decode<Reading>(call.message.arguments);
    call.on_shard([&](Shard& shard) {
        pg::RowStore rows(reading.fields());
        pg::Moment moment(relations_read(shard.target()));
        reading.read(shard.target(), shard, moment.snapshot(), rows);
        const Packer packer(rows.description());
        const pg::Row packed = pg::Row::allocate(1);
        rows.for_each([&](pg::Row row) {
            packed.set(0, bytea_datum(packer.pack(row)));
            result.add(packed);
        });
    });
}

}  // namespace

SQL_FUNCTION(loadguard_serve_shard) {
    const Call call(fcinfo);
    require_primary("load a table");
    Reply reply{call.brief.index, {}};
    call.with_callers_settings([&] {
        reply.body = call.message.task == Task::Erase ? erase(call) : take_step(call.brief, call.message);
    });
    return bytea_datum(pg::encode(reply));
}

SQL_FUNCTION(loadguard_read_shard) {
    const Call call(fcinfo);
    pg::ResultSet result(fcinfo);
    call.with_callers_settings([&] {
        if (call.message.task == Task::Diff) return read<DiffRows>(call, result);
        if (call.message.task == Task::Timeline) return read<RowEvents>(call, result);
        throw Error(ERRCODE_PROTOCOL_VIOLATION, "the task is not one that only reads");
    });
    PG_RETURN_VOID();
}

}  // namespace loadguard
