#include "table/adapter.hpp"

namespace loadguard {
namespace {

const Adapter* installed_adapter = nullptr;

}  // namespace

const Adapter& adapter() {
    static const Adapter single_server;
    return installed_adapter != nullptr && installed_adapter->is_active() ? *installed_adapter
                                                                          : single_server;
}

void install_adapter(const Adapter& installed) { installed_adapter = &installed; }

}  // namespace loadguard
