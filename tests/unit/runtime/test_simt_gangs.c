/* Blocks without branches run in gangs, which no value or fault may show. Nor may the planned move
 * of a fragment hide a fault. */
#include <string.h>

#include "tests/unit/runtime/launching.h"

static int32_t word_at(const uint8_t *bytes, int64_t index)
{
    int32_t word;
    memcpy(&word, bytes + 4 * index, sizeof word);
    return word;
}

static void set_word(uint8_t *bytes, int64_t index, uint32_t word)
{
    memcpy(bytes + 4 * index, &word, sizeof word);
}

/* With 203 blocks the last gang is short. Each block reverses its own words through shared memory,
 * adds its number, and keeps the first number % 50 of them. */
START_TEST(each_block_has_its_own_uniform_values_predicates_and_shared_memory)
{
    enum { BLOCKS = 203 };
    static const int counts[] = {1, 20, 32, 45, 96};
    const int threads = counts[_i], words = BLOCKS * threads;
    Image image = image_create(8 * words);
    image_start_after(&image);
    for (int block = 0; block < BLOCKS; block++)
        for (int t = 0; t < min_i64(threads, block % 50); t++)
            set_word(image.after, words + block * threads + t,
                     (uint32_t)word_at(image.before, block * threads + threads - 1 - t) +
                         (uint32_t)block);
    expect_image(&image,
                 "launch [%d], %d, 4, %d  block.id r2, 0  u.madd r3, r2, %d, 0  u.rem r4, r2, 50\n"
                 "cp.async shared.i32[0: 1], global.i32[r3: 1], [%d]  cp.commit  cp.wait 0  bar\n"
                 "thread.id v0  mad.i32 v1, v0, -4, %d  ld.i32 v2, shared[v1]  add.i32 v2, v2, r2\n"
                 "lt.i32 p0, v0, r4  shl.i32 v3, v0, 2  @p0 st.i32 global[r3 + v3 + %d], v2  end",
                 BLOCKS, threads, 4 * threads, 4 * threads, threads, 4 * threads - 4, 4 * words);
}
END_TEST

/* Offsets, masks and the base differ from block to block; a lane that loads nothing keeps its 7. */
START_TEST(blocks_may_load_from_shared_memory_each_in_its_own_way)
{
    enum { BLOCKS = 150, WORDS = 256 };
    Image image = image_create(4 * BLOCKS * (WORDS + 128));
    image_start_after(&image);
    for (int block = 0; block < BLOCKS; block++)
        for (int t = 0; t < 32; t++)
            for (int i = 0; i < 4; i++) {
                int from =
                    block * WORDS + 4 * ((t + block / 3) % 32) + i + (_i ? 4 * (block % 5) : 0);
                set_word(image.after, BLOCKS * WORDS + block * 128 + 4 * t + i,
                         t < block / 4 ? (uint32_t)word_at(image.before, from) : 7);
            }
    expect_image(&image,
                 "launch [%d], 32, 8, 1024  block.id r2, 0  u.madd r3, r2, 1024, 0\n"
                 "cp.async shared.i32[0: 1], global.i32[r3: 1], [256]  cp.commit  cp.wait 0  bar\n"
                 "u.div r4, r2, 3  u.div r5, r2, 4  u.rem r6, r2, 5  u.madd r6, r6, %d, 0\n"
                 "thread.id v0  add.i32 v1, v0, r4  and.i32 v1, v1, 31  shl.i32 v1, v1, 4\n"
                 "lt.i32 p0, v0, r5  copy.i32 v[4:7], 7  @p0 ld.i32 v[4:7], shared[r6 + v1]\n"
                 "u.madd r3, r2, 512, %d  shl.i32 v0, v0, 4  st.i32 global[r3 + v0], v[4:7]  end",
                 BLOCKS, 16 * _i, 4 * BLOCKS * WORDS);
}
END_TEST

/* Block 37 faults at the first load, and block 35 only at the second. */
START_TEST(the_lowest_block_that_faults_is_named)
{
    expect_launch_fault(
        "block (35, 0, 0)",
        "launch [400], 32, 2, 64  block.id r2, 0\n"
        "u.div r3, r2, 37  u.madd r3, r3, 64, 0  copy.i32 v1, r3  ld.i32 v0, shared[v1]\n"
        "u.div r3, r2, 35  u.madd r3, r3, 4096, 0  ld.i32 v0, global[r3]  end");
}
END_TEST

/* The plan is made by the first block, and the last one's tile is 4 bytes too far. */
START_TEST(a_planned_fragment_stays_in_bounds)
{
    expect_launch_fault(
        "block (64, 0, 0)",
        "launch [65], 32, 5, 0  block.id r2, 0  u.madd r3, r2, 4, 3332  copy.i32 v4, 0\n"
        "frag.ld frag.f32(v[0:3], 16x8, v4, v4), global.f32[r3: 8, 1], [16], [8]  end");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_block_has_its_own_uniform_values_predicates_and_shared_memory,
                        0, 5);
    tcase_add_loop_test(tests, blocks_may_load_from_shared_memory_each_in_its_own_way, 0, 2);
    tcase_add_test(tests, the_lowest_block_that_faults_is_named);
    tcase_add_test(tests, a_planned_fragment_stays_in_bounds);
}
