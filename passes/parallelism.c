#include "passes/parallelism.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[PARALLEL_KINDS] = {"tensor", "pipeline", "data"};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* Returns what follows a kind and its ways, or NULL. */
static const char *read_kind(int *ways, const char *at)
{
    int kind = 0;
    while (kind < PARALLEL_KINDS && strncmp(at, kind_names[kind], strlen(kind_names[kind])) != 0)
        kind++;
    if (kind == PARALLEL_KINDS || ways[kind])
        return NULL;
    at = skip_blanks(at + strlen(kind_names[kind]));
    ways[kind] = WAYS_SEVERAL;
    if (*at != '=')
        return at;
    char *end;
    at = skip_blanks(at + 1);
    long count = strtol(at, &end, 10);
    ways[kind] = (int)min_i64(count, MAX_CHIPS);
    return isdigit((unsigned char)*at) && count >= 1 && count <= MAX_CHIPS ? skip_blanks(end)
                                                                           : NULL;
}

static bool read_list(int *ways, const char *at)
{
    while ((at = read_kind(ways, skip_blanks(at))) && *at == ',')
        at++;
    for (int kind = 0; kind < PARALLEL_KINDS; kind++)
        ways[kind] = ways[kind] ? ways[kind] : 1;
    return at && !*at;
}

bool parallelism_parse(Parallelism *parallelism, const char *text, Error *error)
{
    int ways[PARALLEL_KINDS] = {WAYS_ANY};
    if (strcmp(text, "auto") == 0 || read_list(ways, text)) {
        memcpy(parallelism->ways, ways, sizeof ways);
        return true;
    }
    Text shown = {0};
    text_quote(&shown, text);
    error_set(error, ERROR_INPUT,
              "%s is no parallelism; give auto, or any of data, tensor and pipeline, as in "
              "tensor=8,data",
              text_string(&shown));
    text_free(&shown);
    return false;
}

void parallelism_print(Text *text, const Parallelism *parallelism)
{
    for (int kind = 0, shown = 0; kind < PARALLEL_KINDS; kind++) {
        if (parallelism->ways[kind] > 1)
            text_format(text, "%s%s=%d", shown++ ? "," : "", kind_names[kind],
                        parallelism->ways[kind]);
    }
}

static bool is_settled(const Parallelism *parallelism)
{
    int64_t chips = 1;
    for (int kind = 0; kind < PARALLEL_KINDS; kind++)
        chips *= max_i64(parallelism->ways[kind], 0);
    return chips && chips == parallelism->chips;
}

bool parallelism_allows(const Parallelism *request, const Parallelism *settled)
{
    bool allows = is_settled(settled);
    for (int kind = 0; kind < PARALLEL_KINDS; kind++) {
        int asked = request->ways[kind], ways = settled->ways[kind];
        allows &= asked == WAYS_ANY || asked == ways || (asked == WAYS_SEVERAL && ways > 1);
    }
    return allows;
}

ChipGroup parallelism_group(const Parallelism *settled, ParallelKind kind)
{
    ChipGroup group = {1, settled->ways[kind]};
    for (ParallelKind nearer = 0; nearer < kind; nearer++)
        group.stride *= settled->ways[nearer];
    return group;
}
