/* The passes that move roundings, as text. test_recognise.py has the forms that exporters write. */
#include "tests/unit/passes/cases.h"

// clang-format off
#define INPUTS(type) "%a : " type "[2,3] = input \"a\" %b : " type "[2,3] = input \"b\" "
#define AB INPUTS("f32")
#define PRODUCT AB "%p : f32[2,3] = mul %a, %b "
#define HALF "%c : f32[] = constant [0.5] "

static const PassCase joined[] = {
    {AB "%p : f32[2,3] = mul %a, %b from \"m\" %y : f32[2,3] = add %b, %p from \"s\"",
     AB "%y : f32[2,3] = muladd %a, %b, %b from \"m\", \"s\""},
    {AB HALF "%p : f32[2,3] = mul %a, %c %y : f32[2,3] = sub %b, %p",
     AB HALF "%n : f32[] = neg %c %y : f32[2,3] = muladd %a, %n, %b"},
    /* nothing to take the sign, a product that is used twice, and one that is repeated */
    {PRODUCT "%y : f32[2,3] = sub %p, %a"},
    {PRODUCT "%y : f32[2,3] = add %p, %p"},
    {AB "%r : f32[2,1] = input \"r\" %p : f32[2,1] = mul %r, %r %y : f32[2,3] = add %p, %a"},
    /* types whose product is rounded coarsely, or not at all */
    {INPUTS("f16") "%p : f16[2,3] = mul %a, %b %y : f16[2,3] = add %p, %a"},
    {INPUTS("i32") "%p : i32[2,3] = mul %a, %b %y : i32[2,3] = add %p, %a"},
    /* a sensitive sum, and one that a reduction keeps from its step */
    {PRODUCT "%s : f32[2,3] = add %p, %a %t : f32[2,3] = abs %s %y : i32[2,3] = cast %t"},
    {PRODUCT "%s : f32[2,3] = add %p, %a %t : f32[2,1] = reduce %s op=add axes=[1] %y : f32[2,1] = sqrt %t",
     AB "%s : f32[2,3] = muladd %a, %b, %a %t : f32[2,1] = reduce %s op=add axes=[1] %y : f32[2,1] = sqrt %t"},
};

#define WEIGHTS "%a : f32[2,3] = input \"a\" %w : f32[3,3] = constant absent "
#define SCALED(factor) "%p : f32[2,3] = matmul %a, %w %c : f32[] = constant [" factor "] %y : f32[2,3] = mul %p, %c"
#define DIVIDED(divisor) AB "%d : f32[] = constant [" divisor "] %y : f32[2,3] = div %a, %d"

static const PassCase folded[] = {
    {WEIGHTS SCALED("0.5"), WEIGHTS HALF "%v : f32[3,3] = mul %w, %c %y : f32[2,3] = matmul %a, %v"},
    /* weights that could overflow or vanish, and weights that are used twice */
    {WEIGHTS SCALED("2")},
    {WEIGHTS SCALED("0.001")},
    {WEIGHTS "%p : f32[2,3] = matmul %a, %w %q : f32[2,3] = matmul %p, %w " HALF "%y : f32[2,3] = mul %q, %c"},
    /* a sparse product, whose positions are a third input */
    {"%a : f32[2,16] = input \"a\" %w : f32[8,4] = constant absent %at : u2x4[2,4] = constant absent "
     "%p : f32[2,4] = matmul %a, %w, %at scales=[1,2,0,8] " HALF "%y : f32[2,4] = mul %p, %c"},
    /* a subtraction that may be exact */
    {AB "%m : f32[] = constant [1000000] %s : f32[2,3] = sub %a, %m " HALF "%y : f32[2,3] = mul %s, %c"},
    {DIVIDED("3"), AB "%d : f32[] = constant [3] %o : f32[] = constant [1] %r : f32[] = div %o, %d %y : f32[2,3] = mul %a, %r"},
    /* reciprocals that overflow, or might */
    {DIVIDED("1e-40")},
    {AB "%d : f32[2,1] = input \"d\" %y : f32[2,3] = div %a, %d"},
};
// clang-format on

START_TEST(muladd)
{
    case_check("muladd", joined[_i]);
}

START_TEST(fold_scales)
{
    case_check("fold-scales", folded[_i]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, muladd, 0, COUNT_OF(joined));
    tcase_add_loop_test(tests, fold_scales, 0, COUNT_OF(folded));
}
