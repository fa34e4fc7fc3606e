/* What the tests of the public API share. */
#ifndef KILN_TESTS_API_CALLS_H
#define KILN_TESTS_API_CALLS_H

#include <kiln/kiln.h>

#include "tests/unit/testing.h"

#define DEMO_MODEL KILN_SOURCE_DIR "/examples/fashion-mnist/model.onnx"
#define DEMO_IMAGES KILN_SOURCE_DIR "/examples/fashion-mnist/images.npy"

void assert_succeeds(kiln_error *error);
/* The call must have failed with that status, and a message that contains `part`. */
void assert_refused(kiln_error *error, kiln_status status, const char *part);

kiln_options *systolic_options(void);
kiln_run_options *run_options(void);
/* These two destroy the options. */
kiln_program *compile_path(const char *path, kiln_options *options);
/* y = x * [[1,2],[3,4],[5,6]] + 0.5, for x of f32[2,3]. */
kiln_program *compile_affine(kiln_options *options);
/* Has one option turned on. */
kiln_machine *machine_with(const kiln_program *program, void (*turn)(kiln_run_options *, int));
/* Runs that program, and compares its result with one worked out by hand. */
void assert_is_affine(kiln_program *program);

#endif
