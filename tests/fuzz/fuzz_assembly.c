/* Assembly that parses is run and timed. */
#include "targets/assembly.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Error error = {0};
    fuzz_use_program(assembly_load(fuzz_file("a.kasm", data, size), NULL, &error));
    fuzz_accept(&error);
    return 0;
}
