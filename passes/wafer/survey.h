/* All of a model's kernels as placement sees them, and the two ways to place them. */
#ifndef KILN_PASSES_WAFER_SURVEY_H
#define KILN_PASSES_WAFER_SURVEY_H

#include "passes/wafer/form.h"
#include "targets/wafer_mesh.h"

/* An earlier site whose result is read, and how long that takes through one link. */
typedef struct {
    int site;
    double link_cycles;
} Source;

typedef struct {
    int form;
    int last_reader; /* of its result; itself if there is none */
    IrValue anchor;
    bool turns_back; /* its result is read in a loop's next turn, or is a state */
    int source_count;
    Source *sources; /* the latest first */
} Site;

typedef struct {
    const IrGraph *graph;
    const Target *target;
    Arena *arena;
    bool will_overlap;  /* results will get copies */
    bool has_marks;     /* so inputs cannot overlap */
    bool ignores_speed; /* it is asked only whether the model can fit */
    Mesh mesh;
    ARRAY(Form *) forms;
    ARRAY(Site) sites; /* in the order in which they run */
    int offer_count;   /* the kernels that wafer_offer_states will put before those */
    int64_t constant_bytes, state_bytes;
    Supply supply; /* of those, where they are not resident */
    double work_cycles;
    int64_t peak_bytes; /* of the states and the results that are live at once */
    int peak_site;
} Survey;

/* It lives in `arena`. */
bool survey_take(Survey *survey, const IrGraph *graph, const PassContext *context, Arena *arena,
                 Error *error);

static inline int64_t survey_cores(const Survey *survey)
{
    return (int64_t)survey->mesh.width * survey->mesh.height;
}

static inline const Form *survey_form(const Survey *survey, int site)
{
    return survey->forms.items[survey->sites.items[site].form];
}

/* Why streamed kernels do not fit. */
typedef struct {
    int site;
    int64_t core_bytes; /* the least that each core would need to get past it */
    int64_t own_bytes;  /* those of them that more cores would not save */
} Shortfall;

/* A tiling with its place for each site. */
typedef struct {
    ArrangeMode mode;
    Tiling *tilings;
    double latency, interval; /* estimates, and infinite if the kernels do not fit */
    double effort;            /* of timing it, as sketch_effort counts */
    ModuleTimes times;        /* zero unless it has been timed */
    int band_count, refills;  /* the latter counts the timings that revised its widths */
    double least_in_turns; /* from side by side: the sum of the fastest that each kernel could be */
    Shortfall shortfall;
} Arrangement;

/* Half the interval is worth four times the latency. Lower is better. */
static inline double arrangement_score(double latency, double interval)
{
    return latency * interval * interval;
}

typedef struct Trials Trials;

/* Each kernel has cores of its own. False only when memory runs out, as below. */
bool arrange_side_by_side(const Survey *survey, Trials *trials, Arrangement *arrangement);
/* The kernels take turns on the whole mesh. */
bool arrange_in_turns(const Survey *survey, bool is_streamed, Arrangement *arrangement);

/* Fails with what an arrangement that did not fit would need. */
bool survey_refuse(const Survey *survey, ArrangeMode mode, const Arrangement *failed, Error *error);

#endif
