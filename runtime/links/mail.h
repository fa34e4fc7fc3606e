/* Pairs the chips' sends with their receives, for both engines. Between two chips the nth send
 * meets the nth receive. Nothing is buffered, so neither finishes before both have started. */
#ifndef KILN_RUNTIME_LINKS_MAIL_H
#define KILN_RUNTIME_LINKS_MAIL_H

#include "runtime/link_port.h"
#include "runtime/ring.h"

typedef struct {
    LinkOrder order;
    double cycle;  /* in timing: when it may start, and once it is done, when that was */
    void *payload; /* the engine's */
    int peer;
    bool is_matched, is_done;
} Transfer;

typedef struct {
    Ring open;       /* the transfers that have not been waited for */
    int64_t retired; /* how many came before those */
    bool is_waiting;
    LinkOrder wait;
} Mailbox;

typedef struct {
    const Program *program;
    Mailbox *boxes; /* by chip */
} Mail;

/* A chip's transfers are numbered from 0. */
typedef struct {
    int sender, receiver;
    int64_t send, receive;
} Message;

bool mail_start(Mail *mail, const Program *program, Error *error);
void mail_free(Mail *mail);

/* Gives the message that a transfer completes, or one whose sender is -1. Fails if the two ends
 * differ in type or shape. */
bool mail_post(Mail *mail, int chip, Transfer transfer, Message *message, Error *error);

static inline Transfer *mail_transfer(const Mail *mail, int chip, int64_t number)
{
    return RING_AT(&mail->boxes[chip].open, Transfer, number - mail->boxes[chip].retired);
}

/* Drops a chip's oldest transfer and returns it, if that is done and more than `pending` are open.
 * It stays readable until the next post. */
const Transfer *mail_retire(Mail *mail, int chip, int64_t pending);

/* Whether a chip waits for a transfer that is not done. */
bool mail_is_blocked(const Mail *mail, int chip);

/* Fails if a chip that has halted has left a transfer open. */
bool mail_check_halt(const Mail *mail, int chip, Error *error);
/* Fails with what a blocked chip waits for, when nothing can move. */
bool mail_explain_deadlock(const Mail *mail, int chip, Error *error);

#endif
