/* Tells a caller what each instruction of a checked run writes.
 *
 * An engine reports an instruction's writes once they are done, and then the instruction, as a
 * step. The order is the same on every host, and doing the writes in that order gives the run's
 * memories. docs/vectors.md says what the members of both records mean on each family. */
#ifndef KILN_RUNTIME_JOURNAL_H
#define KILN_RUNTIME_JOURNAL_H

#include "runtime/memory.h"

/* The places that are no Space. Exported files hold these numbers. */
enum { JOURNAL_REGISTER = 0x10, JOURNAL_LANE_REGISTER = 0x11, JOURNAL_PREDICATE = 0x12 };
/* In place of a core, block, thread or rectangle, where no single one acts. */
#define JOURNAL_NOBODY UINT32_MAX
/* No write to memory crosses a multiple of this. */
enum { JOURNAL_WORD_BYTES = 8 };

typedef struct {
    int place; /* a Space, or one of the above */
    uint32_t writer;
    int64_t address; /* or a register's number */
    int size_bytes;  /* 0 if the instruction set leaves the value open */
    uint64_t data;   /* the first byte is the lowest */
} JournalWrite;

typedef struct {
    int instruction, queue;
    uint32_t agent;
} JournalStep;

/* The machine before an entry's first instruction, or after its last. */
typedef struct {
    const ProgramEntry *entry;
    const int64_t *lengths;
    const Memories *memories;
} JournalView;

/* A hook that fails ends the run with its error. */
typedef struct {
    bool (*begin)(void *context, const JournalView *view, Error *error);
    bool (*write)(void *context, const JournalWrite *write, Error *error);
    bool (*step)(void *context, const JournalStep *step, Error *error);
    bool (*end)(void *context, const JournalView *view, Error *error);
} JournalHooks;

/* The caller sets the first four members, and the others start zeroed. It clears `error` after a
 * run that has failed. */
typedef struct Journal {
    const JournalHooks *hooks;
    void *context;
    const bool *chosen; /* for each instruction of the program, whether to report it */
    bool has_registers; /* whether to report writes to those */
    JournalWrite open;  /* bytes that the next ones may join */
    Error error;        /* of a write, until its step takes that over */
} Journal;

/* These three take NULL for a run without a journal. */
static inline bool journal_begin(Journal *journal, const JournalView *view, Error *error)
{
    return !journal || journal->hooks->begin(journal->context, view, error);
}

static inline bool journal_end(Journal *journal, const JournalView *view, Error *error)
{
    return !journal || journal->hooks->end(journal->context, view, error);
}

/* An engine calls the functions below only where this holds. */
static inline bool journal_wants(const Journal *journal, int instruction)
{
    return journal && journal->chosen[instruction];
}

/* Where a tensor lies in the machine. Its values may lie otherwise in the host. */
typedef struct {
    Space space;
    uint32_t writer;
    int64_t address;
    const int64_t *strides; /* in elements */
} JournalTile;

void journal_bytes(Journal *journal, Space space, uint32_t writer, int64_t address,
                   const void *bytes, int64_t size_bytes);
/* By ascending address, if no dimension's elements lie between those of a shorter stride. */
void journal_tile(Journal *journal, JournalTile tile, const Shape *nest, const View *values);
void journal_register(Journal *journal, JournalWrite write);
/* The same for one of 64 bits. */
void journal_integer(Journal *journal, uint32_t writer, int number, int64_t value);

/* Ends a step, and fails if one of its writes has. */
bool journal_step(Journal *journal, JournalStep step, Error *error);

#endif
