/* Kernels whose tasks run on several threads, and how --check tells a false mark. */
#include "runtime/tasks.h"
#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

enum { TASKS = 7 };

typedef struct {
    int count; /* that the mark claims */
    const char *before, *inside, *after;
} Variant;

/* y[i] = 100 + i, where the 100 is put in staging memory before the loop. */
static Program *counting(Variant variant)
{
    return program_of(".entry \"main\" .output \"y\" i32[%d] at 0 .dram 64\n"
                      ".kernel \"k\"\n"
                      "vec.copy spad.i32[0: 1], i32(100), [1] %s\n"
                      ".tasks %d staging 16, 0\n"
                      ".next: fence\n"
                      "vec.add spad.i32[4: 1], spad.i32[0: 1], i32(r2), [1] %s\n"
                      "fence  madd r3, r2, 4, 0\n"
                      "dma.store dram.i32[r3: 1], spad.i32[4: 1], [1]\n"
                      "add r2, r2, 1  branch.lt r2, %d, .next\n"
                      ".endtasks fence .end %s\n",
                      TASKS, variant.before ? variant.before : "", variant.count,
                      variant.inside ? variant.inside : "", TASKS,
                      variant.after ? variant.after : "");
}

/* The count only guides the sharing, so a wrong one changes no value. */
START_TEST(any_number_of_threads_gives_the_values)
{
    static const int counts[] = {TASKS, 1, 4, 1000};
    Error error = {0};
    Program *program = counting((Variant){counts[_i]});
    for (int threads = 1; threads <= TASKS + 2; threads++) {
        Machine *machine = machine_create(program, &(MachineOptions){.threads = threads}, &error);
        Tensor y;
        ASSERT_OK(machine && machine_run(machine, program->entries.items, NULL, &y, &error),
                  &error);
        ck_assert_mem_eq(y.data, ((int32_t[]){100, 101, 102, 103, 104, 105, 106}),
                         sizeof(int32_t[TASKS]));
        machine_destroy(machine);
    }
    expect_pass(program, CHECKED);
}

static const struct {
    Variant variant;
    const char *message;
} false_marks[] = {
    {{TASKS, .inside = "vec.copy spad.i32[0: 1], spad.i32[4: 1], [1]"},
     "at spad address 0: staging memory is read"},
    {{TASKS, .inside = "vec.copy spad.i32[16: 1], spad.i32[4: 1], [1]"},
     "at spad address 16: shared memory that one task writes"},
    {{TASKS,
      .inside =
          "branch.lt r2, 1, .first  fence  dma.load spad.i32[8: 1], dram.i32[0: 1], [1]  .first:"},
     "at dram address 0: shared memory that one task writes"},
    {{TASKS, .before = "vec.copy acc.i32[0: 1], i32(1), [1]"},
     "code between tasks writes shared memory"},
    {{TASKS, .inside = "vec.copy spad.i32[12: 1], i32(1), [2]"}, "partly in staging memory"},
    {{TASKS, .after = "vec.neg spad.i32[32: 1], spad.i32[0: 1], [1]"},
     "reads unwritten memory at spad address 0"},
    {{TASKS, .before = "wait matrix, s0, 1"}, "a unit is blocked where a task"},
};

START_TEST(check_refuses_a_false_mark)
{
    expect_fault(counting(false_marks[_i].variant), CHECKED, false_marks[_i].message);
}

/* Tasks 2 to 6 all fault, each at another address. */
START_TEST(the_first_fault_is_reported_on_any_number_of_threads)
{
    Error error = {0};
    Program *program = counting((Variant){
        TASKS, .inside = "madd r4, r2, 1000000, 15000000  vec.copy spad.i32[r4: 1], i32(0), [1]"});
    Machine *machine = machine_create(program, &(MachineOptions){.threads = _i}, &error);
    ASSERT_FAILS(machine_run(machine, program->entries.items, NULL, &(Tensor){0}, &error), &error,
                 "17000000");
    machine_destroy(machine);
    program_destroy(program);
}

START_TEST(marks_survive_the_file_and_the_disassembly)
{
    Error error = {0};
    Text text = {0};
    Program *program = counting((Variant){TASKS}), *loaded = NULL, *again = NULL;
    ASSERT_OK(program_save(program, test_path("p.kiln"), NULL, &error) &&
                  (loaded = program_load(test_path("p.kiln"), &error)) &&
                  assembly_print(&text, loaded, NULL, &error) &&
                  (again = assembly_parse("text", text.data, NULL, &error)),
              &error);
    const ProgramTasks *tasks = &again->kernels.items[0].tasks;
    ck_assert(tasks->count == TASKS && tasks->start == 1 && tasks->end == 8 &&
              tasks->staging_bytes[SPACE_SCRATCHPAD] == 16);
    program->kernels.items[0].tasks.end = 10;
    ASSERT_FAILS(program_validate(program, &error), &error, "some of its own code");
    ASSERT_FAILS(assembly_parse("text",
                                ".target \"systolic\" .kernel \"k\" .tasks 2 staging 0, 0 halt",
                                NULL, &error),
                 &error, "lacks its .endtasks");
    ASSERT_FAILS(
        assembly_parse("text", ".target \"systolic\" .tasks 2 staging 0, 0 halt", NULL, &error),
        &error, "stands once in a .kernel");
    text_free(&text);
    program_destroy(program), program_destroy(loaded), program_destroy(again);
}

START_TEST(leftover_tasks_are_shared_only_if_they_fill_most_threads)
{
    static const int rows[][4] = {/* tasks, threads, parts, shared */
                                  {1, 2, 0, 0}, {5, 2, 2, 4},   {6, 8, 6, 6},
                                  {3, 8, 0, 0}, {11, 4, 4, 11}, {9, 4, 4, 8}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        TaskShares shares = tasks_share(&(ProgramTasks){rows[i][0]}, rows[i][1]);
        ck_assert(shares.parts == rows[i][2] && shares.task_count == rows[i][3]);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, any_number_of_threads_gives_the_values, 0, 4);
    tcase_add_loop_test(tests, check_refuses_a_false_mark, 0, COUNT_OF(false_marks));
    tcase_add_loop_test(tests, the_first_fault_is_reported_on_any_number_of_threads, 1, 5);
    tcase_add_test(tests, marks_survive_the_file_and_the_disassembly);
    tcase_add_test(tests, leftover_tasks_are_shared_only_if_they_fill_most_threads);
}
