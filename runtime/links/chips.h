/* What the parts of a system's functional engine share. system.c deals with inputs and outputs,
 * states.c with the state, turns.c runs the chips, and remote.c talks to other processes. */
#ifndef KILN_RUNTIME_LINKS_CHIPS_H
#define KILN_RUNTIME_LINKS_CHIPS_H

#include <pthread.h>
#include <semaphore.h>

#include "runtime/links/mail.h"
#include "runtime/links/peers.h"
#include "runtime/links/system.h"

typedef struct {
    LinkPort port; /* first, so that a port leads to its chip */
    System *system;
    Program program;
    Machine *machine;
    /* For one run. */
    Tensor *inputs, *outputs;
    pthread_t thread;
    sem_t turn;
    bool has_thread, has_halted;
    Error error;
} Chip;

struct System {
    const Program *program;
    const Peers *peers; /* or NULL */
    int first, count;   /* this process's chips */
    Chip *chips;
    void *state; /* what system_get_state last gave */
    /* For one run. */
    Arena arena;
    const ProgramEntry *entry;
    Text *flags; /* borrowed from the machines */
    Mail mail;
    sem_t turn;
    bool is_abandoned;
    Text *outboxes; /* for each process */
};

/* NULL if another process has it. */
static inline Chip *system_chip(const System *system, int chip)
{
    return chip >= system->first && chip < system->first + system->count
               ? &system->chips[chip - system->first]
               : NULL;
}

/* A chip's LinkPort.carry_out. */
bool turns_carry_out(LinkPort *port, const LinkOrder *order, LinkCall *call, Error *error);
/* Runs every chip, whose inputs are set, to its halt. */
bool turns_run(System *system, Error *error);
/* Posts a transfer, and moves the data if that completes a message. A send from another process
 * has its data as the payload, which this takes over. */
bool turns_post(System *system, int chip, Transfer transfer, Error *error);

/* Queues a transfer of a local chip for the process that has its peer. */
void remote_announce(System *system, int chip, const LinkOrder *order, const void *data);
/* Swaps the queues with every process and posts what arrives. If any process has failed, all do.
 * `*has_news` is whether any had a transfer for another. */
bool remote_catch_up(System *system, bool *has_news, Error *error);
/* Copies `size` bytes at `data` from the process that has a chip to all others. */
bool remote_broadcast(System *system, int chip, void *data, int64_t size, Error *error);

#endif
