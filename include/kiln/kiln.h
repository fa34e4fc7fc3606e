/* All of Kiln: compile ONNX models for described accelerators, run the programs, and time them.
 * runtime.h gives the conventions. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <kiln/profile.h>
#include <kiln/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

typedef struct kiln_options kiln_options;

/* The shipped descriptions; NULL past the last. */
const char *kiln_target_name(int index);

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

/* The format of the operands of float products, as --precision names it: "bf16", "int8", "fp8",
 * "w4" and so on. The default, "native", keeps the model's types. */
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
/* A directory or a file of sample inputs, and files of ranges. kiln_compile reads and writes them,
 * and NULL stands for none. */
kiln_error *kiln_options_set_calibration(kiln_options *options, const char *samples);
kiln_error *kiln_options_load_ranges(kiln_options *options, const char *path);
kiln_error *kiln_options_save_ranges(kiln_options *options, const char *path);
/* "minmax", "mse", "percentile" or such as "percentile=99.9". */
kiln_error *kiln_options_set_range_method(kiln_options *options, const char *method);
/* Keeps layers wide until the outputs' relative error is at most this; 0 sets no limit. */
kiln_error *kiln_options_set_max_error(kiln_options *options, double max_error);

/* A binding does not replace an earlier one: kiln_compile refuses two that disagree. */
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

/* The model's intermediate values become further outputs, after its own. */
void kiln_options_keep_values(kiln_options *options, int keeps);

/* These two give a program that is for profiling. The first leaves out the nodes that cannot be
 * compiled, and the second quantizes without samples or ranges. */
void kiln_options_skip_unsupported(kiln_options *options, int skips);
void kiln_options_assume_ranges(kiln_options *options, int assumes);

/* The host's, on which no program depends. The default, 0, is one for each processor. */
kiln_error *kiln_options_set_threads(kiln_options *options, int threads);
void kiln_options_set_monitor(kiln_options *options, kiln_monitor *monitor);

/* Later versions may add kinds, which a caller should ignore. */
typedef enum {
    KILN_DIAGNOSTIC_NOTE = 0,     /* as kiln_program_note gives it */
    KILN_DIAGNOSTIC_REFUSAL = 1,  /* a node that cannot be compiled, which the error names too */
    KILN_DIAGNOSTIC_OMISSION = 2, /* a node that has been skipped */
    /* These come with kiln_options_explain. */
    KILN_DIAGNOSTIC_DECISION = 3, /* what a pass did with a node, or why it did not */
    KILN_DIAGNOSTIC_CHOICE = 4,   /* a kernel's tile, or a wafer's placement */
    KILN_DIAGNOSTIC_RUNNER_UP = 5,
    KILN_DIAGNOSTIC_LIMIT = 0x7fffffff
} kiln_diagnostic_kind;

typedef struct {
    kiln_diagnostic_kind kind;
    const char *node;    /* or the kernel; NULL for the whole model */
    const char *subject; /* a refused or skipped node's operator, the pass, or NULL for a note */
    const char *message;
    int64_t cycles; /* simulated, of a choice or a runner-up that was timed; otherwise 0 */
} kiln_diagnostic;

/* Gets each diagnostic just before the compilation returns. It lasts for the call. */
typedef void kiln_listener(void *context, const kiln_diagnostic *diagnostic);
void kiln_options_set_listener(kiln_options *options, kiln_listener *listener, void *context);
void kiln_options_explain(kiln_options *options, int explains);

/* Compiles an ONNX model, or IR text if the name ends in .kir. The file must not change while the
 * program exists. */
kiln_error *kiln_compile(const char *path, const kiln_options *options, kiln_program **program);
/* In place of a model, the product of an input of m x k and one of k x n. */
kiln_error *kiln_compile_gemm(int64_t m, int64_t n, int64_t k, kiln_dtype dtype,
                              const kiln_options *options, kiln_program **program);
/* The same for "all-reduce", "all-gather", "reduce-scatter" or "all-to-all" over the options'
 * chips, perhaps with an algorithm as in "all-reduce:ring". `bytes` are those of the whole tensor.
 */
kiln_error *kiln_compile_collective(const char *name, int64_t bytes, kiln_dtype dtype,
                                    const kiln_options *options, kiln_program **program);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
