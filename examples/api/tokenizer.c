/* Byte-level byte-pair encoding, as the Hugging Face `tokenizers` library does it.
 *
 * A text is cut at its added tokens, such as <|endoftext|>, and then by each splitting pattern in
 * turn. Each piece starts as a token for each byte. The neighbours that come first in the list of
 * merges are then joined, until no pair is listed. */
#include "tokenizer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MOST_PATTERNS = 4, MOST_TOKENS = 1 << 22, BYTES = 256, LETTERS = 324, KEY_SIZE = 48 };
#define NO_MERGE INT64_MAX

/* Unicode's White_Space. PCRE2's \s also has U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
static const char words_pattern[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+"
                                    "| ?[^" SPACE "\\p{L}\\p{N}]+"
                                    "|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

typedef struct {
    const char *spelling; /* in the file's alphabet of bytes, unless it is an added token */
    bool added, special;
} Token;

/* Those that the file calls normalized are looked for between the others. */
typedef struct {
    int64_t id;
    bool normalized;
} AddedToken;

struct Tokenizer {
    json_t *root;  /* owns the spellings */
    json_t *ranks; /* from a pair's key to its place in the list of merges */
    Token *tokens;
    int64_t token_count;
    int64_t *merged; /* the token that each merge gives */
    AddedToken *added;
    size_t added_count;
    int64_t token_of_byte[BYTES]; /* -1 if there is none */
    int byte_of_letter[LETTERS];  /* likewise */
    pcre2_code *patterns[MOST_PATTERNS];
    int pattern_count;
    pcre2_match_data *match;
};

__attribute__((format(printf, 2, 3))) static bool fail(TokenizerError *error, const char *format,
                                                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

static const char *pair_key(char key[KEY_SIZE], int64_t left, int64_t right)
{
    snprintf(key, KEY_SIZE, "%lld %lld", (long long)left, (long long)right);
    return key;
}

/* Loading */

static bool has_type(const json_t *object, const char *type)
{
    const char *found = json_string_value(json_object_get(object, "type"));
    return found && strcmp(found, type) == 0;
}

static bool is_set(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_string(value))
        return json_string_length(value) > 0;
    return value && !json_is_null(value) && !json_is_false(value);
}

/* `keys` ends with NULL. */
static bool refuse_settings(const json_t *object, const char *const *keys, TokenizerError *error)
{
    for (; *keys; keys++)
        if (is_set(object, *keys))
            return fail(error, "it sets \"%s\", which is not supported", *keys);
    return true;
}

static bool check_kind(const json_t *root, TokenizerError *error)
{
    static const char *const steps[] = {"normalizer", "truncation", "padding", NULL};
    static const char *const settings[] = {"dropout",
                                           "unk_token",
                                           "byte_fallback",
                                           "ignore_merges",
                                           "end_of_word_suffix",
                                           "continuing_subword_prefix",
                                           NULL};
    const json_t *model = json_object_get(root, "model");
    if (!json_is_object(json_object_get(model, "vocab")) ||
        !json_is_array(json_object_get(model, "merges")))
        return fail(error, "expected a BPE \"model\", with \"vocab\" and \"merges\"");
    if (is_set(root, "post_processor") &&
        !has_type(json_object_get(root, "post_processor"), "ByteLevel"))
        return fail(error, "its \"post_processor\" is not ByteLevel");
    return refuse_settings(root, steps, error) && refuse_settings(model, settings, error);
}

static bool add_pattern(Tokenizer *t, const char *pattern, TokenizerError *error)
{
    if (t->pattern_count == MOST_PATTERNS)
        return fail(error, "its \"pre_tokenizer\" has more than %d steps", MOST_PATTERNS);
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &code, &offset, NULL);
    if (!compiled)
        return fail(error, "PCRE2 cannot compile a pattern (error %d)", code);
    t->patterns[t->pattern_count++] = compiled;
    return true;
}

static bool read_patterns(Tokenizer *t, TokenizerError *error)
{
    static const char *const settings[] = {"add_prefix_space", NULL};
    const json_t *last = json_object_get(t->root, "pre_tokenizer");
    const json_t *steps = json_object_get(last, "pretokenizers");
    size_t i = 0;
    for (; has_type(json_array_get(steps, i), "Digits"); i++) {
        bool singly = is_set(json_array_get(steps, i), "individual_digits");
        if (!add_pattern(t, singly ? "\\p{N}" : "\\p{N}+", error))
            return false;
    }
    if (i + 1 == json_array_size(steps))
        last = json_array_get(steps, i);
    if (!has_type(last, "ByteLevel") || json_is_false(json_object_get(last, "use_regex")))
        return fail(error, "its \"pre_tokenizer\" is not ByteLevel with GPT-2's pattern, alone "
                           "or after Digits");
    return refuse_settings(last, settings, error) && add_pattern(t, words_pattern, error);
}

static json_t *model_part(const Tokenizer *t, const char *name)
{
    return json_object_get(json_object_get(t->root, "model"), name);
}

/* -1 if the vocabulary lacks it. */
static int64_t find_token(const Tokenizer *t, const char *spelling)
{
    const json_t *id = json_object_get(model_part(t, "vocab"), spelling);
    return id ? json_integer_value(id) : -1;
}

static bool define_token(Tokenizer *t, const json_t *number, Token token, TokenizerError *error)
{
    int64_t id = json_integer_value(number);
    if (!json_is_integer(number) || id < 0 || id >= MOST_TOKENS)
        return fail(error, "a token's number is not an integer from 0 to %d", MOST_TOKENS - 1);
    if (id >= t->token_count) {
        int64_t count = 2 * id + 1;
        Token *tokens = realloc(t->tokens, (size_t)count * sizeof *tokens);
        if (!tokens)
            return fail(error, "out of memory");
        memset(tokens + t->token_count, 0, (size_t)(count - t->token_count) * sizeof *tokens);
        t->tokens = tokens;
        t->token_count = count;
    }
    t->tokens[id] = token;
    return true;
}

/* The file spells each byte as a visible letter: itself in Latin-1 where that is visible, and
 * otherwise the next unused one from U+0100. */
static void read_alphabet(Tokenizer *t)
{
    memset(t->byte_of_letter, -1, sizeof t->byte_of_letter);
    for (int byte = 0, unused = BYTES; byte < BYTES; byte++) {
        bool visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
        int letter = visible ? byte : unused++;
        char narrow[] = {(char)letter, 0};
        char wide[] = {(char)(0xc0 | letter >> 6), (char)(0x80 | (letter & 0x3f)), 0};
        t->byte_of_letter[letter] = byte;
        t->token_of_byte[byte] = find_token(t, letter < 0x80 ? narrow : wide);
    }
}

static bool read_vocabulary(Tokenizer *t, TokenizerError *error)
{
    json_t *vocabulary = model_part(t, "vocab");
    for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at))
        if (!define_token(t, json_object_iter_value(at), (Token){json_object_iter_key(at)}, error))
            return false;
    read_alphabet(t);
    return true;
}

static bool read_added_tokens(Tokenizer *t, TokenizerError *error)
{
    static const char *const settings[] = {"single_word", "lstrip", "rstrip", NULL};
    const json_t *list = json_object_get(t->root, "added_tokens");
    t->added_count = json_array_size(list);
    if (!(t->added = calloc(t->added_count + 1, sizeof *t->added)))
        return fail(error, "out of memory");
    for (size_t i = 0; i < t->added_count; i++) {
        const json_t *entry = json_array_get(list, i), *id = json_object_get(entry, "id");
        const char *content = json_string_value(json_object_get(entry, "content"));
        if (!content || !*content)
            return fail(error, "added token %zu has no \"content\"", i);
        if (!refuse_settings(entry, settings, error) ||
            !define_token(t, id, (Token){content, true, is_set(entry, "special")}, error))
            return false;
        t->added[i] = (AddedToken){json_integer_value(id), is_set(entry, "normalized")};
    }
    return true;
}

/* A merge is "left right", or in newer files ["left", "right"]. */
static bool read_merge(Tokenizer *t, const json_t *merge, size_t rank, TokenizerError *error)
{
    const char *left = json_string_value(json_array_get(merge, 0));
    const char *right = json_string_value(json_array_get(merge, 1));
    char *joined = NULL, key[KEY_SIZE];
    if (json_is_string(merge))
        joined = strdup(json_string_value(merge));
    else if (left && right && asprintf(&joined, "%s %s", left, right) < 0)
        return fail(error, "out of memory");
    char *space = joined ? strchr(joined, ' ') : NULL;
    int64_t first = -1, second = -1;
    if (space) {
        *space = 0;
        first = find_token(t, joined);
        second = find_token(t, space + 1);
        memmove(space, space + 1, strlen(space + 1) + 1);
        t->merged[rank] = find_token(t, joined);
    }
    free(joined);
    if (first < 0 || second < 0 || t->merged[rank] < 0)
        return fail(error, "merge %zu does not join two tokens of the vocabulary into one", rank);
    json_t *place = json_integer((json_int_t)rank);
    return json_object_set_new(t->ranks, pair_key(key, first, second), place) == 0 ||
           fail(error, "out of memory");
}

static bool read_merges(Tokenizer *t, TokenizerError *error)
{
    const json_t *merges = model_part(t, "merges");
    t->ranks = json_object();
    t->merged = calloc(json_array_size(merges) + 1, sizeof *t->merged);
    if (!t->ranks || !t->merged)
        return fail(error, "out of memory");
    for (size_t rank = 0; rank < json_array_size(merges); rank++)
        if (!read_merge(t, json_array_get(merges, rank), rank, error))
            return false;
    return true;
}

static bool read_file(Tokenizer *t, const char *path, TokenizerError *error)
{
    json_error_t problem;
    if (!(t->root = json_load_file(path, 0, &problem)))
        return problem.line > 0 ? fail(error, "line %d: %s", problem.line, problem.text)
                                : fail(error, "%s", problem.text);
    if (!(t->match = pcre2_match_data_create(1, NULL)))
        return fail(error, "out of memory");
    return check_kind(t->root, error) && read_patterns(t, error) && read_vocabulary(t, error) &&
           read_added_tokens(t, error) && read_merges(t, error);
}

Tokenizer *tokenizer_load(const char *path, TokenizerError *error)
{
    Tokenizer *t = calloc(1, sizeof *t);
    if (t ? read_file(t, path, error) : fail(error, "out of memory"))
        return t;
    tokenizer_destroy(t);
    return NULL;
}

void tokenizer_destroy(Tokenizer *t)
{
    if (!t)
        return;
    for (int i = 0; i < t->pattern_count; i++)
        pcre2_code_free(t->patterns[i]);
    pcre2_match_data_free(t->match);
    json_decref(t->root);
    json_decref(t->ranks);
    free(t->tokens);
    free(t->merged);
    free(t->added);
    free(t);
}

/* Encoding */

typedef struct {
    Tokenizer *tokenizer;
    int64_t *tokens;
    size_t count;
    int64_t *ranks; /* of each token of the current piece with the next */
} Encoding;

static int64_t rank_of(const Tokenizer *t, const int64_t *pair)
{
    char key[KEY_SIZE];
    const json_t *rank = json_object_get(t->ranks, pair_key(key, pair[0], pair[1]));
    return rank ? json_integer_value(rank) : NO_MERGE;
}

/* Like the library, this drops a byte that has no token. */
static void encode_piece(Encoding *e, const char *text, size_t size_bytes)
{
    const Tokenizer *t = e->tokenizer;
    int64_t *word = e->tokens + e->count, *ranks = e->ranks;
    size_t count = 0;
    for (size_t i = 0; i < size_bytes; i++)
        if (t->token_of_byte[(unsigned char)text[i]] >= 0)
            word[count++] = t->token_of_byte[(unsigned char)text[i]];
    for (size_t i = 0; i + 1 < count; i++)
        ranks[i] = rank_of(t, word + i);
    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            best = ranks[i] < ranks[best] ? i : best;
        if (ranks[best] == NO_MERGE)
            break;
        word[best] = t->merged[ranks[best]];
        count--;
        memmove(word + best + 1, word + best + 2, (count - best - 1) * sizeof *word);
        memmove(ranks + best, ranks + best + 1, (count - best - 1) * sizeof *ranks);
        for (size_t i = best > 0 ? best - 1 : 0; i <= best && i + 1 < count; i++)
            ranks[i] = rank_of(t, word + i);
    }
    e->count += count;
}

/* Both a match and what lies between two matches go on to the next pattern. Returns 0, or one of
 * PCRE2's errors. */
static int split_by_patterns(Encoding *e, int step, const char *text, size_t size_bytes)
{
    Tokenizer *t = e->tokenizer;
    if (step == t->pattern_count) {
        encode_piece(e, text, size_bytes);
        return 0;
    }
    for (size_t at = 0; at < size_bytes;) {
        int code = pcre2_match(t->patterns[step], (PCRE2_SPTR)text, size_bytes, at,
                               at > 0 ? PCRE2_NO_UTF_CHECK : 0, t->match, NULL);
        if (code < 0 && code != PCRE2_ERROR_NOMATCH)
            return code;
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(t->match);
        size_t start = code < 0 ? size_bytes : found[0], end = code < 0 ? size_bytes : found[1];
        if ((code = split_by_patterns(e, step + 1, text + at, start - at)) ||
            (code = split_by_patterns(e, step + 1, text + start, end - start)))
            return code;
        at = end;
    }
    return 0;
}

/* Returns the length of the longest that starts the text, or 0. */
static size_t match_added(const Tokenizer *t, bool normalized, const char *text, size_t size_bytes,
                          int64_t *id)
{
    size_t longest = 0;
    for (const AddedToken *added = t->added; added < t->added + t->added_count; added++) {
        const char *spelling = t->tokens[added->id].spelling;
        size_t length = strlen(spelling);
        if (added->normalized == normalized && length > longest && length <= size_bytes &&
            memcmp(text, spelling, length) == 0) {
            longest = length;
            *id = added->id;
        }
    }
    return longest;
}

static int split_at_added(Encoding *e, bool normalized, const char *text, size_t size_bytes)
{
    for (size_t start = 0, at = 0; start < size_bytes; at++) {
        int64_t id = -1;
        size_t length = match_added(e->tokenizer, normalized, text + at, size_bytes - at, &id);
        if (length == 0 && at < size_bytes)
            continue;
        int code = normalized ? split_by_patterns(e, 0, text + start, at - start)
                              : split_at_added(e, true, text + start, at - start);
        if (code != 0 || length == 0)
            return code;
        e->tokens[e->count++] = id;
        start = at + length;
        at = start - 1;
    }
    return 0;
}

int64_t tokenizer_encode(Tokenizer *t, const char *text, int64_t *tokens, TokenizerError *error)
{
    size_t size_bytes = strlen(text);
    Encoding e = {t, tokens, 0, calloc(size_bytes + 1, sizeof *e.ranks)};
    int code = e.ranks ? split_at_added(&e, false, text, size_bytes) : PCRE2_ERROR_NOMEMORY;
    free(e.ranks);
    if (code == 0)
        return (int64_t)e.count;
    pcre2_get_error_message(code, (PCRE2_UCHAR *)error->text, sizeof error->text);
    return -1;
}

/* Decoding */

static Token token_at(const Tokenizer *t, int64_t id)
{
    return id >= 0 && id < t->token_count ? t->tokens[id] : (Token){0};
}

void tokenizer_write(const Tokenizer *t, int64_t id, FILE *file)
{
    Token token = token_at(t, id);
    /* jansson has checked that a spelling is UTF-8. The alphabet's letters take one or two bytes,
     * and any other stands for itself. */
    for (const unsigned char *at = (const unsigned char *)token.spelling; at && *at; at++) {
        int letter = (at[0] & 0xe0) == 0xc0 ? (at[0] & 0x1f) << 6 | (at[1] & 0x3f) : LETTERS;
        if (!token.added && letter < LETTERS && t->byte_of_letter[letter] >= 0) {
            fputc(t->byte_of_letter[letter], file);
            at++;
        } else {
            fputc(*at, file);
        }
    }
}

bool tokenizer_is_special(const Tokenizer *t, int64_t id)
{
    return token_at(t, id).special;
}
