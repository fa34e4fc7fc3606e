/* The SIMT lane instructions, in every type, against scalar_apply and plain C. */
#include <math.h>

#include "support/scalar.h"
#include "tests/unit/runtime/launching.h"

/* A thread has two values in each array, and the block's last warp is partial. */
enum { THREADS = 75, COUNT = 2 * THREADS, ARRAY_BYTES = 1280, INPUTS = 3, MAX_ARRAYS = 400 };

#define AS_DTYPE(id, ...) DTYPE_##id,
static const DType dtypes[] = {DTYPES(AS_DTYPE)};
static const int widths[] = {32, 64, 4};

typedef struct {
    Image image;
    Text code;
    int arrays;
} Bench;

static uint8_t *array_of(const Bench *bench, int array)
{
    return bench->image.after + array * ARRAY_BYTES;
}

/* Values that meet each other, the ends of ranges, and random bits. */
static void fill_inputs(Bench *bench, int array, DType dtype)
{
    const double specials[] = {0,   -0.0, 1,      -1,      2,      31,  32,       33,
                               0.5, -2.5, 0x1p31, -0x1p31, 0x1p32, NAN, INFINITY, -INFINITY};
    uint64_t seed = (uint64_t)array;
    for (int i = 0; i < COUNT; i++)
        if (random_next(&seed) % 3 || dtype == DTYPE_BOOL)
            scalar_store(scalar_from_double(
                             dtype, specials[random_next(&seed) % (dtype == DTYPE_BOOL ? 4 : 16)]),
                         bench->image.before + array * ARRAY_BYTES, i);
    image_start_after(&bench->image);
}

/* Operand n is in the registers from v(4 + 4n), and the result in those from v16. */
static void add_registers(Bench *bench, int operand, DType dtype, int values)
{
    int first = 4 + 4 * operand;
    text_format(&bench->code, " v[%d:%d]", first,
                first + values * (dtype_size(dtype) == 8 ? 2 : 1) - 1);
}

static void add_address(Bench *bench, int array, DType dtype)
{
    text_format(&bench->code, "mul.i32 v1, v0, %d u.set r9, %d\n", 2 * (int)dtype_size(dtype),
                array * ARRAY_BYTES);
}

static void load(Bench *bench, int operand, int array, DType dtype)
{
    add_address(bench, array, dtype);
    text_format(&bench->code, "ld.%s", dtype_name(dtype));
    add_registers(bench, operand, dtype, 2);
    text_add(&bench->code, ", global[r9 + v1]\n");
}

/* p0 holds in threads of whole warps, parts of warps, and none of a warp. */
static bool passes_guard(int thread)
{
    return thread < 32 || (thread >= 64 && thread % 3 == 0);
}

static Bench bench_start(const DType *inputs)
{
    Bench bench = {image_create(MAX_ARRAYS * ARRAY_BYTES), .arrays = INPUTS};
    text_add(&bench.code, "thread.id v0 lt.i32 p0, v0, 32 le.i32 p1, 64, v0 rem.i32 v1, v0, 3\n"
                          "eq.i32 p2, v1, 0 and.bool p1, p1, p2 or.bool p0, p0, p1\n");
    for (int i = 0; i < INPUTS; i++) {
        fill_inputs(&bench, i, inputs[i]);
        load(&bench, i, i, inputs[i]);
    }
    return bench;
}

static void bench_finish(Bench *bench, int width)
{
    expect_image(&bench->image, ".set \"cores.warp=%d\" launch [1], %d, 20, 0\n%s end", width,
                 THREADS, text_string(&bench->code));
    text_free(&bench->code);
}

typedef enum { RANGES, GUARDED, SINGLE_LAST, UNIFORM_LAST, FORM_COUNT } Form;

typedef struct {
    const char *mnemonic;
    int count;
    DType result, operands[INPUTS];
    /* Computes one result. */
    void (*compute)(ScalarOp op, ScalarRow result, const ScalarRow *operands);
    ScalarOp op;
} Operation;

static void expect_results(Bench *bench, const Operation *operation, Form form)
{
    int64_t size = dtype_size(operation->result);
    for (int i = 0; i < COUNT; i++) {
        ScalarRow rows[INPUTS];
        for (int v = 0; v < operation->count; v++) {
            bool is_last = v == operation->count - 1;
            int index = is_last && form == SINGLE_LAST    ? i & -2
                        : is_last && form == UNIFORM_LAST ? 5
                                                          : i;
            rows[v] = (ScalarRow){array_of(bench, v) + index * dtype_size(operation->operands[v]),
                                  operation->operands[v]};
        }
        if (form != GUARDED || passes_guard(i / 2))
            operation->compute(
                operation->op,
                (ScalarRow){array_of(bench, bench->arrays) + i * size, operation->result}, rows);
    }
}

/* The result starts as what its array holds, which a guard must leave alone. */
static void add_operation(Bench *bench, const Operation *operation, Form form)
{
    int last = operation->count - 1;
    for (int i = 0; i < COUNT && operation->result == DTYPE_BOOL; i++)
        array_of(bench, bench->arrays)[i] = bench->image.before[bench->arrays * ARRAY_BYTES + i] &=
            1;
    load(bench, INPUTS, bench->arrays, operation->result);
    text_format(&bench->code, "u.set r8, %lld %s %s",
                (long long)scalar_load(operation->operands[last], array_of(bench, last), 5).bits,
                form == GUARDED ? "@p0" : "", operation->mnemonic);
    add_registers(bench, INPUTS, operation->result, 2);
    for (int v = 0; v <= last; v++) {
        text_add(&bench->code, v == last && form == UNIFORM_LAST ? ", r8" : ",");
        if (v < last || form != UNIFORM_LAST)
            add_registers(bench, v, operation->operands[v],
                          v == last && form == SINGLE_LAST ? 1 : 2);
    }
    text_format(&bench->code, "\nst.%s global[r9 + v1],", dtype_name(operation->result));
    add_registers(bench, INPUTS, operation->result, 2);
    text_add(&bench->code, "\n");
    expect_results(bench, operation, form);
    ck_assert_int_lt(++bench->arrays, MAX_ARRAYS);
}

static void add_forms(Bench *bench, Operation operation, const char *name, DType first,
                      DType second)
{
    Text mnemonic = {0};
    text_format(&mnemonic, "%s.%s", name, dtype_name(first));
    if (second)
        text_format(&mnemonic, ".%s", dtype_name(second));
    operation.mnemonic = text_string(&mnemonic);
    for (Form form = RANGES; form < FORM_COUNT; form++)
        add_operation(bench, &operation, form);
    text_free(&mnemonic);
}

static void apply(ScalarOp op, ScalarRow result, const ScalarRow *operands)
{
    scalar_apply(op, 1, result, operands);
}

START_TEST(maps_match_scalar_apply)
{
    DType t = dtypes[_i / COUNT_OF(widths)];
    Bench bench = bench_start((DType[]){t, t, t});
    for (ScalarOp op = SCALAR_COPY; op < SCALAR_OP_COUNT; op++) {
        Operation operation = {NULL, scalar_op_info[op].operand_count, .operands = {t, t, t}, apply,
                               op};
        if (op != SCALAR_SELECT &&
            (operation.result = scalar_result_type(op, operation.operands, DTYPE_NONE)))
            add_forms(&bench, operation, scalar_op_info[op].name, t, DTYPE_NONE);
    }
    for (int to = 0; to < COUNT_OF(dtypes); to++) {
        for (ScalarOp op = SCALAR_COPY; op < SCALAR_OP_COUNT; op++)
            if (scalar_op_info[op].traits & SCALAR_CONVERTS &&
                scalar_result_type(op, &t, dtypes[to]))
                add_forms(&bench, (Operation){NULL, 1, dtypes[to], {t}, apply, op},
                          scalar_op_info[op].name, dtypes[to], t);
    }
    bench_finish(&bench, widths[_i % COUNT_OF(widths)]);
    bench = bench_start((DType[]){DTYPE_BOOL, t, t});
    add_forms(&bench, (Operation){NULL, 3, t, {DTYPE_BOOL, t, t}, apply, SCALAR_SELECT}, "select",
              t, DTYPE_NONE);
    bench_finish(&bench, widths[_i % COUNT_OF(widths)]);
}
END_TEST

static void multiply_add(ScalarOp op, ScalarRow result, const ScalarRow *operands)
{
    (void)op;
    Scalar x[3], sum = {result.dtype};
    double reals[3];
    for (int v = 0; v < 3; v++) {
        x[v] = scalar_load(operands[v].dtype, operands[v].data, 0);
        reals[v] = scalar_to_double(x[v]);
        if (dtype_is_signed(x[v].dtype))
            x[v].bits = (uint64_t)scalar_to_int(x[v]);
    }
    if (sum.dtype == DTYPE_F32)
        sum =
            scalar_from_double(DTYPE_F32, fmaf((float)reals[0], (float)reals[1], (float)reals[2]));
    else if (sum.dtype == DTYPE_F64)
        sum = scalar_from_double(DTYPE_F64, fma(reals[0], reals[1], reals[2]));
    else
        sum.bits = x[0].bits * x[1].bits + x[2].bits;
    scalar_store(sum, result.data, 0);
}

START_TEST(multiply_adds_round_once)
{
    /* The turn of a type that has no products goes to the mixed pair. */
    bool has_products = dtype_product(dtypes[_i], dtypes[_i]) != DTYPE_NONE;
    DType a = has_products ? dtypes[_i] : DTYPE_U8;
    DType b = !has_products ? DTYPE_I8 : a, sum = dtype_product(a, b);
    Operation operation = {NULL, 3, sum, {a, b, sum}, multiply_add};
    Bench bench = bench_start(operation.operands);
    add_forms(&bench, operation, "fma", a, b);
    if (dtype_is_integer(a) && a == sum)
        add_forms(&bench, operation, "mad", a, DTYPE_NONE);
    bench_finish(&bench, widths[_i % 2]);
}
END_TEST

START_TEST(predicates_stand_for_bools)
{
    Image image = image_create(THREADS * 32);
    for (int t = 0; t < THREADS; t++) {
        bool odd = t & 1, late = t > 40, loaded = image.before[t * 32] != 0;
        float as_float = odd;
        int32_t words[] = {odd ? t : -1,
                           odd != late,
                           odd ? late : true,
                           late ? odd : t < 7,
                           loaded,
                           odd == late,
                           0,
                           !odd};
        memcpy(&words[6], &as_float, 4);
        memcpy(image.after + t * 32, words, sizeof words);
    }
    expect_image(&image,
                 ".set \"cores.warp=%d\" launch [1], %d, 12, 0\n"
                 "thread.id v0 mul.i32 v1, v0, 32 and.i32 v2, v0, 1 cast.bool.i32 p0, v2\n"
                 "cast.f32.i32 v2, v0 lt.f32 p1, 40, v2 select.i32 v4, p0, v0, -1\n"
                 "xor.bool p2, p0, p1 cast.i32.bool v5, p2\n"
                 "select.bool p2, p0, p1, true cast.u32.bool v6, p2\n"
                 "lt.u32 p2, v0, 7 @p1 copy.bool p2, p0 copy.bool v7, p2\n"
                 "ld.bool p3, global[v1] cast.i32.bool v8, p3\n"
                 "copy.bool v2, p1 eq.bool p2, p0, v2 cast.i32.bool v9, p2\n"
                 "cast.f32.bool v10, p0 not.bool p2, p0 copy.i32 v11, 0\n"
                 "st.i32 global[v1], v[4:7] st.i32 global[v1 + 16], v[8:11]\n"
                 "st.bool global[v1 + 28], p2 end",
                 widths[_i], THREADS);
}
END_TEST

static int lane_read_by(int kind, int lane, int which, int width)
{
    int sources[] = {which & (width - 1), lane ^ which, lane - which, lane + which};
    return sources[kind] >= 0 && sources[kind] < width ? sources[kind] : lane;
}

/* In place, on a range, with `which` the same in all lanes and then differing. */
START_TEST(shuffles_read_other_lanes)
{
    static const char *const kinds[] = {"idx", "xor", "up", "down"};
    static const int whiches[] = {0, 1, 3, 5, 16, 21, 32, 63, 64, -1};
    const DType types[] = {DTYPE_F32, DTYPE_I64, DTYPE_F16}, t = types[_i / 3];
    int width = widths[_i % 3], size = 2 * (int)dtype_size(t), cases = 4 * COUNT_OF(whiches) * 2;
    Image image = image_create((cases + 1) * 128 * size);
    Text code = {0};
    for (int c = 0; c < cases; c++) {
        int kind = c % 4, which = whiches[c / 8], varies = c / 4 % 2, at = (c + 1) * 128 * size;
        const char *range = size == 16 ? "v[4:7]" : "v[4:5]", *type = dtype_name(t);
        text_format(&code, "u.set r5, %d add.i32 v2, v3, r5 ld.%s %s, global[v1]\n", which, type,
                    range);
        text_format(&code, "shfl.%s.%s %s, %s, %s\n", kinds[kind], type, range, range,
                    varies ? "v2" : "r5");
        text_format(&code, "st.%s global[v1 + %d], %s\n", type, at, range);
        for (int thread = 0; thread < 128; thread++) {
            int lane = thread % width,
                source = lane_read_by(kind, lane, which + varies * (thread % 3), width);
            memcpy(image.after + at + thread * size, image.before + (thread - lane + source) * size,
                   (size_t)size);
        }
    }
    expect_image(&image,
                 ".set \"cores.warp=%d\" launch [1], 128, 8, 0\n"
                 "thread.id v0 mul.i32 v1, v0, %d rem.i32 v3, v0, 3\n%s end",
                 width, size, text_string(&code));
    text_free(&code);
}
END_TEST

START_TEST(guarded_shuffles_leave_other_lanes)
{
    Image image = image_create(THREADS * 8);
    for (int t = 0; t < THREADS; t++)
        memcpy(image.after + t * 8, (int32_t[]){t < 40 ? t ^ 1 : -1, t < 40 ? t / 32 * 32 + 2 : -1},
               8);
    expect_image(&image,
                 "launch [1], %d, 4, 0 thread.id v0 mul.i32 v1, v0, 8 lt.i32 p0, v0, 40\n"
                 "copy.i32 v[2:3], -1 @p0 shfl.xor.i32 v2, v0, 1 @p0 shfl.idx.i32 v3, v0, 2\n"
                 "st.i32 global[v1], v[2:3] end",
                 THREADS);
}
END_TEST

/* From a lane register and from a uniform one, to words and to narrow values. */
START_TEST(a_bool_is_the_lowest_bit)
{
    Image image = image_create(12);
    memcpy(image.after, (int32_t[]){_i & 1, _i & 1, _i & 1}, 12);
    expect_image(&image,
                 "launch [1], 1, 4, 0  u.set r2, %d  copy.i32 v0, r2  select.i32 v1, v0, 1, 0\n"
                 "select.i32 v2, r2, 1, 0  cast.u8.bool v3, v0\n"
                 "st.i32 global[0], v1  st.i32 global[4], v2  st.i32 global[8], v3  end",
                 _i);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_bool_is_the_lowest_bit, 0, 4);
    tcase_add_loop_test(tests, maps_match_scalar_apply, 0, COUNT_OF(dtypes) * COUNT_OF(widths));
    tcase_add_loop_test(tests, multiply_adds_round_once, 0, COUNT_OF(dtypes));
    tcase_add_loop_test(tests, predicates_stand_for_bools, 0, COUNT_OF(widths));
    tcase_add_loop_test(tests, shuffles_read_other_lanes, 0, 9);
    tcase_add_test(tests, guarded_shuffles_leave_other_lanes);
}
