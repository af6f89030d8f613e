# shellcheck shell=bash
# Runs the test suites against the server of a scratch folder.

# usage: installcheck FOLDER DIFFS [MAKE ARGUMENT]...
installcheck() {
    local diffs=$1/build/$2
    rm -f "$diffs"
    PG_REGRESS_DIFF_OPTS=-u make_in "$1/build" "$PG_CONFIG" installcheck "${@:3}" && return
    if [[ -f $diffs ]]; then head -n 300 "$diffs"; fi
    return 1
}

run_regress() {
    installcheck "$1" regression.diffs ISOLATION= ${2:+"REGRESS=${*:2}"}
}

run_isolation() {
    installcheck "$1" output_iso/regression.diffs REGRESS= ${2:+"ISOLATION=${*:2}"}
}

run_pytest() {
    (cd "$checkout/test" && "$PYTHON" -B -m pytest "${@:2}")
}

# Copies the actual outputs and the server's log out of a folder that may be about to go.
keep_outputs() {
    local output
    mkdir -p "$2"
    for output in "$1"/build/{results,regression.diffs,output_iso} "$1/server/log"; do
        if [[ -e $output ]]; then cp -R "$output" "$2"; fi
    done
    say "Outputs kept in $2"
}

# usage: run_suites FOLDER [SUITE [ARGUMENT]...]
run_suites() {
    local folder=$1 suite failed=()
    for suite in ${2:-regress isolation pytest}; do
        [[ $suite =~ ^(regress|isolation|pytest)$ ]] || die "no suite $suite: choose regress, isolation or pytest"
        say "Running $suite"
        "run_$suite" "$folder" "${@:3}" || failed+=("$suite")
    done
    show_sanitizer_reports "$folder" || failed+=(sanitizers)
    if [[ -n ${KEEP:-} ]]; then keep_outputs "$folder" "$KEEP"; fi
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
    say "All passed"
}
