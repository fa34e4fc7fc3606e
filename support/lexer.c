#include "support/lexer.h"

#include <inttypes.h>

#include "support/factors.h"

static bool is_word_character(char c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.';
}

static int hex_digit(char c)
{
    if (is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

static void skip_space(Lexer *lexer)
{
    while (lexer->next < lexer->end) {
        char c = *lexer->next;
        if (c == '/' && lexer->next + 1 < lexer->end && lexer->next[1] == '/') {
            while (lexer->next < lexer->end && *lexer->next != '\n' && *lexer->next != '\r')
                lexer->next++;
        } else if (c == '\n' ||
                   (c == '\r' && (lexer->next + 1 == lexer->end || lexer->next[1] != '\n'))) {
            lexer->line++;
            lexer->line_start = ++lexer->next;
        } else if (c == ' ' || c == '\t' || c == '\r') {
            lexer->next++;
        } else if (c == '\xc2' && lexer->next + 1 < lexer->end && lexer->next[1] == '\xa0') {
            lexer->next += 2; /* a no-break space, as text copied from a page has */
        } else {
            break;
        }
    }
}

static const char *number_end(const char *at, const char *end)
{
    bool hex = end - at > 1 && (at[1] | 0x20) == 'x';
    for (at++; at < end; at++) {
        bool exponent_sign = !hex && (*at == '-' || *at == '+') && (at[-1] | 0x20) == 'e';
        if (!is_word_character(*at) && !exponent_sign)
            break;
    }
    return at;
}

/* NULL if the string is not closed on its line. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end && *at != '\n'; at++) {
        if (*at == '"')
            return at + 1;
        at += *at == '\\' && at + 1 < end;
    }
    return NULL;
}

static void scan(Lexer *lexer)
{
    skip_space(lexer);
    const char *start = lexer->next, *stop = start;
    Token token = {TOKEN_END, start, 0, lexer->line, (int)(start - lexer->line_start) + 1};
    lexer->token = token;
    if (start == lexer->end || error_failed(lexer->error))
        return;
    if (is_digit(*start)) {
        token.kind = TOKEN_NUMBER;
        stop = number_end(start, lexer->end);
    } else if (is_word_character(*start)) {
        token.kind = TOKEN_WORD;
        while (stop < lexer->end && is_word_character(*stop))
            stop++;
    } else if (*start == '"') {
        token.kind = TOKEN_STRING;
        stop = string_end(start, lexer->end);
    } else {
        token.kind = TOKEN_MARK;
        stop++;
    }
    if (!stop) {
        lexer_fail_at(lexer, token, "the string has no closing quote");
        return;
    }
    token.length = (size_t)(stop - start);
    lexer->next = stop;
    lexer->token = token;
}

void lexer_start(Lexer *lexer, const char *name, const char *text, size_t size, Error *error)
{
    const char *start = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    *lexer = (Lexer){name, start, text + size, start, 1, .error = error};
    scan(lexer);
    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        lexer_fail_at(lexer, lexer->token, "the file is UTF-16; save it as UTF-8");
}

Token lexer_next(Lexer *lexer)
{
    Token token = lexer->token;
    scan(lexer);
    return token;
}

bool token_is(Token token, const char *text)
{
    return token.length == strlen(text) && memcmp(token.start, text, token.length) == 0;
}

bool lexer_accept(Lexer *lexer, const char *text)
{
    if (!token_is(lexer->token, text))
        return false;
    scan(lexer);
    return true;
}

static void stop(Lexer *lexer)
{
    lexer->token.kind = TOKEN_END;
    lexer->token.length = 0;
}

bool lexer_fail_at(Lexer *lexer, Token token, const char *format, ...)
{
    if (!error_failed(lexer->error)) {
        va_list arguments;
        va_start(arguments, format);
        error_set_va(lexer->error, ERROR_INPUT, format, arguments);
        va_end(arguments);
        error_prefix(lexer->error, "%s:%d:%d", lexer->name, token.line, token.column);
    }
    stop(lexer);
    return false;
}

bool lexer_no_memory(Lexer *lexer)
{
    stop(lexer);
    return error_no_memory(lexer->error);
}

static bool mismatch(Lexer *lexer, const char *quote, const char *what)
{
    Token token = lexer->token;
    char shown[41] = {0};
    memcpy(shown, token.start, token.length < sizeof shown ? token.length : sizeof shown - 1);
    Text found = {0};
    if (token.kind == TOKEN_END)
        text_add(&found, "the end of the file");
    else if (!shown[0])
        text_add(&found, "a NUL byte");
    else
        text_quote(&found, shown);
    lexer_fail_at(lexer, token, "expected %s%s%s, found %s", quote, what, quote,
                  text_string(&found));
    text_free(&found);
    return false;
}

bool lexer_expected(Lexer *lexer, const char *what)
{
    return mismatch(lexer, "", what);
}

bool lexer_expect(Lexer *lexer, const char *text)
{
    return lexer_accept(lexer, text) || mismatch(lexer, "\"", text);
}

bool lexer_more(Lexer *lexer, const char *closer, int index)
{
    if (error_failed(lexer->error) || lexer_accept(lexer, closer))
        return false;
    return index == 0 || lexer_accept(lexer, ",") || mismatch(lexer, "\"", closer);
}

Token lexer_word(Lexer *lexer, const char *what)
{
    if (lexer->token.kind != TOKEN_WORD)
        lexer_expected(lexer, what);
    return lexer_next(lexer);
}

static bool parse_magnitude(Token token, uint64_t *value)
{
    bool hex = token.length > 2 && token.start[0] == '0' && (token.start[1] | 0x20) == 'x';
    int base = hex ? 16 : 10;
    *value = 0;
    for (size_t i = hex ? 2 : 0; i < token.length; i++) {
        int digit = hex_digit(token.start[i]);
        if (digit < 0 || digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return token.kind == TOKEN_NUMBER;
}

int64_t lexer_integer(Lexer *lexer)
{
    bool negative = lexer_accept(lexer, "-");
    uint64_t magnitude;
    if (!parse_magnitude(lexer->token, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return lexer_expected(lexer, "an integer of at most 64 bits");
    scan(lexer);
    return (int64_t)(negative ? 0 - magnitude : magnitude);
}

int64_t lexer_integer_in(Lexer *lexer, int64_t low, int64_t high, const char *what)
{
    Token token = lexer->token;
    int64_t value = lexer_integer(lexer);
    if (value >= low && value <= high)
        return value;
    return lexer_fail_at(lexer, token, "%s is %" PRId64 ", expected %" PRId64 " to %" PRId64, what,
                         value, low, high);
}

const char *lexer_string(Lexer *lexer, Arena *arena)
{
    Token token = lexer->token;
    if (token.kind != TOKEN_STRING) {
        lexer_expected(lexer, "a string in double quotes");
        return "";
    }
    char *string = arena_alloc(arena, token.length, 1), *out = string;
    if (!string) {
        lexer_no_memory(lexer);
        return "";
    }
    const char *end = token.start + token.length - 1;
    for (const char *at = token.start + 1; at < end; at++) {
        if (*at != '\\') {
            *out++ = *at;
        } else if (at[1] == '\\' || at[1] == '"') {
            *out++ = *++at;
        } else if (at[1] == 'x' && end - at > 3 && hex_digit(at[2]) >= 0 && hex_digit(at[3]) >= 0) {
            *out++ = (char)(hex_digit(at[2]) * 16 + hex_digit(at[3]));
            at += 3;
        } else {
            lexer_fail_at(lexer, token, "unknown escape; the escapes are \\\\, \\\" and \\xNN");
            return "";
        }
    }
    scan(lexer);
    return string;
}

Scalar lexer_scalar(Lexer *lexer, DType dtype)
{
    const char *start = lexer->token.start;
    lexer_accept(lexer, "-");
    Scalar value = {dtype, 0};
    size_t length = (size_t)(lexer->token.start - start) + lexer->token.length;
    if (!scalar_parse(dtype, start, length, &value)) {
        Text what = {0};
        text_format(&what, "a value of type %s", dtype_name(dtype));
        lexer_expected(lexer, text_string(&what));
        text_free(&what);
    }
    scan(lexer);
    return value;
}

DType lexer_dtype(Lexer *lexer)
{
    DType dtype = dtype_from_name(lexer->token.start, lexer->token.length);
    if (dtype == DTYPE_NONE)
        lexer_expected(lexer, "an element type such as f32");
    scan(lexer);
    return dtype == DTYPE_NONE ? DTYPE_F32 : dtype;
}

unsigned lexer_extra(Lexer *lexer, unsigned earlier)
{
    for (int bit = 0; bit < FACTORS_MAX_EXTRAS; bit++) {
        if (!(earlier >> bit) && lexer_accept(lexer, factors_extra_names[bit]))
            return lexer_expect(lexer, "=") ? 1u << bit : 0;
    }
#define AS_LISTED(name) " " name
    return lexer_expected(lexer, "an extra, in this order:" FACTORS_EXTRA_NAMES(AS_LISTED));
}

Shape lexer_shape(Lexer *lexer)
{
    Token token = lexer->token;
    Shape shape = {0};
    lexer_expect(lexer, "[");
    while (lexer_more(lexer, "]", shape.rank)) {
        if (shape.rank == MAX_RANK)
            lexer_fail_at(lexer, token, "a shape has at most %d dimensions", MAX_RANK);
        else
            shape.dims[shape.rank++] = lexer_integer_in(lexer, 0, MAX_ELEMENTS, "a size");
    }
    if (shape_is_valid(&shape))
        return shape;
    lexer_fail_at(lexer, token, "the shape has more than %" PRId64 " elements", MAX_ELEMENTS);
    return (Shape){0};
}
