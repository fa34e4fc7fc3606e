/* Branches and loops in both IRs: values worked by hand, and the rules that text must keep. */
#include <stdlib.h>

#include "ir/interpreter.h"
#include "ir/text.h"
#include "tests/unit/testing.h"

#define GRAPH(body)                                                             \
    "graph \"g\" { %n : i64[] = input \"n\"  %yes : bool[] = constant [true]\n" \
    "%zero : i64[] = constant [0]  %one : i64[] = constant [1]\n" body "}"
#define LOOP "%l : bool[] = loop %yes limit=[3]  %a : i64[] = carried %l, %n\n"
#define END(next) "%e : bool[] = end %l, %yes, %a, " next "\n"
#define OUT(type, index) "%r : " type " = result %e index=[" #index "]  output \"y\" = %r"

/* Pairs of Fibonacci numbers, while the first is below n. */
static const char fibonacci[] =
    GRAPH("%go : bool[] = lt %zero, %n  %l : bool[] = loop %go limit=[-1]\n"
          "%a : i64[] = carried %l, %zero  %b : i64[] = carried %l, %one\n"
          "%sum : i64[] = add %a, %b  %on : bool[] = lt %b, %n\n"
          "%e : bool[] = end %l, %on, %a, %b, %b, %sum\n" OUT("i64[]", 0));

/* Stacks n + turn * row for rows 5, 6 and 7. The fourth row is never replaced. */
static const char stacked[] =
    GRAPH("%rows : i64[3] = constant [5, 6, 7]  %old : i64[4] = constant [9, 9, 9, 9]\n"
          "%l : bool[] = loop %yes limit=[3]  %s : i64[4] = carried %l, %old\n"
          "%t : i64[] = turn %l  %row : i64[] = row %l, %rows\n"
          "%p : i64[] = mul %t, %row  %q : i64[] = add %p, %n\n"
          "%e : bool[] = end %l, %yes, %s, %q\n" OUT("i64[4]", 0));

/* The side that is not taken would fail. A constant that it holds is needed afterwards. */
static const char guarded[] =
    GRAPH("%table : i64[2] = constant [10, 20]  %at : i64[1] = reshape %n\n"
          "%c : bool[] = le %n, %one  %i : bool[] = if %c\n"
          "%two : i64[] = add %one, %one  %found : i64[1] = gather %table, %at axis=[0]\n"
          "%o : bool[] = else %i, %found  %e : bool[] = end %o, %at\n"
          "%r : i64[1] = result %e index=[0]  %y : i64[1] = mul %r, %two  output \"y\" = %y");

static const struct {
    const char *text;
    int64_t input, outputs[4];
} runs[] = {
    {fibonacci, 0, {0}},     {fibonacci, 1, {1}},
    {fibonacci, 100, {144}}, {stacked, 100, {100, 106, 114, 9}},
    {guarded, 1, {40}},      {guarded, 7, {14}},
};

START_TEST(regions_mean_what_they_say)
{
    Error error = {0};
    IrModule module;
    Tensor output;
    ASSERT_OK(ir_parse(&module, "in.kir", runs[_i].text, strlen(runs[_i].text), &error) &&
                  ir_interpret(module.graph, &(Tensor){DTYPE_I64, {0}, (void *)&runs[_i].input},
                               &output, &error),
              &error);
    ck_assert_mem_eq(output.data, runs[_i].outputs, (size_t)tensor_bytes(&output));
    free(output.data);
    ir_graph_destroy(module.graph);
}

#define TILES(body)                                                                     \
    "graph \"g\" {} tiles { tensor @0 temporary bool[] \"f\"  tensor @1 output i64[3] " \
    "\"y\"\n" body "}"
#define STORE(offset) \
    "kernel \"k\" { buffer $0 scratchpad i64[]  store @1[" offset ":], $0 shape=[] }\n"

static const char *const refusals[][2] = {
    {GRAPH(LOOP), "the region of %4 has no end"},
    {GRAPH(LOOP END("%a") "%x : i64[] = neg %a"), "an input lies in a region that has ended"},
    {GRAPH(LOOP END("%a") "output \"y\" = %a"), "an output lies inside a region"},
    {GRAPH(LOOP END("%yes")), "a carried value must keep its type and shape"},
    {GRAPH(LOOP "%e : bool[] = end %l, %yes"), "a carried value has no next"},
    {GRAPH(LOOP "%b : i64[] = carried %l, %a"), "must come from outside the loop"},
    {GRAPH(LOOP "%x : bool[] = not %l"), "the mark of a region is no tensor"},
    {GRAPH(LOOP "%x : i64[] = input \"x\""), "an input cannot lie in a region"},
    {GRAPH(LOOP "%x : i64[2] = iota  %r : i64[] = row %l, %x"), "a row for every turn"},
    {GRAPH(LOOP "%i : bool[] = if %yes" END("%a")), "a region inside its own is still open"},
    {GRAPH(LOOP END("%a") "%t : i64[] = turn %l"), "its region is not open"},
    {GRAPH(LOOP END("%a") OUT("i64[]", 1)), "the index of one of its values"},
    {GRAPH(LOOP END("%a") "%x : i64[] = neg %n " OUT("i64[]", 0)), "results follow their end"},
    {GRAPH("%i : i64[] = if %n"), "the condition must be a bool scalar"},
    {GRAPH("%i : bool[] = if %yes  %e : bool[] = end %i"), "must be an else or a loop"},
    {GRAPH("%i : bool[] = if %yes  %o : bool[] = else %i, %n  %e : bool[] = end %o, %yes"),
     "both branches must give values of the same types"},

    {TILES(STORE("t0")), "a variable of an enclosing loop"},
    {TILES("repeat \"r\" t1"), "this loop's variable is t0"},
    {TILES("repeat \"r\" t0 limit=3"), "a region has no end"},
    {TILES("repeat \"r\" t0 @1 end \"r\""), "a flag is a temporary bool scalar"},
    {TILES("if \"i\" else \"i\" end \"i\""), "an if needs a flag"},
    {TILES("if \"i\" @0 end \"i\""), "an if needs an else and an end"},
    {TILES("end \"e\""), "an if needs an else and an end"},
};

START_TEST(bad_regions_are_refused)
{
    Error error = {0};
    IrModule module;
    ASSERT_FAILS(ir_parse(&module, "in.kir", refusals[_i][0], strlen(refusals[_i][0]), &error),
                 &error, refusals[_i][1]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, regions_mean_what_they_say, 0, COUNT_OF(runs));
    tcase_add_loop_test(tests, bad_regions_are_refused, 0, COUNT_OF(refusals));
}
