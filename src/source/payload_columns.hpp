// The keys of payloads that match no column, and the types that columns for them would need.
#pragma once

#include <unordered_map>

#include "pg/rows.hpp"
#include "source/json_values.hpp"

namespace loadguard {

// The name of the type that takes every JSON value of this kind. Empty for null.
std::string_view type_name_for(const JsonbValue& value);

class NewColumns {
public:
    // The type's name is as SQL has it, or empty if the value does not tell.
    void note(std::string_view key, std::string_view type_name);
    // In the order first seen.
    pg::Fields fields() const;

private:
    Strings names_;
    // By name.
    std::vector<Strings> type_names_;
    std::unordered_map<std::string, int> name_of_form_;
};

}  // namespace loadguard
