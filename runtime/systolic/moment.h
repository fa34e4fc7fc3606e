/* A moment of a run that is kept, so that the period from then until now can be repeated without
 * going through it. */
#ifndef KILN_RUNTIME_SYSTOLIC_MOMENT_H
#define KILN_RUNTIME_SYSTOLIC_MOMENT_H

#include "runtime/systolic/observer.h"
#include "runtime/systolic/picture.h"

typedef struct {
    Sequencer sequencer;
    int64_t waited[SYSTOLIC_SEMAPHORE_COUNT];
    int64_t idle_from[SYSTOLIC_UNIT_COUNT];
    ObservedCycles observed_cycles; /* kept only for an observer */
} CoreMoment;

/* Its owner gives it room for the cores, and frees the picture and what is observed. */
typedef struct {
    Picture picture;
    CoreMoment *cores;
    int64_t now;
    Shared shared;
    TimingCounts counts; /* of core 0's kernel */
    ObserverMoment observed;
} Moment;

/* These take the cores as picture_take does. */
void moment_keep(Moment *moment, const Timeline *cores, int count);
/* How many further periods are sure to go as this one did, if they issue the same instructions. */
int64_t moment_repeats(const Moment *moment, const Timeline *cores, int count);
/* Takes the run on by so many of them, in each of which the registers gain as much again. */
void moment_repeat(const Moment *moment, Timeline *cores, int count, int64_t periods);

#endif
