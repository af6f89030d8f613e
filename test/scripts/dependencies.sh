# shellcheck shell=bash
# Finds what the build and the tests need, and installs what is missing from Debian's packages.

install_packages() {
    (($# > 0)) || return 0
    have apt-get || die "please install your system's equivalent of these Debian packages: $*"
    if ((EUID == 0)); then
        say "Installing missing packages: $*"
        "$checkout/test/scripts/apt-install" "$@"
    elif have sudo; then
        say "Installing missing packages with sudo: $*"
        sudo "$checkout/test/scripts/apt-install" "$@" || die "could not install: $*"
    else
        die "packages are missing and there is no sudo; as root, run: $checkout/test/scripts/apt-install $*"
    fi
}

# usage: require_programs PROGRAM[:PACKAGE]...
require_programs() {
    local entry missing=()
    for entry in "$@"; do
        have "${entry%%:*}" || missing+=("${entry#*:}")
    done
    install_packages "${missing[@]}"
}

require_compiler() {
    require_programs make c++:g++
    c++ -E -x c++ - <<<'#include <xxhash.h>' &>/dev/null || install_packages libxxhash-dev
    c++ -E -x c++ - <<<'#include <zlib.h>' &>/dev/null || install_packages zlib1g-dev
}

# Prints the major version if the server of a pg_config is Debian's.
debian_major() {
    "$1" --bindir 2>/dev/null | sed -n 's|^/usr/lib/postgresql/\([0-9]*\)/bin$|\1|p' || true
}

default_debian_major() {
    have pg_conftool || install_packages postgresql-common >&2
    /usr/share/postgresql-common/supported-versions | tail -n 1
}

is_complete_server() {
    [[ -x $("$1" --bindir 2>/dev/null)/postgres && -f $("$1" --includedir-server)/postgres.h ]]
}

# Sets PG_CONFIG to the absolute path of a pg_config that has both a server and its headers.
require_server() {
    local pg_config=${PG_CONFIG:-pg_config} major
    if ! is_complete_server "$pg_config"; then
        major=$(debian_major "$pg_config")
        [[ -n $major || -z ${PG_CONFIG:-} ]] || die "PG_CONFIG=$PG_CONFIG names no server with headers"
        major=${major:-$(default_debian_major)}
        install_packages "postgresql-$major" "postgresql-server-dev-$major"
        pg_config=/usr/lib/postgresql/$major/bin/pg_config
    fi
    PG_CONFIG=$(realpath --no-symlinks "$(command -v "$pg_config")")
}

# pg_cron and wal2json. Only Debian's server has packages of them; elsewhere their tests are skipped.
require_server_modules() {
    local major libraries missing=()
    major=$(debian_major "$PG_CONFIG")
    [[ -n $major ]] || return 0
    libraries=$("$PG_CONFIG" --pkglibdir)
    [[ -f $libraries/pg_cron.so ]] || missing+=("postgresql-$major-cron")
    [[ -f $libraries/wal2json.so ]] || missing+=("postgresql-$major-wal2json")
    install_packages "${missing[@]}"
}

# Sets PYTHON to an interpreter with these modules. Debian's packages serve only its own, which
# need not be the first on PATH.
require_python() {
    local candidate
    for candidate in "${PYTHON:-python3}" /usr/bin/python3; do
        if "$candidate" -c "$(printf 'import %s\n' "$@")" 2>/dev/null; then
            PYTHON=$candidate
            return
        fi
    done
    install_packages "${@/#/python3-}"
    PYTHON=/usr/bin/python3
}
