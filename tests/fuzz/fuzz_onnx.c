/* An ONNX model is summarised and imported. What imports must verify. */
#include "ir/text.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file("model.onnx", data, size);
    Arena arena = {0};
    OnnxOmissions omissions = {&arena};
    OnnxBindings bindings = {.omissions = size % 8 == 0 ? &omissions : NULL};
    OnnxSummary summary;
    Error error = {0};
    if (size % 4 == 1)
        onnx_summarize(path, &bindings, &arena, &summary, &error);
    fuzz_accept(&error);
    IrModule module = {onnx_import(path, &bindings, &error)};
    if (module.graph) {
        fuzz_require(ir_verify_module(&module, &error), "a valid graph", &error);
        if (size % 5 == 0) /* compiling is far slower */
            fuzz_compile(module, fuzz_target(size), COMPILE_DEFAULT_LEVEL);
        else
            ir_graph_destroy(module.graph);
    }
    fuzz_accept(&error);
    arena_free(&arena);
    return 0;
}
