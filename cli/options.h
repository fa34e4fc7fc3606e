/* The command line's options, declared once for the parser and for the help. */
#ifndef KILN_CLI_OPTIONS_H
#define KILN_CLI_OPTIONS_H

#include "support/arena.h"
#include "support/error.h"
#include "support/text.h"

// clang-format off
#define OPTIONS(X) /* id, name, letter, value, help */ \
    X(TARGET,        "target",        't', "TARGET",       "A shipped description's name, or an XML file.") \
    X(SET,           "set",           0,   "NAME=VALUE",   "Override one value of the description, as in scratchpad.size=2MiB.") \
    X(DIM,           "dim",           0,   "NAME=N",       "Bind a symbolic dimension; 0..2047 leaves it to each run, and A+B is a sum.") \
    X(SHAPE,         "shape",         0,   "INPUT=SHAPE",  "Bind an input's shape, as in image=1x3x224x224.") \
    X(CONST,         "const",         0,   "INPUT=FILE",   "Make an input a constant; it leaves the signature.") \
    X(STATE,         "state",         0,   "OUT=IN",       "Keep an output on the device as the next run's input; none finds no cache.") \
    X(NO_WEIGHTS,    "no-weights",    0,   NULL,           "Compile only to profile, without the model's external data.") \
    X(INPUTS,        "inputs",        0,   "NAME,...",     "Start from these values of the graph; write a comma in a name as \\,") \
    X(OUTPUTS,       "outputs",       0,   "NAME,...",     "End at these values of the graph, in place of the model's outputs.") \
    X(OP_LIBRARY,    "op-library",    0,   "FILE",         "Define operators by the ONNX functions in this file.") \
    X(LEVEL,         "level",         'O', "N",            "Optimise at level 0, 1 or 2 (default 2).") \
    X(DISABLE,       "disable",       0,   "PASS",         "Skip a pass, such as fuse, tile-search, keep-on-chip or overlap.") \
    X(PRECISION,     "precision",     0,   "[NODE=]FORMAT", "Lower products, or those of one node, to bf16, int8, fp8, w4 or another format.") \
    X(CALIBRATE,     "calibrate",     0,   "DIR",          "Find the ranges of activations from the sample inputs there, or in one file.") \
    X(RANGE_METHOD,  "range-method",  0,   "METHOD",       "Choose ranges by minmax, percentile[=P] or mse (default: mse for int8).") \
    X(SAVE_RANGES,   "save-ranges",   0,   "FILE",         "Write those ranges as JSON.") \
    X(RANGES,        "ranges",        0,   "FILE",         "Read the ranges from such a file.") \
    X(OUTLIERS,      "outliers",      0,   "HOW",          "Treat outliers in a matmul's input: smooth (default), per-token or none.") \
    X(GROUP_SIZE,    "group-size",    0,   "N",            "The weights that share a scale in w8 and w4 (default 128; 0 for a channel).") \
    X(MAX_ERROR,     "max-error",     0,   "E",            "Keep layers wide until the outputs' relative error is at most E, as 0.01 or 1%.") \
    X(PRUNE,         "prune",         0,   "2:4",          "Zero the two smallest of every four weights.") \
    X(TILE,          "tile",          0,   "NODE=TILE",    "Pin a node's tile, as in conv1=m=256,n=64,depth=2.") \
    X(EXPLAIN,       "explain",       0,   NULL,           "Say what each kernel fuses and why not more, and which tiles were timed.") \
    X(ARRANGE,       "arrange",       0,   "HOW",          "Put a wafer's kernels side-by-side, in-turns or streamed (default auto).") \
    X(DUMP_IR,       "dump-ir",       0,   "DIR",          "Write the IR after each pass as numbered .kir files, with an index.") \
    X(DUMP_AFTER,    "dump-after",    0,   "PASS",         "Dump only after these passes; without --dump-ir, to standard error.") \
    X(DOT,           "dot",           0,   "FILE",         "Draw the graph for Graphviz, with each fused group as a cluster.") \
    X(OUTPUT_FILE,   "output",        'o', "FILE",         "Write the result to this file.") \
    X(INPUT,         "input",         'i', "[NAME=]FILE",  "Inputs as .npy, .npz or .pb files; unnamed ones go in the model's order.") \
    X(ENTRY,         "entry",         0,   "NAME",         "Take this entry of the program, such as decode, and not the first.") \
    X(LENGTH,        "length",        0,   "NAME=N",       "The value of a run-time length that no input gives (default: the most).") \
    X(STATE_IN,      "state-in",      0,   "FILE",         "Start from the state in this .npz file, and not from an empty one.") \
    X(STATE_OUT,     "state-out",     0,   "FILE",         "Write the state that the run leaves as an .npz file.") \
    X(RANDOM_INPUTS, "random-inputs", 0,   NULL,           "Make up the inputs that are not given.") \
    X(SEED,          "seed",          0,   "N",            "The seed of made-up inputs (default 0).") \
    X(OUTPUT_DIR,    "output",        'o', "DIR",          "Write output_0.npy, output_1.npy, ... into this directory.") \
    X(OUTPUT_FORMAT, "output-format", 0,   "npy|pb",       "The format of those files (default npy).") \
    X(THREADS,       "threads",       0,   "N",            "Host threads (default: one for each processor).") \
    X(DEVICE,        "device",        0,   "DEVICE",       "Take the `opencl` device, or `opencl:N` of several, and not the `host`.") \
    X(REPEAT,        "repeat",        0,   "N",            "Do all the work N times over.") \
    X(MAX_STEPS,     "max-steps",     0,   "N",            "Fail if a run, or its simulation, has not ended within so many steps.") \
    X(CHECK,         "check",         0,   NULL,           "Fail on a race, a read of unwritten memory or damaged weights.") \
    X(TRAP_NAN,      "trap-nan",      0,   NULL,           "Fail on the first NaN or infinity, and name its node.") \
    X(RAW,           "raw",           0,   NULL,           "Leave outputs that have scales as the integers that the machine wrote.") \
    X(TRACE_VALUES,  "trace-values",  0,   "DIR",          "Write the model's intermediate values into this directory, under their names.") \
    X(KEEP_VALUES,   "keep-values",   0,   NULL,           "Make the intermediate values further outputs, for `run --trace-values`.") \
    X(LAYERS,        "layers",        0,   NULL,           "Show each layer's SQNR, cosine and saturation, and name the first that diverges.") \
    X(ALL,           "all",           0,   NULL,           "List every kernel, node or point in order, and not only the chief ones.") \
    X(CSV,           "csv",           0,   NULL,           "Print the table as CSV.") \
    X(NODES,         "nodes",         0,   NULL,           "List the model's nodes in place of the kernels, and what became of each.") \
    X(TRACE,         "trace",         0,   "FILE",         "Write a timeline for Perfetto, with a track for each unit.") \
    X(HTML,          "html",          0,   "FILE",         "Write a page with charts, which needs no other file.") \
    X(COMPARE,       "compare",       0,   NULL,           "Set two programs side by side, node by node.") \
    X(SHARD,         "shard",         0,   "I/N",          "Do only the Ith of N shares of the points, counting from 0.") \
    X(MERGE,         "merge",         0,   "FILE",         "Take finished points from this table, such as a shard's.") \
    X(MAX_POINTS,    "max-points",    0,   "N",            "Allow so many points (default 10,000).") \
    X(RESTART,       "restart",       0,   NULL,           "Discard the points of an earlier sweep into the same file.") \
    X(DRY_RUN,       "dry-run",       0,   NULL,           "Check the sweep and count its points, but do none.") \
    X(SKIP,          "skip-unsupported", 0, NULL,          "Leave out the nodes that cannot be compiled, and list them.") \
    X(GEMM,          "gemm",          0,   "MxNxK",        "In place of a model, an MxK input times a KxN one, in the type of --precision.") \
    X(COLLECTIVE,    "collective",    0,   "NAME[:HOW]",   "In place of a model, an all-reduce, all-gather, reduce-scatter or all-to-all.") \
    X(BYTES,         "bytes",         0,   "N",            "The size of the collective's whole tensor, as in 4096 or 16MiB.") \
    X(CHIPS,         "chips",         0,   "N",            "Spread the model, or the collective, over so many chips.") \
    X(PARALLEL,      "parallel",      0,   "HOW",          "By data, tensor or pipeline, a list such as tensor=8,data, or auto (the default).") \
    X(PASSES,        "passes",        0,   "A,B",          "The passes to run, in order. A..B is a stretch of the pipeline, and .. the rest.") \
    X(CUDA,          "cuda",          0,   "DIR",          "Write CUDA C, the weights, a driver and a CMake file into this directory.") \
    X(OPENCL,        "opencl",        0,   "DIR",          "The same with OpenCL C.") \
    X(VECTORS,       "vectors",       0,   "DIR",          "Write images for $readmemh, and what each instruction of one run writes.") \
    X(WRITES,        "writes",        0,   "WHICH",        "Record `all` writes (the default), only those to `memory`, or `none`.") \
    X(KERNEL,        "kernel",        0,   "NAME",         "Record only the instructions of this kernel; it may be given again.") \
    X(MAX_SIZE,      "max-size",      0,   "SIZE",         "Allow vectors of so many bytes (default 1GiB).") \
    X(DETECT,        "detect",        0,   NULL,           "Describe the OpenCL device that is found.") \
    X(SCHEMA,        "schema",        0,   NULL,           "Print the XML Schema of descriptions, for editors.") \
    X(JSON,          "json",          0,   NULL,           "Print one JSON object on standard output.") \
    X(HELP,          "help",          'h', NULL,           "Show this help.")
// clang-format on

#define AS_ENUM(id, ...) OPTION_##id,
typedef enum { OPTIONS(AS_ENUM) OPTION_COUNT } Option;
#undef AS_ENUM

typedef struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a switch */
    const char *help;
} OptionInfo;

extern const OptionInfo option_info[OPTION_COUNT];

__extension__ typedef unsigned __int128 OptionSet;
#define WITH(id) ((OptionSet)1 << OPTION_##id)
#define WITH_TARGET (WITH(TARGET) | WITH(SET))
#define WITH_BINDINGS                                                                          \
    (WITH(DIM) | WITH(SHAPE) | WITH(CONST) | WITH(INPUTS) | WITH(OUTPUTS) | WITH(OP_LIBRARY) | \
     WITH(STATE) | WITH(NO_WEIGHTS))
#define WITH_LOWERING                                                                            \
    (WITH(PRECISION) | WITH(CALIBRATE) | WITH(RANGE_METHOD) | WITH(SAVE_RANGES) | WITH(RANGES) | \
     WITH(OUTLIERS) | WITH(GROUP_SIZE) | WITH(MAX_ERROR) | WITH(PRUNE))
#define WITH_PASS_OPTIONS (WITH(LEVEL) | WITH(DISABLE) | WITH_LOWERING | WITH(ARRANGE) | WITH(TILE))
#define WITH_COLLECTIVE (WITH(COLLECTIVE) | WITH(BYTES))
#define WITH_DUMPS (WITH(DUMP_IR) | WITH(DUMP_AFTER) | WITH(DOT))
#define WITH_COMPILING \
    (WITH_TARGET | WITH_BINDINGS | WITH_PASS_OPTIONS | WITH_DUMPS | WITH(CHIPS) | WITH(PARALLEL))

typedef ARRAY(const char *) Words;

/* The index of the first that equals `word`, which may be NULL; or -1. */
int words_find(const Words *words, const char *word);
/* A copy without the blanks around it. NULL when memory runs out. */
const char *word_trim(Arena *arena, const char *start, size_t length);

typedef struct {
    Words operands;
    Words values[OPTION_COUNT]; /* one for each time that the option was given */
} Arguments;

/* Takes `--name value`, `--name=value`, `-x value` and `-xvalue`; `--` ends the options. Once there
 * is an operand, the words that follow `-i FILE` are further inputs. */
bool options_parse(Arguments *arguments, OptionSet allowed, int count, char **words, Arena *arena,
                   Error *error);
const char *option_name(Option option);

/* The value given last, or NULL. An option that takes none has the empty string. */
const char *option_value(const Arguments *arguments, Option option);

/* Whether all of `length` characters are a decimal number that is not negative. If not,
 * `*count` stays as it is. */
bool parse_count(const char *string, size_t length, int64_t *count);
/* Bytes, as in 4096 or 16MiB; 0 if it is no size. */
int64_t parse_size(const char *word);

#endif
