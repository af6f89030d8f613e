# shellcheck shell=bash
# A throwaway server: programs in FOLDER/bin; data, socket and log in FOLDER/server.

# PostgreSQL refuses to run as root.
as_server_user() {
    if ((EUID == 0)); then
        (cd / && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@")
    else
        "$@"
    fi
}

make_server_folder() {
    mkdir -p "$1"
    chmod 700 "$1"
    if ((EUID == 0)); then chown nobody "$1"; fi
    as_server_user test -w "$1" || die "the server's user cannot reach $1: choose a folder under /tmp"
}

create_cluster() {
    local server=$1/server
    make_server_folder "$server"
    quietly as_server_user "$1/bin/initdb" --pgdata="$server/data" --username=postgres --auth=trust \
        --encoding=UTF8 --no-locale --no-sync
    cat "$checkout/test/scripts/server.conf" - >>"$server/data/postgresql.conf" \
        <<<"unix_socket_directories = '$server'"
}

control_server() {
    as_server_user "$1/bin/pg_ctl" --pgdata="$1/server/data" --silent "${@:2}"
}

server_is_running() {
    [[ -f $1/server/data/postmaster.pid ]] && control_server "$1" status >/dev/null
}

start_server() {
    [[ -d $1/server/data ]] || create_cluster "$1"
    control_server "$1" start --log="$1/server/log" || {
        tail "$1/server/log" >&2
        die "the server did not start"
    }
}

# usage: stop_server FOLDER [MODE]
stop_server() {
    if server_is_running "$1"; then control_server "$1" stop --mode="${2:-fast}"; fi
}

# Prints shell commands that point clients at this server and at no other.
client_environment() {
    echo 'unset PGHOSTADDR PGSERVICE PGOPTIONS PGDATA PGTZ PGDATESTYLE PGCLIENTENCODING PGTARGETSESSIONATTRS'
    printf 'export PGHOST=%q PGPORT=5432 PGUSER=postgres PGDATABASE=postgres\n' "$1/server"
    printf "export LOADGUARD_SCRATCH=%q PATH=%q:\"\$PATH\"\n" "$1" "$1/bin"
}
