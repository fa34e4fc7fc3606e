/* Seeded random graphs, on random machines at every level, against the interpreter. Each runs in a
 * process of its own, so that one which crashes can be made smaller and printed like any other.
 *
 * KILN_FIRST_SEED starts the run elsewhere, and KILN_SEEDS makes it longer. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ir/text.h"
#include "passes/rewrite.h"
#include "tests/unit/compiler/random_graph.h"

enum { BATCHES = 20, USUAL_SEEDS = 600, SECONDS_FOR_A_GRAPH = 100 };

static const Family families[] = {FAMILY_SYSTOLIC, FAMILY_SIMT, FAMILY_WAFER};

typedef struct {
    Target target;
    int level;
} Setting;

typedef bool Property(const RandomCase *plan, const Setting *setting);

static bool cannot_be_compared(const RandomCase *plan)
{
    Error error = {0};
    IrBuilder b = random_graph(plan, &error);
    return trial_magnifies_roundings(&b, plan->seed);
}

static Setting random_setting(Family family, uint64_t seed)
{
    uint64_t draws = ~seed;
    Setting setting = {random_target(family, &draws)};
    setting.level = random_below(&draws, 2) ? 2 : (int)random_below(&draws, 2);
    return setting;
}

/* A graph and its machine are drawn apart, and a mesh has no other memory to fall back on. */
static bool outgrows_its_mesh(const RandomCase *plan, const Setting *setting)
{
    if (setting->target.family != FAMILY_WAFER)
        return false;
    Error error = {0};
    IrModule module = {random_graph(plan, &error).graph};
    program_destroy(compile_module(
        module, &(CompileOptions){&setting->target, .level = setting->level}, &error));
    bool outgrows = error_failed(&error) && strstr(error_message(&error), "does not fit the mesh");
    error_clear(&error);
    return outgrows;
}

/* Check keeps the first failure that a child reports, which is that of the whole graph. */
static bool compiles_rightly(const RandomCase *plan, const Setting *setting)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        Error error = {0};
        signal(SIGALRM, SIG_DFL);
        alarm(SECONDS_FOR_A_GRAPH);
        if (cannot_be_compared(plan))
            exit(0);
        Target target = setting->target;
        if (outgrows_its_mesh(plan, setting))
            target.scratchpad.size_bytes += target.scratchpad.size_bytes / 4;
        IrBuilder b = random_graph(plan, &error);
        TimingCounts counts = trial_run(&b, &target, setting->level, plan->seed);
        exit((counts.cycles > 0) != (counts.instructions > 0));
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool take_if_it_fails(RandomCase *plan, RandomCase smaller, Property *holds,
                             const Setting *setting)
{
    if (holds(&smaller, setting))
        return false;
    *plan = smaller;
    return true;
}

static RandomCase shrink(RandomCase plan, Property *holds, const Setting *setting)
{
    for (bool has_shrunk = true; has_shrunk;) {
        RandomCase smaller = plan;
        smaller.has_one_output = true;
        has_shrunk = !plan.has_one_output && take_if_it_fails(&plan, smaller, holds, setting);
        for (int step = 0; step < RANDOM_STEP_CLASSES; step++) {
            smaller = plan;
            smaller.skipped |= (uint64_t)1 << step;
            has_shrunk |=
                smaller.skipped != plan.skipped && take_if_it_fails(&plan, smaller, holds, setting);
        }
        smaller = plan;
        for (smaller.largest_size = 1; smaller.largest_size < plan.largest_size;
             smaller.largest_size *= 2)
            has_shrunk |= take_if_it_fails(&plan, smaller, holds, setting);
    }
    return plan;
}

static IrGraph *live_graph(const RandomCase *plan)
{
    Error error = {0};
    IrGraph *graph = random_graph(plan, &error).graph;
    ASSERT_OK(rewrite_drop_dead(graph, false, &error), &error);
    return graph;
}

static void print_small(RandomCase plan, const Setting *setting)
{
    int errors = dup(STDERR_FILENO);
    ck_assert(freopen("/dev/null", "w", stderr));
    plan = shrink(plan, compiles_rightly, setting);
    Text text = {0};
    IrGraph *graph = live_graph(&plan);
    text_format(&text, "KILN_FIRST_SEED=%" PRIu64 " fails at -O%d. Made smaller, it is\n",
                plan.seed, setting->level);
    ir_print(&text, &(IrModule){graph}, NULL, &(Error){0});
    target_print_xml(&text, &setting->target);
    dprintf(errors, "%s", text_string(&text));
    ir_graph_destroy(graph);
    text_free(&text);
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

START_TEST(random_graphs_match_the_interpreter)
{
    uint64_t first = number_from("KILN_FIRST_SEED", 0),
             count = number_from("KILN_SEEDS", USUAL_SEEDS);
    for (uint64_t seed = first + (uint64_t)_i % BATCHES; seed < first + count; seed += BATCHES) {
        RandomCase plan = {seed, RANDOM_ANY_SIZE};
        Setting setting = random_setting(families[_i / BATCHES], seed);
        if (compiles_rightly(&plan, &setting))
            continue;
        print_small(plan, &setting);
        ck_abort_msg("seed %" PRIu64 " crashes or hangs", seed);
    }
}

/* The sum of a softmax is 1, so less 1 it is nothing but roundings. */
START_TEST(a_graph_that_magnifies_roundings_is_recognised)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_softmax(&b, ir_input(&b, "x", DTYPE_F32, SHAPE(8, 8)), 2);
    x = ir_binary_number(&b, IR_SUB, ir_reduce(&b, IR_ADD, x, 2), _i);
    ir_output(&b, "y", ir_binary_number(&b, IR_MUL, x, 1000));
    ck_assert(trial_magnifies_roundings(&b, 1) == (_i == 1));
}

START_TEST(few_graphs_are_passed_over)
{
    int count = 0;
    for (uint64_t seed = 0; seed < USUAL_SEEDS; seed++)
        count += cannot_be_compared(&(RandomCase){seed, RANDOM_ANY_SIZE});
    ck_assert_int_le(count, USUAL_SEEDS / 50);
}

START_TEST(the_usual_graphs_fit_their_meshes)
{
    for (uint64_t seed = (uint64_t)_i; seed < USUAL_SEEDS; seed += BATCHES) {
        Setting setting = random_setting(FAMILY_WAFER, seed);
        ck_assert_msg(!outgrows_its_mesh(&(RandomCase){seed, RANDOM_ANY_SIZE}, &setting),
                      "seed %" PRIu64 " is refused", seed);
    }
}

/* Its loop keeps five tensors of 43 kB, on 72 cores of 8 KiB. */
START_TEST(a_graph_at_the_limit_of_its_mesh_runs)
{
    RandomCase plan = {200634, RANDOM_ANY_SIZE};
    Setting setting = random_setting(FAMILY_WAFER, plan.seed);
    ck_assert(compiles_rightly(&plan, &setting));
}

static bool lacks_scans(const RandomCase *plan, const Setting *setting)
{
    (void)setting;
    IrGraph *graph = live_graph(plan);
    bool lacks = true;
    for (IrValue v = 0; v < graph->nodes.count; v++)
        lacks &= ir_graph_node(graph, v)->op != IR_SCAN;
    ir_graph_destroy(graph);
    return lacks;
}

/* As if every scan were compiled wrongly. */
START_TEST(a_failing_case_is_made_small)
{
    int before = 0, after = 0, cases = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        RandomCase plan = {seed, RANDOM_ANY_SIZE};
        if (lacks_scans(&plan, NULL))
            continue;
        RandomCase small = shrink(plan, lacks_scans, NULL);
        ck_assert(!lacks_scans(&small, NULL));
        IrGraph *graphs[] = {live_graph(&plan), live_graph(&small)};
        before += graphs[0]->nodes.count, after += graphs[1]->nodes.count, cases++;
        ir_graph_destroy(graphs[0]);
        ir_graph_destroy(graphs[1]);
    }
    ck_assert_int_gt(cases, 10);
    ck_assert_int_lt(after, before / 3);
    ck_assert_int_lt(after / cases, 10);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_graph_that_magnifies_roundings_is_recognised, 0, 3);
    tcase_add_test(tests, few_graphs_are_passed_over);
    tcase_add_loop_test(tests, the_usual_graphs_fit_their_meshes, 0, BATCHES);
    tcase_add_test(tests, a_graph_at_the_limit_of_its_mesh_runs);
    tcase_add_test(tests, a_failing_case_is_made_small);
    tcase_add_loop_test(tests, random_graphs_match_the_interpreter, 0,
                        BATCHES * COUNT_OF(families));
}
