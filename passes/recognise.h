/* The rules of the pass `recognise`. Each sees only floats that are not constant. */
#ifndef KILN_PASSES_RECOGNISE_H
#define KILN_PASSES_RECOGNISE_H

#include "passes/match.h"

RuleFunction recognise_softmax, recognise_shifted_softmax, recognise_weighted_sum;
RuleFunction recognise_norm, recognise_folded_norm;
RuleFunction recognise_gate;
RuleFunction recognise_rotated_half, recognise_rotated_pairs;

#endif
