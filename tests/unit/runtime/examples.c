#include "tests/unit/runtime/examples.h"

#include "targets/assembly.h"

Text read_example(const char *name)
{
    Text path = {0}, text = {0};
    text_format(&path, "%s/examples/assembly/%s", KILN_SOURCE_DIR, name);
    Error error = {0};
    MappedFile file;
    ASSERT_OK(file_map(&file, path.data, &error), &error);
    text_append(&text, file.data, file.size);
    file_unmap(&file);
    text_free(&path);
    return text;
}

Program *assemble_example(Text text)
{
    Error error = {0};
    Program *program = assembly_parse("example.kasm", text.data, NULL, &error);
    ASSERT_OK(program, &error);
    text_free(&text);
    return program;
}

void run_example(const char *name, bool check, float *const *inputs, float *output)
{
    Program *program = assemble_example(read_example(name));
    const ProgramEntry *entry = program->entries.items;
    Tensor tensors[3], result;
    uint64_t seed = 5;
    for (int i = 0; i < entry->inputs.count; i++) {
        tensors[i] = (Tensor){DTYPE_F32, entry->inputs.items[i].shape, inputs[i]};
        for (int64_t j = 0; j < shape_elements(&tensors[i].shape); j++)
            inputs[i][j] = (float)(random_next(&seed) % 8001) / 1000 - 4;
    }
    Error error = {0};
    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 2, .check = check}, &error);
    ASSERT_OK(machine && machine_run(machine, entry, tensors, &result, &error), &error);
    memcpy(output, result.data, (size_t)tensor_bytes(&result));
    machine_destroy(machine);
    program_destroy(program);
}
