#include "tests/unit/runtime/launching.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/machine.h"
#include "targets/assembly.h"

static const MachineOptions variants[] = {{1}, {3}, {2, "avx2"}, {1, "scalar"}};

Image image_create(int64_t size_bytes)
{
    Image image = {malloc((size_t)size_bytes), malloc((size_t)size_bytes), size_bytes};
    ck_assert(image.before && image.after);
    uint64_t seed = (uint64_t)size_bytes;
    for (int64_t i = 0; i < size_bytes; i++)
        image.before[i] = (uint8_t)random_next(&seed);
    image_start_after(&image);
    return image;
}

void image_start_after(Image *image)
{
    memcpy(image->after, image->before, (size_t)image->size_bytes);
}

static Program *assemble(int64_t size_bytes, const char *format, va_list arguments)
{
    Text text = {0};
    text_add(&text, ".target \"simt\"\n");
    text_format_va(&text, format, arguments);
    text_format(&text, "\nhalt\n.input \"x\" u8[%" PRId64 "] at 0\n", size_bytes);
    text_format(&text, ".output \"y\" u8[%" PRId64 "] at 0\n", size_bytes);
    Error error = {0};
    Program *program = assembly_parse("test.kasm", text_string(&text), NULL, &error);
    ASSERT_OK(program, &error);
    text_free(&text);
    return program;
}

static bool run(const Program *program, const MachineOptions *options, const Image *image,
                Error *error)
{
    Machine *machine = machine_create(program, options, error);
    ASSERT_OK(machine, error);
    Tensor input = {DTYPE_U8, SHAPE(image->size_bytes), image->before}, output;
    bool succeeded = machine_run(machine, program->entries.items, &input, &output, error);
    const uint8_t *found = output.data;
    for (int64_t i = 0; succeeded && i < image->size_bytes; i++)
        if (found[i] != image->after[i])
            ck_abort_msg("byte %" PRId64 " is 0x%02x, expected 0x%02x, on %s with %d threads", i,
                         found[i], image->after[i], machine_simd_name(machine), options->threads);
    machine_destroy(machine);
    return succeeded;
}

void expect_image(Image *image, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Program *program = assemble(image->size_bytes, format, arguments);
    va_end(arguments);
    for (int i = 0; i < COUNT_OF(variants); i++) {
        Error error = {0};
        ASSERT_OK(run(program, &variants[i], image, &error), &error);
    }
    program_destroy(program);
    free(image->before);
    free(image->after);
}

void expect_launch_fault(const char *part, const char *format, ...)
{
    uint8_t zeros[4096] = {0};
    va_list arguments;
    va_start(arguments, format);
    Program *program = assemble(sizeof zeros, format, arguments);
    va_end(arguments);
    Error errors[COUNT_OF(variants)] = {{0}};
    for (int i = 0; i < COUNT_OF(variants); i++) {
        ck_assert(!run(program, &variants[i], &(Image){zeros, zeros, sizeof zeros}, &errors[i]));
        ck_assert_int_eq(errors[i].code, ERROR_EXECUTION);
        ASSERT_CONTAINS(error_message(&errors[i]), part);
        ck_assert_str_eq(error_message(&errors[i]), error_message(&errors[0]));
    }
    for (int i = 0; i < COUNT_OF(variants); i++)
        error_clear(&errors[i]);
    program_destroy(program);
}
