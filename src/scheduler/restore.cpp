#include "scheduler/restore.hpp"

#include "pg/query.hpp"

namespace loadguard {

// A script sets the sequences after all its rows. A parallel pg_restore may set them first, but shows its
// name, which is believed only of a superuser, or any role could halt the schedules.
bool may_be_half_restored() {
    return pg::catalog(
               "SELECT FROM loadguard.registry_target_id_seq WHERE NOT is_called OR EXISTS"
               " (SELECT FROM pg_stat_activity a JOIN pg_roles r ON r.oid = a.usesysid"
               "  WHERE datname = current_database() AND application_name = 'pg_restore' AND rolsuper)",
               {}) > 0;
}

}  // namespace loadguard
