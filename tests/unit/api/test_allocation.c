/* Makes one allocation fail in each attempt at the same work, until every place that allocates has
 * had its turn. An attempt must fail for want of memory, or give what the first one gave. The
 * linker sends Kiln's allocations here, those from arenas included.
 *
 * It takes only some of the places unless KILN_EVERY_ALLOCATION is set. */
#include <execinfo.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/api.h"
#include "targets/container.h"
#include "tests/unit/api/calls.h"

enum { SITE_SLOTS = 1 << 16, MOST_FRAMES = 16, PIXELS = 2 * 28 * 28 };

static uintptr_t sites[SITE_SLOTS];
static int site_count, frames, stride;
static bool is_armed;
static void *culprit[MOST_FRAMES];

/* A place is told by its callers too, since many allocate through the same few functions. */
__attribute__((noinline)) static bool should_fail(void)
{
    if (!is_armed)
        return false;
    uintptr_t site = 1;
    int count = backtrace(culprit, frames + 1);
    int first = culprit[1] != __builtin_return_address(0); /* a sanitiser adds its own frame */
    for (int i = first; i < count && i < first + frames; i++)
        site = site * 1000003 + (uintptr_t)culprit[i];
    size_t slot = site % SITE_SLOTS;
    while (sites[slot] && sites[slot] != site)
        slot = (slot + 1) % SITE_SLOTS;
    is_armed = sites[slot] || ++site_count % stride;
    sites[slot] = site;
    return !is_armed;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, cert-dcl37-c,
// cert-dcl51-cpp)
#define WRAP(type, name, parameters, arguments, needs_memory)                 \
    type __real_##name parameters;                                            \
    type __wrap_##name parameters;                                            \
    type __wrap_##name parameters                                             \
    {                                                                         \
        return (needs_memory) && should_fail() ? 0 : __real_##name arguments; \
    }

// clang-format off
WRAP(void *, malloc, (size_t size), (size), true)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), true)
WRAP(void *, realloc, (void *old, size_t size), (old, size), true)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), true)
WRAP(void *, memory_reserve, (int64_t size), (size), true)
WRAP(void *, arena_alloc, (Arena *a, size_t count, size_t size), (a, count, size), true)
WRAP(void *, arena_copy, (Arena *a, const void *x, size_t n, size_t size), (a, x, n, size), true)
WRAP(char *, arena_string, (Arena *a, const char *string), (a, string), true)
WRAP(bool, arena_grow, (Arena *a, void *x, int n, int *room, size_t size), (a, x, n, room, size), n == *room)
// clang-format on
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, cert-dcl37-c, cert-dcl51-cpp)

static const struct {
    const char *target, *settings[2], *precision;
    int chips;
} cases[] = {
    {"systolic", {"matrix.rows=128"}, "native", 1},
    {"simt", {"cores.count=2"}, "bf16", 1},
    {"wafer", {"mesh.rows=8", "mesh.cols=8"}, "native", 1},
    {"systolic", {"matrix.rows=128"}, "w8", 2},
};

typedef struct {
    uint64_t file, outputs;
    int64_t cycles;
} Outcome;

#define THEN(call) (error = error ? error : (call))

static kiln_error *compile(int number, const char *model, const char *path)
{
    kiln_options *options;
    kiln_program *program = NULL;
    kiln_error *error = kiln_options_create(cases[number].target, &options);
    for (int i = 0; i < COUNT_OF(cases->settings) && cases[number].settings[i]; i++)
        THEN(kiln_options_set_attribute(options, cases[number].settings[i]));
    THEN(kiln_options_set_threads(options, 1));
    THEN(kiln_options_bind_dim(options, "batch", 2));
    THEN(kiln_options_set_precision(options, cases[number].precision));
    THEN(kiln_options_set_chips(options, cases[number].chips,
                                cases[number].chips > 1 ? "data" : NULL));
    THEN(kiln_compile(model, options, &program));
    THEN(kiln_program_save(program, path, NULL));
    kiln_program_destroy(program);
    kiln_options_destroy(options);
    return error;
}

static kiln_error *use(const char *path, bool checks, Outcome *outcome)
{
    static const float pixels[PIXELS] = {1, 2, 3};
    kiln_tensor image = {KILN_F32, 4, {2, 1, 28, 28}, pixels}, logits;
    kiln_run_options options = {.machine = {1, .check = checks}};
    kiln_program *program;
    kiln_machine *machine = NULL;
    kiln_profile *profile = NULL;
    kiln_error *error = kiln_program_load(path, &program);
    THEN(kiln_machine_create(program, &options, &machine));
    THEN(kiln_machine_run(machine, NULL, &image, 1, &logits, 1));
    THEN(kiln_profile_last_run(machine, &profile));
    if (!error) {
        const MappedFile *file = &api_program(program)->storage.file;
        *outcome = (Outcome){container_hash(file->data, file->size),
                             container_hash(logits.data, (size_t)kiln_tensor_bytes(&logits)),
                             kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES)};
    }
    kiln_profile_destroy(profile);
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
    return error;
}

/* Returns whether an allocation failed. */
static bool attempt(int number, const char *path, bool compiles, bool checks, Outcome expected)
{
    Outcome outcome = {0};
    is_armed = true;
    kiln_error *error = compiles ? compile(number, DEMO_MODEL, path) : use(path, checks, &outcome);
    bool has_failed = !is_armed;
    is_armed = false;
    if (compiles)
        THEN(use(path, false, &outcome));
    bool is_right = error ? kiln_error_status(error) == KILN_ERROR_MEMORY
                          : memcmp(&outcome, &expected, sizeof outcome) == 0;
    if (!is_right)
        backtrace_symbols_fd(culprit, frames + 1, STDERR_FILENO);
    ck_assert_msg(is_right, "%s", error ? kiln_error_message(error) : "another result");
    kiln_error_destroy(error);
    return has_failed;
}

START_TEST(a_failed_allocation_is_an_error_or_changes_nothing)
{
    const char *path = test_path("a.kiln");
    Outcome expected;
    assert_succeeds(compile(_i, DEMO_MODEL, path));
    assert_succeeds(use(path, false, &expected));
    bool takes_all = getenv("KILN_EVERY_ALLOCATION");
    frames = takes_all ? 6 : 4;
    stride = takes_all ? 1 : 16;
    int failures = 0;
    for (int checks = 0; checks < 2; checks++)
        while (attempt(_i, path, false, checks, expected))
            failures++;
    while (attempt(_i, path, true, false, expected))
        failures++;
    ck_assert_int_gt(failures, 200 / stride);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_failed_allocation_is_an_error_or_changes_nothing, 0,
                        COUNT_OF(cases));
}
