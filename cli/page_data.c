#include "cli/page_data.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "cli/report.h"
#include "support/table.h"

enum { CHUNK_BYTES = 1 << 20, REAL_DIGITS = 6, INDEX_LENGTH = 24 };

void page_add_base64(Text *text, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        uint32_t bits = 0;
        for (size_t i = at; i < at + 3; i++)
            bits = bits << 8 | (i < size ? bytes[i] : 0);
        char group[4];
        for (size_t i = 0; i < 4; i++)
            group[i] = at + i <= size ? digits[bits >> (18 - 6 * i) & 63] : '=';
        text_append(text, group, sizeof group);
    }
}

static void add_deflated(Text *text, const Text *plain)
{
    uLongf size = compressBound(plain->length);
    uint8_t *bytes = malloc(size);
    if (!bytes || plain->failed ||
        compress(bytes, &size, (const Bytef *)plain->data, plain->length) != Z_OK) {
        text->failed = true;
    } else {
        text_add(text, "\"");
        page_add_base64(text, bytes, size);
        text_add(text, "\"");
    }
    free(bytes);
}

static int add_piece(const char *piece, size_t size, void *text)
{
    for (const char *at; (at = memchr(piece, '<', size)); piece = at + 1) {
        text_append(text, piece, (size_t)(at - piece));
        text_add(text, "\\u003c");
        size -= (size_t)(at - piece) + 1;
    }
    text_append(text, piece, size);
    return 0;
}

static void add_json(Text *text, const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REAL_DIGITS);
    text->failed |= json_dump_callback(value, add_piece, text, flags) != 0;
}

/* Values that are stored once, and then named by their index. */
typedef struct {
    json_t *values;
    Table indices;
} Pool;

typedef struct {
    Pool strings, shapes;
    Arena arena;
    Text keys;
    bool failed;
} Packer;

static void keep(Packer *packer, json_t *array, json_t *value)
{
    packer->failed |= json_array_append_new(array, value) != 0;
}

/* Writes the index of `key` in `pool`. If it is new, the caller must append its value. */
static bool is_new(Packer *packer, Pool *pool, const char *key, size_t length, char *name)
{
    int64_t known = table_get(&pool->indices, key, length);
    int64_t index = known == TABLE_MISSING ? (int64_t)json_array_size(pool->values) : known;
    if (known == TABLE_MISSING)
        packer->failed |= !table_put(&pool->indices, &packer->arena, key, length, index);
    snprintf(name, INDEX_LENGTH, "%lld", (long long)index);
    return known == TABLE_MISSING;
}

static json_t *pack(Packer *packer, const json_t *value);

static json_t *pack_string(Packer *packer, const char *string)
{
    char name[INDEX_LENGTH];
    if (is_new(packer, &packer->strings, string, strlen(string), name))
        keep(packer, packer->strings.values, report_string(string));
    return json_string(name);
}

static json_t *pack_object(Packer *packer, json_t *object)
{
    const char *key;
    json_t *member, *values = json_array();
    json_object_foreach(object, key, member) keep(packer, values, pack(packer, member));
    Text *keys = &packer->keys;
    keys->length = 0;
    json_object_foreach(object, key, member) text_append(keys, key, strlen(key) + 1);
    char name[INDEX_LENGTH];
    if (is_new(packer, &packer->shapes, text_string(keys), keys->length, name)) {
        json_t *shape = json_array();
        json_object_foreach(object, key, member) keep(packer, shape, report_string(key));
        keep(packer, packer->shapes.values, shape);
    }
    return json_pack("{so}", name, values);
}

static json_t *pack(Packer *packer, const json_t *value)
{
    if (json_is_string(value))
        return pack_string(packer, json_string_value(value));
    if (json_is_object(value))
        return pack_object(packer, (json_t *)value);
    if (json_is_array(value)) {
        json_t *items = json_array();
        for (size_t i = 0; i < json_array_size(value); i++)
            keep(packer, items, pack(packer, json_array_get(value, i)));
        return items;
    }
    /* A size or a count that is held as a real keeps all its digits. */
    double real = json_real_value(value);
    if (json_is_real(value) && real == floor(real) && fabs(real) < 1e12)
        return json_integer((json_int_t)real);
    return json_incref((json_t *)value);
}

void page_add_data(Text *text, const json_t *data, size_t room)
{
    Packer packer = {.strings.values = json_array(), .shapes.values = json_array()};
    json_t *root = pack(&packer, data);
    json_t *packed = json_pack("{sososo}", "strings", packer.strings.values, "shapes",
                               packer.shapes.values, "root", root);
    Text plain = {0};
    add_json(&plain, packed);
    if (plain.length > room)
        add_deflated(text, &plain);
    else
        text_append(text, text_string(&plain), plain.length);
    text->failed |= packer.failed || packer.keys.failed || plain.failed;
    json_decref(packed);
    text_free(&plain);
    text_free(&packer.keys);
    arena_free(&packer.arena);
}

/* Takes listings from the front of `ranks`, and returns how many. */
static size_t add_chunk(Text *text, const json_t *listings, const Rank *ranks, size_t count)
{
    Text plain = {0};
    size_t taken = 0;
    for (; taken < count && plain.length < CHUNK_BYTES; taken++) {
        text_format(&plain, "%s\"%zu\":", taken ? "," : "{", ranks[taken].index);
        add_json(&plain, json_array_get(listings, ranks[taken].index));
    }
    text_add(&plain, "}");
    add_deflated(text, &plain);
    text_free(&plain);
    return taken;
}

static void add_chunks(Text *text, const json_t *listings, const Rank *ranks, json_t *chunk_of,
                       size_t room)
{
    size_t count = json_array_size(listings), limit = text->length + room;
    for (size_t first = 0, index = 0; first < count; index++) {
        Text chunk = {0};
        text_add(&chunk, index ? "," : "");
        size_t end = first + add_chunk(&chunk, listings, ranks + first, count - first);
        bool fits = text->length + chunk.length <= limit;
        if (fits)
            text_append(text, text_string(&chunk), chunk.length);
        text->failed |= chunk.failed;
        text_free(&chunk);
        if (!fits)
            return;
        for (; first < end; first++)
            json_integer_set(json_array_get(chunk_of, ranks[first].index), (json_int_t)index);
    }
}

void page_add_listings(Text *text, const json_t *listings, const json_t *kernels, size_t room)
{
    size_t count = json_array_size(listings);
    Rank *ranks = calloc(count + 1, sizeof *ranks);
    if (!ranks) {
        text->failed = true;
        return;
    }
    json_t *chunk_of = json_array();
    for (size_t i = 0; i < count; i++) {
        const json_t *cycles = json_object_get(json_array_get(kernels, i), "cycles");
        ranks[i] = (Rank){i, json_number_value(cycles)};
        text->failed |= json_array_append_new(chunk_of, json_integer(-1)) != 0;
    }
    /* This also puts like kernels side by side, where they compress best. */
    report_sort_ranks(ranks, count);
    text_add(text, "{\"chunks\":[");
    add_chunks(text, listings, ranks, chunk_of, room);
    text_add(text, "],\"chunk_of\":");
    add_json(text, chunk_of);
    text_add(text, "}");
    json_decref(chunk_of);
    free(ranks);
}
