/* What the files of `kiln sweep` share.
 *
 * The command line gives axes, and the axes give numbered points. A point's key is a hash of all
 * that determines its result, so a result may come from any table that has that key. */
#ifndef KILN_CLI_SWEEP_H
#define KILN_CLI_SWEEP_H

#include "cli/state.h"
#include "cli/sweep_values.h"

enum { SWEEP_MOST_POINTS = 1000000 };

/* The first three are also the places of their axes. */
typedef enum {
    SWEEP_MODEL,
    SWEEP_TARGET,
    SWEEP_PRECISION,
    SWEEP_DIM,
    SWEEP_ATTRIBUTE,
    SWEEP_CHIPS
} SweepKind;

typedef struct {
    SweepKind kind;
    Words names; /* several move together */
    /* For each model of a dimension, or each target of an attribute: which of the names it has. */
    bool *applies;
    SweepValues values;
    bool is_length; /* a dimension that is given as the program runs, not as it is compiled */
} SweepAxis;

typedef struct {
    /* An index into each axis' values; their count if the model or target lacks the axis. */
    const int *at;
    int workload; /* the same for points of one model and one binding of its dimensions */
    uint64_t key;
    json_t *result; /* `status`, `reason` and the figures; NULL until it is done */
    bool is_on_front;
    bool is_transient; /* the host failed it, so it is to be tried again */
} SweepPoint;

typedef struct {
    Invocation *call;
    Words models, targets, merged; /* as they were given */
    uint64_t *stamps;              /* for each of the models, as it was hashed */
    Target *described;             /* for each of the targets, before any setting */
    CompileOptions options;        /* what the points have in common */
    const char *option_words;      /* the same, as on a command line */
    ARRAY(SweepAxis) axes;         /* in the order of their kinds */
    ARRAY(SweepPoint) points;
    int64_t shard, shard_count;
} Sweep;

static inline bool sweep_owns(const Sweep *sweep, int point)
{
    return point % sweep->shard_count == sweep->shard;
}

static inline int sweep_count_workloads(const Sweep *sweep)
{
    return sweep->points.items[sweep->points.count - 1].workload + 1;
}

/* sweep_axes.c */

/* Reads and checks all that the command line says of the points. */
bool sweep_read_axes(Sweep *sweep);

/* sweep_points.c */

/* Fails if there would be more than `most`, or if no point could work. */
bool sweep_list_points(Sweep *sweep, int64_t most);
/* NULL if the point's model or target lacks that one of the axis' names. */
const SweepValue *sweep_value(const Sweep *sweep, const SweepPoint *point, int axis, int name);
bool sweep_point_target(const Sweep *sweep, const SweepPoint *point, Target *target, Error *error);
bool sweep_point_bindings(const Sweep *sweep, const SweepPoint *point, Arena *arena,
                          OnnxBindings *bindings, Error *error);
bool sweep_point_lengths(const Sweep *sweep, const SweepPoint *point, Arena *arena,
                         GivenLengths *lengths, Error *error);
/* The common options with the point's precision and chips, but not its target and bindings. */
CompileOptions sweep_point_options(const Sweep *sweep, const SweepPoint *point);

/* sweep_keys.c */

bool sweep_find_keys(Sweep *sweep);
/* Fails if the point's model is no longer the file that its key stands for. */
bool sweep_check_key(const Sweep *sweep, const SweepPoint *point, Error *error);

/* sweep_table.c */

typedef struct {
    bool is_table;        /* it starts as a sweep's does */
    int64_t changed_line; /* the first that is not as a sweep wrote it, or 0 */
    json_t *results;      /* of the other rows, by their keys; the caller releases it */
} SweepTable;

#define SWEEP_TABLE_START "point,model,target,precision,"

void sweep_print_heading(const Sweep *sweep, Text *text);
void sweep_print_row(const Sweep *sweep, int point, Text *text);
/* A heading may recur, and then holds for the rows below it. */
bool sweep_parse_table(const char *bytes, size_t size, SweepTable *table, Error *error);
/* NULL if there is none. */
json_t *sweep_find_result(const SweepTable *table, uint64_t key);

/* sweep_store.c */

typedef struct {
    const char *path;
    char *journal_path; /* NULL if the table goes to a device or a pipe */
    bool holds_others;  /* the journal has points of another sweep, so it is to stay */
    int journal;        /* locked while it is open, and otherwise -1 */
} SweepStore;

/* Gives the points their results from the table, its journal and the merged tables, and changes no
 * file. Fails if the table's file holds anything that must not be lost. */
bool sweep_store_read(Sweep *sweep, SweepStore *store);
bool sweep_store_open(Sweep *sweep, SweepStore *store);
bool sweep_store_add(const SweepStore *store, const Text *line, Error *error);
/* Puts the table in place, and removes the journal unless it holds others. */
bool sweep_store_finish(Sweep *sweep, SweepStore *store, const Text *table);
void sweep_store_close(SweepStore *store);

/* sweep_run.c */

/* Gives a result to each of the shard's points that lacks one, and adds it to the store. */
bool sweep_run(Sweep *sweep, const SweepStore *store, int threads);

/* sweep_measure.c */

/* A model with its dimensions bound, which any threads may measure at once. */
typedef struct SweepWorkload SweepWorkload;

/* The model is imported when it is first measured. NULL when memory runs out. */
SweepWorkload *sweep_workload_create(void);
void sweep_workload_destroy(SweepWorkload *workload);
/* Sets the point's result, unless memory runs out. */
void sweep_measure(const Sweep *sweep, SweepWorkload *workload, SweepPoint *point);

/* sweep_front.c */

bool sweep_find_front(Sweep *sweep);

/* sweep_report.c */

/* A member of a point's result, which is NULL unless the point is done and has it. */
static inline const json_t *sweep_figure(const SweepPoint *point, const char *name)
{
    return json_object_get(point->result, name);
}

static inline bool sweep_is_ok(const SweepPoint *point)
{
    return sweep_figure(point, "cycles") != NULL;
}

void sweep_fill_json(const Sweep *sweep, json_t *object);
void sweep_print_axes(const Sweep *sweep, Text *text);
/* Unless it `shows_all`, a long table is cut to the Pareto front. */
void sweep_print_results(const Sweep *sweep, bool shows_all, Text *text);

#endif
