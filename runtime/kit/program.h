/* What program.c defines for model.c, and what its streams of launches call. */
#ifndef KILN_KIT_PROGRAM_H
#define KILN_KIT_PROGRAM_H

#include "device.h"
#include "model.h"

typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
#define FUNCTION __attribute__((unused)) static inline
#include "integers.h"

/* A size that changes from run to run. It is given by an input or the state, derived as a * b + c,
 * or found by the kernels, which leave it at `address`. */
typedef struct {
    const char *name;
    enum { LENGTH_GIVEN, LENGTH_DERIVED, LENGTH_FOUND } kind;
    i64 least, most;
    struct {
        int length; /* 1 + the index of an earlier one, as in a ModelPort; or 0 for the number */
        i64 number;
    } operands[3];
    i64 address;
} ProgramLength;

/* A tensor that lasts from run to run, as an entry finds it and as it leaves it. */
typedef struct {
    i64 address;
    ModelPort before, after;
} ProgramState;

/* One run of an entry. After a failure its launches do nothing. */
typedef struct {
    Device *device;
    i64 lengths[MODEL_MAX_LENGTHS];
    bool has_failed;
    Message *error;
} Stream;

typedef struct {
    ModelEntry signature;
    int state_count;
    const ProgramState *states;
    int length_count;
    const ProgramLength *lengths;
    void (*run)(Stream *stream);
} ProgramEntry;

extern const ProgramEntry program_entries[];
extern const int program_entry_count;
extern const u64 program_stamp; /* the last bytes of weights.bin */
extern const DeviceProgram program_for_device;
extern const char program_source[]; /* the build makes it of kernels.cl */

/* Three sizes of a grid, and then the kernel's arguments. */
#define LAUNCH(kernel, ...) stream_launch(stream, kernel, (const i64[]){__VA_ARGS__})
void stream_launch(Stream *stream, int kernel, const i64 *values);
/* Waits for the launches so far, and reads a bool that they have left. */
bool stream_peek(Stream *stream, DeviceSpace space, i64 address);

/* lengths.c */

/* Checks the shapes of the inputs, and of the states unless those are NULL, and sets the lengths.
 */
bool lengths_bind(const ProgramEntry *entry, const ModelTensor *inputs, const ModelTensor *states,
                  i64 *lengths, Message *error);
bool lengths_check(const ProgramLength *length, i64 value, Message *error);
/* Without data. */
ModelTensor lengths_shape(const ModelPort *port, const i64 *lengths);

#endif
