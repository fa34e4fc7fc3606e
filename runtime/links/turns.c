/* Each chip runs its family's engine on a thread of its own, which only holds its place: one chip
 * runs at a time, on all the host's threads, until it has to wait for another. The order of the
 * turns is fixed, so even a program with a race gives the same bits every time. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/links/chips.h"

enum { STACK_BYTES = 4 << 20 };

static void take_turn(sem_t *turn)
{
    while (sem_wait(turn) != 0 && errno == EINTR)
        continue;
}

static uint8_t *data_of(const Chip *chip, const LinkOrder *order)
{
    return chip->port.memories->bytes[order->space] + link_order_address(order, chip->port.chip);
}

static void deliver(const System *system, Message message)
{
    Transfer *send = mail_transfer(&system->mail, message.sender, message.send);
    Transfer *receive = mail_transfer(&system->mail, message.receiver, message.receive);
    const Chip *sender = system_chip(system, message.sender);
    const Chip *receiver = system_chip(system, message.receiver);
    const uint8_t *source = sender ? data_of(sender, &send->order) : send->payload;
    int64_t row_bytes = link_order_row_bytes(&send->order);
    int64_t step_bytes = sender ? link_order_step_bytes(&send->order) : row_bytes;
    for (int64_t row = 0; receiver && row < send->order.rows; row++)
        memmove(data_of(receiver, &receive->order) + row * link_order_step_bytes(&receive->order),
                source + row * step_bytes, (size_t)row_bytes);
    free(send->payload);
    send->payload = NULL;
    send->is_done = receive->is_done = true;
}

bool turns_post(System *system, int chip, Transfer transfer, Error *error)
{
    Message message;
    int64_t before = system->mail.boxes[chip].open.count;
    if (!mail_post(&system->mail, chip, transfer, &message, error)) {
        if (system->mail.boxes[chip].open.count == before)
            free(transfer.payload);
        return false;
    }
    if (message.sender < 0)
        return true;
    deliver(system, message);
    int far = system_chip(system, message.sender) ? message.receiver : message.sender;
    while (!system_chip(system, far) && mail_retire(&system->mail, far, 0))
        continue; /* its own process does its waiting */
    return true;
}

static bool check_trespass(const Chip *chip, Error *error)
{
    ShadowTrespass met = shadow_trespass(chip->port.shadow);
    return !met.has_happened ||
           fault_between(&chip->program, met.lease.instruction, met.instruction, error,
                         "a race: %s address %" PRId64 " is %s before its %s has been waited for",
                         program_space_name(&chip->program, met.lease.space), met.address,
                         met.lease.writes ? "used" : "written",
                         met.lease.writes ? "receive" : "send");
}

static bool lease(const Chip *chip, const LinkOrder *order, Error *error)
{
    Shadow *shadow = chip->port.shadow;
    ShadowLease lease = {order->space,
                         link_order_address(order, chip->port.chip),
                         link_order_row_bytes(order),
                         order->rows,
                         link_order_step_bytes(order),
                         order->opcode == ISA_LINK_RECEIVE,
                         order->instruction};
    int64_t missing = -1;
    bool reads_dram = !lease.writes && lease.space == SPACE_DRAM;
    for (int64_t row = 0; reads_dram && row < lease.rows && missing < 0; row++)
        missing = shadow_find_unwritten(shadow, lease.space, lease.address + row * lease.step_bytes,
                                        lease.row_bytes);
    if (missing >= 0)
        return fault_at(&chip->program, order->instruction, error,
                        "it sends %s address %" PRId64 ", which is unwritten",
                        program_space_name(&chip->program, lease.space), missing);
    return (shadow_lease(shadow, lease) || error_no_memory(error)) && check_trespass(chip, error);
}

static bool await(Chip *chip, const LinkOrder *order, Error *error)
{
    System *system = chip->system;
    Mailbox *box = &system->mail.boxes[chip->port.chip];
    box->wait = *order;
    while (box->open.count > order->count) {
        if (mail_retire(&system->mail, chip->port.chip, order->count)) {
            if (chip->port.shadow)
                shadow_end_lease(chip->port.shadow);
            continue;
        }
        box->is_waiting = true;
        sem_post(&system->turn);
        take_turn(&chip->turn);
        box->is_waiting = false;
        if (system->is_abandoned)
            return error_set(error, ERROR_EXECUTION, "another chip has failed");
    }
    return true;
}

bool turns_carry_out(LinkPort *port, const LinkOrder *order, LinkCall *call, Error *error)
{
    (void)call;
    Chip *chip = (Chip *)port;
    if (port->shadow && !check_trespass(chip, error))
        return false;
    if (order->opcode == ISA_LINK_WAIT)
        return await(chip, order, error);
    if (port->shadow && !lease(chip, order, error))
        return false;
    if (!system_chip(chip->system, link_order_peer(order, port->chip)))
        remote_announce(chip->system, port->chip, order, data_of(chip, order));
    return turns_post(chip->system, port->chip, (Transfer){*order}, error);
}

static void *run_chip(void *context)
{
    Chip *chip = context;
    machine_run(chip->machine, chip->system->entry + chip->program.own_stage, chip->inputs,
                chip->outputs, &chip->error);
    chip->has_halted = true;
    sem_post(&chip->system->turn);
    return NULL;
}

static bool start_thread(Chip *chip, Error *error)
{
    pthread_attr_t attributes;
    sem_init(&chip->turn, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    chip->has_thread = pthread_create(&chip->thread, &attributes, run_chip, chip) == 0;
    pthread_attr_destroy(&attributes);
    if (!chip->has_thread)
        sem_destroy(&chip->turn);
    return chip->has_thread ||
           error_set(error, ERROR_MEMORY, "the host has no thread for chip %d", chip->port.chip);
}

/* Returns when the chip waits or halts. */
static bool give_turn(Chip *chip, Error *error)
{
    if (chip->has_thread)
        sem_post(&chip->turn);
    else if (!start_thread(chip, error))
        return false;
    take_turn(&chip->system->turn);
    if (error_failed(&chip->error))
        return error_set(error, chip->error.code, "chip %d: %s", chip->port.chip,
                         error_message(&chip->error));
    return !chip->has_halted || mail_check_halt(&chip->system->mail, chip->port.chip, error);
}

/* Until none of this process's chips can move. */
static void go_round(System *system, Error *error)
{
    for (bool has_moved = !error_failed(error); has_moved;) {
        has_moved = false;
        for (Chip *chip = system->chips; chip < system->chips + system->count; chip++) {
            if (chip->has_halted || mail_is_blocked(&system->mail, chip->port.chip))
                continue;
            if (!give_turn(chip, error))
                return;
            has_moved = true;
        }
    }
}

static void end_threads(System *system)
{
    system->is_abandoned = true;
    for (Chip *chip = system->chips; chip < system->chips + system->count; chip++) {
        if (chip->has_thread) {
            sem_post(&chip->turn);
            pthread_join(chip->thread, NULL);
            sem_destroy(&chip->turn);
        }
        error_clear(&chip->error);
        chip->has_thread = chip->has_halted = false;
    }
    system->is_abandoned = false;
}

static void drop_payloads(const Mail *mail)
{
    for (const Mailbox *box = mail->boxes; box && box < mail->boxes + mail->program->chips; box++) {
        for (int64_t i = 0; i < box->open.count; i++)
            free(RING_AT(&box->open, Transfer, i)->payload);
    }
}

/* A process that has failed goes on to tell the others. */
bool turns_run(System *system, Error *error)
{
    sem_init(&system->turn, 0, 0);
    mail_start(&system->mail, system->program, error);
    bool has_news = true, agree = true;
    while (has_news && agree) {
        go_round(system, error);
        has_news = false;
        agree = !system->peers || remote_catch_up(system, &has_news, error);
    }
    for (int i = 0; i < system->count && !error_failed(error); i++) {
        if (!system->chips[i].has_halted)
            mail_explain_deadlock(&system->mail, system->first + i, error);
    }
    if (system->peers && agree)
        remote_catch_up(system, &has_news, error);
    end_threads(system);
    drop_payloads(&system->mail);
    mail_free(&system->mail);
    sem_destroy(&system->turn);
    return !error_failed(error);
}
