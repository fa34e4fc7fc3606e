#include "support/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(Text *text, size_t extra)
{
    if (text->failed)
        return false;
    if (text->length + extra < text->capacity)
        return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(Text *text, const void *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_format_va(Text *text, const char *format, va_list arguments)
{
    if (!reserve(text, 0))
        return;
    va_list copy;
    va_copy(copy, arguments);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->data + text->length, room, format, copy);
    va_end(copy);
    if (length < 0 || (size_t)length >= room) {
        text->data[text->length] = '\0';
        if (length < 0 || !reserve(text, (size_t)length))
            return;
        vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    }
    text->length += (size_t)length;
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_format_va(text, format, arguments);
    va_end(arguments);
}

/* The length of the printable UTF-8 character at `s`, or 0 (RFC 3629, less C0, DEL, C1, and
 * those that break a line or reorder the text after them). */
static size_t printable_length(const unsigned char *s)
{
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;
    size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    uint32_t code = s[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fu);
    }
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool steers = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code >= smallest[length] && code <= 0x10ffff && !surrogate && !steers ? length : 0;
}

static void escape(Text *text, const char *string, char quote)
{
    for (const unsigned char *s = (const unsigned char *)string; *s;) {
        size_t length = printable_length(s);
        if (!length) {
            text_format(text, "\\x%02x", *s++);
            continue;
        }
        if (*s == '\\' || *s == (unsigned char)quote)
            text_add(text, "\\");
        text_append(text, s, length);
        s += length;
    }
}

void text_escape(Text *text, const char *string)
{
    escape(text, string, '\0');
}

void text_quote(Text *text, const char *string)
{
    text_add(text, "\"");
    escape(text, string, '"');
    text_add(text, "\"");
}

/* Single quotes hold anything printable but themselves. The rest needs $'...', which has escapes.
 */
void text_shell_word(Text *text, const char *string)
{
    bool is_plain = *string != '\0', is_literal = true;
    for (const unsigned char *s = (const unsigned char *)string; *s && is_literal;) {
        size_t length = printable_length(s);
        is_plain &= length == 1 && (isalnum(*s) || strchr("_-+.,:/=@%", *s));
        is_literal = length && *s != '\'';
        s += length;
    }
    if (is_literal) {
        text_format(text, is_plain ? "%s" : "'%s'", string);
        return;
    }
    text_add(text, "$'");
    escape(text, string, '\'');
    text_add(text, "'");
}

void text_pad_to(Text *text, size_t column)
{
    size_t used = 0;
    while (used < text->length && text->data[text->length - used - 1] != '\n')
        used++;
    if (used < column)
        text_format(text, "%*s", (int)(column - used), "");
}

void text_bytes(Text *text, int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    while (unit + 1 < COUNT_OF(units) && bytes >> (10 * (unit + 1)) > 0)
        unit++;
    int64_t size = (int64_t)1 << (10 * unit);
    text_format(text, "%.*f %s", bytes % size != 0, (double)bytes / (double)size, units[unit]);
}

const char *text_string(const Text *text)
{
    return text->data ? text->data : "";
}

char *text_take(Text *text)
{
    text_append(text, "", 0);
    char *data = text->failed ? NULL : text->data;
    if (data)
        text->data = NULL;
    text_free(text);
    return data;
}

const char *text_keep(Text *text, Arena *arena)
{
    const char *kept = text->failed ? NULL : arena_string(arena, text_string(text));
    text_free(text);
    return kept;
}

void text_free(Text *text)
{
    free(text->data);
    *text = (Text){0};
}

/* Levenshtein distance between the first characters of each word, ignoring case. */
static int edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 64 };
    int row[LONGEST + 1];
    int columns = (int)strnlen(b, LONGEST);
    for (int j = 0; j <= columns; j++)
        row[j] = j;
    for (int i = 0; a[i] && i < LONGEST; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= columns; j++) {
            int differs = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            int best = (int)min_i64(diagonal + differs, min_i64(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[columns];
}

void nearest_offer(Nearest *nearest, const char *name)
{
    int distance = edit_distance(nearest->word, name);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

void nearest_suggest(Text *text, const Nearest *nearest)
{
    if (!nearest->best)
        return;
    text_add(text, "; did you mean ");
    text_quote(text, nearest->best);
    text_add(text, "?");
}
