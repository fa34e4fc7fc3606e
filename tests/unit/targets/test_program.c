/* Program files: saving, loading, damage, and writes that fail. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "targets/container.h"
#include "tests/unit/targets/helpers.h"

static Text sample_bytes(void)
{
    Program *program = assemble(sample_program);
    Text bytes = saved_bytes(program);
    program_destroy(program);
    return bytes;
}

static Program *load_bytes(const void *bytes, size_t size, Error *error)
{
    const char *path = test_path("changed.kiln");
    remove(path);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        ck_abort();
    return program_load(path, error);
}

static Container open_container(const Text *bytes)
{
    Container container;
    Error error = {0};
    ASSERT_OK(container_read(&container, (const uint8_t *)bytes->data, bytes->length, &error),
              &error);
    return container;
}

static bool append(void *text, const void *bytes, size_t size, Error *error)
{
    (void)error;
    text_append(text, bytes, size);
    return true;
}

/* Loads sections under fresh checksums. */
static Program *load_container(const Container *container, Error *error)
{
    Text bytes = {0};
    container_write(container, &(Sink){append, &bytes}, error);
    Program *program = load_bytes(bytes.data, bytes.length, error);
    text_free(&bytes);
    return program;
}

START_TEST(a_saved_program_loads_with_everything)
{
    Text bytes = sample_bytes();
    ck_assert_mem_eq(bytes.data, "\x89KILN\r\n\x1a\x01\0\0\0\x09\0\0\0", 16);
    ck_assert(program_has_magic((const uint8_t *)bytes.data, bytes.length));
    Error error = {0};
    Program *program = load_bytes(bytes.data, bytes.length, &error);
    ASSERT_OK(program && program_check_constants(program, &error), &error);
    ck_assert_int_eq(program->target.scratchpad.size_bytes, 49152);
    ck_assert(program->dram_bytes == 96 && program->state_bytes == 64);
    ck_assert_str_eq(program->notes.items[0], "a \"note\"\n");
    ck_assert_mem_eq(program->constants.bytes, ((float[]){1.5f, -2}), 8);
    ck_assert_uint_eq((uintptr_t)program->constants.bytes % 4096, 0);

    const ProgramEntry *entry = program_entry(program, NULL, &error);
    ck_assert_str_eq(entry->lengths.items[0].name, "n");
    ck_assert(entry->outputs.items[0].address == 64 && entry->outputs.items[0].lengths[0] == 1);
    ck_assert_int_eq(program_entry(program, "second", &error)->start, 5);
    ASSERT_FAILS(program_entry(program, "third", &error), &error, "it has \"first\", \"second\"");
    ck_assert_str_eq(program_kernel_at(program, 4)->nodes.items[1], "/a/Relu");
    ck_assert_ptr_null(program_kernel_at(program, 5));

    Text again = saved_bytes(program), line = {0};
    assert_same_bytes(&bytes, &again);
    program_print_instruction(&line, program, 4);
    ck_assert_str_eq(line.data, "branch.lt r3, -5000000000, .L2");
    program_destroy(program);
    text_free(&bytes);
    text_free(&again);
    text_free(&line);
}
END_TEST

START_TEST(every_truncation_is_named)
{
    Text bytes = sample_bytes();
    Error error = {0};
    for (size_t size = 0; size < bytes.length; size++)
        ASSERT_FAILS(load_bytes(bytes.data, size, &error), &error, size ? "truncated" : "empty");
    ASSERT_FAILS(load_bytes(bytes.data, bytes.length + 1, &error), &error, "bytes after its end");
    text_free(&bytes);
}
END_TEST

START_TEST(every_changed_byte_is_noticed)
{
    Text bytes = sample_bytes();
    for (size_t at = 0; at < bytes.length; at++) {
        Error error = {0};
        bytes.data[at] ^= (char)(1 << at % 8);
        Program *program = load_bytes(bytes.data, bytes.length, &error);
        bytes.data[at] ^= (char)(1 << at % 8);
        ck_assert_msg((program != NULL) == (at >= 4096 && at < 4096 + 8), "byte %zu", at);
        if (program) {
            ASSERT_FAILS(program_check_constants(program, &error), &error, "constants fail");
            ASSERT_FAILS(program_save(program, test_path("copy"), NULL, &error), &error,
                         "constants fail");
        }
        program_destroy(program);
        error_clear(&error);
    }
    text_free(&bytes);
}
END_TEST

static const uint8_t changes[] = {0x01, 0x02, 0x10, 0x80, 0xff};

/* Whatever still loads must be fit to use, which printing and reassembling it shows. */
static void try_damaged(Program *program, Error *error)
{
    ck_assert(program ? !error_failed(error)
                      : error->code == ERROR_INPUT || error->code == ERROR_UNSUPPORTED);
    if (program)
        assert_round_trip(program);
    program_destroy(program);
    error_clear(error);
}

START_TEST(damage_under_good_checksums_is_refused_or_harmless)
{
    Text bytes = sample_bytes();
    Container container = open_container(&bytes);
    Error error = {0};
    for (Section *section = container.sections; section < container.sections + container.count;
         section++) {
        uint64_t size = section->size;
        for (uint8_t *at = (uint8_t *)section->bytes; at < section->bytes + size; at++) {
            *at ^= changes[_i];
            try_damaged(load_container(&container, &error), &error);
            *at ^= changes[_i];
        }
        for (section->size = _i ? size : 0; section->size < size; section->size++)
            try_damaged(load_container(&container, &error), &error);
    }
    text_free(&bytes);
}
END_TEST

START_TEST(a_damaged_directory_under_a_good_checksum_is_refused)
{
    const size_t sealed = 24 + 7 * 24;
    Text bytes = sample_bytes();
    Error error = {0};
    for (size_t at = 0; at < sealed; at++) {
        bytes.data[at] ^= (char)changes[_i];
        uint64_t hash = container_hash(bytes.data, sealed);
        memcpy(bytes.data + sealed, &hash, sizeof hash);
        ASSERT_FAILS(load_bytes(bytes.data, bytes.length, &error), &error, "changed.kiln: ");
        bytes.data[at] ^= (char)changes[_i];
    }
    text_free(&bytes);
}
END_TEST

START_TEST(foreign_and_newer_files_are_named)
{
    Text bytes = sample_bytes();
    Container container = open_container(&bytes);
    Error error = {0};
    Section *extra = &container.sections[container.count++];
    *extra = (Section){"XTRA", SECTION_OPTIONAL, 3, (const uint8_t *)"abc"};
    Program *program = load_container(&container, &error);
    ASSERT_OK(program, &error);
    program_destroy(program);
    extra->flags = 0;
    ASSERT_FAILS(load_container(&container, &error), &error, "section XTRA needs a newer Kiln");
    *extra = container.sections[1];
    ASSERT_FAILS(load_container(&container, &error), &error, "section MEMS appears twice");
    container.count = 3;
    ASSERT_FAILS(load_container(&container, &error), &error, "section CODE is missing");
    bytes.data[8] = 2;
    ASSERT_FAILS(load_bytes(bytes.data, bytes.length, &error), &error, "has format version 2");
    ASSERT_FAILS(load_bytes("\x08\x07\x12onnx", 7, &error), &error, "not a Kiln program");
    ASSERT_FAILS(program_load(test_path("absent"), &error), &error, "cannot open");
    text_free(&bytes);
}
END_TEST

typedef struct {
    size_t size;
    bool fails;
    int releases;
} Producer;

/* Byte i is i % 251, in pieces that grow from one byte to past any buffer. */
static bool produce(void *context, const Sink *sink, Error *error)
{
    const Producer *producer = context;
    Text bytes = {0};
    for (size_t i = 0; i < producer->size; i++)
        text_append(&bytes, &(uint8_t){(uint8_t)(i % 251)}, 1);
    bool ok = true;
    for (size_t at = 0, piece = 1; ok && at < bytes.length; at += piece, piece *= 3)
        ok = sink_write(sink, bytes.data + at,
                        (size_t)min_i64((int64_t)piece, (int64_t)(bytes.length - at)), error);
    text_free(&bytes);
    return ok && (!producer->fails || error_set(error, ERROR_FILE, "the weights vanished"));
}

static void release(void *context)
{
    ((Producer *)context)->releases++;
}

static Program *produced_program(Producer *producer)
{
    Program *program = assemble("halt");
    program->constants =
        (ProgramConstants){(int64_t)producer->size, NULL, produce, release, producer};
    return program;
}

START_TEST(constants_stream_to_the_file)
{
    Producer producer = {1500000};
    Program *program = produced_program(&producer);
    Error error = {0};
    ASSERT_OK(program_save(program, test_path("big.kiln"), NULL, &error), &error);
    ck_assert_ptr_null(program->constants.bytes);
    Program *loaded = program_load(test_path("big.kiln"), &error);
    ASSERT_OK(loaded && program_check_constants(loaded, &error), &error);
    int wrong = 0;
    for (size_t i = 0; i < producer.size; i++)
        wrong += loaded->constants.bytes[i] != i % 251;
    ck_assert_int_eq(wrong, 0);
    assert_round_trip(loaded);
    program_destroy(loaded);
    program_destroy(program);
    ck_assert_int_eq(producer.releases, 1);
}
END_TEST

START_TEST(a_failed_save_leaves_the_old_file)
{
    const char *path = test_file("out.kiln", "precious");
    Producer producer = {300000, .fails = true};
    Program *program = produced_program(&producer);
    Error error = {0};
    ASSERT_FAILS(program_save(program, path, NULL, &error), &error, "the weights vanished");
    ASSERT_FAILS(program_hold_constants(program, NULL, &error), &error, "the weights vanished");
    producer = (Producer){299999};
    ASSERT_FAILS(program_save(program, path, NULL, &error), &error, "1 bytes short");
    producer.size = 300001;
    ASSERT_FAILS(program_hold_constants(program, NULL, &error), &error, "longer than declared");
    producer.size = 300000;
    ASSERT_FAILS(program_save(program, "/dev/full", NULL, &error), &error, "No space left");

    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, old.rlim_max});
    bool saved = program_save(program, path, NULL, &error);
    setrlimit(RLIMIT_FSIZE, &old);
    ASSERT_FAILS(saved, &error, "File too large");

    Text kept = read_bytes(path);
    ck_assert_str_eq(kept.data, "precious");
    text_free(&kept);
    program_destroy(program);
}
END_TEST

START_TEST(programs_must_fit_and_hang_together)
{
    Program *program = assemble(sample_program);
    Error error = {0};
    program->entries.items[1].name = "first";
    ASSERT_FAILS(program_validate(program, &error), &error,
                 "entry \"first\": it is declared twice");
    program->entries.items[0].inputs.items[0].lengths[0] = 0;
    ASSERT_FAILS(program_validate(program, &error), &error, "length \"n\": no input has it");
    program->dram_bytes--;
    ASSERT_FAILS(program_validate(program, &error), &error, "output \"y\": its 32 bytes at 64");
    program->code.count--;
    ASSERT_FAILS(program_validate(program, &error), &error,
                 "kernel \"scale\": instruction 4: branch.lt: control would run off the end");
    program->code.count--;
    ASSERT_FAILS(program_validate(program, &error), &error, "kernel \"scale\": it spans 0 to 5");
    program->dram_bytes = (32LL << 30) - 71;
    ASSERT_FAILS(program_validate(program, &error), &error, "but systolic has 32 GiB of DRAM");
    program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_saved_program_loads_with_everything);
    tcase_add_test(tests, every_truncation_is_named);
    tcase_add_test(tests, every_changed_byte_is_noticed);
    tcase_add_loop_test(tests, damage_under_good_checksums_is_refused_or_harmless, 0,
                        COUNT_OF(changes));
    tcase_add_loop_test(tests, a_damaged_directory_under_a_good_checksum_is_refused, 0,
                        COUNT_OF(changes));
    tcase_add_test(tests, foreign_and_newer_files_are_named);
    tcase_add_test(tests, constants_stream_to_the_file);
    tcase_add_test(tests, a_failed_save_leaves_the_old_file);
    tcase_add_test(tests, programs_must_fit_and_hang_together);
}
