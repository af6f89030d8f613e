#include "source/consume.hpp"

#include "pg/function.hpp"
#include "pg/names.hpp"

extern "C" {
#include "access/transam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"
}

namespace loadguard {

Digest digest_of_rows(Oid source, Snapshot snapshot) {
    pg::Query query(format("SELECT count(*), coalesce(sum(uuid_hash_extended(loadguard.checksum(ROW(s.*)), "
                           "0) & $1) % $1, 0)::bigint FROM {} s",
                           pg::qualified_name(source)),
                    {Digest::kModulus});
    Digest digest;
    query.under(snapshot).planned(pg::Planning::Source).for_each([&](pg::Row row) {
        digest = {row.as_int64(0), row.as_int64(1)};
    });
    return digest;
}

void consume_rows(const Target& target, Oid source, Snapshot snapshot) {
    // Having waited for a writer, DELETE would go on to the row's new version, which the load has not read.
    pg::Query remove(
        format("DELETE FROM {} WHERE loadguard.is_in_snapshot(xmin)", pg::qualified_name(source)));
    remove.under(snapshot).planned(pg::Planning::Source);
    if (source != target.artefact(Artefact::Staging)) {
        remove.run();
    } else {
        pg::as_role(pg::relation_owner(target.relation), [&] { remove.run(); });
    }
}

}  // namespace loadguard

SQL_FUNCTION(loadguard_is_in_snapshot) {
    const TransactionId writer = PG_GETARG_TRANSACTIONID(0);
    return loadguard::pg::call([&] {
        Snapshot snapshot = GetActiveSnapshot();
        if (TransactionIdPrecedes(writer, snapshot->xmin) || TransactionIdIsCurrentTransactionId(writer))
            return BoolGetDatum(true);
        // A frozen row keeps its writer's number, which may have wrapped round into the future.
        return BoolGetDatum(TransactionIdFollowsOrEquals(writer, ReadNextTransactionId()) ||
                            !XidInMVCCSnapshot(writer, snapshot));
    });
}
