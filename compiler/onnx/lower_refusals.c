/* The standard operators that Kiln refuses, each with its reason. */
#include "compiler/onnx/operators.h"

#define RANDOM .refusal = "its result is random, and a program always gives the same bits"
#define STRINGS .refusal = "it works on strings, and Kiln has only numeric tensors"

static const OnnxOperator operators[] = {
    {"Bernoulli", RANDOM, .states_shape = true},
    {"ImageDecoder", .refusal = "nothing bounds the shape of its result"},
    {"Multinomial", RANDOM},
    {"RandomNormal", RANDOM, .states_shape = true},
    {"RandomNormalLike", RANDOM, .states_shape = true},
    {"RandomUniform", RANDOM, .states_shape = true},
    {"RandomUniformLike", RANDOM, .states_shape = true},
    {"RegexFullMatch", STRINGS},
    {"StringConcat", STRINGS},
    {"StringNormalizer", STRINGS},
    {"StringSplit", STRINGS},
};
const OnnxOperatorGroup onnx_refusals = {"Refused operators", operators, COUNT_OF(operators)};
