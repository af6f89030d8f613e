#include "load/watched_folder.hpp"

#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "catalog/file_log.hpp"
#include "pg/names.hpp"
#include "source/feed.hpp"

extern "C" {
#include "mb/pg_wchar.h"
}

namespace loadguard {
namespace {

Error unreadable_folder(const std::string& pattern, int cause) {
    return Error(ERRCODE_IO_ERROR,
                 format("could not read the folder of source_path \"{}\": {}", pattern, strerror(cause)))
        .with_hint("The server's operating-system user must be able to enter and list it.");
}

// Up to the last slash before any wildcard.
std::string folder_of(const std::string& pattern) {
    return pattern.substr(0, pattern.rfind('/', pattern.find_first_of("*?[\\")) + 1);
}

// The path that a file would have after a move to the pattern's folder.
std::string moved_to(const std::string& pattern, const std::string& path) {
    const std::string folder = folder_of(pattern), slashed = "/" + path;
    size_t start = slashed.rfind('/');
    for (const char c : pattern.substr(folder.size())) {
        if (c == '/' && start > 0) start = slashed.rfind('/', start - 1);
    }
    return folder + slashed.substr(start + 1);
}

std::string last_name_in(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// A folder that is missing or closed must not look like one that is empty. glob() reports only those that it
// has to list.
Strings paths_matching(const std::string& pattern) {
    if (access(folder_of(pattern).c_str(), X_OK) != 0) throw unreadable_folder(pattern, errno);
    glob_t found{};
    errno = 0;
    const int outcome = glob(pattern.c_str(), GLOB_ERR | GLOB_NOSORT, nullptr, &found);
    const int cause = errno;
    Strings paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    if (outcome != 0 && outcome != GLOB_NOMATCH) throw unreadable_folder(pattern, cause);
    std::sort(paths.begin(), paths.end());
    return paths;
}

// What changes whenever the file does: no program can keep its ctime. That clock ticks coarsely, so a file
// that has only just been written has no stamp yet.
std::optional<std::string> stamp_of(const struct stat& status) {
    if (status.st_ctime >= time(nullptr) - 2) return std::nullopt;
    return format("{} {} {}", status.st_ino, status.st_size, status.st_ctime);
}

// Nothing if it is no regular file, or has gone.
std::optional<struct stat> status_of_file(const std::string& path, const std::string& pattern) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0)
        return S_ISREG(status.st_mode) ? std::optional(status) : std::nullopt;
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) throw unreadable_folder(pattern, errno);
    return std::nullopt;
}

// A path is any bytes, and a message is text.
std::string shown(std::string path) {
    if (!pg::call(pg_verifymbstr, path.c_str(), static_cast<int>(path.size()), true))
        std::replace_if(
            path.begin(), path.end(), [](char c) { return IS_HIGHBIT_SET(c); }, '?');
    return path;
}

void require_loggable(const std::string& path) {
    if (shown(path) == path) return;
    throw Error(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
                format("the name of file \"{}\" is not valid in the database's encoding", shown(path)))
        .with_hint("Rename the file.");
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

    using Loads = std::map<std::string, std::vector<Loaded>>;
    enum class Content : uint8 { New, AsLastLoaded, AsLoadedEarlier };

    static Content compare(const Loads& loads, const std::string& name, const std::string& path,
                           const struct stat& status);
    bool matches(const std::string& path) const;
    bool is_here(const std::string& path) const;
    bool is_waiting(const std::string& path);
    const std::string& last_loaded();
    void pass_over(const std::string& path, const std::string& why);

    const Target& target_;
    bool takes_any_order_;
    Strings paths_;
    // By name, oldest first.
    Loads loaded_;
    // Likewise those from other folders, by the path that they would have here.
    Loads loaded_elsewhere_;
    // Those of them that are not at that path, by the last part of their name.
    Loads strayed_;
    std::optional<std::string> last_loaded_;
    int passed_over_ = 0;
    std::vector<Error>& warnings_;
};

WatchedFolder::WatchedFolder(const Target& target, bool is_full, std::vector<Error>& warnings)
    : target_(target),
      takes_any_order_(!is_full && stores_order(target)),
      paths_(paths_matching(target.source_path)),
      warnings_(warnings) {
    // In */orders.csv it is the folder that names a file.
    const bool names_differ = last_name_in(target.source_path).find_first_of("*?[") != std::string::npos;
    for_each_loaded_file(target.id, [&](int64 load_id, const LoggedFile& file) {
        if (!file.name) return;
        if (matches(*file.name)) return loaded_[*file.name].push_back({load_id, file});
        const std::string path = moved_to(target.source_path, *file.name);
        loaded_elsewhere_[path].push_back({load_id, file});
        if (names_differ && !is_here(path)) strayed_[last_name_in(path)].push_back({load_id, file});
    });
}

bool WatchedFolder::is_here(const std::string& path) const {
    return std::binary_search(paths_.begin(), paths_.end(), path);
}

// fnmatch() is for files that have gone. It reads some escapes otherwise than glob() does.
bool WatchedFolder::matches(const std::string& path) const {
    return is_here(path) ||
           fnmatch(target_.source_path.c_str(), path.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
}

void WatchedFolder::pass_over(const std::string& path, const std::string& why) {
    constexpr int kMostNamed = 10;
    passed_over_++;
    if (passed_over_ > kMostNamed + 1) warnings_.pop_back();
    if (passed_over_ > kMostNamed) {
        return warnings_.push_back(
            Error(ERRCODE_WARNING, format("{} passed over too, up to \"{}\"",
                                          counted(passed_over_ - kMostNamed, "more file"), shown(path)))
                .with_hint("Deal with those that are named, and the next will be."));
    }
    warnings_.push_back(
        Error(ERRCODE_WARNING, format("file \"{}\" is passed over, as {}", shown(path), why))
            .with_hint(
                format("Remove it. Or, if its rows are wanted, load it and then each later file again, as it "
                       "overwrites them: SELECT * FROM loadguard.load_file({}, path => {});",
                       pg::quote_text(target_.name), pg::quote_text(shown(path)))));
}

// A file against the loads that go by a name.
WatchedFolder::Content WatchedFolder::compare(const Loads& loads, const std::string& name,
                                              const std::string& path, const struct stat& status) {
    const auto known = loads.find(name);
    if (known == loads.end()) return Content::New;
    const Loaded& latest = known->second.back();
    const std::optional<std::string> stamp = stamp_of(status);
    if (stamp && latest.file.stamp == stamp) return Content::AsLastLoaded;
    // It may have been corrected. If it is not passed over, it fails the load in its turn.
    if (access(path.c_str(), R_OK) != 0) return Content::New;
    const std::string checksum = checksum_of(*open_server_file(path));
    if (latest.file.checksum == checksum) {
        if (stamp) restamp_file(latest.load_id, *stamp);
        return Content::AsLastLoaded;
    }
    const auto is_same = [&](const Loaded& load) { return load.file.checksum == checksum; };
    return any_of(known->second, is_same) ? Content::AsLoadedEarlier : Content::New;
}

// A file of another folder counts only if it has come along: a new folder may number its files afresh.
const std::string& WatchedFolder::last_loaded() {
    if (last_loaded_) return *last_loaded_;
    last_loaded_ = loaded_.empty() ? "" : loaded_.rbegin()->first;
    for (auto path = paths_.rbegin(); path != paths_.rend() && *path > *last_loaded_; ++path) {
        if (loaded_elsewhere_.count(*path) == 0 && strayed_.count(last_name_in(*path)) == 0) continue;
        const std::optional<struct stat> status = status_of_file(*path, target_.source_path);
        if (status && (compare(loaded_elsewhere_, *path, *path, *status) != Content::New ||
                       compare(strayed_, last_name_in(*path), *path, *status) != Content::New))
            last_loaded_ = *path;
    }
    return *last_loaded_;
}

bool WatchedFolder::is_waiting(const std::string& path) {
    pg::check_for_interrupts();
    const std::optional<struct stat> status = status_of_file(path, target_.source_path);
    if (!status) return false;
    const bool is_known_here = loaded_.count(path) > 0;
    const Content content = compare(is_known_here ? loaded_ : loaded_elsewhere_, path, path, *status);
    if (content == Content::AsLastLoaded) return false;
    if (content == Content::AsLoadedEarlier) {
        pass_over(path, "it is again what an earlier load read");
    } else if (!is_known_here && compare(strayed_, last_name_in(path), path, *status) != Content::New) {
        pass_over(path, "a file of that name and content has been loaded from another folder");
    } else if (!takes_any_order_ && path < last_loaded()) {
        pass_over(path, format("it sorts before \"{}\", which has been loaded", shown(last_loaded())));
    } else {
        return true;
    }
    return false;
}

std::optional<InputFile> WatchedFolder::next() {
    const auto waits = [&](const std::string& path) { return is_waiting(path); };
    const auto first = std::find_if(paths_.begin(), paths_.end(), waits);
    if (first == paths_.end()) return std::nullopt;
    require_loggable(*first);
    const std::optional<struct stat> status = status_of_file(*first, target_.source_path);
    LoggedFile logged{*first, 0, "", false, status ? stamp_of(*status) : std::nullopt};
    logged.is_followed = std::any_of(first + 1, paths_.end(), waits);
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
