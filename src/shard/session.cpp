#include "shard/session.hpp"

#include <list>

#include "shard/shard_load.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

// It ends with Task::Close, or with the subtransaction that it began in.
struct Session {
    Session(const Brief& brief, const Message& message) : shard(brief, message) {}

    Shard shard;
    pg::Scratch scratch{CurTransactionResourceOwner};
    SubTransactionId began_in = GetCurrentSubTransactionId();
    std::optional<ShardLoad> load;
    std::string last_reply;
    // After an error, nothing in it can be trusted.
    bool is_in_step = false;
};

// One connection may serve several shards.
std::list<Session> sessions;

void forget_session(void* ended) {
    sessions.remove_if([&](const Session& session) { return &session == ended; });
}

Session& begin_session(const Brief& brief, const Message& message) {
    Session& session = sessions.emplace_front(brief, message);
    pg::in_context(session.scratch.context(), [&] {
        auto* callback = pg::allocate<MemoryContextCallback>();
        *callback = {forget_session, &session, nullptr};
        MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    });
    return session;
}

Session& find_session(const Brief& brief, const Message& message) {
    const Oid shard = own_shard(brief);
    for (Session& session : sessions) {
        if (session.shard.target().relation != shard || !SubTransactionIsActive(session.began_in) ||
            session.is_in_step)
            continue;
        if (message.last_reply.value_or(session.last_reply) == session.last_reply) return session;
        throw Error(ERRCODE_DATA_CORRUPTED,
                    format("the copies of reference table {} differ", session.shard.target().name))
            .with_hint(
                "A copy of it or of an artefact has been written directly. Make them equal, and load again.");
    }
    throw Error(ERRCODE_PROTOCOL_VIOLATION, "no load is open on this shard");
}

}  // namespace

std::string take_step(const Brief& brief, const Message& message) {
    Session& session =
        message.task == Task::Open ? begin_session(brief, message) : find_session(brief, message);
    session.is_in_step = true;
    in_users_terms(session.shard, [&] {
        session.scratch.use([&] {
            if (message.task == Task::Open)
                session.load.emplace(session.shard, pg::decode<Opening>(message.arguments));
            session.last_reply = session.load->take_step(message.task, message.arguments);
        });
    });
    session.is_in_step = false;
    std::string reply = session.last_reply;
    // A copy, as freeing it ends the session.
    if (message.task == Task::Close) pg::Scratch(session.scratch).free();
    return reply;
}

}  // namespace loadguard
