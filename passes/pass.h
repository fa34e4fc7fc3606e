/* The passes, and the order in which a compilation runs them. */
#ifndef KILN_PASSES_PASS_H
#define KILN_PASSES_PASS_H

#include "passes/explanation.h"
#include "passes/parallelism.h"
#include "passes/precision_request.h"
#include "passes/ranges.h"
#include "passes/shared_constants.h"
#include "support/monitor.h"

/* How kernels share a mesh. */
typedef enum { ARRANGE_AUTO, ARRANGE_SIDE_BY_SIDE, ARRANGE_IN_TURNS, ARRANGE_STREAMED } ArrangeMode;

typedef struct TilePin TilePin;
typedef struct PassContext PassContext;

/* Simulated. */
typedef struct {
    int64_t cycles;
    int64_t interval_cycles; /* between inputs, on a mesh */
    /* Unless it is NULL, this is given the cycles for which each kernel keeps its part of a mesh.
     */
    int64_t *busy_cycles;
    bool has_warmup; /* set by the caller, for `cores.warmup` to count */
} ModuleTimes;

struct PassContext {
    const Target *target; /* NULL will do for the passes that need none */
    bool search_tiles;    /* otherwise tiles are the literal ones of -O0 */
    bool will_overlap;    /* tiles should leave room for double buffering */
    ArrangeMode arrangement;
    bool stores_every_value; /* nothing will be fused */
    PrecisionRequest precision;
    bool keeps_on_chip; /* tensors between kernels may be resident */
    bool will_cut_panels;
    const TilePin *pins;
    int pin_count;
    Explanation *explanation;      /* or NULL */
    const Ranges *ranges;          /* or NULL */
    bool *has_terms;               /* set by the pass terms if it changes a product; or NULL */
    const SharedConstants *shared; /* NULL unless the program has several entries */
    Parallelism parallelism;       /* settled, or for one chip */
    int threads;                   /* of the host, that a pass may use */
    const Monitor *monitor;        /* or NULL */
    /* Schedules, plans and times a tiled module, which it takes over even when it fails. Without
     * it the cost model alone ranks tiles. */
    bool (*time_module)(IrModule module, const PassContext *context, ModuleTimes *times,
                        Error *error);
};

static inline bool pass_has_floats(const PassContext *context)
{
    return !context->target || target_has_floats(context->target);
}

static inline bool pass_is_calibrated(const PassContext *context)
{
    return context->ranges && !context->ranges->are_assumed;
}

/* Adds a decision about a node to the explanation, if there is one. */
void pass_remark(const PassContext *context, const IrNode *node, const char *format, ...)
    PRINTF_LIKE(3);

enum {
    PASS_ON_TILES = 1 << 0, /* takes a tiled module; the others take a graph */
    PASS_NEEDS_TARGET = 1 << 1,
    PASS_ENDS_TAPS = 1 << 2, /* every format is chosen, so after it the taps become outputs */
    PASS_READS_RANGES = 1 << 3,
    PASS_FOR_CHIPS = 1 << 4, /* runs only if there are several */
};

typedef bool PassFunction(IrModule *module, const PassContext *context, Error *error);

typedef struct {
    const char *name;
    PassFunction *run;
    int level; /* the lowest -O that runs it; a pass of level 0 cannot be disabled */
    unsigned traits;

} Pass;

PassFunction pass_narrow, pass_keep_weights, pass_simplify, pass_recognise, pass_fold_scales,
    pass_layout, pass_pools, pass_prune, pass_quantize, pass_precision, pass_fixed_point,
    pass_partition, pass_siblings, pass_terms, pass_pack, pass_attention, pass_decompose,
    pass_sparse, pass_muladd, pass_depth_first, pass_order, pass_fuse, pass_tile, pass_panels,
    pass_schedule, pass_plan_memory, pass_overlap;

/* Of a weight that keep-weights leaves to the device. A longer recipe is not a dequantization. */
enum { PASS_MAX_KEPT_STEPS = 48 };
/* A smaller tensor is widened as the program is written. */
enum { PASS_MIN_KEPT_BYTES = 4096 };

/* The pipeline, in which a pass may stand more than once; NULL past its end. */
const Pass *pass_at(int index);
const Pass *pass_find(const char *name, Error *error);

/* Refuses a module at the wrong stage. In debug builds it verifies the result. After a failure the
 * module may only be destroyed. */
bool pass_run(const Pass *pass, IrModule *module, const PassContext *context, Error *error);

/* Why attention on these should not be one kernel on the machine, or NULL. */
const char *pass_decline_attention(const PassContext *context, const IrNode *scores,
                                   const IrNode *values);

int64_t pass_capacity_bytes(const Target *target, TileMemory memory);
/* Fails with both sizes; `setting` is the element that has the smaller. */
bool pass_does_not_fit(Error *error, const char *what, int64_t needed, int64_t available,
                       const char *setting);

#endif
