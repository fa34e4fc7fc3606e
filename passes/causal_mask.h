/* Finds causal masks on attention scores, whose last two axes are queries and keys. */
#ifndef KILN_PASSES_CAUSAL_MASK_H
#define KILN_PASSES_CAUSAL_MASK_H

#include "ir/builder.h"

#define NO_HORIZON INT64_MAX

/* What a constant hides. */
typedef struct {
    int64_t horizon; /* the most by which a visible key's place exceeds its query's */
    bool is_exact;   /* it leaves all keys within that as they are */
    bool is_finite;  /* it hides some with a huge number, and not with -infinity */
} MaskScan;

/* Layers share their mask, so the last one's scan is kept. Starts zeroed. */
typedef struct {
    const IrNode *mask;
    int reading;
    Shape scores;
    MaskScan scan;
} MaskMemory;

/* Returns a horizon h such that the score of query i and key j is -infinity wherever j > i + h,
 * every query sees a key, and none sees past the last; or NO_HORIZON. If the last op on the scores
 * applies a constant that does just that, `*scores` becomes the same without the large constant. */
int64_t causal_mask_find(IrBuilder *b, IrValue *scores, MaskMemory *memory);

#endif
