# shellcheck shell=bash
# Runs a stock server with the sanitizers' runtime, which has to be the first library loaded.

# Left to start itself at the first malloc, the runtime can do so inside another library's
# constructor that holds the locale lock, and the server then hangs.
build_early_starter() {
    c++ -x c++ - -shared -fPIC -Wl,-z,initfirst -o "$1" \
        <<<'extern "C" void __asan_init(); [[gnu::constructor]] static void start() { __asan_init(); }'
}

# Wraps the private copy of postgres, so that the servers which tests start are covered too.
# libstdc++ is preloaded for the runtime to intercept exceptions. Leak detection is off because the
# server frees nothing at exit, and fake stacks because they defeat its stack depth check.
preload_sanitizers() {
    local postgres=$1/bin/postgres reports=$1/sanitizer
    [[ ! -e $postgres.real ]] || return 0
    make_server_folder "$reports"
    build_early_starter "$1/start-asan.so"
    mv "$postgres" "$postgres.real"
    cat >"$postgres" <<WRAPPER
#!/bin/sh
export LD_PRELOAD='$(c++ -print-file-name=libasan.so) libstdc++.so.6 $1/start-asan.so'
export ASAN_OPTIONS='detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:log_path=$reports/asan'
export UBSAN_OPTIONS='print_stacktrace=1:abort_on_error=1:log_path=$reports/ubsan'
exec '$postgres.real' "\$@"
WRAPPER
    chmod 755 "$postgres"
}

# Fails if there are any: a test that expects a crash would hide one.
show_sanitizer_reports() {
    compgen -G "$1/sanitizer/*" >/dev/null || return 0
    cat "$1"/sanitizer/* >&2
    rm "$1"/sanitizer/*
    return 1
}
