/* The formats that products can be lowered to, and which of them the user wants where. */
#ifndef KILN_PASSES_PRECISION_REQUEST_H
#define KILN_PASSES_PRECISION_REQUEST_H

#include "ir/graph.h"
#include "targets/target.h"

typedef enum {
    PRECISION_ROUNDED, /* operands are cast */
    PRECISION_SCALED,  /* both are quantized, with scales that stay outside the sum */
    PRECISION_BLOCKED, /* each block along the sum has a scale */
} PrecisionKind;

/* A block of 0 is the user's group size. */
// clang-format off
#define PRECISIONS(X) /* id, name, kind, elements, scales of blocks, block */ \
    X(F32,     "f32",      ROUNDED, F32,      NONE,     0)  \
    X(TF32,    "tf32",     ROUNDED, TF32,     NONE,     0)  \
    X(BF16,    "bf16",     ROUNDED, BF16,     NONE,     0)  \
    X(F16,     "f16",      ROUNDED, F16,      NONE,     0)  \
    X(INT16,   "int16",    SCALED,  I16,      NONE,     0)  \
    X(INT8,    "int8",     SCALED,  I8,       NONE,     0)  \
    X(FP8,     "fp8",      SCALED,  F8E4M3FN, NONE,     0)  \
    X(FP8E5M2, "fp8-e5m2", SCALED,  F8E5M2,   NONE,     0)  \
    X(W8,      "w8",       BLOCKED, I8,       BF16,     0)  \
    X(W4,      "w4",       BLOCKED, I4,       BF16,     0)  \
    X(MXFP8,   "mxfp8",    BLOCKED, F8E4M3FN, F8E8M0,   32) \
    X(MXFP4,   "mxfp4",    BLOCKED, F4E2M1,   F8E8M0,   32) \
    X(NVFP4,   "nvfp4",    BLOCKED, F4E2M1,   F8E4M3FN, 16)
// clang-format on

#define AS_ENUM(id, ...) PRECISION_##id,
typedef enum { PRECISIONS(AS_ENUM) PRECISION_COUNT } Precision;
#undef AS_ENUM

typedef struct {
    const char *name;
    PrecisionKind kind;
    DType elements, scales;
    int64_t block;
} PrecisionInfo;

extern const PrecisionInfo precision_info[PRECISION_COUNT];

/* What is done about the few channels of a matmul's input that are far larger than the rest. */
typedef enum { OUTLIERS_SMOOTH, OUTLIERS_PER_TOKEN, OUTLIERS_NONE } Outliers;

typedef struct {
    const char *node;
    Precision precision;
    bool is_pattern; /* a * in it stands for any text */
} PrecisionOverride;

enum { PRECISION_DEFAULT_GROUP = 128 };

/* Zeroed, it keeps the model as it is. */
typedef struct {
    Precision usual;
    const PrecisionOverride *overrides; /* the last that names a node wins */
    int override_count;
    int64_t group_size; /* or 0 for the default */
    Outliers outliers;
    bool prunes;
} PrecisionRequest;

/* Also takes other common spellings. */
bool precision_find(const char *name, Precision *precision);
/* Appends the names of those that a machine can run, or for NULL of all. */
void precision_list(Text *text, const Target *target);

/* Appends such as "int8, fc=bf16, pruned 2:4". */
void precision_print_request(Text *text, const PrecisionRequest *request);

/* Whether results may differ from the model's by more than the order of sums. */
bool precision_is_lowered(const PrecisionRequest *request);
bool precision_mentions(const PrecisionRequest *request, Precision precision);
/* Fails if the machine cannot run one of the formats. */
bool precision_check_target(const PrecisionRequest *request, const Target *target, Error *error);
/* Fails if an override names no product. */
bool precision_check_overrides(const PrecisionRequest *request, const IrGraph *graph, Error *error);

/* Whether a node is a product with a float operand that could be narrower. A matmul that sums
 * nothing is not: that is how positions become the angles of a rotary embedding, and bf16 cannot
 * count beyond 256. */
bool precision_is_candidate(const IrGraph *graph, const IrNode *node);

/* The last override that names one of a node's origins, or NULL. */
const PrecisionOverride *precision_override(const PrecisionRequest *request, const IrNode *node);
Precision precision_of_node(const PrecisionRequest *request, const IrNode *node);

/* The format of what a quantized model leaves in floats: the 16 bits that the matrix unit has. */
Precision precision_companion(const Target *target);

#endif
