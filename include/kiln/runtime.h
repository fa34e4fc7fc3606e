/* Loading and running Kiln's programs. The library kiln-runtime has all of this and of profile.h.
 *
 * A function that can fail returns NULL on success, and otherwise an error that the caller
 * destroys. Whatever makes an object is paired with a `_destroy`, which accepts NULL. Strings and
 * arrays that are passed in are not kept; those that are handed out last as long as the object that
 * they came from. An index that is out of range gives NULL or zero, and a function that can fail
 * does so when a pointer that it needs is NULL.
 *
 * The library never prints or exits, and has no global state. Any number of threads may share a
 * program or a monitor, and read the same options or profile. A machine has one caller at a time.
 */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

const char *kiln_version(void);

/* Errors */

typedef struct kiln_error kiln_error;

/* Later versions may add to every enum. No struct that a caller allocates will grow. */
typedef enum {
    KILN_OK = 0,
    KILN_ERROR_INPUT = 1,       /* a malformed model, description, program, tensor or option */
    KILN_ERROR_UNSUPPORTED = 2, /* valid, but beyond Kiln or beyond the described machine */
    KILN_ERROR_FILE = 3,        /* the operating system refused a read or a write */
    KILN_ERROR_MEMORY = 4,
    KILN_ERROR_EXECUTION = 5, /* a running program faulted or failed a check */
    KILN_ERROR_INTERNAL = 6,  /* a bug in Kiln */
    KILN_ERROR_CANCELLED = 7,
    KILN_STATUS_LIMIT = 0x7fffffff
} kiln_status;

kiln_status kiln_error_status(const kiln_error *error);
const char *kiln_error_message(const kiln_error *error);
void kiln_error_destroy(kiln_error *error);

/* Tensors */

/* The numbers are those of ONNX. */
typedef enum {
    KILN_F32 = 1,
    KILN_U8 = 2,
    KILN_I8 = 3,
    KILN_U16 = 4,
    KILN_I16 = 5,
    KILN_I32 = 6,
    KILN_I64 = 7,
    KILN_BOOL = 9,
    KILN_F16 = 10,
    KILN_F64 = 11,
    KILN_U32 = 12,
    KILN_U64 = 13,
    KILN_BF16 = 16,
    KILN_F8E4M3FN = 17,
    KILN_F8E4M3FNUZ = 18,
    KILN_F8E5M2 = 19,
    KILN_F8E5M2FNUZ = 20,
    KILN_U4 = 21,
    KILN_I4 = 22,
    KILN_F4E2M1 = 23,
    KILN_F8E8M0 = 24,
    KILN_U2 = 25,
    KILN_I2 = 26,
    KILN_TF32 = 48, /* Kiln's own, and only for the operands of kiln_compile_gemm */
    KILN_DTYPE_LIMIT = 0x7fffffff
} kiln_dtype;

#define KILN_MAX_RANK 16

/* Dense, row-major and little-endian. A bool is one byte, 0 or 1. An element of 4 or 2 bits lies
 * in the low bits of a byte of its own. */
typedef struct {
    kiln_dtype dtype;
    int rank;
    int64_t dims[KILN_MAX_RANK];
    const void *data;
} kiln_tensor;

/* As the command writes it, such as "f32". */
const char *kiln_dtype_name(kiln_dtype dtype);
/* -1 if the type or the shape is not valid. */
int64_t kiln_tensor_bytes(const kiln_tensor *tensor);

/* Progress and cancellation */

typedef struct kiln_monitor kiln_monitor;

/* Gets the share of a stage that is done, on the thread that called for the work. */
typedef void kiln_progress(void *context, const char *stage, double fraction);

/* `progress` may be NULL. A monitor must outlive the options and machines that are given it. */
kiln_error *kiln_monitor_create(kiln_progress *progress, void *context, kiln_monitor **monitor);
void kiln_monitor_destroy(kiln_monitor *monitor);
/* Makes the work under it fail with KILN_ERROR_CANCELLED, and later work too until it is reset. Any
 * thread may call this, and so may `progress` or a signal handler. */
void kiln_monitor_cancel(kiln_monitor *monitor);
/* Only once that work has returned. */
void kiln_monitor_reset(kiln_monitor *monitor);

/* Programs */

typedef struct kiln_program kiln_program;

/* The file is mapped, and must not change while the program exists. */
kiln_error *kiln_program_load(const char *path, kiln_program **program);
/* An existing file is replaced only once the new one is whole. `monitor` may be NULL. */
kiln_error *kiln_program_save(const kiln_program *program, const char *path, kiln_monitor *monitor);
void kiln_program_destroy(kiln_program *program);

const char *kiln_program_target_name(const kiln_program *program);
int kiln_program_chip_count(const kiln_program *program);
/* What the compiler wants its user to know, such as a product that runs on the vector unit. */
const char *kiln_program_note(const kiln_program *program, int index);
const char *kiln_program_entry_name(const kiln_program *program, int index);

/* An `entry` of NULL means the first. These two give the name of an input or an output, and put its
 * type and greatest shape in `tensor` unless that is NULL. */
const char *kiln_program_input(const kiln_program *program, const char *entry, int index,
                               kiln_tensor *tensor);
const char *kiln_program_output(const kiln_program *program, const char *entry, int index,
                                kiln_tensor *tensor);
int kiln_program_input_count(const kiln_program *program, const char *entry);
int kiln_program_output_count(const kiln_program *program, const char *entry);

typedef struct {
    int64_t least, most;
} kiln_range;

/* The name of a size that is left to each run. Puts its range in `range` unless that is NULL. */
const char *kiln_program_length(const kiln_program *program, const char *entry, int index,
                                kiln_range *range);
/* As kiln_program_input, for the tensors that all entries keep on the machine. */
const char *kiln_program_state(const kiln_program *program, int index, kiln_tensor *tensor);
int kiln_program_state_count(const kiln_program *program);

/* A machine without floats holds a float input or output as integers q of this type, each of which
 * stands for (q - zero_point) * scale. */
typedef struct {
    kiln_dtype dtype;
    float scale;
    int32_t zero_point;
} kiln_scale;

/* These return zero for an input or an output that is held as it is. */
int kiln_program_input_scale(const kiln_program *program, const char *entry, int index,
                             kiln_scale *scale);
int kiln_program_output_scale(const kiln_program *program, const char *entry, int index,
                              kiln_scale *scale);

/* Running */

/* For machines and profiles, which take NULL for the defaults. */
typedef struct kiln_run_options kiln_run_options;

kiln_error *kiln_run_options_create(kiln_run_options **options);
void kiln_run_options_destroy(kiln_run_options *options);

/* The default, 0, is one for each processor. */
kiln_error *kiln_run_options_set_threads(kiln_run_options *options, int threads);
/* Caps the host's SIMD level at "scalar", "avx2", "avx512" or "neon". The default, NULL, leaves
 * that to the environment variable KILN_SIMD. */
kiln_error *kiln_run_options_set_simd(kiln_run_options *options, const char *level);
/* "host", the default, or for a SIMT program "opencl" or "opencl:N". */
kiln_error *kiln_run_options_set_device(kiln_run_options *options, const char *device);
/* Fails on a race or a read of unwritten memory, and verifies the weights' checksum. */
void kiln_run_options_check(kiln_run_options *options, int checks);
/* Fails on the first NaN or infinity, with a message that names its node or input. */
void kiln_run_options_trap_nan(kiln_run_options *options, int traps);
/* Leaves the outputs that have scales as integers. Inputs that have them may always be either. */
void kiln_run_options_keep_raw(kiln_run_options *options, int keeps);
/* Bounds each run or profile of a program that is not trusted. The default, 0, sets no limit. */
kiln_error *kiln_run_options_set_max_steps(kiln_run_options *options, int64_t steps);
/* Profiles at this value of a run-time length, and not at its greatest. A run takes its lengths
 * from its inputs. */
kiln_error *kiln_run_options_set_length(kiln_run_options *options, const char *name, int64_t value);
void kiln_run_options_set_monitor(kiln_run_options *options, kiln_monitor *monitor);

/* The simulated machine's memories and the host's threads, kept from run to run. */
typedef struct kiln_machine kiln_machine;

/* The program must outlive the machine. A compiled program's first machine works out its weights.
 */
kiln_error *kiln_machine_create(const kiln_program *program, const kiln_run_options *options,
                                kiln_machine **machine);
void kiln_machine_destroy(kiln_machine *machine);
int kiln_machine_thread_count(const kiln_machine *machine);
const char *kiln_machine_simd_name(const kiln_machine *machine);
/* "host", or what an OpenCL device calls itself. */
const char *kiln_machine_device_name(const kiln_machine *machine);

/* Takes the entry's inputs in order, and fills in its outputs. Their data belongs to the machine,
 * and lasts until its next run. */
kiln_error *kiln_machine_run(kiln_machine *machine, const char *entry, const kiln_tensor *inputs,
                             int input_count, kiln_tensor *outputs, int output_count);

/* A new machine's state is empty, or zeros where its shape is fixed. This makes it so again. */
void kiln_machine_reset_state(kiln_machine *machine);
/* The data belongs to the machine, and lasts until this is next called. */
kiln_error *kiln_machine_get_state(kiln_machine *machine, int index, kiln_tensor *tensor);
/* Takes all of them in order, and after a failure changes none. */
kiln_error *kiln_machine_set_state(kiln_machine *machine, const kiln_tensor *tensors, int count);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
