/* Kiln: compile ONNX models for described accelerators, run the programs, and time them.
 *
 * A function that can fail returns NULL on success, and otherwise an error that the caller
 * destroys. Each `_create`, and kiln_compile and kiln_program_load, is paired with a `_destroy`,
 * which accepts NULL. Strings and arrays that are passed in are not kept; those that are handed out
 * last as long as the object that they came from. An index that is out of range gives NULL or zero,
 * and a function that can fail does so when a pointer that it needs is NULL.
 *
 * The library never prints or exits, and has no global state. Use an object from one thread at a
 * time; a program that has been loaded may be shared by any number of machines and profiles. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *kiln_version(void);

/* Errors */

typedef struct kiln_error kiln_error;

typedef enum {
    KILN_OK = 0,
    KILN_ERROR_INPUT = 1,       /* a malformed model, description, program, tensor or option */
    KILN_ERROR_UNSUPPORTED = 2, /* valid, but beyond Kiln or beyond the described machine */
    KILN_ERROR_FILE = 3,        /* the operating system refused a read or a write */
    KILN_ERROR_MEMORY = 4,
    KILN_ERROR_EXECUTION = 5, /* a running program faulted or failed a check */
    KILN_ERROR_INTERNAL = 6   /* a bug in Kiln */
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
    KILN_TF32 = 48 /* only a format of products: no input or output has it */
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

/* -1 if the type or the shape is not valid. */
int64_t kiln_tensor_bytes(const kiln_tensor *tensor);

/* Compiling */

typedef struct kiln_options kiln_options;
typedef struct kiln_program kiln_program;

/* `target` is the name of a shipped description, or the path of an XML file. */
kiln_error *kiln_options_create(const char *target, kiln_options **options);
void kiln_options_destroy(kiln_options *options);

/* Overrides one value of the description, as in "scratchpad.size=2MiB". */
kiln_error *kiln_options_set_attribute(kiln_options *options, const char *setting);
/* 0, 1 or 2; the default is 2. */
kiln_error *kiln_options_set_level(kiln_options *options, int level);
kiln_error *kiln_options_disable_pass(kiln_options *options, const char *pass);
/* How kernels share a wafer: "side-by-side", "in-turns", "streamed", or "auto", the default. */
kiln_error *kiln_options_set_arrangement(kiln_options *options, const char *arrangement);
/* Spreads the model over so many chips, by "auto" or a list such as "tensor=8,pipeline". NULL
 * stands for "auto". */
kiln_error *kiln_options_set_chips(kiln_options *options, int chips, const char *parallelism);
/* Fixes all or part of the tiling of a node's kernel, as in "m=256,n=128,depth=2". */
kiln_error *kiln_options_pin_tile(kiln_options *options, const char *node, const char *tile);
kiln_error *kiln_options_set_dump_directory(kiln_options *options, const char *directory);
/* Dumps only after this pass, or "import", and those of other such calls. Without a directory the
 * text goes to the printer, once, as kiln_compile ends; its large constants are then absent. */
kiln_error *kiln_options_dump_after(kiln_options *options, const char *pass);
typedef void kiln_printer(void *context, const char *text);
void kiln_options_set_dump_printer(kiln_options *options, kiln_printer *printer, void *context);
/* Draws the graph for Graphviz as it stands before tiling. */
kiln_error *kiln_options_set_dot_file(kiln_options *options, const char *path);

/* The format of the operands of float products, as --precision names it: "f32", the default,
 * "bf16", "int8", "fp8", "w4" and so on. */
kiln_error *kiln_options_set_precision(kiln_options *options, const char *precision);
/* The same for the nodes of one name, in which * stands for any text. The last such call wins. */
kiln_error *kiln_options_set_node_precision(kiln_options *options, const char *node,
                                            const char *precision);
/* The weights that share a scale in "w8" and "w4": 128 by default, and 0 for all of a sum's. */
kiln_error *kiln_options_set_group_size(kiln_options *options, int64_t size);
/* For the inputs of quantized matmuls: "smooth", the default, "per-token" or "none". */
kiln_error *kiln_options_set_outliers(kiln_options *options, const char *method);
/* "2:4", or "none", the default. */
kiln_error *kiln_options_set_pruning(kiln_options *options, const char *pattern);
/* A directory of sample inputs, and files of ranges. kiln_compile reads and writes them, and NULL
 * stands for none. */
kiln_error *kiln_options_set_calibration(kiln_options *options, const char *samples);
kiln_error *kiln_options_load_ranges(kiln_options *options, const char *path);
kiln_error *kiln_options_save_ranges(kiln_options *options, const char *path);
/* "minmax", "mse", "percentile" or such as "percentile=99.9". */
kiln_error *kiln_options_set_range_method(kiln_options *options, const char *method);
/* Keeps layers wide until the outputs' relative error is at most this; 0 sets no limit. */
kiln_error *kiln_options_set_max_error(kiln_options *options, double max_error);

kiln_error *kiln_options_bind_dim(kiln_options *options, const char *name, int64_t size);
/* Leaves the size to each run, which may take any from `least` to `most`. */
kiln_error *kiln_options_bind_range(kiln_options *options, const char *name, int64_t least,
                                    int64_t most);
/* Makes it the sum of two others, as the length of a mask is that of a cache and the new tokens. */
kiln_error *kiln_options_bind_sum(kiln_options *options, const char *name, const char *first,
                                  const char *second);
kiln_error *kiln_options_bind_shape(kiln_options *options, const char *input, int rank,
                                    const int64_t *dims);
/* The same with a type, for an input whose type the model does not give. */
kiln_error *kiln_options_bind_typed_shape(kiln_options *options, const char *input,
                                          kiln_dtype dtype, int rank, const int64_t *dims);
/* The input becomes a constant and leaves the signature. */
kiln_error *kiln_options_bind_constant(kiln_options *options, const char *input,
                                       const kiln_tensor *value);

/* Keeps an output on the machine, as the value of an input in the next run. Both leave the
 * signature. */
kiln_error *kiln_options_keep_state(kiln_options *options, const char *output, const char *input);
/* Unless this is given zero, so is each `present.X` with its `past_key_values.X`, if an axis of
 * that has a range. */
void kiln_options_find_state(kiln_options *options, int finds);
/* The program can then be profiled but not run, and the model's external data need not exist. */
void kiln_options_omit_weights(kiln_options *options, int omits);

/* Each call adds one value of the main graph. Outputs replace the model's own. Inputs come first in
 * the signature. Either way, the model's own inputs stay only if they are still needed. */
kiln_error *kiln_options_cut_input(kiln_options *options, const char *value);
kiln_error *kiln_options_cut_output(kiln_options *options, const char *value);
/* Adds a file of ONNX functions that define operators: a model, or one FunctionProto. Like the
 * model's, it must not change while a program that was compiled with it exists. */
kiln_error *kiln_options_add_op_library(kiln_options *options, const char *path);

/* Called with the share of a stage that is done. A compiled program's weights are worked out when
 * it is saved or first given to a machine, so `context` must last until then. */
typedef void kiln_progress(void *context, const char *stage, double fraction);
void kiln_options_set_progress(kiln_options *options, kiln_progress *progress, void *context);

/* Compiles an ONNX model, or IR text if the name ends in .kir. The file must not change while the
 * program exists. */
kiln_error *kiln_compile(const char *path, const kiln_options *options, kiln_program **program);

/* Programs */

/* The file is mapped, and must not change while the program exists. */
kiln_error *kiln_program_load(const char *path, kiln_program **program);
/* An existing file is replaced only once the new one is whole. */
kiln_error *kiln_program_save(const kiln_program *program, const char *path);
void kiln_program_destroy(kiln_program *program);

const char *kiln_program_target_name(const kiln_program *program);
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

/* The simulated machine's memories and the host's threads, kept from run to run. */
typedef struct kiln_machine kiln_machine;

/* Fail on a race or a read of unwritten memory, and verify the weights' checksum. */
#define KILN_MACHINE_CHECK 1u
/* Fail on the first NaN or infinity, with a message that names its node or input. */
#define KILN_MACHINE_TRAP_NAN 2u
/* Leave the outputs that have scales as integers. Inputs that have them may always be either. */
#define KILN_MACHINE_RAW 4u

/* `threads` of 0 means one for each processor. The environment variable KILN_SIMD caps the host's
 * SIMD level. The program must outlive the machine. */
kiln_error *kiln_machine_create(kiln_program *program, int threads, unsigned flags,
                                kiln_machine **machine);
void kiln_machine_destroy(kiln_machine *machine);
int kiln_machine_thread_count(const kiln_machine *machine);
const char *kiln_machine_simd_name(const kiln_machine *machine);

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

/* Profiling: every figure is simulated from the program's instructions. */

typedef struct kiln_profile kiln_profile;

typedef enum {
    KILN_CYCLES = 0,
    KILN_MACS = 1, /* useful multiply-adds, without the array's padding */
    KILN_DRAM_BYTES = 2,
    KILN_MATRIX_BUSY_CYCLES = 3, /* with preload, fill and drain */
    KILN_VECTOR_BUSY_CYCLES = 4,
    KILN_DRAM_BUSY_CYCLES = 5,
    KILN_INSTRUCTIONS = 6,
    /* Only SIMT machines have these. There, and on a wafer, a core's unit is busy for the mean over
     * all cores. */
    KILN_LAUNCHES = 7,
    KILN_LAUNCH_CYCLES = 8,
    KILN_BLOCKS = 9,
    KILN_WAVES = 10,
    KILN_ISSUE_BUSY_CYCLES = 11,
    KILN_SHARED_BUSY_CYCLES = 12,
    KILN_BANK_CONFLICT_CYCLES = 13, /* a part of those */
    KILN_L2_BUSY_CYCLES = 14,
    KILN_L2_BYTES = 15, /* between the cores and the L2 */
    /* Only wafers have these. */
    KILN_CORES = 16,
    /* Between successive inputs in the steady state. A kernel's is the time for which one input
     * keeps its cores busy. */
    KILN_INTERVAL_CYCLES = 17,
    KILN_LINK_BYTES = 18, /* each byte once for every link that it crosses */
    KILN_IO_BYTES = 19,   /* to and from the host, without what is loaded beforehand */
    KILN_IO_BUSY_CYCLES = 20,
    /* Only systolic machines have these, for the memory that their cores share. */
    KILN_SRAM_BYTES = 21,
    KILN_SRAM_BUSY_CYCLES = 22,
    /* Every family has the rest. A kernel works from its start to its end, which are 0 if it never
     * runs. It is charged the KILN_CYCLES by which it ends later than those before it, so these add
     * up to the total; the rest of its time overlaps theirs. */
    KILN_START_CYCLE = 23,
    KILN_END_CYCLE = 24,
    KILN_OVERLAP_CYCLES = 25,
    KILN_ACTIVE_CYCLES = 26, /* the greatest of its cycles and its busy cycles */
    KILN_OPERATIONS = 27     /* two for each multiply-add, and the lanes' others */
} kiln_counter;

/* In place of a kernel's index. */
#define KILN_WHOLE_ENTRY (-1)
#define KILN_OUTSIDE_KERNELS (-2) /* the code that lies in none */

/* The program must outlive the profile. */
kiln_error *kiln_profile_create(const kiln_program *program, const char *entry,
                                kiln_profile **profile);

typedef struct {
    const char *name;
    int64_t value;
} kiln_length;

/* The same at these run-time lengths. One that is not given is as great as it can be. */
kiln_error *kiln_profile_create_at(const kiln_program *program, const char *entry,
                                   const kiln_length *lengths, int count, kiln_profile **profile);
/* The same for the machine's last run, whose lengths, branches and turns of loops it follows. */
kiln_error *kiln_profile_last_run(const kiln_machine *machine, kiln_profile **profile);
void kiln_profile_destroy(kiln_profile *profile);

int64_t kiln_profile_counter(const kiln_profile *profile, int kernel, kiln_counter counter);
int64_t kiln_profile_macs_of_type(const kiln_profile *profile, int kernel, kiln_dtype dtype);
/* The same by the name of a type, or of a format that is none: "f8", "mxfp8", "mxfp4", "nvfp4". */
int64_t kiln_profile_macs_of_format(const kiln_profile *profile, int kernel, const char *format);
double kiln_profile_seconds(const kiln_profile *profile);
/* Useful multiply-adds over the dense peak for their format. */
double kiln_profile_mfu(const kiln_profile *profile);
/* That of the cycles. It is below the target's where the power cap has lowered it. */
double kiln_profile_clock_hz(const kiln_profile *profile);
double kiln_profile_joules(const kiln_profile *profile, int kernel);
/* What those went to, the most at index 0: "macs", "operations", "instructions", "registers",
 * "accumulator", "scratchpad", "sram", "cache", "links", "dram", "io" or "static". Puts how many in
 * `joules` unless that is NULL. */
const char *kiln_profile_energy_part(const kiln_profile *profile, int kernel, int index,
                                     double *joules);
/* What the cycles went to, the most at index 0: "matrix", "vector", "issue", "dram", "sram", "dma",
 * "shared", "l2", "links", "io", "latency", "launch", "sync" or "imbalance", which never comes
 * first beside another. Puts how many in `cycles` unless that is NULL. */
const char *kiln_profile_bound(const kiln_profile *profile, int kernel, int index, int64_t *cycles);
const char *kiln_profile_assumption(const kiln_profile *profile, int index);

int kiln_profile_kernel_count(const kiln_profile *profile);
const char *kiln_profile_kernel_name(const kiln_profile *profile, int kernel);
/* The model's nodes that a kernel computes. */
const char *kiln_profile_kernel_node(const kiln_profile *profile, int kernel, int index);

/* These are for SIMT machines. Like the counters, they also take KILN_WHOLE_ENTRY. */

typedef struct {
    int64_t grid[3];
    int64_t threads, registers, shared_bytes; /* of a block, of a thread, of a block */
    int64_t blocks_per_core;
    double occupancy;            /* the share of a core's warps that those blocks fill */
    const char *occupancy_limit; /* "blocks", "warps", "registers" or "shared" */
} kiln_launch;

/* Describes the longest launch, or returns zero if there is none. */
int kiln_profile_launch(const kiln_profile *profile, int kernel, kiln_launch *launch);
/* The share of KILN_L2_BYTES that lanes asked for; NaN if there are none. */
double kiln_profile_coalescing(const kiln_profile *profile, int kernel);
/* The share of the bytes read from the L2 that did not come from DRAM; NaN if none were read. */
double kiln_profile_l2_hit_rate(const kiln_profile *profile, int kernel);

/* These are for wafers. A place is a column and a row of the logical mesh. */

typedef struct {
    int64_t x, y, width, height;            /* the least rectangle around the cores */
    int64_t fullest_core[2], fullest_bytes; /* its code included */
    /* The link that one input holds for longest, if any. An end outside the mesh is the host.
     * Both ends are the same core where it joins an all-to-all exchange. */
    int64_t link_from[2], link_to[2], link_cycles;
    double lane_use;   /* the share of KILN_INTERVAL_CYCLES for which those cores' lanes work */
    double matrix_use; /* the same for their matrix units */
} kiln_placement;

/* Takes KILN_WHOLE_ENTRY too. Returns zero if there are no cores to describe. */
int kiln_profile_placement(const kiln_profile *profile, int kernel, kiln_placement *placement);
/* The name of a tier, in the order of the description; NULL past the last. Puts the bytes that it
 * delivers in `bytes` unless that is NULL. */
const char *kiln_profile_tier(const kiln_profile *profile, int kernel, int index, int64_t *bytes);
/* Inputs a second in the steady state. On other machines, one input runs at a time. */
double kiln_profile_throughput(const kiln_profile *profile);

#ifdef __cplusplus
}
#endif

#endif
