#include "tests/unit/targets/helpers.h"

#include <stdlib.h>

const char sample_program[] =
    ".target \"systolic\"\n"
    ".set \"scratchpad.size=48KiB\"\n"
    ".note \"a \\\"note\\\"\\x0a\"\n"
    ".state 64\n"
    ".data f32 1.5, -2\n"
    ".entry \"first\"\n"
    ".input \"x\" f32[\"n\" <= 4, 2] at 0\n"
    ".output \"y\" f32[\"n\" <= 4, 2] at 64\n"
    ".kernel \"scale\" nodes \"/a/Mul\", \"/a/Relu\"\n"
    "  dma.load.pad spad.f32[0: 2, 1], dram.f32[0: 2, 1], [4, 2], [0, 0], [r2, 2], f32(0)\n"
    "  signal load, s1, 1\n"
    ".again:\n"
    "  wait vector, s1, 1\n"
    "  vec.mul spad.f32[0: 1], spad.f32[0: 1], f32(0.5), [8]\n"
    "  branch.lt r3, -5000000000, .again\n"
    ".end\n"
    ".entry \"second\"\n"
    "  halt\n"
    ".model { precision \"f16\" dim \"b\" = 2 node \"/a/Shape\" \"Shape\" folded by \"import\" }\n"
    ".tiles 0 holds 128, 0, 32, 0 \"kernel {\" \"\" \"}\"\n";

Target target_with(const char *name, const char *const *settings)
{
    int count = 0;
    while (settings[count])
        count++;
    Target target;
    Error error = {0};
    ASSERT_OK(target_load(&target, name, settings, count, &error), &error);
    return target;
}

Program *assemble(const char *text)
{
    Target target = SYSTOLIC(NULL);
    Error error = {0};
    Program *program =
        assembly_parse("test.kasm", text, strstr(text, ".target") ? NULL : &target, &error);
    ASSERT_OK(program, &error);
    return program;
}

Text read_bytes(const char *path)
{
    MappedFile file;
    Error error = {0};
    ASSERT_OK(file_map(&file, path, &error), &error);
    Text bytes = {0};
    text_append(&bytes, file.data, file.size);
    file_unmap(&file);
    return bytes;
}

Text saved_bytes(const Program *program)
{
    Error error = {0};
    const char *path = test_path("saved.kiln");
    ASSERT_OK(program_save(program, path, NULL, &error), &error);
    return read_bytes(path);
}

void assert_same_bytes(const Text *a, const Text *b)
{
    ck_assert_uint_eq(a->length, b->length);
    ck_assert(memcmp(a->data, b->data, a->length) == 0);
}

void assert_round_trip(const Program *program)
{
    Error error = {0};
    Text text = {0};
    AssemblySideFile side_file = {test_path("constants.bin")};
    ASSERT_OK(assembly_print(&text, program, &side_file, &error), &error);
    Program *again = assembly_load(test_file("again.kasm", text.data), NULL, &error);
    ASSERT_OK(again, &error);
    Text before = saved_bytes(program), after = saved_bytes(again);
    assert_same_bytes(&before, &after);
    program_destroy(again);
    text_free(&text);
    text_free(&before);
    text_free(&after);
}
