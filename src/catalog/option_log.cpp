#include "catalog/option_log.hpp"

#include "catalog/note.hpp"
#include "pg/names.hpp"

namespace loadguard {
namespace {

std::vector<OptionValue> logged_values(const Target& target) {
    std::vector<OptionValue> values = read_option_values(target);
    const auto add = [&](pg::Row row) {
        int column = 0;
        for (const char* name : {"registered_by", "bookmark", "watermark"})
            values.push_back({name, TEXTOID, row.optional_text(column++), std::nullopt});
    };
    pg::with_fixed_formats("UTC", [&] {
        pg::catalog(
            "SELECT registered_by::text, bookmark_at::text, watermark FROM loadguard.registry"
            " LEFT JOIN loadguard.target_state USING (target_id) WHERE target_id = $1",
            {target.id}, add);
    });
    return values;
}

}  // namespace

void log_option_change(const Target& target, const std::string& option, const OptionText& old_value,
                       const OptionText& new_value) {
    if (old_value == new_value) return;
    // Of a table that has just been dropped, the reject table is left, and has the same owner.
    pg::catalog(
        "INSERT INTO loadguard.option_changes (target_id, table_name, table_owner, changed_at, changed_by,"
        " option, old_value, new_value, note)"
        " SELECT target_id, table_name, coalesce((SELECT pg_get_userbyid(relowner) FROM pg_class"
        "  WHERE oid IN (target, reject_table) LIMIT 1), registered_by), clock_timestamp(), $2, $3, $4, $5, "
        "$6"
        " FROM loadguard.registry WHERE target_id = $1",
        {target.id, pg::role_name(GetUserId()), option, old_value, new_value, current_note()});
}

void log_unregistering(const Target& target) {
    log_option_change(target, "unregister", "registered",
                      pg::relation_kind(target.relation) != '\0' ? "unregistered" : "dropped");
    // From now on the registry cannot say what the table is called, nor who may see its changes.
    pg::catalog(
        "UPDATE loadguard.option_changes SET (table_name, table_owner) = (SELECT table_name, table_owner"
        " FROM loadguard.option_changes WHERE target_id = $1 ORDER BY change_id DESC LIMIT 1)"
        " WHERE target_id = $1",
        {target.id});
}

OptionChanges::OptionChanges(const Target& target) : target_(target), before_(logged_values(target)) {}

void OptionChanges::log() const {
    const std::vector<OptionValue> after = logged_values(target_);
    for (size_t i = 0; i < after.size(); i++)
        log_option_change(target_, after[i].name, before_.at(i).value, after[i].value);
}

}  // namespace loadguard
