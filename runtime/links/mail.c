#include "runtime/links/mail.h"

#include <stdlib.h>

#include "runtime/fault.h"

bool mail_start(Mail *mail, const Program *program, Error *error)
{
    *mail = (Mail){program, calloc((size_t)program->chips, sizeof(Mailbox))};
    return mail->boxes || error_no_memory(error);
}

void mail_free(Mail *mail)
{
    for (int chip = 0; mail->boxes && chip < mail->program->chips; chip++)
        ring_free(&mail->boxes[chip].open);
    free(mail->boxes);
    mail->boxes = NULL;
}

static void print_end(Text *text, const LinkOrder *order)
{
    text_add(text, dtype_name(order->dtype));
    shape_print(text, order->rows == 1 ? &SHAPE(order->count) : &SHAPE(order->rows, order->count));
}

static bool check_ends(const Mail *mail, const Message *message, Error *error)
{
    const LinkOrder *send = &mail_transfer(mail, message->sender, message->send)->order;
    const LinkOrder *receive = &mail_transfer(mail, message->receiver, message->receive)->order;
    if (send->dtype == receive->dtype && send->count == receive->count &&
        send->rows == receive->rows)
        return true;
    Text text = {0};
    text_format(&text, "a mismatched message: chip %d sends ", message->sender);
    print_end(&text, send);
    text_format(&text, ", but chip %d receives ", message->receiver);
    print_end(&text, receive);
    fault_between(mail->program, send->instruction, receive->instruction, error, "%s",
                  text_string(&text));
    text_free(&text);
    return false;
}

bool mail_post(Mail *mail, int chip, Transfer transfer, Message *message, Error *error)
{
    Mailbox *own = &mail->boxes[chip];
    Transfer *posted = RING_PUSH(&own->open, Transfer);
    if (!posted)
        return error_no_memory(error);
    *posted = transfer;
    int peer = posted->peer = link_order_peer(&transfer.order, chip);
    const Mailbox *other = &mail->boxes[peer];
    *message = (Message){-1};
    for (int64_t i = 0; i < other->open.count; i++) {
        Transfer *partner = RING_AT(&other->open, Transfer, i);
        if (partner->is_matched || partner->peer != chip ||
            partner->order.opcode == transfer.order.opcode)
            continue;
        partner->is_matched = posted->is_matched = true;
        int64_t mine = own->retired + own->open.count - 1, theirs = other->retired + i;
        *message = transfer.order.opcode == ISA_LINK_SEND ? (Message){chip, peer, mine, theirs}
                                                          : (Message){peer, chip, theirs, mine};
        return check_ends(mail, message, error);
    }
    return true;
}

const Transfer *mail_retire(Mail *mail, int chip, int64_t pending)
{
    Mailbox *box = &mail->boxes[chip];
    const Transfer *oldest = box->open.count > pending ? RING_AT(&box->open, Transfer, 0) : NULL;
    if (!oldest || !oldest->is_done)
        return NULL;
    ring_pop(&box->open);
    box->retired++;
    return oldest;
}

bool mail_is_blocked(const Mail *mail, int chip)
{
    const Mailbox *box = &mail->boxes[chip];
    return box->is_waiting && box->open.count > box->wait.count &&
           !RING_AT(&box->open, Transfer, 0)->is_done;
}

static const char *direction(const Transfer *transfer)
{
    return transfer->order.opcode == ISA_LINK_SEND ? "send to" : "receive from";
}

bool mail_check_halt(const Mail *mail, int chip, Error *error)
{
    const Ring *open = &mail->boxes[chip].open;
    if (!open->count)
        return true;
    const Transfer *left = RING_AT(open, Transfer, 0);
    return fault_at(mail->program, left->order.instruction, error,
                    "chip %d halts without waiting for its %s chip %d", chip, direction(left),
                    left->peer);
}

bool mail_explain_deadlock(const Mail *mail, int chip, Error *error)
{
    const Mailbox *box = &mail->boxes[chip];
    const Transfer *stuck = RING_AT(&box->open, Transfer, 0);
    const Mailbox *other = &mail->boxes[stuck->peer];
    Text message = {0};
    text_format(&message, "%s: chip %d waits for its %s chip %d, which %s",
                other->is_waiting ? "deadlock" : "an unmatched message", chip, direction(stuck),
                stuck->peer,
                other->is_waiting ? "is waiting too" : "never starts the other end of it");
    fault_cite(&message, mail->program, stuck->order.instruction);
    fault_cite(&message, mail->program, box->wait.instruction);
    if (other->is_waiting && other->wait.instruction != box->wait.instruction)
        fault_cite(&message, mail->program, other->wait.instruction);
    return fault_raise(&message, error);
}
