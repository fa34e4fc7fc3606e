#include "compiler/ranges_file.h"

#include <iconv.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { VERSION = 1, ENDS = 2 };
static const char *const keys[ENDS + CHANNEL_LISTS] = {"min", "max", "peaks", "rms", "means"};

static void print_number(Text *text, float value)
{
    scalar_print(text, scalar_from_double(DTYPE_F32, value + 0.0f));
}

static void print_list(Text *text, const char *key, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (i == 0)
            text_format(text, ", \"%s\": [", key);
        print_number(text, values[i]);
        text_add(text, i + 1 < count ? ", " : "]");
    }
}

static void print_range(Text *text, const ValueRange *range)
{
    json_t *name = json_string(range->name);
    char *quoted = json_dumps(name, JSON_ENCODE_ANY);
    text->failed |= !quoted;
    text_format(text, "    %s: {\"min\": ", quoted ? quoted : "");
    print_number(text, range->low);
    text_add(text, ", \"max\": ");
    print_number(text, range->high);
    for (int i = 0; i < CHANNEL_LISTS; i++)
        print_list(text, keys[ENDS + i], range->channels[i], range->channel_count);
    text_add(text, "}");
    free(quoted);
    json_decref(name);
}

/* A line for each range suits editors and diff. */
bool ranges_file_write(const Ranges *ranges, const char *path, Error *error)
{
    Text text = {0};
    text_format(&text, "{\n  \"version\": %d,\n", VERSION);
    if (ranges->operations)
        text_format(&text, "  \"operations\": %" PRIu32 ",\n", ranges->operations);
    text_add(&text, "  \"ranges\": {");
    for (int i = 0; i < ranges->all.count; i++) {
        text_add(&text, i ? ",\n" : "\n");
        print_range(&text, &ranges->all.items[i]);
    }
    text_add(&text, "\n  }\n}\n");
    bool ok =
        text.failed ? error_no_memory(error) : file_write(path, text.data, text.length, error);
    text_free(&text);
    return ok;
}

static bool read_number(const json_t *json, float *value)
{
    bool fits = json_is_number(json) && fabs(json_number_value(json)) < 0x1.ffffffp127;
    *value = fits ? (float)json_number_value(json) : 0;
    return fits;
}

static const char *find_unknown_key(json_t *object, const char *const *known, int count)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        int i = 0;
        while (i < count && strcmp(json_object_iter_key(at), known[i]) != 0)
            i++;
        if (i == count)
            return json_object_iter_key(at);
    }
    return NULL;
}

static bool read_list(const json_t *list, int64_t count, bool is_signed, float *values)
{
    bool ok = list ? json_is_array(list) && (int64_t)json_array_size(list) == count : !count;
    for (int64_t i = 0; i < count && ok; i++)
        ok = read_number(json_array_get(list, (size_t)i), &values[i]) &&
             (is_signed || values[i] >= 0);
    return ok;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_range(json_t *json, ValueRange *range, float *channels)
{
    if (find_unknown_key(json, keys, COUNT_OF(keys)))
        return "may have only \"min\", \"max\", \"peaks\", \"rms\" and \"means\"";
    if (!read_number(json_object_get(json, "min"), &range->low) ||
        !read_number(json_object_get(json, "max"), &range->high))
        return "needs a \"min\" and a \"max\" that are numbers within the range of f32";
    if (range->low > range->high)
        return "has a \"min\" above its \"max\"";
    for (int i = 0; i < CHANNEL_LISTS; i++, channels += range->channel_count) {
        range->channels[i] = channels;
        if (!read_list(json_object_get(json, keys[ENDS + i]), range->channel_count,
                       i == CHANNEL_MEANS, channels))
            return "needs \"peaks\" and \"rms\" of magnitudes and \"means\" that are equally long "
                   "lists, or none of them";
    }
    return NULL;
}

static bool read_range(Ranges *ranges, const char *name, json_t *json, Error *error)
{
    size_t count = json_array_size(json_object_get(json, "peaks"));
    float *channels = malloc((CHANNEL_LISTS * count + 1) * sizeof *channels);
    if (!channels)
        return error_no_memory(error);
    ValueRange range = {name, .channel_count = (int64_t)count};
    const char *problem = parse_range(json, &range, channels);
    Text shown = {0};
    text_quote(&shown, name);
    bool ok = problem ? error_set(error, ERROR_INPUT, "%s: the range of %s %s", ranges->source,
                                  text_string(&shown), problem)
                      : ranges_add(ranges, range, error);
    text_free(&shown);
    free(channels);
    return ok;
}

static bool read_ranges(Ranges *ranges, json_t *root, Error *error)
{
    json_t *all = json_object_get(root, "ranges");
    const json_t *version = json_object_get(root, "version");
    if (version && json_number_value(version) != VERSION)
        return error_set(error, ERROR_UNSUPPORTED, "%s: its \"version\" is not %d", ranges->source,
                         VERSION);
    if (!json_is_object(all))
        return error_set(error, ERROR_INPUT,
                         "%s: it lacks the object \"ranges\"; --save-ranges writes such a file",
                         ranges->source);
    const json_t *operations = json_object_get(root, "operations");
    double number = json_number_value(operations);
    if (operations && !(number >= 1 && number <= UINT32_MAX))
        return error_set(error, ERROR_INPUT,
                         "%s: its \"operations\" is not the number that --save-ranges writes",
                         ranges->source);
    ranges->operations = (uint32_t)number;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        if (!read_range(ranges, json_object_iter_key(at), json_object_iter_value(at), error))
            return false;
    }
    return true;
}

/* Blanks what people add to JSON as they edit it, and keeps every line and column: a byte-order
 * mark, // comments, and a comma before a closing bracket. */
static void tidy(char *text, size_t size)
{
    char *comma = NULL;
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        memset(text, ' ', 3);
    for (size_t i = 0; i < size; i++) {
        bool is_comment = text[i] == '/' && i + 1 < size && text[i + 1] == '/';
        for (; is_comment && i < size && text[i] != '\n' && text[i] != '\r'; i++)
            text[i] = ' ';
        if (i == size || strchr(" \t\r\n", text[i]))
            continue;
        if (comma && (text[i] == '}' || text[i] == ']'))
            *comma = ' ';
        comma = text[i] == ',' ? &text[i] : NULL;
        if (text[i] == '"') {
            for (i++; i < size && text[i] != '"'; i++)
                i += text[i] == '\\';
        }
    }
}

/* Some editors and shells save UTF-16, with a byte-order mark. */
static bool append_utf16(Text *text, const MappedFile *file)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t left = file->size, room = 2 * left;
    char *in = (char *)file->data, *start = malloc(room), *out = start;
    bool is_open = (intptr_t)converter != -1;
    bool ok = is_open && start && iconv(converter, &in, &left, &out, &room) != SIZE_MAX;
    text_append(text, start, ok ? (size_t)(out - start) : 0);
    if (is_open)
        iconv_close(converter);
    free(start);
    return ok;
}

static bool read_text(Text *text, const char *path, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error))
        return false;
    if (file.size < 2 || file.data[0] + file.data[1] != 0xfe + 0xff)
        text_append(text, file.data, file.size);
    else if (!append_utf16(text, &file))
        error_set(error, ERROR_INPUT, "%s: it starts as UTF-16, but is not; save it as UTF-8",
                  path);
    file_unmap(&file);
    return !error_failed(error) && (!text->failed || error_no_memory(error));
}

bool ranges_file_read(Ranges *ranges, const char *path, Error *error)
{
    Text text = {0};
    if (!read_text(&text, path, error)) {
        text_free(&text);
        return false;
    }
    tidy(text.data, text.length);
    json_error_t problem;
    json_t *root = json_loadb(text_string(&text), text.length,
                              JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    text_free(&text);
    ranges->source = path;
    bool ok = root ? read_ranges(ranges, root, error)
                   : error_set(error, ERROR_INPUT, "%s:%d:%d: %s", path, problem.line,
                               problem.column, problem.text);
    json_decref(root);
    return ok;
}
