// Deciding which column of a source feeds which column of a target.
#pragma once

#include "catalog/target.hpp"
#include "pg/loose_form.hpp"
#include "table/table_desc.hpp"

namespace loadguard {

constexpr int kNoColumn = -1;

// The control columns of a Persistent Staging Area, by their usual names.
constexpr const char* kInscriptionTimestamp = "inscription_timestamp";
constexpr const char* kInscriptionRecordId = "inscription_record_id";
constexpr const char* kSourceTimestamp = "source_timestamp";
constexpr const char* kChangeDataIndicator = "change_data_indicator";
constexpr const char* kAuditTrailId = "audit_trail_id";
constexpr const char* kChecksum = "checksum";
bool is_control_column(const std::string& name);

// For each wanted name, the index of the offered name that matches: exactly, or else ignoring case, spaces
// and punctuation, or else as a former name. An offered name matches once at most. Throws if there is doubt.
std::vector<int> match_names(const Strings& offered, const Strings& wanted,
                             const std::vector<FormerName>& former = {});

bool is_named_in(const Strings& names, const std::string& name);

int find_matching(const TableDesc& desc, const std::string& name);
// Throws, naming the option, if there is no such column.
int require_matching(const TableDesc& desc, const std::string& name, const char* option);

// What column_map says of one source name, taken by itself. Null if nothing.
const MappedName* find_mapped_name(const Target& target, const std::string& name);
// The source names that it maps to a column.
Strings names_mapped_to(const Target& target, const std::string& column);
// The names that a source's go by after column_map. An ignored one is empty, unless an option reads it.
Strings mapped_names(const Target& target, const Strings& names);
// The source under those names. It is for looking up and defining columns, and not for reading the source.
TableDesc mapped_source(const Target& target, TableDesc source);

struct SourceColumns {
    std::vector<int> of_target;  // for each target column, a source column or kNoColumn
    std::vector<int> order_by, previous_key;
    int delete_flag = kNoColumn;
    int watermark = kNoColumn;
    std::vector<int> unknown;  // that nothing reads
};

// By names and column_map alone, with no regard to the options that name source columns. Throws if two would
// feed one column.
SourceColumns match_columns(const Target& target, const TableDesc& desc, const TableDesc& source);
// Also finds the columns that options name. Throws if one is missing.
SourceColumns match_source(const Target& target, const TableDesc& desc, const TableDesc& source);

// The staging table has the target's names, which a map that is meant for other sources may not fit. No load
// can read it then, but it must not stand in the way of all else. So this gives the target without such a
// map.
Target fitted_to_staging(Target target, const TableDesc& desc, const TableDesc& staging);

// Whether a value must not be rounded to fit this column of the target. A PSA stores what landed, and a key
// that was rounded is another row's.
bool must_be_exact(const Target& target, const Column& column);

void require_supplied(const TableDesc& desc, const TableDesc& source, const SourceColumns& columns,
                      const Strings& names, const char* role);

// The relation of that qualified name, locked for reading. The option is for the error if there is none.
Oid lock_source(const Target& target, const std::string& name, const char* option);
void require_readable_kind(Oid relation, const char* option);

}  // namespace loadguard
