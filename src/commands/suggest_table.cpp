// loadguard.suggest_table(): the statements that create and register a table for a CSV.
#include <set>

#include "commands/suggested_key.hpp"
#include "pg/function.hpp"
#include "pg/names.hpp"
#include "source/matching.hpp"

extern "C" {
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "pgtime.h"
#include "utils/json.h"
#include "utils/varlena.h"
}

namespace loadguard {
namespace {

std::string quoted_table_name(Datum name) {
    const RangeVar* parsed =
        pg::call([&] { return makeRangeVarFromNameList(textToQualifiedNameList(DatumGetTextPP(name))); });
    Strings parts;
    for (const char* part : {parsed->catalogname, parsed->schemaname, parsed->relname}) {
        if (part != nullptr) parts.push_back(pg::quote_name(part));
    }
    return join(parts, ".");
}

// "Order ID" becomes order_id, which a load matches with it.
std::string snake_case(std::string_view header) {
    std::string name;
    for (const char c : trim(header)) {
        if (IS_HIGHBIT_SET(c) || isalnum(c) != 0) {
            name += static_cast<char>(pg_ascii_tolower(c));
        } else if (!name.empty() && name.back() != '_') {
            name += '_';
        }
    }
    if (!name.empty() && name.back() == '_') name.pop_back();
    return name;
}

std::string json_string(const std::string& text) {
    return pg::call([&] {
        StringInfoData json;
        initStringInfo(&json);
        escape_json(&json, text.c_str());
        return json.data;
    });
}

// The table's names for a file's columns, and the entries of column_map for those that cannot keep their own.
struct SuggestedNames {
    Strings columns, map_entries;

    explicit SuggestedNames(const Strings& headers) {
        std::multiset<std::string> forms;
        for (const std::string& header : headers) forms.insert(loose_form(header));
        for (const std::string& header : headers) {
            std::string name = snake_case(header);
            const std::string form = loose_form(name);
            if (form.empty() || form != loose_form(header) || forms.count(form) > 1 || !is_free(name)) {
                name = numbered(form.empty() ? "column" : name, forms);
                map_entries.push_back(format("{}: {}", json_string(header), json_string(name)));
            }
            columns.push_back(name);
        }
    }

private:
    static bool is_free(const std::string& name) {
        return name.size() < NAMEDATALEN && !is_row_column(name) &&
               SystemAttributeByName(name.c_str()) == nullptr;
    }

    static std::string numbered(std::string stem, std::multiset<std::string>& forms) {
        constexpr int kRoomForNumber = 6;
        stem.resize(pg_mbcliplen(stem.data(), stem.size(), NAMEDATALEN - 1 - kRoomForNumber));
        for (int number = 1;; number++) {
            std::string name = format("{}_{}", stem, number);
            if (forms.count(loose_form(name)) > 0) continue;
            forms.insert(loose_form(name));
            return name;
        }
    }
};

std::string suggested_create(const std::string& table, const Strings& names, const SuggestedTypes& types,
                             const std::vector<int>& key) {
    Strings lines;
    for (int i = 0; i < count_of(names); i++)
        lines.push_back(
            format("{} {}", pg::quote_name(names[i]), pg::call(format_type_be, types.columns[i].type)));
    if (!key.empty())
        lines.push_back(format("PRIMARY KEY ({})",
                               join(strings_of(key, [&](int i) { return pg::quote_name(names[i]); }))));
    return format("CREATE TABLE {} (\n    {}\n);\n", table, join(lines, ",\n    "));
}

std::string suggested_register(const std::string& table, const SuggestedNames& names,
                               const TextOptions& options) {
    Strings arguments{pg::quote_text(table)};
    const auto add = [&](const char* option, const std::string& value) {
        if (!value.empty()) arguments.push_back(format("{} => {}", option, pg::quote_text(value)));
    };
    add("date_order", options.date_order);
    add("decimal_mark", options.decimal_mark);
    if (!names.map_entries.empty()) add("column_map", "{" + join(names.map_entries) + "}");
    return format("SELECT loadguard.register({});\n", join(arguments));
}

std::string suggested_statements(const std::string& table, FileReader& file) {
    const SuggestedNames names(file.columns());
    const SuggestedTypes types = suggest_types(file);
    const std::vector<int> key = suggest_key(file, types, names.columns);
    if (file.doubt()) pg::warn(*file.doubt());
    std::string notes;
    if (types.malformed_records > 0) {
        notes += format("-- Left out: {}, the first at line {}.\n",
                        counted(types.malformed_records, "malformed record"), types.first_malformed_line);
    }
    if (key.empty()) {
        notes +=
            "-- No columns are filled and unique throughout the file. Add a primary key before "
            "registering.\n";
        pg::warn(Error(ERRCODE_WARNING, "found no key that is unique in the file")
                     .with_hint("Add a primary key to the suggested table."));
    }
    return notes + suggested_create(table, names.columns, types, key) +
           suggested_register(table, names, types.options);
}

void require_csv(const FileReader& file) {
    if (!file.is_json_lines() && file.columns()[0][0] != '{') return;
    throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, "suggest_table reads a CSV, and this file is JSON")
        .with_hint("Write the CREATE TABLE, with a column for each key of its objects.");
}

}  // namespace

SQL_FUNCTION(loadguard_suggest_table) {
    const pg::Arguments arguments(fcinfo);
    const std::string table = quoted_table_name(arguments.required("name"));
    const std::optional<std::string> path = arguments.text("path");
    const std::optional<Datum> content = arguments.get("content");
    if (path.has_value() == content.has_value())
        throw Error(ERRCODE_INVALID_PARAMETER_VALUE,
                    "suggest_table needs either path or content, and not both")
            .with_hint("Give path for a file on the server, or its bytes as content.");

    std::string statements;
    pg::with_scratch([&] {
        const std::unique_ptr<FileBytes> bytes =
            content ? bytes_of_value(*content) : open_server_file(path.value_or(""));
        FileReader file(*bytes, path.value_or(""), {}, {});
        require_csv(file);
        // The zone that register will take, as it decides which local times are the same instant.
        const std::string time_zone = pg_get_timezone_name(session_timezone);
        pg::with_fixed_formats(time_zone.c_str(), [&] { statements = suggested_statements(table, file); });
    });
    return pg::text_datum(statements);
}

}  // namespace loadguard
