/* Runs the control of every rectangle of an entry, for both engines.
 *
 * The rectangles of a stretch go in the order of the code, each until it must wait, and round again
 * for as long as any moves. The conductor keeps the buffers and the channels, and tells its engine
 * what happens.
 */
#ifndef KILN_RUNTIME_WAFER_CONDUCTOR_H
#define KILN_RUNTIME_WAFER_CONDUCTOR_H

#include "runtime/family.h"
#include "runtime/wafer/order.h"

/* The latest send through an outlet. */
typedef struct {
    int64_t rounds;       /* that it has yet to serve; while there are any, it is open */
    bool is_kept, is_new; /* for later stretches; and since the last one ended */
    Order order;          /* whose buffers are not to be used */
    void *payload;        /* the engine's */
} Offer;

typedef struct {
    const ChannelEnds *ends;
    const int *outlets; /* that make up its message: if it is kept, those of one stretch */
    int outlet_count;
    void *payload; /* the engine's, for as long as the same offers are open */
} Channel;

/* All but `execute` and `steer` may be NULL. `execute` gets an offer with a send, and a channel
 * with a receive. */
typedef struct {
    bool (*open)(void *engine, const Rectangle *rectangle, Error *error);
    bool (*claim)(void *engine, const Rectangle *rectangle, int instruction, Error *error);
    bool (*execute)(void *engine, Order *order, Offer *offer, Channel *channel, Error *error);
    bool (*release)(void *engine, const Rectangle *rectangle, Channel *channel, Error *error);
    bool (*close)(void *engine, const Rectangle *rectangle, Error *error);
    bool (*begin_stretch)(void *engine, Stretch stretch, Error *error);
    bool (*end_stretch)(void *engine, Stretch stretch, bool halts, Error *error);
    /* Before an instruction between programs. For a peek it gets the channel, and sets the result.
     * It carries out a link instruction. */
    bool (*steer)(void *engine, const Peek *site, Channel *channel, Error *error);
    /* These are called after a fault too. An offer that is kept is retired after each stretch that
     * it serves, and any offer is forgotten once. */
    void (*drop)(void *engine, CoreBuffer *buffer);
    void (*retire)(void *engine, Offer *offer, Channel *channel);
    void (*forget)(void *engine, Offer *offer);
    bool computes; /* values, so that every instruction's points count as steps */
} ConductorHooks;

typedef enum { PROGRAM_ENDED, PROGRAM_UNSTARTED, PROGRAM_RUNNING } ProgramStage;

/* How far a rectangle has come. */
typedef struct {
    ProgramStage stage;
    int next;
    int64_t issued, divisions;
    CoreState *state;     /* while it runs */
    const Offer *blocker; /* the send that it waits for, if that is why it does */
} Progress;

typedef struct {
    const FloorPlan *plan;
    const Launch *launch;
    const ConductorHooks *hooks;
    void *engine;
    Arena arena;
    Progress *progress; /* by rectangle */
    Offer *offers;      /* by outlet */
    Channel *channels;
    int *open_offers, open_count, *kept_offers, kept_count;
    int64_t registers[ISA_REGISTER_COUNT]; /* between programs */
    int64_t steps;
    Order order;
} Conductor;

/* Runs a conductor whose first four members are set, and leaves nothing to free. */
bool conductor_run(Conductor *conductor, Error *error);

/* What conductor.c does for stretches.c. The first runs the rectangles of a stretch to their ends.
 */
bool conductor_take_turns(Conductor *conductor, Stretch stretch, Error *error);
/* Fails if the run has met one of its limits. */
bool conductor_may_step(const Conductor *conductor, int instruction, Error *error);
void conductor_end_program(const Conductor *conductor, Progress *progress);
void conductor_retire(Conductor *conductor, int outlet);
void conductor_forget(Conductor *conductor, int outlet);

/* The fault of a run in which nothing can move, but a program or a send is not done. */
bool conductor_explain_stall(const Conductor *conductor, Error *error);

static inline int conductor_index_of(const Conductor *conductor, const Rectangle *rectangle)
{
    return (int)(rectangle - conductor->plan->rectangles.items);
}

static inline Offer *channel_offer(const Conductor *conductor, const Channel *channel, int index)
{
    return &conductor->offers[channel->outlets[index]];
}

/* The addresses from the first to the last that a channel's open offers have. */
Span channel_span(const Conductor *conductor, const Channel *channel);

#endif
