// Deciding which column of a source feeds which column of a target.
#pragma once

#include "catalog/target.hpp"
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

// A name without its case, spaces and punctuation. Names match if that is equal and not empty.
std::string loose_form(std::string_view name);

// For each wanted name, the index of the offered name that matches: exactly, or else ignoring case, spaces
// and punctuation, or else as a former name. An offered name matches once at most. Throws if there is doubt.
std::vector<int> match_names(const Strings& offered, const Strings& wanted,
                             const std::vector<FormerName>& former = {});

int find_matching(const TableDesc& desc, const std::string& name);
// Throws, naming the option, if there is no such column.
int require_matching(const TableDesc& desc, const std::string& name, const char* option);

struct SourceColumns {
    std::vector<int> of_target;  // for each target column, a source column or kNoColumn
    std::vector<int> order_by, previous_key;
    int delete_flag = kNoColumn;
    int watermark = kNoColumn;
    std::vector<int> unknown;  // that nothing reads
};

// By names alone, with no regard to the options that name source columns.
SourceColumns match_columns(const Target& target, const TableDesc& desc, const TableDesc& source);
// Also finds the columns that options name. Throws if one is missing.
SourceColumns match_source(const Target& target, const TableDesc& desc, const TableDesc& source);

// Whether a value must not be rounded to fit this column of the target. A PSA stores what landed, and a key
// that was rounded is another row's.
bool must_be_exact(const Target& target, const Column& column);

void require_supplied(const TableDesc& desc, const TableDesc& source, const SourceColumns& columns,
                      const Strings& names, const char* role);

// The relation of that qualified name, locked for reading. The option is for the error if there is none.
Oid lock_source(const Target& target, const std::string& name, const char* option);
void require_readable_kind(Oid relation, const char* option);

}  // namespace loadguard
