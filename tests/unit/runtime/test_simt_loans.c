/* A plain run lends tiles to products, and learns the patterns of loads. Random programs that get
 * in the way of both must give what plain loops do. */
#include "support/text.h"
#include "tests/unit/runtime/launching.h"

enum { WORDS = 4096, STEPS = 24, TURNS = 3, RESULT_WORDS = 256, SIDE = 16, LANES = 32 };

/* The draws are the same in every turn, and only the first writes the code. */
typedef struct {
    uint64_t seed;
    Text *code;
    float *global, *result, shared[WORDS];
    int turn, step;
    int places[2], pitches[2]; /* of the last two copies */
} Model;

static int draw(Model *m, int count)
{
    return (int)(random_next(&m->seed) % (uint64_t)count);
}

#define PICK(m, ...) ((int[]){__VA_ARGS__})[draw(m, COUNT_OF(((int[]){__VA_ARGS__})))]

static void copy(Model *m)
{
    int to = PICK(m, 0, 0, 1200, 1200, 1300, 2400), rows = PICK(m, 16, 16, 20);
    int columns = PICK(m, 16, 24), pitch = columns + PICK(m, 0, 4), from = draw(m, 1500);
    int down = PICK(m, 64, 64, 1), across = down == 1 ? 64 : 1;
    text_format(
        m->code,
        "u.madd r4, r2, 8, %d\n"
        "cp.async shared.f32[%d: %d, 1], global.f32[r4: %d, %d], [%d, %d] cp.commit cp.wait 0\n",
        4 * from, 4 * to, pitch, down, across, rows, columns);
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < columns; c++)
            m->shared[to + r * pitch + c] = m->global[from + 2 * m->turn + r * down + c * across];
    m->places[0] = m->places[1], m->pitches[0] = m->pitches[1];
    m->places[1] = to, m->pitches[1] = pitch;
}

static void multiply(Model *m)
{
    int a = m->places[0] + PICK(m, 0, 0, 4, 9), b = m->places[1] + PICK(m, 0, 0, 4, 56);
    int depth = PICK(m, 8, 16), columns = PICK(m, 16, 16, 12), is_turned = draw(m, 4) == 0;
    int down = is_turned ? 1 : m->pitches[0], along = is_turned ? m->pitches[0] : 1;
    text_format(m->code,
                "mma frag.f32(v[0:7], 16x16, v9, v9), shared.f32[%d: %d, %d], shared.f32[%d: %d, "
                "1], [16], [%d], [%d], 0\n"
                "frag.st global.f32[r3: 16, 1], frag.f32(v[0:7], 16x16, v9, v9), [16], [%d]\n",
                4 * a, down, along, 4 * b, m->pitches[1], columns, depth, columns);
    for (int r = 0; r < SIDE; r++) {
        for (int c = 0; c < columns; c++) {
            float sum = 0;
            for (int k = 0; k < depth; k++)
                sum += m->shared[a + r * down + k * along] * m->shared[b + k * m->pitches[1] + c];
            m->result[r * SIDE + c] = sum;
        }
    }
}

static void load_fragment(Model *m)
{
    int from = m->places[draw(m, 2)];
    text_format(m->code,
                "frag.ld frag.f32(v[0:7], 16x16, v9, v9), shared.f32[%d: 20, 1], [16], [16]\n"
                "frag.st global.f32[r3: 16, 1], frag.f32(v[0:7], 16x16, v9, v9), [16], [16]\n",
                4 * from);
    for (int i = 0; i < SIDE * SIDE; i++)
        m->result[i] = m->shared[from + i / SIDE * 20 + i % SIDE];
}

/* Near the end of shared memory, the lanes that take no part lie beyond it. */
static void load(Model *m)
{
    int words = PICK(m, 1, 4), stride = words * PICK(m, 0, 1, 3, 9), active = PICK(m, 32, 21, 5);
    int from = draw(m, 2) ? m->places[1] : WORDS - (active - 1) * stride - words;
    text_format(m->code,
                "mul.i32 v11, v10, %d  lt.i32 p0, v10, %d  copy.f32 v[0:3], 7\n"
                "@p0 ld.f32 %s, shared[v11 + %d]\n"
                "mul.i32 v12, v10, 16  st.f32 global[r3 + v12], v[0:3]\n",
                4 * stride, active, words == 1 ? "v0" : "v[0:3]", 4 * from);
    for (int i = 0; i < 4 * LANES; i++)
        m->result[i] =
            i / 4 < active && i % 4 < words ? m->shared[from + i / 4 * stride + i % 4] : 7;
}

static void store(Model *m)
{
    bool is_shared = draw(m, 3) == 0;
    int to = is_shared ? m->places[1] : draw(m, 1000), value = draw(m, 9),
        stride = is_shared ? 3 : 61;
    text_format(m->code, "mul.i32 v11, v10, %d  st.f32 %s[v11 + %d], %d\n", 4 * stride,
                is_shared ? "shared" : "global", 4 * to, value);
    for (int lane = 0; lane < LANES; lane++)
        (is_shared ? m->shared : m->global)[to + lane * stride] = (float)value;
}

static void take_step(Model *m)
{
    static void (*const kinds[])(Model *) = {copy,     copy, copy,  multiply,     multiply,
                                             multiply, load, store, load_fragment};
    int result = WORDS + m->step * TURNS * RESULT_WORDS;
    text_format(m->code, "bar u.madd r3, r2, %d, %d\n", 4 * RESULT_WORDS, 4 * result);
    m->result = m->global + result + m->turn * RESULT_WORDS;
    kinds[draw(m, COUNT_OF(kinds))](m);
}

START_TEST(shared_memory_is_as_if_every_tile_had_been_copied)
{
    Image image = image_create(4 * (WORDS + STEPS * TURNS * RESULT_WORDS));
    Model m = {(uint64_t)_i, .global = (float *)image.after};
    for (int i = 0; i < WORDS; i++)
        m.shared[i] = ((float *)image.before)[i] = (float)draw(&m, 9);
    image_start_after(&image);
    Text code = {0}, repeated = {0};
    for (; m.turn < TURNS; m.turn++) {
        m.seed = (uint64_t)_i;
        m.code = m.turn ? &repeated : &code;
        m.places[0] = m.places[1] = 0;
        m.pitches[0] = m.pitches[1] = SIDE;
        for (m.step = 0; m.step < STEPS; m.step++)
            take_step(&m);
    }
    expect_image(&image,
                 "launch [1], 32, 13, %d  thread.id v10  copy.i32 v9, 0\n"
                 "cp.async shared.f32[0: 1], global.f32[0: 1], [%d] cp.commit cp.wait 0\n"
                 "for r2, 0, %d, 1\n%s end end",
                 4 * WORDS, WORDS, TURNS, text_string(&code));
    text_free(&code);
    text_free(&repeated);
}
END_TEST

/* The second turn overwrites the source of a tile that the third multiplies again. */
START_TEST(a_source_may_change_before_a_loop_comes_round)
{
    Image image = image_create(4 * WORDS);
    for (int i = 0; i < WORDS; i++)
        ((float *)image.before)[i] = 1;
    image_start_after(&image);
    for (int i = 0; i < SIDE * SIDE; i++)
        ((float *)image.after)[i] = SIDE;
    expect_image(
        &image,
        "launch [1], 32, 10, 1024  copy.i32 v9, 0\n"
        "for r2, 0, 3, 1\n"
        "  if.lt r2, 2\n"
        "    u.madd r3, r2, -1024, 1024\n"
        "    cp.async shared.f32[0: 16, 1], global.f32[r3: 16, 1], [16, 16] cp.commit cp.wait 0\n"
        "  end bar\n"
        "  mma frag.f32(v[0:7], 16x16, v9, v9), shared.f32[0: 16, 1], shared.f32[0: 16, 1], [16], "
        "[16], [16], 0\n"
        "  bar if.lt 0, r2\n"
        "    frag.st global.f32[0: 16, 1], frag.f32(v[0:7], 16x16, v9, v9), [16], [16]\n"
        "  end\n"
        "end end");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, shared_memory_is_as_if_every_tile_had_been_copied, 0, 80);
    tcase_add_test(tests, a_source_may_change_before_a_loop_comes_round);
}
