/* A description that loads is printed, must load again, and has a product compiled for it. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Target target, again;
    Error error = {0};
    if (target_load(&target, fuzz_file("chip.xml", data, size), NULL, 0, &error)) {
        Text text = {0};
        target_print_xml(&text, &target);
        const char *path = fuzz_file("chip.xml", (const uint8_t *)text_string(&text), text.length);
        fuzz_require(target_load(&again, path, NULL, 0, &error), "a print that loads", &error);
        text_free(&text);
        Gemm gemm = {5, 6, 7, target_has_floats(&target) ? DTYPE_F32 : DTYPE_I8};
        IrModule module = {gemm_graph(&gemm, &error)};
        if (module.graph)
            fuzz_compile(module, &target, COMPILE_DEFAULT_LEVEL);
    }
    fuzz_accept(&error);
    return 0;
}
