/* Runs SIMT assembly on an image of global memory, for the tests of the functional engine. */
#ifndef KILN_TESTS_RUNTIME_LAUNCHING_H
#define KILN_TESTS_RUNTIME_LAUNCHING_H

#include "support/dtype.h"
#include "tests/unit/testing.h"

/* All of global memory, before a run and as it should be after it. */
typedef struct {
    uint8_t *before, *after;
    int64_t size_bytes;
} Image;

/* Both start with the same random bytes. */
Image image_create(int64_t size_bytes);
/* Call it once `before` is ready. */
void image_start_after(Image *image);

/* The texts are formats, and may start with `.set` lines. A final `halt` is added. Each runs on
 * every SIMD level of this processor, and on one thread and several. */

/* Destroys the image. */
void expect_image(Image *image, const char *format, ...) PRINTF_LIKE(2);
/* Global memory is 4096 bytes of zeros. The message must contain `part`, and be the same each time.
 */
void expect_launch_fault(const char *part, const char *format, ...) PRINTF_LIKE(2);

#endif
