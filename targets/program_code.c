/* The sections that hold each kernel's code and its tile IR. Both store what repeats only once. */
#include <inttypes.h>
#include <limits.h>

#include "targets/encoding.h"
#include "targets/program_parts.h"
#include "targets/repeats.h"

enum { WORD_BYTES = sizeof(uint32_t) };

/* A Text serves as a list of words in the host's order. */
static uint32_t *words_of(const Text *list)
{
    return (uint32_t *)(void *)list->data;
}

static size_t word_count(const Text *list)
{
    return list->length / WORD_BYTES;
}

static void add_word(Text *list, uint32_t word)
{
    text_append(list, &word, sizeof word);
}

static void list_code_words(Text *list, const void *bytes, size_t size)
{
    Error none = {0};
    list->length = 0;
    for (RecordReader in = {bytes, size, &none}; record_more(&in);)
        add_word(list, record_u32(&in));
}

static void put_words(Text *out, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        record_put_u32(out, words[i]);
}

/* Stretches are alike if they have the same opcodes, and as many words. */
static bool add_stretch(RepeatWriter *writer, const IsaCode *code, int start, int end)
{
    if (start >= end)
        return true;
    Text bytes = {0}, list = {0}, key = {0};
    isa_encode(&bytes, &(IsaCode){code->items + start, end - start});
    list_code_words(&list, bytes.data, bytes.failed ? 0 : bytes.length);
    add_word(&key, (uint32_t)word_count(&list));
    for (int i = start; i < end; i++)
        add_word(&key, (uint32_t)code->items[i].opcode->number);
    bool ok = !bytes.failed && !list.failed && word_count(&list) <= INT_MAX &&
              repeats_add(writer, &key, words_of(&list), (int)word_count(&list));
    text_free(&bytes);
    text_free(&list);
    text_free(&key);
    return ok;
}

static void write_code(Text *out, const Program *program)
{
    RepeatWriter writer = {0};
    bool ok = true;
    int done = 0;
    for (int k = 0; k < program->kernels.count && ok; k++) {
        const ProgramKernel *kernel = &program->kernels.items[k];
        ok = add_stretch(&writer, &program->code, done, kernel->start) &&
             add_stretch(&writer, &program->code, kernel->start, kernel->end);
        done = kernel->end;
    }
    out->failed |= !ok || !add_stretch(&writer, &program->code, done, program->code.count);
    for (int i = 0; i < writer.pieces.count && !out->failed; i++) {
        const RepeatPiece *piece = &writer.pieces.items[i];
        if (!repeats_write(&writer, i, out))
            continue;
        record_put_u32(out, (uint32_t)piece->count);
        put_words(out, piece->words, (size_t)piece->count);
    }
    arena_free(&writer.arena);
}

static void apply_changes(const ReadRoutine *routine, RecordReader *in, Text *list)
{
    if (list->failed)
        error_no_memory(in->error);
    else
        repeats_apply(routine, in, words_of(list), word_count(list));
}

static void read_stretch(ReadRoutine *routine, RecordReader *in, Program *program)
{
    Text list = {0}, bytes = {0};
    if (routine->uses) {
        list_code_words(&list, routine->first, routine->size);
        apply_changes(routine, in, &list);
        put_words(&bytes, words_of(&list), word_count(&list));
    } else {
        routine->size = (size_t)record_u32(in) * WORD_BYTES;
        routine->first = record_bytes(in, routine->size);
    }
    if (list.failed || bytes.failed)
        error_no_memory(in->error);
    RecordReader stretch = {routine->uses ? (const void *)bytes.data : routine->first,
                            routine->size, in->error};
    isa_decode(&stretch, isa_of_target(&program->target), &program->arena, &program->code);
    text_free(&list);
    text_free(&bytes);
}

static void read_code(RecordReader *in, Program *program)
{
    RepeatReader reader = {0};
    for (ReadRoutine *routine; record_more(in) && (routine = repeats_read(&reader, in));)
        read_stretch(routine, in, program);
    arena_free(&reader.arena);
}

const Part part_code = {"CODE", 0, write_code, read_code};

/* A number in a text is a 0, or up to 18 digits that start with another. */
static uint64_t take_number(const char **at)
{
    enum { MOST_DIGITS = 18 };
    uint64_t number = 0;
    for (int digits = 0; digits < MOST_DIGITS && is_digit(**at) && (number || !digits); digits++)
        number = 10 * number + (uint64_t)(*(*at)++ - '0');
    return number;
}

/* Two words for each number. `rest` gets the text with a 0 for each, unless it is NULL. */
static void list_text_words(Text *list, Text *rest, const char *text)
{
    list->length = 0;
    while (*text) {
        size_t plain = strcspn(text, "0123456789");
        if (rest)
            text_append(rest, plain ? text : "0", plain ? plain : 1);
        text += plain;
        if (plain)
            continue;
        uint64_t number = take_number(&text);
        add_word(list, (uint32_t)number);
        add_word(list, (uint32_t)(number >> 32));
    }
}

static bool add_texts(RepeatWriter *writer, const Program *program)
{
    Text list = {0}, key = {0};
    bool ok = true;
    for (int k = 0; k < program->kernels.count && ok; k++) {
        if (!program->kernels.items[k].tiles)
            continue;
        key.length = 0;
        list_text_words(&list, &key, program->kernels.items[k].tiles);
        ok = !list.failed && repeats_add(writer, &key, words_of(&list), (int)word_count(&list));
    }
    text_free(&list);
    text_free(&key);
    return ok;
}

static bool has_tiles(const Program *program)
{
    bool has = false;
    for (int i = 0; i < program->kernels.count; i++)
        has |= program->kernels.items[i].tiles != NULL;
    return has;
}

static void write_tiles(Text *out, const Program *program)
{
    RepeatWriter writer = {0};
    out->failed |= !add_texts(&writer, program);
    for (int i = 0, piece = 0; i < program->kernels.count && !out->failed; i++) {
        const ProgramKernel *kernel = &program->kernels.items[i];
        if (!kernel->tiles)
            continue;
        record_put_u32(out, (uint32_t)i);
        for (int held = 0; held < HELD_COUNT; held++)
            record_put_u64(out, (uint64_t)kernel->held_bytes[held]);
        if (repeats_write(&writer, piece++, out))
            record_put_string(out, kernel->tiles);
    }
    arena_free(&writer.arena);
}

/* NULL when memory runs out. */
static const char *read_text(ReadRoutine *routine, RecordReader *in, Arena *arena)
{
    if (!routine->uses)
        return routine->first = record_string(in, arena);
    Text list = {0}, text = {0};
    list_text_words(&list, NULL, routine->first);
    apply_changes(routine, in, &list);
    const uint32_t *words = words_of(&list);
    for (const char *at = routine->first; *at && !list.failed;) {
        size_t plain = strcspn(at, "0123456789");
        text_append(&text, at, plain);
        if (!*(at += plain))
            break;
        take_number(&at);
        text_format(&text, "%" PRIu64, words[0] | (uint64_t)words[1] << 32);
        words += 2;
    }
    text.failed |= list.failed;
    text_free(&list);
    return text_keep(&text, arena);
}

static void read_tiles(RecordReader *in, Program *program)
{
    RepeatReader reader = {0};
    for (ProgramKernel *kernel; record_more(in) && (kernel = part_read_kernel(in, program));) {
        for (int held = 0; held < HELD_COUNT; held++)
            kernel->held_bytes[held] = part_read_size(in, PROGRAM_MOST_HELD_BYTES);
        ReadRoutine *routine = repeats_read(&reader, in);
        kernel->tiles = routine ? read_text(routine, in, &program->arena) : "";
        if (!kernel->tiles)
            error_no_memory(in->error);
        else if (*kernel->tiles && strchr(kernel->tiles, '\0')[-1] != '\n')
            error_set(in->error, ERROR_INPUT, "a kernel's tile IR ends within a line");
    }
    arena_free(&reader.arena);
}

const Part part_tiles = {"TILE", SECTION_OPTIONAL, write_tiles, read_tiles, has_tiles};
