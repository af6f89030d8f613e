#include "files/client_bytes.hpp"

#include "files/spooled_bytes.hpp"

// Nothing here uses the state of the connection, whose declaration would need the Kerberos and OpenSSL
// headers.
#undef ENABLE_GSS
#undef USE_OPENSSL

extern "C" {
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "tcop/tcopprot.h"
}

namespace loadguard {
namespace {

enum Message : char {
    kCopyInResponse = 'G',
    kCopyData = 'd',
    kCopyDone = 'c',
    kCopyFail = 'f',
    kFlush = 'H',
    kSync = 'S',
};

// As binary. psql sends text line by line, cuts a line at a NUL, and stops at "\.".
void ask_for_data() {
    StringInfoData message;
    pq_beginmessage(&message, kCopyInResponse);
    pq_sendbyte(&message, 1);
    pq_sendint16(&message, 0);
    pq_endmessage(&message);
    pq_flush();
}

// Returns its type. A cancel waits until it is whole, or the next could not be found.
int read_message(StringInfo body) {
    HOLD_CANCEL_INTERRUPTS();
    pq_startmsgread();
    const int type = pq_getbyte();
    if (type == EOF ||
        pq_getmessage(body, type == kCopyData ? PQ_LARGE_MESSAGE_LIMIT : PQ_SMALL_MESSAGE_LIMIT) != 0)
        ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                errmsg("the client hung up before the end of the file"));
    RESUME_CANCEL_INTERRUPTS();
    CHECK_FOR_INTERRUPTS();
    return type;
}

}  // namespace

std::unique_ptr<FileBytes> receive_from_client() {
    if (whereToSendOutput != DestRemote) {
        throw Error(ERRCODE_FEATURE_NOT_SUPPORTED, "COPY (FORMAT loadguard) FROM STDIN needs a client")
            .with_hint("Call loadguard.run_file instead.");
    }
    auto file = std::make_unique<SpooledBytes>();
    StringInfo body = pg::call(makeStringInfo);
    pg::call(ask_for_data);
    for (int type = 0; (type = pg::call(read_message, body)) != kCopyDone;) {
        if (type == kCopyData) {
            file->append({body->data, static_cast<size_t>(body->len)});
        } else if (type == kCopyFail) {
            throw Error(ERRCODE_QUERY_CANCELED,
                        format("COPY from stdin failed: {}", pg::call(pq_getmsgstring, body)));
        } else if (type != kFlush && type != kSync) {
            throw Error(ERRCODE_PROTOCOL_VIOLATION,
                        format("unexpected message type {} during COPY from stdin", type));
        }
    }
    return file;
}

}  // namespace loadguard
