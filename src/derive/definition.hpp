// What a view's result depends on, beside the rows of its tables.
#pragma once

#include "derive/nodes.hpp"

namespace loadguard::derive {

// Why the same rows could give another result the next time, even with the time zone and the formats fixed.
// Empty if they could not.
std::string why_unrepeatable(Query* view);

// Changes with the view, a view under it, and the functions and types of the user's that it uses.
std::string definition_of(Query* view);

// A view is evaluated with the session's values of these, as they say what a stored amount or a user's text
// means.
inline Strings unfixed_settings() { return {"lc_monetary", "timezone_abbreviations", "xmlbinary"}; }
std::string digest_of_unfixed_settings();

// A short stand-in for a text that is only ever compared.
std::string digest_of_text(const std::string& text);

}  // namespace loadguard::derive
