// How one ALTER TABLE ... TYPE converts a column, and the same conversion as SQL for an artefact.
#pragma once

#include "catalog/artefacts.hpp"

namespace loadguard {

class Retyping {
public:
    // The expression is the statement's USING clause, or nullptr.
    Retyping(const TableDesc& target, const std::string& column, Node* expression);

    const std::string& column() const { return column_; }
    bool has_using() const { return expression_ != nullptr; }
    // Whether it only casts the column, so that a value means the same if it is left as it is.
    bool is_cast() const;
    bool reads(const std::string& column) const;
    bool reads_other_columns() const;
    // For when a column that it reads no longer holds what the statement saw.
    void give_up() { is_possible_ = false; }

    // Both give nothing if the artefact lacks a column that the conversion reads.
    std::optional<std::string> sql(const Target& target, Artefact artefact) const;
    // The result as text, or NULL in a row where it raises an error.
    std::optional<std::string> tolerant_sql(const Target& target, Artefact artefact) const;

private:
    struct Input {
        AttrNumber number;
        std::string name;
    };

    std::string column_, new_type_;
    Node* expression_;
    std::vector<Input> inputs_;
    bool is_possible_ = true;
};

}  // namespace loadguard
