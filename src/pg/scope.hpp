// Running a piece of code under other conditions: a subtransaction, other memory, settings or identity.
//
// None of these undoes anything when the code throws. The abort that must follow does.
#pragma once

#include "pg/error.hpp"

extern "C" {
#include "utils/resowner.h"
}

namespace loadguard::pg {

// Runs the action in a subtransaction. If it throws, rolls back and returns the error. A cancel is rethrown.
std::optional<Error> attempt(Action action);

// Like attempt(), but rolls back too if the action returns false.
std::optional<Error> attempt_keeping_if(Callback<bool()> action);

// Like attempt(), but returns a cancel too. The caller must raise it soon.
std::optional<Error> attempt_despite_cancel(Action action);

// Like attempt(), but rethrows every error that bad data does not explain.
using ErrorTest = bool (Error::*)() const;
std::optional<Error> attempt_on_data(Action action, ErrorTest is_expected = &Error::is_bad_data);

// Like attempt(), but rolls back even when the action succeeds.
std::optional<Error> rehearse(Action action);

// Whether the extension was called after BEGIN or a savepoint, whatever subtransactions it has begun itself.
bool is_caller_in_transaction_block();

// Calls step(0) to step(count - 1) inside a gate. They must write nothing to the database. Bad data ends only
// its own step, and is passed to on_error. Costs one subtransaction, and one more for each error.
void attempt_each(int64 count, Callback<void(int64)> step, Callback<void(int64, const Error&)> on_error);

// Afterwards frees the memory, temporary files, relation references and snapshots that the action took.
// That is why the classes that hold such things need no destructors.
void with_scratch(Action action);

// The same in steps, for work that outlasts a statement.
class Scratch {
public:
    explicit Scratch(ResourceOwner parent);

    void use(Action action) const;
    void free() const;
    MemoryContext context() const { return context_; }

private:
    ResourceOwner owner_;
    MemoryContext context_;
};

MemoryContext new_context();
void in_context(MemoryContext context, Action action);

template <typename T>
T* allocate(size_t count = 1) {
    return static_cast<T*>(call([&] { return palloc0(count * sizeof(T)); }));
}

// Zeroed memory for a large table that is probed at random. Give it back with pfree().
void* allocate_hash_table(MemoryContext context, size_t bytes);

struct Setting {
    const char* name;
    const char* value;
};

void with_settings(const std::vector<Setting>& settings, Action action);

// With names resolved in pg_catalog only.
void with_pinned_search_path(Action action);

// With values read and written as text in one way, whatever the session prefers.
void with_fixed_formats(const char* time_zone, Action action);
std::vector<Setting> fixed_formats(const char* time_zone);

// As another role, in a restricted operation, with a pinned search path, and keeping no setting it makes.
void as_role(Oid role, Action action);

// As the role that may write the extension's own tables. For constant SQL only.
void as_extension_owner(Action action);

// A snapshot that stays valid until the enclosing with_scratch() ends.
Snapshot take_snapshot();

// loadguard.work_mem, and how one load shares it out.
void define_work_mem();
constexpr int kLeastWorkMemKilobytes = 64;
int work_mem_kilobytes();
enum class MemoryUse { Filter, Sort, Store };
size_t memory_for(MemoryUse use);

}  // namespace loadguard::pg
