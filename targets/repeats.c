#include "targets/repeats.h"

/* Two words share a parameter for as long as every use changes them by the same amount. Parameters
 * are numbered by their first words. */
static bool refine(RepeatRoutine *routine, const RepeatPiece *first, const uint32_t *words)
{
    Arena arena = {0};
    Table numbers = {0};
    bool ok = true;
    routine->parameter_count = 0;
    for (int i = 0; i < first->count && ok; i++) {
        uint32_t key[] = {(uint32_t)routine->parameters[i], words[i] - first->words[i]};
        if (!key[0] && !key[1])
            continue;
        int64_t number = table_get(&numbers, key, sizeof key);
        if (number == TABLE_MISSING)
            ok = table_put(&numbers, &arena, key, sizeof key, number = ++routine->parameter_count);
        routine->parameters[i] = (int)number;
    }
    arena_free(&arena);
    return ok;
}

bool repeats_add(RepeatWriter *writer, const Text *key, const uint32_t *words, int count)
{
    Arena *arena = &writer->arena;
    RepeatPiece piece = {arena_copy(arena, words, (size_t)count, sizeof *words), count};
    if (key->failed || !piece.words)
        return false;
    int64_t found = table_get(&writer->keys, text_string(key), key->length);
    bool is_new = found == TABLE_MISSING || writer->routines.items[found].uses == REPEATS_MAX_USES;
    piece.routine = is_new ? writer->routines.count : (int)found;
    if (!ARRAY_PUSH(arena, &writer->pieces, piece))
        return false;
    if (is_new)
        return ARRAY_PUSH(arena, &writer->routines, (RepeatRoutine){writer->pieces.count - 1}) &&
               table_put(&writer->keys, arena, text_string(key), key->length, piece.routine);
    RepeatRoutine *routine = &writer->routines.items[found];
    if (!routine->uses++)
        routine->parameters = ARENA_NEW(arena, int, count);
    return routine->parameters && refine(routine, &writer->pieces.items[routine->first], words);
}

bool repeats_write(const RepeatWriter *writer, int piece, Text *out)
{
    const RepeatPiece *own = &writer->pieces.items[piece];
    const RepeatRoutine *routine = &writer->routines.items[own->routine];
    const int *parameters = routine->parameters;
    if (piece != routine->first) {
        const uint32_t *first = writer->pieces.items[routine->first].words;
        record_put_u32(out, (uint32_t)own->routine + 1);
        for (int i = 0, next = 1; next <= routine->parameter_count; i++) {
            if (parameters[i] == next) {
                record_put_u32(out, own->words[i] - first[i]);
                next++;
            }
        }
        return false;
    }
    uint32_t changing = 0;
    for (int i = 0; parameters && i < own->count; i++)
        changing += parameters[i] != 0;
    record_put_u32(out, 0);
    record_put_u32(out, changing);
    for (int i = 0; changing && i < own->count; i++) {
        if (parameters[i]) {
            record_put_u32(out, (uint32_t)i);
            record_put_u32(out, (uint32_t)parameters[i] - 1);
        }
    }
    return true;
}

static ReadRoutine read_routine(RecordReader *in)
{
    ReadRoutine routine = {0};
    uint32_t count = record_u32(in);
    routine.changes = *in;
    for (int64_t last = -1; count > 0 && !error_failed(in->error); count--) {
        int64_t position = record_u32(in);
        int parameter = record_int(in, routine.parameter_count, "the number of a parameter");
        routine.parameter_count += parameter == routine.parameter_count;
        if (position <= last)
            error_set(in->error, ERROR_INPUT, "the words that a routine changes do not ascend");
        last = position;
    }
    routine.changes.left -= in->left;
    return routine;
}

ReadRoutine *repeats_read(RepeatReader *reader, RecordReader *in)
{
    int number = record_int(in, reader->routines.count, "the number of a routine");
    if (!number && !ARRAY_PUSH(&reader->arena, &reader->routines, read_routine(in)))
        error_no_memory(in->error);
    if (error_failed(in->error))
        return NULL;
    ReadRoutine *routine = &reader->routines.items[(number ? number : reader->routines.count) - 1];
    if (!number || ++routine->uses <= REPEATS_MAX_USES)
        return routine;
    error_set(in->error, ERROR_INPUT, "a routine is used more than %d times", REPEATS_MAX_USES);
    return NULL;
}

void repeats_apply(const ReadRoutine *routine, RecordReader *in, uint32_t *words, size_t count)
{
    const uint8_t *arguments = record_bytes(in, (size_t)routine->parameter_count * sizeof *words);
    for (RecordReader changes = routine->changes; record_more(&changes);) {
        size_t position = record_u32(&changes), parameter = record_u32(&changes);
        if (position >= count)
            error_set(in->error, ERROR_INPUT, "a routine changes a word that it does not have");
        else
            words[position] += record_u32(
                &(RecordReader){arguments + parameter * sizeof *words, sizeof *words, in->error});
    }
}
