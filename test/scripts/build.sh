# shellcheck shell=bash
# Builds the extension outside the checkout and installs it into a private copy of a server.

# A server finds its libraries and shared files relative to its executable, so a copy under another
# root works and takes "make install DESTDIR=root".
# usage: copy_server_tree PG_CONFIG ROOT
copy_server_tree() {
    local root=$2 bindir pkglibdir sharedir
    bindir=$("$1" --bindir) pkglibdir=$("$1" --pkglibdir) sharedir=$("$1" --sharedir)
    mkdir -p "$root$bindir" "$root$pkglibdir" "$root$sharedir"
    cp -RL "$bindir"/{postgres,initdb,psql,pgbench,createdb,dropdb,vacuumdb,pg_*} "$root$bindir"
    cp -RP "$pkglibdir/." "$root$pkglibdir"
    cp -RP "$sharedir/." "$root$sharedir"
    rm -f "$root$pkglibdir"/pg_loadguard.* "$root$sharedir"/extension/pg_loadguard*
    if ! is_relocated "$root$bindir" "$root"; then
        rewrite_padded_paths "$root" "$sharedir" "$pkglibdir" "$root$bindir"/{postgres,initdb,pg_config}
        is_relocated "$root$bindir" "$root" || die "a copy of the server in $bindir does not use its own files"
    fi
}

is_relocated() {
    [[ $("$1/pg_config" --sharedir) == "$2"/* ]]
}

# conda writes its prefix over a longer placeholder in each program, which breaks the relative lookup
# but leaves room after each path to write another.
# usage: rewrite_padded_paths ROOT SHAREDIR PKGLIBDIR PROGRAM...
rewrite_padded_paths() {
    root=$1 sharedir=$2 pkglibdir=$3 perl -0777 -pi -e '
        my $room = length $ENV{root};
        s/(\Q$ENV{sharedir}\E|\Q$ENV{pkglibdir}\E)\0{$room}(?=\0)/$ENV{root}$1/g' "${@:4}"
}

# Copies the server to FOLDER/root, and points FOLDER/bin at its programs.
# usage: make_private_tree PG_CONFIG FOLDER
make_private_tree() {
    copy_server_tree "$1" "$2/root"
    ln -s "$2/root$("$1" --bindir)" "$2/bin"
}

# Links rather than VPATH, which would pick up the objects of a plain make in the checkout.
link_sources() {
    local build=$1 entry
    mkdir -p "$build/src"
    if [[ -n $(find "$build/src" -xtype l -print -delete) ]]; then
        rm -f "$build"/pg_loadguard.so "$build"/pg_loadguard--*.sql
    fi
    (cd "$checkout" && find src -type d) | (cd "$build" && xargs mkdir -p)
    while read -r entry; do
        [[ $build/$entry -ef $checkout/$entry ]] || ln -sf "$checkout/$entry" "$build/$entry"
    done < <(cd "$checkout" && find src -type f ! -name '*.[od]')
    for entry in Makefile pg_loadguard.control updates sql expected test; do
        ln -sfn "$checkout/$entry" "$build/$entry"
    done
}

# It may be absent, or have no folder that it can write to.
ccache_works() {
    ccache c++ -x c++ -c /dev/null -o /dev/null &>/dev/null
}

# usage: make_in BUILD PG_CONFIG [MAKE ARGUMENT]...
make_in() {
    local launcher=
    if ccache_works; then launcher=ccache; fi
    CCACHE_NOHASHDIR=1 make --silent --no-print-directory -C "$1" PG_CONFIG="$2" CXX_LAUNCHER="$launcher" "${@:3}"
}

# usage: build_and_install PG_CONFIG FOLDER
build_and_install() {
    local pg_config=$1 folder=$2
    say "Building for $("$pg_config" --version)"
    [[ -e $folder/bin ]] || make_private_tree "$pg_config" "$folder"
    link_sources "$folder/build"
    make_in "$folder/build" "$pg_config" -j"$(nproc)" install DESTDIR="$folder/root"
}
