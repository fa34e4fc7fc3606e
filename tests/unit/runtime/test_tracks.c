/* Merging bounds the slices, and loses no busy cycle. */
#include "runtime/tracks.h"
#include "tests/unit/testing.h"

enum { MOST = 100, SLICES = 10000, PERIOD = 10, BUSY = 3 };

static const int slices_of_a_kernel[] = {SLICES, 500, 10, 1};

START_TEST(slices_stay_few_apart_and_as_busy)
{
    int each = slices_of_a_kernel[_i];
    Tracks tracks = {MOST};
    int track = tracks_create(&tracks, "unit", NULL, 0);
    for (int i = 0; i < SLICES; i++) {
        int64_t start = (int64_t)i * PERIOD;
        tracks_add(&tracks, track, (Slice){start, start + BUSY, BUSY, i / each, i});
    }
    const Ring *slices = &tracks_at(&tracks, track)->slices;
    ck_assert(slices->count > MOST / 4 && slices->count <= MOST);
    int64_t busy = 0, end = 0;
    for (int64_t i = 0; i < slices->count; i++) {
        const Slice *slice = RING_AT(slices, Slice, i);
        int64_t first = slice->start / PERIOD / each, last = slice->end / PERIOD / each;
        ck_assert(slice->start >= end);
        ck_assert_int_eq(slice->kernel, first == last ? first : SLICE_SEVERAL_KERNELS);
        ck_assert(first == last || SLICES / each > MOST);
        busy += slice->busy;
        end = slice->end;
    }
    ck_assert_int_eq(busy, (int64_t)SLICES * BUSY);
    tracks_free(&tracks);
}
END_TEST

START_TEST(without_room_nothing_is_kept)
{
    Tracks tracks = {0};
    tracks_add(&tracks, tracks_create(&tracks, "unit", NULL, 0), (Slice){0, 1, 1});
    ck_assert(!tracks.all.count && !tracks.has_failed);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, slices_stay_few_apart_and_as_busy, 0, COUNT_OF(slices_of_a_kernel));
    tcase_add_test(tests, without_room_nothing_is_kept);
}
