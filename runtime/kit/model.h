/* Runs a model that Kiln has exported. One thread at a time may use a Model. */
#ifndef KILN_KIT_MODEL_H
#define KILN_KIT_MODEL_H

#include <stdint.h>

#include "message.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MODEL_MAX_RANK = 16, MODEL_MAX_LENGTHS = 128 };

/* An input or an output. */
typedef struct {
    const char *name, *type; /* a type is "f32", "i64", "bool" and so on */
    int element_bytes, rank;
    int64_t dims[MODEL_MAX_RANK]; /* the most, where the size may change from run to run */
    int lengths[MODEL_MAX_RANK];  /* not 0 for such a dimension */
    int64_t address;              /* on the device */
    double scale;                 /* unless it is 0, an integer q stands for (q - zero) * scale */
    int zero;
} ModelPort;

/* Most models have one. A language model has "prefill" and "decode", which share their state. */
typedef struct {
    const char *name;
    int input_count;
    const ModelPort *inputs;
    int output_count;
    const ModelPort *outputs;
} ModelEntry;

/* Dense and in row-major order, in the host's memory, with elements of its port's type. */
typedef struct {
    int rank;
    int64_t dims[MODEL_MAX_RANK];
    void *data;
} ModelTensor;

typedef struct Model Model;

/* NULL past the last. */
const ModelEntry *model_entry(int index);

/* Loads weights.bin onto the device of that number, or for -1 the likeliest. NULL on failure. */
Model *model_open(const char *weights_path, int device, Message *error);
void model_close(Model *model);

/* Takes a tensor for each input, and fills in one for each output, whose data lasts until the next
 * run. After a failure on the device the state is empty. */
bool model_run(Model *model, const ModelEntry *entry, const ModelTensor *inputs,
               ModelTensor *outputs, Message *error);
/* Empties the state that runs pass on, such as a language model's cache. */
void model_reset(Model *model);

const char *model_device_name(const Model *model);
/* What the last run's kernels took, without the copies of its inputs and outputs. */
double model_device_seconds(const Model *model);

static inline int64_t model_element_count(int rank, const int64_t *dims)
{
    int64_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= dims[d];
    return count;
}

#ifdef __cplusplus
}
#endif

#endif
