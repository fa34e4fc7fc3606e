/* SIMT tile copies and fragments, on random shapes and layouts, against plain loops. */
#include <math.h>

#include "support/scalar.h"
#include "support/shape.h"
#include "tests/unit/runtime/launching.h"

/* Global memory is a source, which some tests copy to shared memory, and then a result. */
enum { AREA = 128 * 1024 };

static int pick(uint64_t *seed, int low, int high)
{
    return low + (int)(random_next(seed) % (uint64_t)(high - low + 1));
}

/* A tensor whose elements do not overlap. Its address is in elements. */
typedef struct {
    int64_t address, strides[4];
} Layout;

/* Row-major, or with the last dimension outermost; perhaps padded, and reversed in the first. */
static Layout pick_layout(uint64_t *seed, const int64_t *dims, int rank)
{
    Layout layout = {pick(seed, 0, 5)};
    int64_t stride = pick(seed, 0, 9) ? 1 : 2, turn = pick(seed, 0, 2) ? 0 : pick(seed, 0, 2);
    for (int i = 0; i < rank; i++) {
        int d = (int)((2 * rank - 1 - i - turn % rank) % rank);
        layout.strides[d] = stride;
        stride = stride * dims[d] + (pick(seed, 0, 2) ? 0 : 4);
    }
    if (!pick(seed, 0, 5) && dims[0]) {
        layout.address += layout.strides[0] * (dims[0] - 1);
        layout.strides[0] *= -1;
    }
    return layout;
}

static int64_t element_at(const Layout *layout, const int64_t *dims, int rank, int64_t index)
{
    int64_t offset = layout->address;
    for (int d = rank - 1; d >= 0; index /= dims[d--])
        offset += index % dims[d] * layout->strides[d];
    return offset;
}

/* Writes numbers in the text, or puts them in the registers from `*next` on. */
typedef struct {
    Text setup, code;
    uint64_t *seed;
    int next;
} Writer;

static void add_numbers(Writer *writer, const int64_t *values, int count)
{
    for (int i = 0; i < count; i++) {
        text_add(&writer->code, i ? ", " : "");
        if (pick(writer->seed, 0, 1)) {
            text_format(&writer->code, "%d", (int)values[i]);
        } else {
            text_format(&writer->setup, "u.set r%d, %d\n", 10 + writer->next, (int)values[i]);
            text_format(&writer->code, "r%d", 10 + writer->next++);
        }
    }
}

static void add_list(Writer *writer, const int64_t *values, int count)
{
    text_add(&writer->code, ", [");
    add_numbers(writer, values, count);
    text_add(&writer->code, "]");
}

static void add_tensor(Writer *writer, const char *space, DType dtype, int64_t base,
                       const Layout *layout, int rank)
{
    text_format(&writer->code, " %s.%s[", space, dtype_name(dtype));
    add_numbers(writer, &(int64_t){base + layout->address * dtype_size(dtype)}, 1);
    text_add(&writer->code, ": ");
    add_numbers(writer, layout->strides, rank);
    text_add(&writer->code, "]");
}

static void writer_finish(Writer *writer, Image *image, int width, int threads)
{
    expect_image(image,
                 ".set \"cores.warp=%d\" .set \"cores.registers=512KiB\"\n"
                 ".set \"matrix.format[f64].accumulate=f64\" .set \"matrix.format[f64].rate=1\"\n"
                 "%s launch [1], %d, 136, %d\n%s\nend",
                 width, text_string(&writer->setup), threads, AREA, text_string(&writer->code));
    text_free(&writer->setup);
    text_free(&writer->code);
}

static void expect_copy(Image *image, const Shape *shape, const Layout *layouts, const int64_t *low,
                        const int64_t *high, DType dtype)
{
    int64_t index[MAX_RANK] = {0}, count = shape_elements(shape);
    for (int64_t i = 0; i < count; i++, shape_next(shape, 3, index)) {
        Scalar value =
            scalar_load(dtype, image->before, element_at(&layouts[1], shape->dims, 3, i));
        for (int d = 0; d < 3; d++)
            if (index[d] < low[d] || index[d] >= high[d])
                value = scalar_from_int(dtype, 3);
        scalar_store(value, image->after + AREA, element_at(&layouts[0], shape->dims, 3, i));
    }
}

/* Shared memory starts as the result's area, and is written back to it. Each copy is done twice,
 * so that the second finds the plan of the first. */
START_TEST(copies_pad_and_follow_strides)
{
    uint64_t seed = (uint64_t)_i;
    DType dtype = (DType[]){DTYPE_F32, DTYPE_U8, DTYPE_F32, DTYPE_BF16, DTYPE_I64}[_i % 5];
    Shape shape = _i % 20 == 1
                      ? SHAPE(25, 30, 21)
                      : SHAPE(pick(&seed, _i > 0, 4), pick(&seed, 1, 9), pick(&seed, 1, 70));
    Layout layouts[] = {pick_layout(&seed, shape.dims, 3), pick_layout(&seed, shape.dims, 3)};
    int64_t low[3] = {0}, high[3] = {99, 99, 99};
    bool is_padded = _i % 3;
    for (int d = 0; d < 3 && is_padded; d++) {
        low[d] = pick(&seed, -2, 1);
        high[d] = shape.dims[d] + pick(&seed, -1, 2);
    }
    Writer writer = {.seed = &seed};
    text_format(&writer.code,
                "for r5, 0, 2, 1 cp.async shared.u8[0: 1], global.u8[%d: 1], [%d]\n"
                "cp.commit cp.wait 0 bar cp.async%s",
                AREA, AREA, is_padded ? ".pad" : "");
    add_tensor(&writer, "shared", dtype, 0, &layouts[0], 3);
    text_add(&writer.code, ",");
    add_tensor(&writer, "global", dtype, 0, &layouts[1], 3);
    add_list(&writer, shape.dims, 3);
    if (is_padded) {
        add_list(&writer, low, 3);
        add_list(&writer, high, 3);
        text_format(&writer.code, ", %s(3)", dtype_name(dtype));
    }
    text_format(&writer.code,
                "\ncp.commit cp.wait 0 bar end thread.id v0 shl.i32 v0, v0, 4\n"
                "for r5, 0, %d, 1024 ld.u32 v[4:7], shared[r5 + v0] st.u32 global[r5 + v0 + %d], "
                "v[4:7] end",
                AREA, AREA);
    Image image = image_create(2 * AREA);
    expect_copy(&image, &shape, layouts, low, high, dtype);
    writer_finish(&writer, &image, 32, 64);
}
END_TEST

/* So many sizes fill the cache of plans while copies are pending. */
START_TEST(a_wait_finishes_the_older_groups)
{
    enum { TURNS = 600 };
    Image image = image_create(2 * AREA);
    for (int turn = 0; turn < TURNS; turn++)
        memcpy(image.after + AREA + turn * 4, image.before + turn * 4 + turn * 8, 4);
    expect_image(&image,
                 "launch [1], 1, 1, %d for r5, 0, %d, 1\n"
                 "  u.rem r6, r5, 32 u.madd r6, r6, 4096, 0 u.madd r7, r5, 4, 0 u.add r8, r5, 1\n"
                 "  cp.async shared.f32[r6: 1], global.f32[r7: 2], [r8] cp.commit cp.wait %d bar\n"
                 "  u.sub r9, r5, %d\n"
                 "  if.lt -1, r9 if.lt r9, %d\n"
                 "    u.rem r6, r9, 32 u.madd r7, r9, 4, 0 u.madd r6, r6, 4096, r7\n"
                 "    ld.f32 v0, shared[r6] st.f32 global[r7 + %d], v0\n"
                 "  end end bar\n"
                 "end cp.wait 0 end",
                 AREA, TURNS + _i * 10, _i * 10, _i * 10, TURNS, AREA);
}
END_TEST

/* A grid of warps over a matrix of rows [0, 1] and columns [2, 3], which they may not cover. */
typedef struct {
    int width, tile_rows, tile_columns, down, across;
    int64_t dims[4], rows, columns;
    int idle_warp;
} Tiling;

static Tiling pick_tiling(uint64_t *seed)
{
    Tiling t = {(int[]){32, 32, 64, 8}[pick(seed, 0, 3)], 16 * pick(seed, 1, 2),
                8 * pick(seed, 1, 5), pick(seed, 1, 3), pick(seed, 1, 3)};
    while (t.tile_rows * t.tile_columns > 64 * t.width)
        t.tile_columns -= 8;
    int sides[] = {t.tile_rows * t.down, t.tile_columns * t.across};
    for (int side = 0; side < 2; side++) {
        t.dims[2 * side] = pick(seed, 0, 1 + side) ? 1 : pick(seed, 2, 4);
        t.dims[2 * side + 1] =
            (pick(seed, 0, 1) ? sides[side] : pick(seed, 4, sides[side] + 4)) / t.dims[2 * side];
    }
    t.rows = t.dims[0] * t.dims[1];
    t.columns = t.dims[2] * t.dims[3];
    t.idle_warp = pick(seed, 0, 20);
    return t;
}

/* Warps go along the rows or down the columns, and one may take no part. */
static void start_warps(Writer *writer, const Tiling *t, bool by_columns)
{
    text_format(&writer->code,
                "warp.id v0 %s.i32 v1, v0, %d %s.i32 v2, v0, %d\n"
                "mul.i32 v1, v1, %d mul.i32 v2, v2, %d ne.i32 p0, v0, %d if p0\n",
                by_columns ? "rem" : "div", by_columns ? t->down : t->across,
                by_columns ? "div" : "rem", by_columns ? t->down : t->across, t->tile_rows,
                t->tile_columns, t->idle_warp);
}

static bool is_covered(const Tiling *t, bool by_columns, int64_t row, int64_t column)
{
    int64_t down = row / t->tile_rows, across = column / t->tile_columns;
    return down < t->down && across < t->across &&
           (by_columns ? across * t->down + down : down * t->across + across) != t->idle_warp;
}

static void add_fragment(Writer *writer, const Tiling *t, DType dtype)
{
    int registers = t->tile_rows * t->tile_columns / t->width * (dtype_size(dtype) == 8 ? 2 : 1);
    text_format(&writer->code, " frag.%s(v[4:%d], %dx%d, v1, v2)", dtype_name(dtype), 3 + registers,
                t->tile_rows, t->tile_columns);
}

static void add_transfer(Writer *writer, const Tiling *t, DType dtype, bool stores, int64_t base,
                         const Layout *layout)
{
    text_add(&writer->code, stores ? "\nfrag.st" : "\nfrag.ld");
    for (int operand = 0; operand < 2; operand++) {
        text_add(&writer->code, operand ? "," : "");
        if (operand == stores)
            add_fragment(writer, t, dtype);
        else
            add_tensor(writer, "global", dtype, base, layout, 4);
    }
    add_list(writer, t->dims, 2);
    add_list(writer, t->dims + 2, 2);
}

START_TEST(fragments_move_ragged_tiles)
{
    uint64_t seed = (uint64_t)_i;
    DType dtype =
        (DType[]){DTYPE_F32, DTYPE_I8, DTYPE_F32, DTYPE_F16, DTYPE_I32, DTYPE_F64}[_i % 6];
    Tiling t = pick_tiling(&seed);
    Layout from = pick_layout(&seed, t.dims, 4), to = pick_layout(&seed, t.dims, 4);
    if (_i % 4 == 0)
        from.strides[0] = from.strides[1] = 0;
    Writer writer = {.seed = &seed};
    start_warps(&writer, &t, _i % 2);
    add_transfer(&writer, &t, dtype, false, 0, &from);
    add_transfer(&writer, &t, dtype, true, 2 * AREA, &to);
    text_add(&writer.code, " end");
    Image image = image_create(4 * AREA);
    for (int64_t i = 0; i < t.rows * t.columns; i++)
        if (is_covered(&t, _i % 2, i / t.columns, i % t.columns))
            scalar_store(scalar_load(dtype, image.before, element_at(&from, t.dims, 4, i)),
                         image.after + 2 * AREA, element_at(&to, t.dims, 4, i));
    writer_finish(&writer, &image, t.width, t.down * t.across * t.width);
}
END_TEST

static Scalar add_product(Scalar sum, Scalar a, Scalar b)
{
    double x = scalar_to_double(a), y = scalar_to_double(b), z = scalar_to_double(sum);
    return scalar_from_double(sum.dtype, sum.dtype == DTYPE_F32 ? fmaf((float)x, (float)y, (float)z)
                                                                : fma(x, y, z));
}

typedef struct {
    DType dtype;
    int64_t depth, a_dims[4], b_dims[4];
    Layout a, b;
} Factors;

/* bf16 goes in pairs, the odd element first. */
static Scalar expected_sum(const Factors *f, const uint8_t *memory, int64_t row, int64_t column,
                           Scalar sum)
{
    int64_t columns = f->b_dims[2] * f->b_dims[3];
    for (int64_t step = 0; step < f->depth; step++) {
        int64_t k = f->dtype == DTYPE_BF16 && (step ^ 1) < f->depth ? step ^ 1 : step;
        sum = add_product(
            sum, scalar_load(f->dtype, memory, element_at(&f->a, f->a_dims, 4, row * f->depth + k)),
            scalar_load(f->dtype, memory + AREA / 2,
                        element_at(&f->b, f->b_dims, 4, k * columns + column)));
    }
    return sum;
}

static Factors pick_factors(uint64_t *seed, const Tiling *t, DType dtype, bool is_empty)
{
    int64_t outer = pick(seed, 1, 3),
            inner = is_empty ? 0 : pick(seed, 1, dtype == DTYPE_F64 ? 3 : 7);
    Factors f = {dtype,
                 outer * inner,
                 {t->dims[0], t->dims[1], outer, inner},
                 {outer, inner, t->dims[2], t->dims[3]}};
    f.a = pick_layout(seed, f.a_dims, 4);
    f.b = pick_layout(seed, f.b_dims, 4);
    return f;
}

/* The product is taken twice, the first time from zero. */
START_TEST(products_are_chains_of_multiply_adds)
{
    uint64_t seed = (uint64_t)_i;
    DType dtype =
        _i % 4 ? DTYPE_F32 : (DType[]){DTYPE_F16, DTYPE_BF16, DTYPE_I8, DTYPE_F64}[_i / 4 % 4];
    DType sum = dtype_accumulator(dtype);
    Tiling t = pick_tiling(&seed);
    Factors f = pick_factors(&seed, &t, dtype, _i < 2);
    Layout to = pick_layout(&seed, t.dims, 4);
    Writer writer = {.seed = &seed};
    text_format(&writer.code,
                "cp.async shared.u8[0: 1], global.u8[0: 1], [%d] cp.commit cp.wait 0 bar\n", AREA);
    start_warps(&writer, &t, _i % 3 == 0);
    text_add(&writer.code, "for r5, 0, 2, 1 mma");
    add_fragment(&writer, &t, sum);
    text_add(&writer.code, ",");
    add_tensor(&writer, "shared", dtype, 0, &f.a, 4);
    text_add(&writer.code, ",");
    add_tensor(&writer, "shared", dtype, AREA / 2, &f.b, 4);
    add_list(&writer, t.dims, 2);
    add_list(&writer, t.dims + 2, 2);
    add_list(&writer, f.b_dims, 2);
    text_add(&writer.code, ", r5 end");
    add_transfer(&writer, &t, sum, true, AREA, &to);
    text_add(&writer.code, " end");
    Image image = image_create(3 * AREA);
    for (int64_t i = 0; i < AREA / dtype_size(dtype) && dtype != DTYPE_I8; i++)
        scalar_store(
            scalar_from_double(dtype, i % 997 == 9 ? -NAN : pick(&seed, -9999, 9999) / 777.0),
            image.before, i);
    image_start_after(&image);
    for (int64_t i = 0; i < t.rows * t.columns; i++) {
        int64_t row = i / t.columns, column = i % t.columns;
        Scalar once = expected_sum(&f, image.before, row, column, (Scalar){sum});
        if (is_covered(&t, _i % 3 == 0, row, column))
            scalar_store(expected_sum(&f, image.before, row, column, once), image.after + AREA,
                         element_at(&to, t.dims, 4, i));
    }
    writer_finish(&writer, &image, t.width, t.down * t.across * t.width);
}
END_TEST

/* Longer than any table of offsets, through strides of zero. */
START_TEST(a_product_may_be_very_deep)
{
    Image image = image_create(4);
    memcpy(image.after, &(float){2 * 3 * 20001}, 4);
    expect_image(&image, "launch [1], 32, 6, 8 lane.id v0 eq.i32 p0, v0, 0 copy.i32 v1, 0\n"
                         "@p0 st.f32 shared[0], 2 @p0 st.f32 shared[4], 3 bar\n"
                         "mma frag.f32(v[2:5], 16x8, v1, v1), shared.f32[0: 0], shared.f32[4: 0], "
                         "[], [], [20001], 0\n"
                         "frag.st global.f32[0], frag.f32(v[2:5], 16x8, v1, v1), [], [] end");
}
END_TEST

START_TEST(lanes_learn_their_rows_and_columns)
{
    int width = 32 << _i, last = 16 * 24 / width - 1;
    Image image = image_create(40 * 40 * 4);
    for (int row = 16; row < 32; row++)
        for (int column = 5; column < 29; column++)
            memcpy(image.after + (row * 40 + column) * 4, &(int32_t){row * 100 + column}, 4);
    expect_image(
        &image,
        ".set \"cores.warp=%d\" .define a v[0:%d] .define b v[12:%d]\n"
        "launch [1], %d, 32, 0 lane.id v30 add.i32 v31, v30, 5 add.i32 v30, v30, 16\n"
        "frag.row a, frag.i32(a, 16x24, v30, v31) frag.col b, frag.i32(a, 16x24, v30, v31)\n"
        "mad.i32 a, a, 100, b frag.st global.i32[0: 40, 1], frag.i32(a, 16x24, v30, v31), [40], "
        "[40] end",
        width, last, 12 + last, width);
}
END_TEST

START_TEST(only_touched_elements_must_be_in_bounds)
{
    Image image = image_create(16 * 8 * 4);
    memset(image.after, 0, 16 * 8 * 4);
    expect_image(&image,
                 "launch [1], 32, 5, 0 copy.i32 v[0:4], 0\n"
                 "frag.st global.f32[0: 8, 1], frag.f32(v[0:3], 16x8, v4, v4), [1000], [1000]\n"
                 "cp.async shared.f32[9999: 1], global.f32[-8: 1], [0] end");
}
END_TEST

#define TILE "frag.f32(v[4:7], 16x8, v0, v1)"

/* Those in a loop fault in its second turn, when the instruction has a plan. */
START_TEST(bad_tiles_are_faults)
{
    static const struct {
        const char *code, *part;
    } cases[] = {
        {"for r5, 0, 2000, 1000 cp.async shared.f32[r5: 1], global.f32[0: 1], [7] end",
         "result reaches addresses 1000 to 1027, outside the 1024 bytes of shared"},
        {"for r5, 0, 8000, 4070 cp.async shared.f32[0: 1], global.f32[r5: 1], [7] end",
         "source reaches addresses 4070 to 4097"},
        {"cp.async.pad shared.f32[0: 1], global.f32[-12: 1], [7], [2], [7], f32(0)",
         "source reaches addresses -4 to 15"},
        {"u.set r5, -1 cp.async shared.f32[0: 1], global.f32[0: 1], [r5]", "the shape [-1]"},
        {"cp.async shared.f32[0: 1], global.f32[0: 0x4000000000000000], [3]", "overflow 64 bits"},
        {"for r5, 0, 1000, 516 mma " TILE
         ", shared.f32[r5: 8, 1], shared.f32[0: 8, 1], [16], [8], [8], 0 end",
         "a reaches addresses 516 to 1027"},
        {"for r5, 0, 1000, 772 mma " TILE
         ", shared.f32[0: 8, 1], shared.f32[r5: 8, 1], [16], [8], [8], 0 end",
         "b reaches addresses 772 to 1027"},
        {"copy.i32 v0, 120 frag.ld " TILE ", global.f32[0: 8, 1], [130], [8]",
         "source reaches addresses 3840 to 4159"},
        {"frag.st global.f32[0: 0x100000000000000, 1], " TILE ", [16], [8]", "overflow 64 bits"},
        {"copy.i32 v1, -8 frag.ld " TILE ", global.f32[0: 8, 1], [16], [8]",
         "starts at row 0 and column -8"},
        {"for r5, 64, 200, 80 lt.i32 p0, v2, 99 if.lt 99, r5 lt.i32 p0, v2, 40 end if p0\n"
         "mma " TILE ", shared.f32[0: 8, 1], shared.f32[0: 8, 1], [16], [8], [8], 0 end end",
         "only a part of warp 1"},
        {"lt.i32 p0, v2, 3 if p0 frag.row v[4:7], " TILE " end", "only a part of warp 0"},
    };
    expect_launch_fault(cases[_i].part,
                        "launch [2], 64, 8, 1024 copy.i32 v[0:1], 0 thread.id v2 %s end",
                        cases[_i].code);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, copies_pad_and_follow_strides, 0, 42);
    tcase_add_loop_test(tests, a_wait_finishes_the_older_groups, 0, 3);
    tcase_add_loop_test(tests, fragments_move_ragged_tiles, 0, 36);
    tcase_add_loop_test(tests, products_are_chains_of_multiply_adds, 0, 64);
    tcase_add_test(tests, a_product_may_be_very_deep);
    tcase_add_loop_test(tests, lanes_learn_their_rows_and_columns, 0, 2);
    tcase_add_test(tests, only_touched_elements_must_be_in_bounds);
    tcase_add_loop_test(tests, bad_tiles_are_faults, 0, 12);
}
