/* All of a model's kernels as placement sees them, and the two ways to place them. */
#ifndef KILN_PASSES_WAFER_SURVEY_H
#define KILN_PASSES_WAFER_SURVEY_H

#include "passes/wafer/form.h"
#include "targets/wafer_mesh.h"

typedef struct {
    int form;
    int last_reader; /* of its result; itself if there is none */
    IrValue anchor;
} Site;

typedef struct {
    const IrGraph *graph;
    const Target *target;
    Arena *arena;
    Mesh mesh;
    ARRAY(Form *) forms;
    ARRAY(Site) sites; /* in the order in which they run */
    int64_t constant_bytes;
    double lane_cycles;
} Survey;

static inline int64_t survey_cores(const Survey *survey)
{
    return (int64_t)survey->mesh.width * survey->mesh.height;
}

/* A tiling with its place for each site, and the estimated cycles from one input to the next. */
typedef struct {
    Tiling *tilings;
    double interval; /* infinite if they do not fit */
} Arrangement;

/* Each kernel has cores of its own. False only when memory runs out, as below. */
bool arrange_side_by_side(const Survey *survey, Arrangement *arrangement);

/* Why kernels that take turns do not fit. */
typedef struct {
    int site;
    int64_t core_bytes; /* the least that each core would need */
} Shortfall;

/* The kernels take turns on the whole mesh. */
bool arrange_in_turns(const Survey *survey, bool is_streamed, Arrangement *arrangement,
                      Shortfall *shortfall);

/* The most bytes of results that are live at once, and the site at which they are. */
int64_t survey_peak_bytes(const Survey *survey, int *site);

#endif
