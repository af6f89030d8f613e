// Work to do when the server loads the library, so that an adapter needs no mention outside its folder.
#pragma once

#include "pg/util.hpp"

namespace loadguard {

// Define one at namespace scope.
struct AtLibraryLoad {
    explicit AtLibraryLoad(void (*action)()) { actions().push_back(action); }

    static std::vector<void (*)()>& actions() {
        static std::vector<void (*)()> all;
        return all;
    }
};

}  // namespace loadguard
