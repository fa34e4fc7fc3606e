#include "tests/unit/passes/cases.h"

#include <stdio.h>

#include "ir/text.h"

IrModule case_parse(const char *nodes)
{
    Text text = {0};
    Error error = {0};
    IrModule module;
    text_format(&text, "graph \"g\" { %s output \"y\" = %%y }", nodes);
    ASSERT_OK(ir_parse(&module, "case", text.data, text.length, &error), &error);
    text_free(&text);
    return module;
}

bool case_run(IrModule *module, const char *passes, const char *setting, Error *error)
{
    Target target;
    ASSERT_OK(target_load(&target, "systolic", &setting, setting != NULL, error), error);
    PassContext context = {&target, .search_tiles = true, .will_overlap = true};
    char name[32];
    for (int length; sscanf(passes, "%31s%n", name, &length) == 1; passes += length) {
        const Pass *pass = pass_find(name, error);
        if (!pass || !pass_run(pass, module, &context, error) || !ir_verify_module(module, error))
            return false;
    }
    return true;
}

void case_check(const char *passes, PassCase example)
{
    Error error = {0};
    IrModule modules[] = {case_parse(example.before),
                          case_parse(example.after ? example.after : example.before)};
    ASSERT_OK(case_run(&modules[0], passes, NULL, &error), &error);
    Text texts[2] = {0};
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(ir_print(&texts[i], &modules[i], NULL, &error), &error);
        ir_graph_destroy(modules[i].graph);
    }
    ck_assert_str_eq(texts[0].data, texts[1].data);
    text_free(&texts[0]);
    text_free(&texts[1]);
}
