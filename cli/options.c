#include "cli/options.h"

#include <string.h>

typedef struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a switch */
    const char *help;
} OptionInfo;

#define AS_INFO(id, ...) [OPTION_##id] = {__VA_ARGS__},
static const OptionInfo options[OPTION_COUNT] = {OPTIONS(AS_INFO)};

const char *option_name(Option option)
{
    return options[option].name;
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
        bool is_slip = !is_long && strcmp(options[o].name, name) == 0;
        if (is_long ? strcmp(options[o].name, name) == 0 : options[o].letter == word[1] && !is_slip)
            return o;
        nearest_offer(&nearest, options[o].name);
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
            if (value && !options[o].value)
                return error_set(error, ERROR_INPUT, "--%s takes no value", options[o].name);
            if (!value && options[o].value && i + 1 == count)
                return error_set(error, ERROR_INPUT, "%s needs a value: %s", word,
                                 options[o].value);
            value = value ? value : options[o].value ? words[++i] : "";
            list = &arguments->values[o];
            loose = o == OPTION_INPUT && arguments->operands.count ? list : &arguments->operands;
        }
        if (!ARRAY_PUSH(arena, list, value))
            return error_no_memory(error);
    }
    return true;
}

void options_print_help(Text *text, OptionSet allowed)
{
    enum { HELP_COLUMN = 28 };
    for (int o = 0; o < OPTION_COUNT; o++) {
        if (!(allowed >> o & 1))
            continue;
        if (options[o].letter)
            text_format(text, "  -%c,", options[o].letter);
        text_pad_to(text, 6);
        text_format(text, "--%s %s", options[o].name, options[o].value ? options[o].value : "");
        text_pad_to(text, HELP_COLUMN);
        text_format(text, " %s\n", options[o].help);
    }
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
