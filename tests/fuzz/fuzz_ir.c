/* IR text that parses is printed, must parse again, and is compiled. */
#include "ir/text.h"
#include "tests/fuzz/harness.h"

enum { MAX_PRINTED_ELEMENTS = 1 << 16 };

static void print_and_parse(const IrModule *module)
{
    for (IrValue v = 0; v < module->graph->nodes.count; v++)
        if (shape_elements(&ir_graph_node(module->graph, v)->type.shape) > MAX_PRINTED_ELEMENTS)
            return;
    Text text = {0};
    Error error = {0};
    IrModule again;
    if (ir_print(&text, module, NULL, &error)) {
        fuzz_require(ir_parse(&again, fuzz_path("a.kir"), text_string(&text), text.length, &error),
                     "a dump that parses", &error);
        ir_graph_destroy(again.graph);
    }
    fuzz_accept(&error);
    text_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    IrModule module;
    Error error = {0};
    if (ir_parse_file(&module, fuzz_file("a.kir", data, size), &error)) {
        print_and_parse(&module);
        fuzz_compile(module, fuzz_target(size), (int)(size / 3 % 2) * COMPILE_DEFAULT_LEVEL);
    }
    fuzz_accept(&error);
    return 0;
}
