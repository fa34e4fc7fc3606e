/* Stands in for libFuzzer, and gives each file that is named to a fuzzer once. */
#include <stdio.h>

#include "tests/fuzz/harness.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        MappedFile file;
        Error error = {0};
        fuzz_require(file_map(&file, argv[i], &error), "an input", &error);
        fprintf(stderr, "%s\n", argv[i]);
        LLVMFuzzerTestOneInput(file.data, file.size);
        file_unmap(&file);
    }
    return 0;
}
