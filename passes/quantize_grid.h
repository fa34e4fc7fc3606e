/* Chooses the scale and the zero point of an activation, from its range and its readers. */
#ifndef KILN_PASSES_QUANTIZE_GRID_H
#define KILN_PASSES_QUANTIZE_GRID_H

#include "passes/pass.h"

/* A real number is (q - zero) * step, times its channel's factor if there are any. */
typedef struct {
    DType dtype;
    double step;
    int64_t zero;
    int64_t channel_count;
    const float *factors;
} Grid;

/* What is known of the values that share a grid. Starts zeroed. */
typedef struct {
    Grid grid;
    double low, high;
    const ValueRange *range; /* of the last source */
    int source_count;
    bool mixes_channels;   /* so that they cannot have factors of their own */
    bool meets_activation; /* a zero point would cost that product sums of its other operand */
    bool is_cramped;       /* sums may overflow, and those of a zero point would take their room */
    double growth;         /* of its step, for the sake of those sums; below 1 for none */
    ARRAY(IrValue) weights;
} GridNeeds;

bool grid_add_source(GridNeeds *needs, const IrNode *node, Precision precision,
                     const PassContext *context, Error *error);
bool grid_add_reader(GridNeeds *needs, const IrGraph *graph, const IrNode *product, int operand,
                     Arena *arena, Error *error);
bool grid_choose(GridNeeds *needs, const IrGraph *graph, Precision precision,
                 const PassContext *context, Arena *arena, Error *error);

/* The magnitude at which the accumulator overflows. */
double grid_sum_limit(const PassContext *context);
/* Whether the accumulator is too short for the largest sums of a product's quantized operands. */
bool grid_may_overflow(const IrGraph *graph, const IrNode *product, Precision precision,
                       const PassContext *context);
/* Takes half of the bits that such sums lack from the activation. The weights give the rest. */
bool grid_share_room(GridNeeds *needs, const IrGraph *graph, const IrNode *product, int operand,
                     Precision precision, const PassContext *context, Error *error);
/* The least product of the operands' steps with which the calibrated sums have room to grow, or 0
 * with an error. */
double grid_least_sum_step(const IrNode *product, const PassContext *context, Error *error);
/* Widens both steps alike until they have that product. */
bool grid_make_room_for_sums(Grid *x, Grid *y, const IrNode *product, const PassContext *context,
                             Error *error);

#endif
