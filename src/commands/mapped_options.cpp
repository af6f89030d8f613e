#include "commands/mapped_options.hpp"

#include "source/matching.hpp"

namespace loadguard {
namespace {

constexpr std::pair<const char*, Strings Target::*> kColumnLists[] = {
    {"key", &Target::key},
    {"untracked_columns", &Target::untracked_columns},
    {"scope_columns", &Target::scope_columns},
    {"order_by", &Target::order_by},
    {"previous_key", &Target::previous_key}};
constexpr std::pair<const char*, std::string Target::*> kSingleColumns[] = {
    {"delete_flag", &Target::delete_flag}, {"watermark_column", &Target::watermark_column}};

bool is_mapped_to(const Target& target, const std::string& column) {
    return !names_mapped_to(target, column).empty();
}

void require_fillable(const Target& target, const TableDesc& desc, const MappedName& name) {
    const int position = find_matching(desc, name.column);
    if (is_row_column(name.column) || (position != kNoColumn && desc.columns[position].generated)) {
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    format(R"(column_map cannot map "{}" to column "{}")", name.source, name.column))
            .with_hint("No source supplies a generated or row_* column. Name another.");
    }
    const bool would_be_added = target.on_new_column == "add" && !is_control_column(name.column) &&
                                !(target.is_psa && is_named_in(target.retired_columns, name.column));
    if (!would_be_added && !is_named_in(target.steering_columns(), name.column))
        require_matching(desc, name.column, "column_map");
}

void require_still_fed(const Target& target, const std::string& column) {
    const MappedName* name = find_mapped_name(target, column);
    if (name == nullptr || is_mapped_to(target, column)) return;
    throw Error(
        ERRCODE_INVALID_PARAMETER_VALUE,
        format("column_map leaves no source for column \"{}\", which loads of {} need", column, target.name))
        .with_hint(format("Take \"{}\" out of the map, or map a name to that column.", name->source));
}

}  // namespace

Target with_mapped_options(Target target, const Strings& own_columns) {
    const auto respell = [&](std::string& name) {
        const MappedName* mapped = find_mapped_name(target, name);
        if (mapped != nullptr && !mapped->is_ignored() && !is_named_in(own_columns, name) &&
            !is_mapped_to(target, name))
            name = mapped->column;
    };
    for (const auto& [option, list] : kColumnLists) {
        for (std::string& name : target.*list) respell(name);
    }
    for (const auto& [option, name] : kSingleColumns) respell(target.*name);
    return target;
}

void store_mapped_options(Target& target, const TableDesc& desc) {
    const Target mapped = with_mapped_options(target, desc.names());
    for (const auto& [option, list] : kColumnLists) {
        if (mapped.*list != target.*list) store(target, option, mapped.*list);
    }
    for (const auto& [option, name] : kSingleColumns) {
        if (mapped.*name != target.*name) store(target, option, mapped.*name);
    }
}

void check_column_map(const Target& target, const Target& before, const TableDesc& desc) {
    if (target.column_map.empty()) return;
    // A name stays in the map when its column is dropped, and must not block every change of options.
    for (const MappedName& name : target.column_map) {
        if (!name.is_ignored() && !contains(before.column_map, name)) require_fillable(target, desc, name);
    }
    for (const std::string& name :
         joined(joined(target.key, target.scope_columns), target.steering_columns())) {
        const int position = find_matching(desc, name);
        if (position != kNoColumn) require_still_fed(target, desc.columns[position].name);
    }
}

}  // namespace loadguard
