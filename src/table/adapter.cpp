#include "table/adapter.hpp"

extern "C" {
#include "utils/guc.h"
}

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

void with_shared_settings(const std::vector<pg::Setting>& settings, Action action) {
    std::vector<pg::Setting> before = settings;
    for (pg::Setting& setting : before)
        setting.value = pg::call([&] { return pstrdup(GetConfigOption(setting.name, false, false)); });
    pg::with_settings(settings, [&] {
        adapter().share_settings(settings);
        action();
    });
    adapter().share_settings(before);
}

}  // namespace loadguard
