/* The passes that rewrite the graph: each rule, and cases in which it must not fire. */
#include "tests/unit/passes/cases.h"

// clang-format off
#define X "%x : f32[2,3] = input \"x\" "
#define CONV_INPUT "%x : f32[1,4,1] = input \"x\" "
#define CONV(weights) "%c : f32[1,4,2] = conv %x, " weights " strides=[1] dilations=[1] before=[0] after=[0] groups=[1] "
#define WEIGHTS "%w : f32[1,1,2] = constant [1,2] "

#define BYTES "%p : u8[2,3] = input \"p\" %q : i8[3,4] = input \"q\" "
#define REALS BYTES "%a : f32[2,3] = cast %p %b : f32[3,4] = cast %q "
#define PRODUCT(right) "%y : f32[2,4] = matmul %a, " right

static const PassCase narrowed[] = {
    {REALS "%s : f32[1,4] = input \"s\" %m : f32[3,4] = mul %b, %s " PRODUCT("%m"),
     BYTES "%s : f32[1,4] = input \"s\" %i : i32[2,4] = matmul %p, %q %f : f32[2,4] = cast %i %y : f32[2,4] = mul %f, %s"},
    /* a scale that varies along the sum, a zero point that is no byte, and a float operand */
    {REALS "%s : f32[3,1] = input \"s\" %m : f32[3,4] = mul %b, %s " PRODUCT("%m")},
    {REALS "%z : f32[] = constant [0.5] %m : f32[3,4] = sub %b, %z " PRODUCT("%m")},
    {REALS "%z : f32[] = constant [128] %m : f32[3,4] = sub %b, %z " PRODUCT("%m")},
    {REALS "%m : f32[3,4] = exp %b " PRODUCT("%m")},
    /* a sum that may not fit an i32 */
    {"%p : u8[1,40000] = input \"p\" %a : f32[1,40000] = cast %p %t : f32[40000,1] = reshape %a %y : f32[1,1] = matmul %a, %t"},
};

#define STORED_AS(type, columns) "%x : f32[1,64] = input \"x\" %q : " type "[64," columns "] = constant absent "
#define WIDENED(q, columns) "%w : f32[64," columns "] = cast " q " %y : f32[1," columns "] = matmul %x, %w"
#define TABLE "%i : i64[2,1] = input \"i\" %q : u8[64,64] = constant absent %s : f32[] = constant [3] "

static const PassCase kept[] = {
    {STORED_AS("i4", "64") WIDENED("%q", "64"), STORED_AS("i4", "64") "%y : f32[1,64] = matmul %x, %q"},
    {STORED_AS("f8e5m2fnuz", "64") WIDENED("%q", "64"), STORED_AS("f8e5m2fnuz", "64") "%c : f8e5m2fnuz[64,64] = copy %q " WIDENED("%c", "64")},
    {TABLE "%w : f32[64,64] = cast %q %m : f32[64,64] = mul %w, %s %y : f32[2,64] = gather %m, %i axis=[0]",
     TABLE "%g : u8[2,64] = gather %q, %i axis=[0] %w : f32[2,64] = cast %g %y : f32[2,64] = mul %w, %s"},
    {STORED_AS("i4", "8") WIDENED("%q", "8")},
    {STORED_AS("f16", "64") WIDENED("%q", "64")},
};

#define CLAMP(x, low, high) "%l : f32[] = constant [" low "] %m : f32[2,3] = max " x ", %l %h : f32[] = constant [" high "] %c : f32[2,3] = min %m, %h "

static const PassCase simplified[] = {
    /* dead code, and common subexpressions with their origins */
    {X "%d : f32[2,3] = exp %x %y : f32[2,3] = neg %x", X "%y : f32[2,3] = neg %x"},
    {X "%a : f32[2,3] = exp %x from \"a\" %b : f32[2,3] = exp %x from \"b\" %y : f32[2,3] = sub %a, %b",
     X "%a : f32[2,3] = exp %x from \"a\", \"b\" %y : f32[2,3] = sub %a, %a"},
    {X "%a : f32[2,1] = reduce %x op=max axes=[1] %b : f32[2,1] = reduce %x op=min axes=[1] %y : f32[2,1] = sub %a, %b"},
    /* folding, which leaves large constants as recipes */
    {"%i : i64[3] = iota %y : i64[3] = mul %i, %i", "%y : i64[3] = constant [0,1,4]"},
    {"%i : i64[300] = iota %y : i64[300] = mul %i, %i"},
    /* views */
    {X "%a : f32[6] = reshape %x %y : f32[3,2] = reshape %a", X "%y : f32[3,2] = reshape %x"},
    {X "%a : f32[3,2] = transpose %x order=[1,0] %y : f32[2,3] = transpose %a order=[1,0]", "%y : f32[2,3] = input \"x\""},
    {"%x : f32[2,1,3] = input \"x\" %y : f32[2,3,1] = transpose %x order=[0,2,1]",
     "%x : f32[2,1,3] = input \"x\" %y : f32[2,3,1] = reshape %x"},
    {X "%y : f32[3,2] = transpose %x order=[1,0]"},
    {"%x : f32[1] = input \"x\" %b : f32[9] = broadcast %x %y : f32[9] = exp %b",
     "%x : f32[1] = input \"x\" %e : f32[1] = exp %x %y : f32[9] = broadcast %e"},
    {X "%i : i64[1,1] = constant [-1] %y : f32[1,3] = gather %x, %i axis=[0]", X "%y : f32[1,3] = slice %x starts=[1,0] steps=[1,1]"},
    {X "%i : i64[1,1] = constant [2] %y : f32[1,3] = gather %x, %i axis=[0]"},
    /* arithmetic */
    {X "%c : f32[] = constant [1] %y : f32[2,3] = mul %c, %x", "%y : f32[2,3] = input \"x\""},
    {X "%c : f32[] = constant [1] %y : f32[2,3] = div %c, %x"},
    {X "%c : f32[] = constant [0] %y : f32[2,3] = add %x, %c"},
    {X "%c : f32[] = constant [8] %y : f32[2,3] = div %x, %c", X "%c : f32[] = constant [0.125] %y : f32[2,3] = mul %x, %c"},
    {X "%c : f32[] = constant [3] %y : f32[2,3] = div %x, %c"},
    {"%x : i32[2] = input \"x\" %c : i32[] = constant [4] %y : i32[2] = div %x, %c"},
    {X "%c : f32[] = constant [2] %y : f32[2,3] = pow %x, %c", X "%y : f32[2,3] = mul %x, %x"},
    {X "%c : bool[] = constant [false] %e : f32[2,3] = exp %x %y : f32[2,3] = select %c, %e, %x", "%y : f32[2,3] = input \"x\""},
    {X "%a : f64[2,3] = cast %x %y : f32[2,3] = cast %a", "%y : f32[2,3] = input \"x\""},
    {X "%a : f16[2,3] = cast %x %y : f32[2,3] = cast %a"},
    {X "%a : i64[2,3] = cast %x %y : f32[2,3] = cast %a"},
    /* saturate, but not for a bool, past a zero point, or for a clamp to another range */
    {X "%r : f32[2,3] = round %x %y : u8[2,3] = cast %r", X "%y : u8[2,3] = saturate %x"},
    {X "%r : f32[2,3] = round %x " CLAMP("%r", "-128", "127") "%y : i8[2,3] = cast %c", X "%y : i8[2,3] = saturate %x"},
    {X CLAMP("%x", "-448", "448") "%y : f8e4m3fn[2,3] = cast %c", X "%y : f8e4m3fn[2,3] = saturate %x"},
    {X "%r : f32[2,3] = round %x %y : bool[2,3] = cast %r"},
    {X "%r : f32[2,3] = round %x %z : f32[] = constant [3] %a : f32[2,3] = add %r, %z %y : u8[2,3] = cast %a"},
    {X "%r : f32[2,3] = round %x " CLAMP("%r", "-127", "127") "%y : i8[2,3] = cast %c"},
    {X CLAMP("%x", "-128", "127") "%y : i8[2,3] = cast %c"},
    {X CLAMP("%x", "-448", "448") "%y : f8e5m2[2,3] = cast %c"},
    /* a batch norm goes into the conv: (conv + [1, 1]) * [3, 5] + [10, 20] */
    {CONV_INPUT WEIGHTS CONV("%w") "%b : f32[1,1,2] = constant [1,1] %a : f32[1,4,2] = add %c, %b "
     "%t : f32[1,2,4] = transpose %a order=[0,2,1] %s : f32[1,2,1] = constant [3,5] %m : f32[1,2,4] = mul %t, %s "
     "%h : f32[1,2,1] = constant [10,20] %y : f32[1,2,4] = add %m, %h",
     CONV_INPUT "%w : f32[1,1,2] = constant [3,10] " CONV("%w") "%b : f32[1,1,2] = constant [13,25] "
     "%a : f32[1,4,2] = add %c, %b %y : f32[1,2,4] = transpose %a order=[0,2,1]"},
    /* but not along positions, nor when the conv has another user, nor by a huge scale */
    {CONV_INPUT WEIGHTS CONV("%w") "%s : f32[1,4,1] = constant [2,3,4,5] %y : f32[1,4,2] = mul %c, %s"},
    {CONV_INPUT WEIGHTS CONV("%w") "%s : f32[1,1,2] = constant [3,5] %m : f32[1,4,2] = mul %c, %s %y : f32[1,4,2] = sub %m, %c"},
    {CONV_INPUT WEIGHTS CONV("%w") "%s : f32[1,1,2] = constant [1e20,5] %y : f32[1,4,2] = mul %c, %s"},
};

#define CUBE "%x : f32[2,3,4] = input \"x\" "
#define ROTATED CUBE "%t : f32[3,4,2] = transpose %x order=[1,2,0] "

static const PassCase laid_out[] = {
    {ROTATED "%e : f32[3,4,2] = exp %t %y : f32[2,3,4] = transpose %e order=[2,0,1]", CUBE "%y : f32[2,3,4] = exp %x"},
    {ROTATED "%b : f32[3,1,1] = constant [1,2,3] %y : f32[3,4,2] = add %t, %b",
     CUBE "%b : f32[3,1,1] = constant [1,2,3] %c : f32[1,3,1] = transpose %b order=[2,0,1] %a : f32[2,3,4] = add %x, %c "
     "%y : f32[3,4,2] = transpose %a order=[1,2,0]"},
    {ROTATED "%y : f32[3,1,2] = reduce %t op=add axes=[1]",
     CUBE "%r : f32[2,3,1] = reduce %x op=add axes=[2] %y : f32[3,1,2] = transpose %r order=[1,2,0]"},
    {ROTATED "%y : f32[2,4,1] = slice %t starts=[1,0,1] steps=[1,1,1]",
     CUBE "%s : f32[1,2,4] = slice %x starts=[1,1,0] steps=[1,1,1] %y : f32[2,4,1] = transpose %s order=[1,2,0]"},
    {ROTATED "%y : f32[6,4,2] = concat %t, %t axis=[0]",
     CUBE "%c : f32[2,6,4] = concat %x, %x axis=[1] %y : f32[6,4,2] = transpose %c order=[1,2,0]"},
    /* moving it would only put it on the other operand */
    {ROTATED "%z : f32[3,4,2] = input \"z\" %y : f32[3,4,2] = add %t, %z"},
};

static const PassCase decomposed[] = {
    {X "%y : f32[2,3] = softmax %x axes=[1]",
     X "%p : f32[2,1] = reduce %x op=max axes=[1] %d : f32[2,3] = sub %x, %p %e : f32[2,3] = exp %d "
     "%s : f32[2,1] = reduce %e op=add axes=[1] %o : f32[] = constant [1] %r : f32[2,1] = div %o, %s %y : f32[2,3] = mul %e, %r"},
    {X "%e : f32[2,0] = input \"e\" %y : f32[2,3] = concat %e, %x axis=[1]", "%y : f32[2,3] = input \"x\" %e : f32[2,0] = input \"e\""},
    {"%e : f32[0] = input \"e\" %y : f32[1] = reduce %e op=mul axes=[0]",
     "%e : f32[0] = input \"e\" %c : f32[] = constant [1] %y : f32[1] = reshape %c"},
    {"%c : f32[2] = constant [1,2] %y : f32[2] = softmax %c axes=[0]"},
};

#define SQUARE "%x : f32[4,4] = input \"x\" "
#define FUSED(name, type, op) "%" name " : f32[" type "] = " op " inside %y "
#define STORED(name, type, op) "%" name " : f32[" type "] = " op " "

/* Each is the result of the pass, which ignores the marks that it finds. */
static const char *const fused[] = {
    /* a chain, in which a value may be used twice */
    SQUARE FUSED("a", "4,4", "exp %x") FUSED("b", "4,4", "neg %a") STORED("y", "4,4", "mul %a, %b"),
    /* an epilogue through views, but no prologue and no second product */
    SQUARE STORED("e", "4,4", "exp %x") STORED("p", "4,4", "matmul %x, %x") FUSED("q", "4,4", "matmul %e, %x")
    FUSED("a", "4,4", "add %p, %q") STORED("r", "4,2,2", "reshape %a") STORED("t", "2,4,2", "transpose %r order=[1,0,2]") STORED("y", "2,4,2", "tanh %t"),
    /* row reductions that are broadcast back along their rows */
    SQUARE FUSED("e", "4,4", "exp %x") FUSED("s", "4,1", "reduce %e op=add axes=[1]") FUSED("d", "4,4", "div %e, %s") STORED("y", "4,1", "reduce %d op=max axes=[1]"),
    /* but not over other axes */
    SQUARE STORED("c", "1,4", "reduce %x op=add axes=[0]") FUSED("r", "4,1", "reduce %x op=add axes=[1]") STORED("y", "4,4", "mul %c, %r"),
    /* nothing is computed twice: for two maps, under a window, or for each repeat of a broadcast */
    SQUARE STORED("e", "4,4", "exp %x") STORED("t", "4,4", "transpose %e order=[1,0]") STORED("y", "4,4", "add %e, %t"),
    SQUARE STORED("e", "4,4", "exp %x") STORED("w", "4,3,2", "window %e axes=[1] sizes=[2] strides=[1] dilations=[1]") STORED("y", "4,3,1", "reduce %w op=max axes=[2]"),
    SQUARE STORED("v", "4,1", "input \"v\"") STORED("p", "4,1", "matmul %x, %v") STORED("y", "4,4", "add %x, %p"),
    /* padding applies after what it pads, and a concat's parts write into it */
    SQUARE STORED("f", "", "constant [0]") STORED("e", "4,4", "exp %x") STORED("y", "4,5", "pad %e, %f before=[0,1] after=[0,0]"),
    SQUARE FUSED("a", "4,4", "exp %x") FUSED("b", "4,4", "matmul %x, %x") STORED("y", "4,8", "concat %a, %b axis=[1]"),
    /* a reshape that cannot split the axes is a copy */
    STORED("x", "6,4", "input \"x\"") STORED("t", "4,6", "transpose %x order=[1,0]") STORED("e", "4,6", "exp %t") STORED("r", "6,4", "reshape %e") STORED("y", "6,4", "neg %r"),
};
// clang-format on

START_TEST(narrow)
{
    case_check("narrow", narrowed[_i]);
}

START_TEST(keep_weights)
{
    case_check("keep-weights", kept[_i]);
}

START_TEST(simplify)
{
    case_check("simplify", simplified[_i]);
}

START_TEST(layout)
{
    case_check("layout", laid_out[_i]);
}

START_TEST(decompose)
{
    case_check("decompose", decomposed[_i]);
}

START_TEST(fuse)
{
    case_check("fuse", (PassCase){fused[_i]});
}

static const char *const refusals[][3] = {
    {X "%y : f32[2,3] = exp %x", "fues", "there is no pass \"fues\"; did you mean fuse?"},
    {X "%y : f32[2,3] = exp %x", "schedule", "needs tile IR; run tile first"},
    {X "%y : f32[2,3] = exp %x", "tile fuse", "this is already tiled"},
    {X "%y : f32[2,3] = softmax %x axes=[1] from \"s\"", "tile",
     "node \"s\": this softmax cannot be part of a kernel; run decompose first"},
};

START_TEST(a_pass_refuses_the_wrong_stage)
{
    Error error = {0};
    IrModule module = case_parse(refusals[_i][0]);
    ASSERT_FAILS(case_run(&module, refusals[_i][1], NULL, &error), &error, refusals[_i][2]);
    ir_graph_destroy(module.graph);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, narrow, 0, COUNT_OF(narrowed));
    tcase_add_loop_test(tests, keep_weights, 0, COUNT_OF(kept));
    tcase_add_loop_test(tests, simplify, 0, COUNT_OF(simplified));
    tcase_add_loop_test(tests, layout, 0, COUNT_OF(laid_out));
    tcase_add_loop_test(tests, decompose, 0, COUNT_OF(decomposed));
    tcase_add_loop_test(tests, fuse, 0, COUNT_OF(fused));
    tcase_add_loop_test(tests, a_pass_refuses_the_wrong_stage, 0, COUNT_OF(refusals));
}
