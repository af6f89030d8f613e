#include "load/watched_folder.hpp"

#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#include <map>

#include "catalog/file_log.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"

extern "C" {
#include "mb/pg_wchar.h"
}

namespace loadguard {
namespace {

// A folder that is missing or closed must not look like one that is empty.
Strings paths_matching(const std::string& pattern) {
    glob_t found{};
    errno = 0;
    const int outcome = glob(pattern.c_str(), GLOB_ERR | GLOB_NOSORT, nullptr, &found);
    const int cause = errno;
    Strings paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    if (outcome != 0 && outcome != GLOB_NOMATCH) {
        throw Error(ERRCODE_IO_ERROR,
                    format("could not read the folder of source_path \"{}\": {}", pattern, strerror(cause)))
            .with_hint("The server's operating-system user must be able to list it.");
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

// What changes whenever the file does: no program can keep its ctime. That clock ticks coarsely, so a file
// that has only just been written has no stamp yet.
std::optional<std::string> stamp_of(const struct stat& status) {
    if (status.st_ctime >= time(nullptr) - 2) return std::nullopt;
    return format("{} {} {}", status.st_ino, status.st_size, status.st_ctime);
}

std::optional<struct stat> status_of_file(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? std::optional(status) : std::nullopt;
}

bool stores_order(const Target& target) {
    bool is_stored = false;
    pg::with_scratch([&] {
        is_stored =
            named_in_order_by(target, TableDesc(target.relation, NoLock)).size() == target.order_by.size();
    });
    return is_stored && !target.order_by.empty();
}

class WatchedFolder {
public:
    WatchedFolder(const Target& target, bool is_full, std::vector<Error>& warnings);

    std::optional<InputFile> next();

private:
    struct Loaded {
        int64 load_id;
        LoggedFile file;
    };

    bool is_waiting(const std::string& path);
    bool is_loaded(const std::string& path, const std::optional<std::string>& stamp);
    void pass_over(const std::string& path, const std::string& why);

    const Target& target_;
    bool takes_any_order_;
    // By name, oldest first.
    std::map<std::string, std::vector<Loaded>> loaded_;
    std::vector<Error>& warnings_;
};

WatchedFolder::WatchedFolder(const Target& target, bool is_full, std::vector<Error>& warnings)
    : target_(target), takes_any_order_(!is_full && stores_order(target)), warnings_(warnings) {
    for_each_loaded_file(target.id, [&](int64 load_id, const LoggedFile& file) {
        if (file.name && fnmatch(target.source_path.c_str(), file.name->c_str(), FNM_PATHNAME) == 0)
            loaded_[*file.name].push_back({load_id, file});
    });
}

void WatchedFolder::pass_over(const std::string& path, const std::string& why) {
    constexpr size_t kMostWarnings = 10;
    if (warnings_.size() >= kMostWarnings) return;
    warnings_.push_back(
        Error(ERRCODE_WARNING, format("file \"{}\" is passed over, as {}", path, why))
            .with_hint(format(
                "Remove it, or load it all the same with: SELECT * FROM loadguard.load_file({}, path => {});",
                pg::quote_text(target_.name), pg::quote_text(path))));
}

bool WatchedFolder::is_loaded(const std::string& path, const std::optional<std::string>& stamp) {
    const auto known = loaded_.find(path);
    if (known == loaded_.end()) return false;
    const Loaded& latest = known->second.back();
    if (stamp && latest.file.stamp == stamp) return true;
    const std::string checksum = checksum_of(*open_server_file(path));
    if (latest.file.checksum == checksum) {
        if (stamp) restamp_file(latest.load_id, *stamp);
        return true;
    }
    const bool is_earlier =
        any_of(known->second, [&](const Loaded& load) { return load.file.checksum == checksum; });
    if (is_earlier) pass_over(path, "it is again what an earlier load read");
    return is_earlier;
}

bool WatchedFolder::is_waiting(const std::string& path) {
    pg::check_for_interrupts();
    const std::optional<struct stat> status = status_of_file(path);
    if (!status) return false;
    pg::call(pg_verifymbstr, path.c_str(), static_cast<int>(path.size()), false);
    if (is_loaded(path, stamp_of(*status))) return false;
    if (takes_any_order_ || loaded_.empty() || path >= loaded_.rbegin()->first) return true;
    pass_over(path, format("it sorts before \"{}\", which has been loaded", loaded_.rbegin()->first));
    return false;
}

std::optional<InputFile> WatchedFolder::next() {
    const Strings paths = paths_matching(target_.source_path);
    const auto waits = [&](const std::string& path) { return is_waiting(path); };
    const auto first = std::find_if(paths.begin(), paths.end(), waits);
    if (first == paths.end()) return std::nullopt;
    const std::optional<struct stat> status = status_of_file(*first);
    LoggedFile logged{*first, 0, "", false, status ? stamp_of(*status) : std::nullopt};
    logged.is_followed = std::any_of(first + 1, paths.end(), waits);
    return InputFile{open_server_file(*first), logged};
}

}  // namespace

void check_source_path(const std::string& pattern) {
    require_server_file_privilege();
    if (pattern.front() == '/' && pattern.back() != '/') return;
    throw Error(ERRCODE_INVALID_PARAMETER_VALUE, format("invalid value for source_path: \"{}\"", pattern))
        .with_hint("Give an absolute path that matches files, such as '/data/in/orders_*.csv'.");
}

std::optional<InputFile> next_watched_file(const Target& target, bool is_full, std::vector<Error>& warnings) {
    check_source_path(target.source_path);
    return WatchedFolder(target, is_full, warnings).next();
}

}  // namespace loadguard
