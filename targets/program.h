/* A compiled program in memory, and its file. */
#ifndef KILN_TARGETS_PROGRAM_H
#define KILN_TARGETS_PROGRAM_H

#include "support/chip_group.h"
#include "support/lengths.h"
#include "support/monitor.h"
#include "support/provenance.h"
#include "support/real_scale.h"
#include "support/share.h"
#include "support/watch.h"
#include "targets/isa.h"
#include "targets/target.h"

/* An input or output in SPACE_DRAM, dense in `shape`. */
typedef struct {
    const char *name;
    DType dtype;
    Shape shape; /* with the padding, in a dimension that has a run-time length */
    LengthId lengths[MAX_RANK];
    int64_t address;
    unsigned allows; /* of an input, as in a TrapWatch */
    RealScale by;
    ChipGroup split; /* if it has one, this is a chip's part of the host's tensor, by first axis */
} ProgramTensor;

static inline int64_t program_tensor_bytes(const ProgramTensor *tensor)
{
    return shape_elements(&tensor->shape) * dtype_size(tensor->dtype);
}

enum { PROGRAM_IN_PLACE = -1, PROGRAM_STATE_SPLITS = 2 };

/* A tensor that lasts from run to run, at `address` of SPACE_STATE. The two ports are what it is
 * before a run and after. Their addresses are PROGRAM_IN_PLACE, unless the machine's instructions
 * cannot reach the state: it is then fed and fetched like an input and an output. */
typedef struct {
    int64_t address;
    ProgramTensor before, after;
    /* By which those are a chip's part of the host's tensor. The second is of the first's part. */
    ChipSplit splits[PROGRAM_STATE_SPLITS];
} ProgramState;

/* On a systolic machine `cores` cores run an entry: set it, up to the target's cores.count, to ask
 * for more than one. Each starts at `start` with its index in r1, and has on-chip memories, queues
 * and semaphores of its own. Only `barrier` and `peek` order one core's use of DRAM before
 * another's, and every core must come to each. The count of a kernel's tasks is one core's. */
typedef struct {
    const char *name;
    int start; /* the index of its first instruction */
    int cores; /* 0 stands for 1 */
    ARRAY(ProgramTensor) inputs, outputs;
    Lengths lengths;
    ARRAY(ProgramState) states; /* none, or the same tensors as in every entry that has any */
} ProgramEntry;

static inline int program_entry_cores(const ProgramEntry *entry)
{
    return entry->cores ? entry->cores : 1;
}

/* Marks a stretch of a kernel's code, usually a loop's body, whose turns are independent tasks. The
 * mark changes nothing on the machine: it lets the host run the tasks side by side. */
typedef struct {
    int64_t count;  /* how many turns to expect; 0 if there is no mark */
    int start, end; /* a task begins at `start`, and lasts while control stays within these */
    /* So many bytes at the start of each on-chip memory are staging: each thread has its own copy,
     * which is unwritten before and after the kernel. */
    int64_t staging_bytes[SPACE_COUNT];
} ProgramTasks;

/* The memories whose use the compiler records, in the order of the file. The last two are a core's
 * own, or on a SIMT machine a block's. */
typedef enum {
    HELD_DRAM = 0,
    HELD_SRAM = 1,
    HELD_SCRATCHPAD = 2,
    HELD_ACCUMULATOR = 3,
    HELD_COUNT
} Held;
#define PROGRAM_MOST_HELD_BYTES ((int64_t)1 << 56)

/* A stretch of code, and the model's nodes that it computes. Kernels ascend and do not overlap. */
typedef struct {
    const char *name;
    int start, end;
    ARRAY(const char *) nodes;
    ProgramTasks tasks;
    Share useful; /* of its multiply-adds; the others are on padding, and profiles omit them */
    /* For reports: the tile IR that it was made from, or NULL; and with that, what its buffers and
     * the tensors that are alive take while it runs. */
    const char *tiles;
    int64_t held_bytes[HELD_COUNT];
} ProgramKernel;

/* A stretch of code whose float results a trap looks at. Watches ascend and do not overlap. */
typedef struct {
    int start, end;
    const TrapWatch *watch;
} ProgramWatch;

/* A named value of the model, in a program that was compiled to keep them. Those that exist are the
 * last outputs of the first entry, in order. */
typedef struct {
    const char *name, *node;
    const char *why_lost; /* empty if it exists */
} ProgramValue;

/* The contents of SPACE_CONSTANT. A program fresh from the compiler has no `bytes` yet: `produce`
 * then computes all `size_bytes` of them, in order. One without weights has neither. */
typedef struct {
    int64_t size_bytes;
    const uint8_t *bytes;
    bool (*produce)(void *context, const Sink *sink, Error *error);
    void (*release)(void *context); /* called by program_destroy, if set */
    void *context;
} ProgramConstants;

typedef struct {
    Arena arena; /* holds everything below but the constants */
    Target target;
    IsaCode code;
    ARRAY(ProgramEntry) entries;
    ARRAY(ProgramKernel) kernels;
    ARRAY(const char *) notes; /* what the compiler wants its user to know */
    ARRAY(ProgramValue) values;
    ARRAY(ProgramWatch) watches;
    Provenance model;
    int64_t dram_bytes, state_bytes;
    int64_t sram_bytes; /* so many at the start of SPACE_DRAM lie in the target's sram instead */
    ProgramConstants constants;
    int chips;        /* that run each entry, each with its index in r0; 0 stands for 1 */
    ChipGroup images; /* if it has one, the constants are equal parts, and a chip has its rank's */
    /* If it has one, the program is a pipeline: each name has a run of entries, one for each rank,
     * and a chip runs that of its own. The first of a run has the outputs, and stands for all. */
    ChipGroup stages;
    int own_stage; /* the rank of the chip that this is the program of; otherwise 0 */
    /* What `constants.bytes` may point into. Only the functions below use it. */
    struct {
        void *held;
        MappedFile file;
        const char *path; /* NULL unless the program came from a file */
        uint64_t constants_hash;
    } storage;
} Program;

static inline bool program_lacks_constants(const Program *program)
{
    const ProgramConstants *constants = &program->constants;
    return constants->size_bytes && !constants->bytes && !constants->produce;
}

/* What the tensors of one run take off the chip. */
static inline int64_t program_working_bytes(const Program *program)
{
    return program->dram_bytes - program->sram_bytes;
}

static inline int program_stage_count(const Program *program)
{
    return (int)max_i64(program->stages.size, 1);
}

/* The entries as a caller knows them. */
static inline int program_named_count(const Program *program)
{
    return program->entries.count / program_stage_count(program);
}

static inline const ProgramEntry *program_named_entry(const Program *program, int index)
{
    return &program->entries.items[(ptrdiff_t)index * program_stage_count(program)];
}

/* The rank of a chip's stage, which is how far its entry lies past the named one. */
static inline int program_stage_of(const Program *program, int chip)
{
    return program->stages.size ? (int)group_rank(program->stages, chip, 0) : 0;
}

/* What one chip holds. */
static inline int64_t program_chip_constant_bytes(const Program *program)
{
    return program->constants.size_bytes / max_i64(program->images.size, 1);
}

Program *program_create(const Target *target, Error *error);
void program_destroy(Program *program);

/* Checks all that can be known without running. After it a machine may trust each instruction's
 * operand kinds, counts, spaces, types and ranks, every register, label, unit and semaphore
 * number, the nesting of regions, and each entry's start and tensors; addresses and sizes are
 * checked as it runs. */
bool program_validate(const Program *program, Error *error);
/* The parts of that which concern the code, and one entry. On failure `*culprit` is the index of an
 * instruction. */
bool program_validate_code(const Program *program, int *culprit, Error *error);
bool program_validate_entry(const Program *program, const ProgramEntry *entry, Error *error);

/* Maps a file, verifies every checksum but that of the constants, and validates the program. */
Program *program_load(const char *path, Error *error);
bool program_save(const Program *program, const char *path, const Monitor *monitor, Error *error);
/* Whether these first bytes of a file are a program's. */
bool program_has_magic(const uint8_t *bytes, size_t size);

/* Makes `constants.bytes` available, producing them in memory if need be. */
bool program_hold_constants(Program *program, const Monitor *monitor, Error *error);
/* Streams the constants, whether they are held or still to be produced. */
bool program_write_constants(const Program *program, const Sink *sink, Error *error);
/* Verifies the checksum of constants that came from a file. */
bool program_check_constants(const Program *program, Error *error);

/* Adds the entries and code of a program for the same target, which must outlive it. The constants
 * are left to the caller. */
bool program_append(Program *program, const Program *later, Error *error);
/* Borrows from the program, and has only that entry, with its stages, and the kernels that it may
 * run. */
Program program_view_of(const Program *program, const ProgramEntry *entry);

/* The entry of that name, or for NULL the first. */
const ProgramEntry *program_entry(const Program *program, const char *name, Error *error);
/* The same, but a name that is unknown gives one that has nothing. */
const ProgramEntry *program_entry_or_none(const Program *program, const char *name);
/* The first that has states, or NULL. */
const ProgramEntry *program_entry_with_states(const Program *program);
/* How many of the first entry's outputs are kept values. */
int program_kept_count(const Program *program);
/* The most cores that any entry runs on. */
int program_most_cores(const Program *program);
/* The kernel that holds an instruction, or NULL. */
const ProgramKernel *program_kernel_at(const Program *program, int instruction);
/* The watch of an instruction, or NULL. */
const TrapWatch *program_watch_at(const Program *program, int instruction);
/* Appends one instruction as assembly, for messages. */
void program_print_instruction(Text *text, const Program *program, int instruction);

static inline const char *program_space_name(const Program *program, Space space)
{
    return isa_space_name(isa_of_target(&program->target), space);
}

#endif
