# shellcheck shell=bash
# What every script of the project starts with.

set -euo pipefail
shopt -s inherit_errexit

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
readonly checkout

# The builds started from here are not part of a make that called the script.
unset MAKEFLAGS MFLAGS MAKELEVEL

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Runs a command and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# Open to others, because under root the server runs as another user.
make_temporary_folder() {
    local folder
    folder=$(mktemp -d -t loadguard.XXXXXX)
    chmod 755 "$folder"
    realpath "$folder"
}

extension_version() {
    sed -n "s/^default_version = '\(.*\)'/\1/p" "$checkout/pg_loadguard.control"
}
