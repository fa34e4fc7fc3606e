/* Processes go in rounds: each runs its chips until none can move, and then all swap the transfers
 * that have a peer elsewhere. A send brings its data along, which no correct program can tell from
 * its being read later. So both ends of a message are paired in both processes, in the same way as
 * in one, and a round without news is the end or a deadlock. */
#include <stdlib.h>

#include "runtime/links/chips.h"

/* What a process gets from each starts with this. After a failure its message follows, and
 * otherwise a Notice for each transfer, each send's followed by its data. */
typedef struct {
    int32_t code, has_news;
} Heading;

typedef struct {
    int64_t chip;
    LinkOrder order;
} Notice;

static int process_of(const System *system, int chip)
{
    return chip / system->count;
}

void remote_announce(System *system, int chip, const LinkOrder *order, const void *data)
{
    Text *outbox = &system->outboxes[process_of(system, link_order_peer(order, chip))];
    Notice notice;
    memset(&notice, 0, sizeof notice);
    notice.chip = chip;
    notice.order = *order;
    if (!outbox->length)
        text_append(outbox, &(Heading){0}, sizeof(Heading));
    text_append(outbox, &notice, sizeof notice);
    for (int64_t row = 0; order->opcode == ISA_LINK_SEND && row < order->rows; row++)
        text_append(outbox, (const char *)data + row * link_order_step_bytes(order),
                    (size_t)link_order_row_bytes(order));
}

static bool lose_contact(Error *error)
{
    return error_set(error, ERROR_EXECUTION, "the other processes cannot be reached");
}

/* False if they could not all be written. */
static bool seal_outboxes(System *system, Parcel *sent, Error *error)
{
    Heading heading = {0};
    for (int p = 0; p < system->peers->count; p++) {
        heading.has_news |= system->outboxes[p].length > 0;
        if (system->outboxes[p].failed)
            error_no_memory(error);
    }
    heading.code = (int32_t)error->code;
    for (int p = 0; p < system->peers->count; p++) {
        Text *outbox = &system->outboxes[p];
        if (heading.code || !outbox->length) {
            text_free(outbox);
            text_append(outbox, &heading, sizeof heading);
            text_add(outbox, heading.code ? error_message(error) : "");
        }
        if (outbox->failed)
            return error_no_memory(error);
        memcpy(outbox->data, &heading, sizeof heading);
        sent[p] = (Parcel){outbox->data, (int64_t)outbox->length};
    }
    return true;
}

static bool post_notices(System *system, Parcel parcel, Error *error)
{
    for (int64_t at = sizeof(Heading); at < parcel.size;) {
        Notice notice;
        memcpy(&notice, parcel.bytes + at, sizeof notice);
        at += (int64_t)sizeof notice;
        Transfer transfer = {notice.order};
        if (notice.order.opcode == ISA_LINK_SEND) {
            size_t size = (size_t)link_order_bytes(&notice.order);
            if (!(transfer.payload = malloc(size + 1)))
                return error_no_memory(error);
            memcpy(transfer.payload, parcel.bytes + at, size);
            at += (int64_t)size;
        }
        if (!turns_post(system, (int)notice.chip, transfer, error))
            return false;
    }
    return true;
}

/* All take the error of the first process that has one. */
static bool read_headings(const Parcel *received, int count, bool *has_news, Error *error)
{
    for (const Parcel *parcel = received; parcel < received + count; parcel++) {
        Heading heading;
        memcpy(&heading, parcel->bytes, sizeof heading);
        *has_news |= heading.has_news != 0;
        if (!heading.code)
            continue;
        error_clear(error);
        return error_set(error, (ErrorCode)heading.code, "%.*s",
                         (int)(parcel->size - (int64_t)sizeof heading),
                         parcel->bytes + sizeof heading);
    }
    return true;
}

static void free_parcels(Parcel *parcels, int count)
{
    for (int p = 0; p < count; p++)
        free(parcels[count + p].bytes);
    free(parcels);
}

bool remote_catch_up(System *system, bool *has_news, Error *error)
{
    const Peers *peers = system->peers;
    Parcel *sent = calloc(2 * (size_t)peers->count, sizeof *sent);
    if (!sent)
        return error_no_memory(error);
    bool agree = seal_outboxes(system, sent, error) &&
                 (peers->swap(peers, sent, sent + peers->count) || lose_contact(error)) &&
                 read_headings(sent + peers->count, peers->count, has_news, error);
    for (int p = 0; p < peers->count; p++) {
        text_free(&system->outboxes[p]);
        if (agree && !error_failed(error))
            post_notices(system, sent[peers->count + p], error);
    }
    free_parcels(sent, peers->count);
    return agree;
}

bool remote_broadcast(System *system, int chip, void *data, int64_t size, Error *error)
{
    const Peers *peers = system->peers;
    int owner = process_of(system, chip);
    Parcel *sent = calloc(2 * (size_t)peers->count, sizeof *sent);
    if (!sent)
        return error_no_memory(error);
    for (int p = 0; p < peers->count && peers->index == owner; p++)
        sent[p] = (Parcel){data, p == owner ? 0 : size};
    bool ok = peers->swap(peers, sent, sent + peers->count) || lose_contact(error);
    if (ok && peers->index != owner && size)
        memcpy(data, sent[peers->count + owner].bytes, (size_t)size);
    free_parcels(sent, peers->count);
    return ok;
}
