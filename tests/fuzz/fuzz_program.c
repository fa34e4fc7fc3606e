/* A program file that loads is run and timed.
 *
 * Checksums would stop nearly every mutation, so an input that lacks the magic number is a list of
 * sections, which get a sound envelope. Each is the mark, a tag, a byte of flags and its contents.
 */
#include "targets/container.h"
#include "tests/fuzz/harness.h"

static const char mark[] = "\xfe\xfdSECT";
enum { MARK_BYTES = sizeof mark - 1, TAG_BYTES = 4, HEAD_BYTES = MARK_BYTES + TAG_BYTES + 1 };

static const char *seal(const uint8_t *data, size_t size)
{
    Container container = {0};
    const uint8_t *end = data + size;
    while (end - data >= HEAD_BYTES && container.count < CONTAINER_MAX_SECTIONS) {
        const uint8_t *contents = data + HEAD_BYTES;
        const uint8_t *next = memmem(contents, (size_t)(end - contents), mark, MARK_BYTES);
        Section *section = &container.sections[container.count++];
        *section =
            (Section){.flags = contents[-1], (uint64_t)((next ? next : end) - contents), contents};
        memcpy(section->tag, data + MARK_BYTES, TAG_BYTES);
        data = contents + section->size;
    }
    const char *path = fuzz_path("a.kiln");
    OutputFile file;
    Error error = {0};
    fuzz_require(output_open(&file, path, &error), "a file", &error);
    Sink sink = output_sink(&file);
    container_write(&container, &sink, &error);
    fuzz_require(output_finish(&file, &error), "a file", &error);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Error error = {0};
    const char *path =
        container_has_magic(data, size) ? fuzz_file("a.kiln", data, size) : seal(data, size);
    fuzz_use_program(program_load(path, &error));
    fuzz_accept(&error);
    return 0;
}
