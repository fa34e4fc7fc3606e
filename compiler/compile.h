/* The pipeline: from a model, through the passes, to a program. */
#ifndef KILN_COMPILER_COMPILE_H
#define KILN_COMPILER_COMPILE_H

#include "compiler/calibration.h"
#include "compiler/collective.h"
#include "compiler/dump.h"
#include "compiler/gemm.h"
#include "compiler/onnx/import.h"
#include "passes/pass.h"
#include "targets/program.h"

enum { COMPILE_DEFAULT_LEVEL = 2, COMPILE_MAX_LEVEL = 2 };

typedef struct {
    const Target *target;
    OnnxBindings bindings;
    /* One of these that is not NULL is compiled in place of a file, and `path` only names it. */
    const Gemm *gemm;
    const Collective *collective;
    /* If not NULL, what compile_read gave for the file and the bindings. It is copied in place of
     * reading the file, and must outlive the program. */
    const IrGraph *imported;
    int level;
    const char *const *disabled; /* optional passes, or "tile-search" */
    int disabled_count;
    ArrangeMode arrangement;
    Parallelism parallelism;
    PrecisionRequest precision;
    CalibrationOptions calibration;
    Calibration *learnt; /* keeps what calibration finds for further compilations, if not NULL */
    const TilePin *pins;
    int pin_count;
    bool uses_one_core;            /* the graph is cut and tiled as if the machine had no others */
    bool keeps_products_whole;     /* as if the pass terms were disabled */
    const SharedConstants *shared; /* as in a PassContext */
    bool *has_terms;               /* is set if that pass changes a product, if not NULL */
    Explanation *explanation;      /* is filled in, if not NULL */
    DumpOptions dump;
    int threads;            /* of the host; 0 for one on each processor */
    const Monitor *monitor; /* or NULL */
} CompileOptions;

static inline bool compile_reads_file(const CompileOptions *options)
{
    return !options->gemm && !options->collective && !options->imported;
}

/* By ArrangeMode and by Outliers, and then NULL. */
extern const char *const compile_arrangements[], *const compile_outliers[];

bool compile_find_arrangement(const char *name, ArrangeMode *mode, Error *error);
/* The error lists those that `target` can run; it may be NULL. */
bool compile_find_precision(const char *name, const Target *target, Precision *precision,
                            Error *error);
bool compile_find_outliers(const char *name, Outliers *outliers, Error *error);
bool compile_find_sparsity(const char *name, bool *prunes, Error *error);

/* Turns off every option that lowers the model's precision, and says whether any was on. */
bool compile_keep_precision(CompileOptions *options);

/* Appends what can be disabled, with a separator between. */
void compile_list_optional(Text *text, const char *separator);
/* Whether the level includes it, and it is not disabled. */
bool compile_runs_pass(const CompileOptions *options, const Pass *pass);
/* Fails unless `name` is a pass that runs with these options, or DUMP_IMPORT. */
bool compile_check_stage(const CompileOptions *options, const char *name, Error *error);

/* What the options ask of the passes. Fails on an unknown level or name. */
bool compile_pass_context(const CompileOptions *options, PassContext *context, Error *error);

/* Runs one pass, after calibrating if it needs that. `options->learnt` is not NULL. */
bool compile_run_pass(const Pass *pass, IrModule *module, const CompileOptions *options,
                      PassContext *context, Error *error);
/* Leaves the graph that calibration would measure, which may depend on the target. */
bool compile_until_ranges(IrModule *module, const CompileOptions *options, Error *error);
/* Leaves a graph that the interpreter can run to see what its precision does to the results. */
bool compile_imitate_precision(IrModule *module, const CompileOptions *options, Error *error);

/* Reads IR text if the name ends in .kir, and otherwise imports an ONNX model. */
bool compile_read(IrModule *module, const char *path, const OnnxBindings *bindings, Error *error);
/* False if the model or one of its libraries is a pipe. */
bool compile_can_read_again(const char *path, OnnxNames libraries);

/* The program's constants are produced when it is saved or made ready to run. Until it is destroyed
 * it keeps the model's file mapped. */
Program *compile_file(const char *path, const CompileOptions *options, Error *error);

/* The same from IR at any stage, which it takes over even when it fails. */
Program *compile_module(IrModule module, const CompileOptions *options, Error *error);

#endif
