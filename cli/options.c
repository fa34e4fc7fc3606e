#include "cli/options.h"

#include <ctype.h>
#include <string.h>

#include "targets/quantity.h"

#define AS_INFO(id, ...) [OPTION_##id] = {__VA_ARGS__},
const OptionInfo option_info[OPTION_COUNT] = {OPTIONS(AS_INFO)};

int words_find(const Words *words, const char *word)
{
    for (int i = 0; word && i < words->count; i++) {
        if (strcmp(words->items[i], word) == 0)
            return i;
    }
    return -1;
}

const char *word_trim(Arena *arena, const char *start, size_t length)
{
    for (; length && isspace((unsigned char)*start); length--)
        start++;
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    return arena_substring(arena, start, length);
}

const char *option_name(Option option)
{
    return option_info[option].name;
}

/* Finds the option that a word names, and the value that is joined to it. */
static int find_option(const char *word, OptionSet allowed, const char **joined, Error *error)
{
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word + 2, "=") : 1;
    const char *rest = word + 1 + is_long + length;
    *joined = *rest ? rest + is_long : NULL;
    char name[32] = {0};
    strncpy(name, word + 1 + is_long, is_long && length < sizeof name ? length : sizeof name - 1);
    Nearest nearest = {.word = name};
    for (int o = 0; o < OPTION_COUNT; o++) {
        if (!(allowed >> o & 1))
            continue;
        /* `-target` is a slip for `--target`, not `-t arget`. */
        bool is_slip = !is_long && strcmp(option_info[o].name, name) == 0;
        if (is_long ? strcmp(option_info[o].name, name) == 0
                    : option_info[o].letter == word[1] && !is_slip)
            return o;
        nearest_offer(&nearest, option_info[o].name);
    }
    int shown = (int)strcspn(word, "=");
    if (nearest.distance <= 2 && nearest.distance < (int)strlen(name) - 1)
        error_set(error, ERROR_INPUT, "unknown option %.*s; did you mean --%s?", shown, word,
                  nearest.best);
    else
        error_set(error, ERROR_INPUT, "this command has no option %.*s; --help lists its options",
                  shown, word);
    return -1;
}

bool options_parse(Arguments *arguments, OptionSet allowed, int count, char **words, Arena *arena,
                   Error *error)
{
    Words *loose = &arguments->operands; /* where a word that is no option goes */
    for (int i = 0, ended = false; i < count; i++) {
        const char *word = words[i], *value = word;
        Words *list = loose;
        if (!ended && strcmp(word, "--") == 0) {
            ended = true, loose = &arguments->operands;
            continue;
        }
        if (!ended && word[0] == '-' && word[1]) {
            int o = find_option(word, allowed, &value, error);
            if (o < 0)
                return false;
            if (value && !option_info[o].value)
                return error_set(error, ERROR_INPUT, "--%s takes no value", option_info[o].name);
            if (!value && option_info[o].value && i + 1 == count)
                return error_set(error, ERROR_INPUT, "%s needs a value: %s", word,
                                 option_info[o].value);
            value = value ? value : option_info[o].value ? words[++i] : "";
            list = &arguments->values[o];
            loose = o == OPTION_INPUT && arguments->operands.count ? list : &arguments->operands;
        }
        if (!ARRAY_PUSH(arena, list, value))
            return error_no_memory(error);
    }
    return true;
}

const char *option_value(const Arguments *arguments, Option option)
{
    const Words *values = &arguments->values[option];
    return values->count ? values->items[values->count - 1] : NULL;
}

bool parse_count(const char *string, size_t length, int64_t *count)
{
    int64_t number = 0;
    for (size_t i = 0; i < length; i++) {
        if (!is_digit(string[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, string[i] - '0', &number))
            return false;
    }
    *count = length ? number : *count;
    return length > 0;
}

int64_t parse_size(const char *word)
{
    int64_t bytes = 0;
    double size = 0;
    Error ignored = {0};
    if (!parse_count(word, strlen(word), &bytes) &&
        quantity_parse(QUANTITY_SIZE, word, &size, &ignored) && size > 0 && size < 0x1p62)
        bytes = (int64_t)size;
    error_clear(&ignored);
    return bytes;
}
