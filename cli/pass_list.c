#include "cli/pass_list.h"

#include <stdlib.h>

/* The place of the pass that follows a dump, which only the file's name tells. Its number tells
 * which it was of a pass that stands twice. */
static int place_after_dump(const char *path, const CompileOptions *options)
{
    int number = 0, place = 0, nearest = INT32_MAX;
    const char *stage = dump_stage_of(file_leaf(path), &number);
    for (int i = 0, count = 0; stage && pass_at(i); i++) {
        count += compile_runs_pass(options, pass_at(i));
        if (strcmp(pass_at(i)->name, stage) == 0 && abs(count - number) < nearest)
            nearest = abs(count - number), place = i + 1;
    }
    return place;
}

static int first_place(const Invocation *call, const CompileOptions *options)
{
    int place = place_after_dump(call->operand, options);
    while (call->module.tiles && pass_at(place) && !(pass_at(place)->traits & PASS_ON_TILES))
        place++;
    return place;
}

/* Where a pass next stands from `from` on, or else where it last stood; -1 if there is none. */
static int find_place(Invocation *call, const char *name, size_t length, int from)
{
    const char *word = arena_substring(&call->arena, name, length);
    if (!word)
        return error_no_memory(&call->error), -1;
    const Pass *pass = pass_find(word, &call->error);
    call->is_bad_usage = !pass;
    int place = -1;
    for (int i = 0; pass_at(i) && place < from; i++)
        place = pass_at(i) == pass ? i : place;
    return place;
}

static bool add_pass(Invocation *call, PassList *list, int place)
{
    return ARRAY_PUSH(&call->arena, list, pass_at(place)) || error_no_memory(&call->error);
}

/* Moves `next` past the item. */
static bool add_item(Invocation *call, const CompileOptions *options, PassList *list,
                     const char *item, int *next)
{
    const char *dots = strstr(item, "..");
    size_t length = dots ? (size_t)(dots - item) : strlen(item);
    int first = length ? find_place(call, item, length, *next) : *next;
    *next = first + 1;
    if (first < 0 || !dots)
        return first >= 0 && add_pass(call, list, first);
    int last = dots[2] ? find_place(call, dots + 2, strlen(dots + 2), first) : INT32_MAX;
    if (last < 0)
        return false;
    if (last < first - !length)
        return call_bad_usage(call, "--passes %s runs backwards: %s comes before %s", item,
                              dots + 2, pass_at(first - !length)->name);
    for (*next = first; *next <= last && pass_at(*next); ++*next) {
        if (compile_runs_pass(options, pass_at(*next)) && !add_pass(call, list, *next))
            return false;
    }
    return true;
}

bool pass_list_read(Invocation *call, const CompileOptions *options, PassList *list)
{
    Words items = {0};
    int next = first_place(call, options);
    bool ok = call_list(call, OPTION_PASSES, &items);
    for (int i = 0; i < items.count && ok; i++)
        ok = add_item(call, options, list, items.items[i], &next);
    return ok;
}
