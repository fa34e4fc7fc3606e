/* Continues a prompt with a language model, always taking the likeliest token.
 *
 *     kiln compile gpt2-cache.onnx -t systolic --dim batch=1 --dim past=0..1023 -o gpt2.kiln
 *     generate gpt2.kiln gpt2-cache.tokenizer.json "The kiln was"
 *
 * One machine lives throughout and holds the cache of keys and values, so each call is given only
 * the tokens that are new: the prompt to the entry "prefill", and then one at a time to "decode".
 */
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <kiln/runtime.h>

#include "tokenizer.h"

static const char usage[] =
    "usage: generate [OPTION]... PROGRAM.kiln TOKENIZER.json PROMPT [TOKENS]\n"
    "  TOKENS       the most to generate (default 64)\n"
    "  --no-stop    go on after a special token, such as <|endoftext|>\n"
    "  --json       print token numbers and measured times instead of text\n"
    "  --threads N  the default is one for each processor\n"
    "  --repeat N   generate N times from an empty cache, and print the last\n";

enum { DEFAULT_TOKENS = 64, LARGEST_NUMBER = 1 << 20 };
enum { INPUT_IDS, ATTENTION_MASK, POSITION_IDS, INPUT_KINDS };
static const char *const input_names[INPUT_KINDS] = {"input_ids", "attention_mask", "position_ids"};

typedef struct {
    const char *program, *tokenizer, *prompt;
    int tokens, threads, repeat;
    bool json, no_stop;
} Arguments;

typedef struct {
    const char *name;
    int input_count;
    int input_kinds[INPUT_KINDS];
    int64_t most_tokens, vocabulary;
} Entry;

typedef struct {
    Arguments arguments;
    Tokenizer *tokenizer;
    kiln_program *program;
    kiln_machine *machine;
    Entry prefill, decode;
    int64_t *inputs[INPUT_KINDS]; /* each for the whole text: tokens, ones and positions */
    double *seconds;              /* that each new token took */
    int64_t prompt_length, length, cached;
} Generator;

__attribute__((format(printf, 1, 2))) static bool fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("generate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

static bool check(kiln_error *error)
{
    if (!error)
        return true;
    fail("%s", kiln_error_message(error));
    kiln_error_destroy(error);
    return false;
}

/* Setting up */

static bool parse_number(const char *text, int least, int *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > LARGEST_NUMBER)
        return fail("expected a number from %d to %d, found '%s'", least, LARGEST_NUMBER, text);
    *number = (int)value;
    return true;
}

static bool parse_arguments(int argc, char **argv, Arguments *a)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"no-stop", no_argument, NULL, 'n'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"repeat", required_argument, NULL, 'r'},
                                            {0}};
    *a = (Arguments){.tokens = DEFAULT_TOKENS, .repeat = 1};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        a->json |= option == 'j';
        a->no_stop |= option == 'n';
        if (option == '?' || (option == 't' && !parse_number(optarg, 1, &a->threads)) ||
            (option == 'r' && !parse_number(optarg, 1, &a->repeat)))
            return false;
    }
    int count = argc - optind;
    if (count != 3 && count != 4)
        return false;
    a->program = argv[optind];
    a->tokenizer = argv[optind + 1];
    a->prompt = argv[optind + 2];
    return count == 3 || parse_number(argv[optind + 3], 0, &a->tokens);
}

static bool read_prompt(Generator *g)
{
    const Arguments *a = &g->arguments;
    TokenizerError error;
    if (!(g->tokenizer = tokenizer_load(a->tokenizer, &error)))
        return fail("%s: %s", a->tokenizer, error.text);
    size_t room = strlen(a->prompt) + (size_t)a->tokens + 1;
    for (int kind = 0; kind < INPUT_KINDS; kind++)
        if (!(g->inputs[kind] = calloc(room, sizeof(int64_t))))
            return fail("out of memory");
    if (!(g->seconds = calloc(room, sizeof *g->seconds)))
        return fail("out of memory");
    for (size_t i = 0; i < room; i++) {
        g->inputs[ATTENTION_MASK][i] = 1;
        g->inputs[POSITION_IDS][i] = (int64_t)i;
    }
    g->prompt_length = tokenizer_encode(g->tokenizer, a->prompt, g->inputs[INPUT_IDS], &error);
    if (g->prompt_length < 0)
        return fail("cannot read the prompt: %s", error.text);
    return g->prompt_length > 0 || fail("the prompt is empty");
}

static bool has_entry(const kiln_program *program, const char *name)
{
    const char *found;
    for (int i = 0; (found = kiln_program_entry_name(program, i)); i++)
        if (strcmp(found, name) == 0)
            return true;
    return false;
}

/* A model may lack the mask or the positions, and have its inputs in any order. */
static bool read_entry(const kiln_program *program, const char *name, Entry *entry)
{
    *entry = (Entry){name};
    kiln_tensor tensor;
    const char *input;
    for (int i = 0; (input = kiln_program_input(program, name, i, &tensor)); i++) {
        int kind = 0;
        while (kind < INPUT_KINDS && strcmp(input, input_names[kind]) != 0)
            kind++;
        if (kind == INPUT_KINDS || i == INPUT_KINDS)
            return fail("the model has an unknown input '%s'", input);
        if (tensor.dtype != KILN_I64 || tensor.rank != 2 || tensor.dims[0] != 1)
            return fail("expected '%s' to be i64, with a batch of 1 and a length", input);
        if (kind == INPUT_IDS)
            entry->most_tokens = tensor.dims[1];
        entry->input_kinds[entry->input_count++] = kind;
    }
    if (entry->most_tokens < 1)
        return fail("the model has no input 'input_ids'");
    if (!kiln_program_output(program, name, 0, &tensor) || tensor.rank != 3 ||
        (tensor.dtype != KILN_F32 && tensor.dtype != KILN_BF16 && tensor.dtype != KILN_F16))
        return fail("expected logits [1, sequence, vocabulary] in f32, bf16 or f16");
    entry->vocabulary = tensor.dims[2];
    return true;
}

static bool load_program(Generator *g)
{
    const Arguments *a = &g->arguments;
    if (!check(kiln_program_load(a->program, &g->program)))
        return false;
    if (!has_entry(g->program, "decode"))
        return fail("%s has no entry 'decode'; compile a model that has a cache, with a range "
                    "such as --dim past=0..1023",
                    a->program);
    const char *prefill = has_entry(g->program, "prefill") ? "prefill" : "decode";
    if (!read_entry(g->program, prefill, &g->prefill) ||
        !read_entry(g->program, "decode", &g->decode))
        return false;
    for (int64_t i = 0; i < g->prompt_length; i++)
        if (g->inputs[INPUT_IDS][i] >= g->decode.vocabulary)
            return fail("the prompt has token %" PRId64 ", but the model knows only %" PRId64
                        "; is this its tokenizer?",
                        g->inputs[INPUT_IDS][i], g->decode.vocabulary);
    kiln_run_options *options;
    bool ok = check(kiln_run_options_create(&options)) &&
              check(kiln_run_options_set_threads(options, a->threads)) &&
              check(kiln_machine_create(g->program, options, &g->machine));
    kiln_run_options_destroy(options);
    return ok;
}

/* Generating */

/* In the order of the logits. Both 16-bit formats are a sign and a magnitude. */
static float score_at(const kiln_tensor *logits, int64_t index)
{
    if (logits->dtype == KILN_F32)
        return ((const float *)logits->data)[index];
    int bits = ((const uint16_t *)logits->data)[index];
    return (float)(bits & 0x8000 ? -(bits & 0x7fff) : bits);
}

static int64_t likeliest_token(const kiln_tensor *logits)
{
    int64_t vocabulary = logits->dims[2], last_row = (logits->dims[1] - 1) * vocabulary, best = 0;
    float highest = score_at(logits, last_row);
    for (int64_t token = 1; token < vocabulary; token++) {
        float score = score_at(logits, last_row + token);
        if (score > highest) {
            highest = score;
            best = token;
        }
    }
    return best;
}

/* Runs as many of the tokens that are not in the cache as one call takes. */
static bool feed(Generator *g, kiln_tensor *logits)
{
    int64_t waiting = g->length - g->cached;
    const Entry *entry = waiting > 1 ? &g->prefill : &g->decode;
    int64_t count = waiting < entry->most_tokens ? waiting : entry->most_tokens;
    kiln_tensor inputs[INPUT_KINDS];
    for (int i = 0; i < entry->input_count; i++) {
        int kind = entry->input_kinds[i];
        int64_t start = kind == ATTENTION_MASK ? 0 : g->cached, end = g->cached + count;
        inputs[i] = (kiln_tensor){KILN_I64, 2, {1, end - start}, g->inputs[kind] + start};
    }
    if (!check(kiln_machine_run(g->machine, entry->name, inputs, entry->input_count, logits, 1)))
        return false;
    g->cached += count;
    return true;
}

static bool add_token(Generator *g)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    kiln_tensor logits;
    do {
        if (!feed(g, &logits))
            return false;
    } while (g->cached < g->length);
    g->inputs[INPUT_IDS][g->length] = likeliest_token(&logits);
    clock_gettime(CLOCK_MONOTONIC, &end);
    g->seconds[g->length++] =
        (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
    return true;
}

static bool generate(Generator *g, bool prints)
{
    kiln_machine_reset_state(g->machine);
    g->cached = 0;
    g->length = g->prompt_length;
    while (g->length < g->prompt_length + g->arguments.tokens) {
        if (!add_token(g))
            return false;
        int64_t token = g->inputs[INPUT_IDS][g->length - 1];
        if (!g->arguments.no_stop && tokenizer_is_special(g->tokenizer, token))
            break;
        if (prints) {
            tokenizer_write(g->tokenizer, token, stdout);
            fflush(stdout);
        }
    }
    if (prints)
        putchar('\n');
    return true;
}

static void print_tokens(const Generator *g, const char *key, int64_t start, int64_t end)
{
    printf("\"%s\": [", key);
    for (int64_t i = start; i < end; i++)
        printf("%s%" PRId64, i > start ? ", " : "", g->inputs[INPUT_IDS][i]);
    printf("]");
}

static void print_json(const Generator *g)
{
    int64_t first = g->prompt_length, later_count = g->length - first - 1;
    printf("{");
    print_tokens(g, "prompt_tokens", 0, first);
    printf(",\n ");
    print_tokens(g, "tokens", first, g->length);
    if (later_count >= 0)
        printf(",\n \"first_token_seconds\": %.6g", g->seconds[first]);
    double later_seconds = 0;
    for (int64_t i = first + 1; i < g->length; i++)
        later_seconds += g->seconds[i];
    if (later_count > 0)
        printf(",\n \"seconds_per_token\": %.6g", later_seconds / (double)later_count);
    printf("}\n");
}

static bool run(Generator *g)
{
    const Arguments *a = &g->arguments;
    if (!read_prompt(g) || !load_program(g))
        return false;
    for (int turn = 1; turn <= a->repeat; turn++)
        if (!generate(g, turn == a->repeat && !a->json))
            return false;
    if (a->json)
        print_json(g);
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail("cannot write the output");
}

int main(int argc, char **argv)
{
    Generator g = {0};
    if (!parse_arguments(argc, argv, &g.arguments)) {
        fputs(usage, stderr);
        return 2;
    }
    bool done = run(&g);
    kiln_machine_destroy(g.machine);
    kiln_program_destroy(g.program);
    tokenizer_destroy(g.tokenizer);
    for (int kind = 0; kind < INPUT_KINDS; kind++)
        free(g.inputs[kind]);
    free(g.seconds);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
