/* Each tensor of an .npy, .npz or .pb file must be whole, and come back the same from a new file.
 */
#include "support/tensor_file.h"
#include "tests/fuzz/harness.h"

enum { MAX_WRITTEN_BYTES = 1 << 20 };

static void write_and_read(const Tensor *tensor, Arena *arena)
{
    const char *path = fuzz_path("tensor");
    NamedTensors again = {0};
    Error error = {0};
    if (!tensor_file_write(path, TENSOR_FORMAT_PB, "x", tensor, &error) ||
        !tensor_file_read(path, arena, &again, &error) || !again.items)
        fuzz_fail("a file that reads back", &error);
    const Tensor *read = &again.items->tensor;
    fuzz_require(read->dtype == tensor->dtype && shape_equal(&read->shape, &tensor->shape) &&
                     memcmp(read->data, tensor->data, (size_t)tensor_bytes(tensor)) == 0,
                 "the same tensor", &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    NamedTensors tensors = {0};
    Error error = {0};
    bool ok = (size % 2 ? tensor_file_read : tensor_file_read_leniently)(
        fuzz_file("tensor", data, size), &arena, &tensors, &error);
    for (int i = 0; ok && i < tensors.count; i++) {
        const Tensor *tensor = &tensors.items[i].tensor;
        if (tensor->dtype && tensor_bytes(tensor) <= MAX_WRITTEN_BYTES)
            write_and_read(tensor, &arena);
    }
    fuzz_accept(&error);
    arena_free(&arena);
    return 0;
}
