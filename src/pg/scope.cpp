#include "pg/scope.hpp"

#include <sys/mman.h>

#include "pg/names.hpp"

extern "C" {
#include "access/xact.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
}

namespace loadguard::pg {
namespace {

int work_mem_kb = 256 * 1024;

// Set during a subtransaction of ours, in which the server would always say that it is.
std::optional<bool> caller_is_in_block;

std::optional<Error> run_subtransaction(Action action, const bool& keep) {
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    const Override<std::optional<bool>> remembered(caller_is_in_block, is_caller_in_transaction_block());
    call(BeginInternalSubTransaction, nullptr);
    MemoryContextSwitchTo(context);

    std::optional<Error> failure;
    try {
        action();
        if (keep) call(ReleaseCurrentSubTransaction);
    } catch (Error& error) {
        failure = std::move(error);
    } catch (const std::bad_alloc&) {
        failure = Error(ERRCODE_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        failure = Error(ERRCODE_INTERNAL_ERROR, error.what());
    }
    if (failure || !keep) call(RollbackAndReleaseCurrentSubTransaction);
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    return failure;
}

std::optional<Error> unless_cancelled(std::optional<Error> failure) {
    if (failure && failure->is_cancel()) throw Error(*failure);
    return failure;
}

void set_until_restored(const Setting& setting) {
    call(set_config_option, setting.name, setting.value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
         false);
}

}  // namespace

bool is_caller_in_transaction_block() { return caller_is_in_block.value_or(IsTransactionBlock()); }

std::optional<Error> attempt(Action action) { return unless_cancelled(run_subtransaction(action, true)); }

std::optional<Error> attempt_keeping_if(Callback<bool()> action) {
    bool keep = false;
    return unless_cancelled(run_subtransaction([&] { keep = action(); }, keep));
}

std::optional<Error> attempt_despite_cancel(Action action) { return run_subtransaction(action, true); }

std::optional<Error> rehearse(Action action) { return unless_cancelled(run_subtransaction(action, false)); }

std::optional<Error> attempt_on_data(Action action, ErrorTest is_expected) {
    std::optional<Error> failure = attempt(action);
    if (failure && !(*failure.*is_expected)()) throw Error(*failure);
    return failure;
}

void attempt_each(int64 count, Callback<void(int64)> step, Callback<void(int64, const Error&)> on_error) {
    int64 next = 0;
    const auto take_rest = [&] {
        for (; next < count; next++) step(next);
    };
    while (next < count) {
        if (const std::optional<Error> failure = attempt_on_data([&] { call(take_rest); }))
            on_error(next++, *failure);
    }
}

Scratch::Scratch(ResourceOwner parent)
    : owner_(call(ResourceOwnerCreate, parent, "pg_loadguard")),
      // Under the transaction's context, so that an abort frees it.
      context_(call([] {
          return AllocSetContextCreate(CurTransactionContext, "pg_loadguard scratch", ALLOCSET_DEFAULT_SIZES);
      })) {}

void Scratch::use(Action action) const {
    ResourceOwner before = std::exchange(CurrentResourceOwner, owner_);
    in_context(context_, action);
    CurrentResourceOwner = before;
}

void Scratch::free() const {
    call([&] {
        // Releasing as at an abort draws no leak warnings. Locks pass to the parent, as at a commit.
        ResourceOwnerRelease(owner_, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
        ResourceOwnerRelease(owner_, RESOURCE_RELEASE_LOCKS, true, false);
        ResourceOwnerRelease(owner_, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
        ResourceOwnerDelete(owner_);
        MemoryContextDelete(context_);
    });
}

void with_scratch(Action action) {
    const Scratch scratch(CurrentResourceOwner);
    scratch.use(action);
    scratch.free();
}

MemoryContext new_context() {
    return call(
        [] { return AllocSetContextCreate(CurrentMemoryContext, "pg_loadguard", ALLOCSET_DEFAULT_SIZES); });
}

void in_context(MemoryContext context, Action action) {
    const Override<MemoryContext> current(CurrentMemoryContext, context);
    action();
}

void* allocate_hash_table(MemoryContext context, size_t bytes) {
    auto* table = static_cast<char*>(call(MemoryContextAllocHuge, context, bytes));
#ifdef MADV_HUGEPAGE
    // Only advice: huge pages spare a page fault for every 4 kB, and a TLB miss for nearly every probe.
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t unaligned = kHugePage - reinterpret_cast<uintptr_t>(table) % kHugePage;
    if (bytes > 2 * kHugePage)
        madvise(table + unaligned, (bytes - unaligned) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
    return memset(table, 0, bytes);
}

void with_settings(const std::vector<Setting>& settings, Action action) {
    const int level = NewGUCNestLevel();
    for (const Setting& setting : settings) set_until_restored(setting);
    action();
    call(AtEOXact_GUC, true, level);
}

void with_pinned_search_path(Action action) {
    with_settings({{"search_path", "pg_catalog, pg_temp"}}, action);
}

std::vector<Setting> fixed_formats(const char* time_zone) {
    return {{"TimeZone", time_zone},     {"DateStyle", "ISO, MDY"},       {"IntervalStyle", "postgres"},
            {"extra_float_digits", "1"}, {"bytea_output", "hex"},         {"array_nulls", "on"},
            {"xmloption", "content"},    {"quote_all_identifiers", "off"}};
}

void with_fixed_formats(const char* time_zone, Action action) {
    with_settings(fixed_formats(time_zone), action);
}

void as_role(Oid role, Action action) {
    Oid caller = InvalidOid;
    int flags = 0;
    GetUserIdAndSecContext(&caller, &flags);
    SetUserIdAndSecContext(
        role, flags | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
    const int level = NewGUCNestLevel();
    set_until_restored({"search_path", "pg_catalog, pg_temp"});
    action();
    call(AtEOXact_GUC, false, level);
    SetUserIdAndSecContext(caller, flags);
}

void as_extension_owner(Action action) { as_role(extension_owner(), action); }

Snapshot take_snapshot() {
    return call([] {
        CommandCounterIncrement();
        // A copy: the command counter of a transaction's own snapshot moves on.
        PushCopiedSnapshot(GetTransactionSnapshot());
        UpdateActiveSnapshotCommandId();
        Snapshot snapshot = RegisterSnapshot(GetActiveSnapshot());
        PopActiveSnapshot();
        return snapshot;
    });
}

void define_work_mem() {
    call(DefineCustomIntVariable, "loadguard.work_mem",
         "Memory that one load may use before it spills to disk.", nullptr, &work_mem_kb, work_mem_kb,
         kLeastWorkMemKilobytes, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, nullptr, nullptr, nullptr);
}

int work_mem_kilobytes() { return work_mem_kb; }

size_t memory_for(MemoryUse use) {
    // At its peak a load holds one filter, with a quarter as much again in its list of hashes, one sort,
    // and a handful of stores.
    const size_t total = static_cast<size_t>(work_mem_kb) * 1024;
    const size_t share = use == MemoryUse::Filter ? total / 2
                         : use == MemoryUse::Sort ? total / 4
                                                  : total / 24;
    return std::max<size_t>(share, size_t{64} * 1024);
}

}  // namespace loadguard::pg
