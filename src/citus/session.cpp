#include "citus/session.hpp"

#include <list>

#include "citus/shard_load.hpp"

extern "C" {
#include "access/xact.h"
}

namespace loadguard {
namespace {

// It ends with Task::Close, or with the subtransaction that it began in.
struct Session {
    explicit Session(std::string target) : target(std::move(target)) {}

    std::string target;
    Oid role = GetUserId();
    pg::Scratch scratch{CurTransactionResourceOwner};
    SubTransactionId began_in = GetCurrentSubTransactionId();
    std::optional<Shard> shard;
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

void begin_session(const std::string& target) {
    Session& session = sessions.emplace_front(target);
    pg::in_context(session.scratch.context(), [&] {
        auto* callback = pg::allocate<MemoryContextCallback>();
        *callback = {forget_session, &session, nullptr};
        MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    });
}

Session& find_session(const std::string& target, const Message& message) {
    const auto session = std::find_if(sessions.begin(), sessions.end(), [&](const Session& known) {
        return known.target == target && known.role == GetUserId() && SubTransactionIsActive(known.began_in);
    });
    if (session == sessions.end() || session->is_in_step ||
        session->load.has_value() == (message.task == Task::Open))
        throw Error(ERRCODE_PROTOCOL_VIOLATION, "no load on this shard is ready for that step");
    if (!session->load || message.last_reply.value_or(session->last_reply) == session->last_reply)
        return *session;
    throw Error(ERRCODE_DATA_CORRUPTED,
                format("the copies of reference table {} differ", session->shard->target().name))
        .with_hint(
            "A copy of it or of an artefact has been written directly. Make them equal, and load again.");
}

}  // namespace

std::string take_step(const Brief& brief, const Message& message) {
    const std::string& target = brief.shards.at(0).text;
    if (message.task == Task::Begin) {
        begin_session(target);
        return "";
    }
    Session& session = find_session(target, message);
    session.is_in_step = true;
    session.scratch.use([&] {
        Shard& shard = session.shard ? *session.shard : session.shard.emplace(brief, message);
        in_users_terms(shard, [&] {
            if (!session.load) session.load.emplace(shard, pg::decode<Opening>(message.arguments));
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
