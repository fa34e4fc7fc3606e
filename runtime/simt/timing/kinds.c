/* A block is tried against the kinds met most recently. A kind's path depends on which reads hit,
 * so its sample runs again for each new pattern of hits. */
#include "runtime/simt/timing/kinds.h"

static bool add_path(Kinds *kinds, Kind *kind, const bool *hits, Path path, Error *error)
{
    const bool *copy =
        arena_copy(&kinds->arena, hits, (size_t)kinds->sampler->instruction_count, sizeof *hits);
    return (copy && ARRAY_PUSH(&kinds->arena, &kind->paths, (KnownPath){copy, path})) ||
           error_no_memory(error);
}

static Kind *make_kind(Kinds *kinds, int64_t number, const bool *hits, Error *error)
{
    Kind *kind = ARENA_NEW(&kinds->arena, Kind, 1);
    if (!kind) {
        error_no_memory(error);
        return NULL;
    }
    kind->number = number;
    kinds->made++;
    if (!sampler_run(kinds->sampler, number, hits, true, &kinds->arena, &kind->sample, error) ||
        !add_path(kinds, kind, hits, kind->sample.path, error))
        return NULL;
    memset(kinds->differences, 0, (size_t)kind->sample.terms.nodes.count * sizeof(int64_t));
    return kind;
}

Kind *kinds_find(Kinds *kinds, int64_t number, const bool *hits, Error *error)
{
    int64_t id[SIMT_GRID_RANK];
    simt_find_block_id(kinds->sampler->block->launch, number, id);
    int at = 0;
    while (at < kinds->recent_count &&
           !terms_match(&kinds->recent[at]->sample.terms, id, kinds->differences))
        at++;
    bool is_new = at == kinds->recent_count;
    Kind *kind = is_new ? make_kind(kinds, number, hits, error) : kinds->recent[at];
    if (!kind)
        return NULL;
    if (is_new && kinds->recent_count < RECENT_KINDS)
        kinds->recent_count++;
    for (at = (int)min_i64(at, RECENT_KINDS - 1); at > 0; at--)
        kinds->recent[at] = kinds->recent[at - 1];
    kinds->recent[0] = kind;
    return kind;
}

bool kinds_find_path(Kinds *kinds, Kind *kind, const bool *hits, Error *error)
{
    size_t size = (size_t)kinds->sampler->instruction_count * sizeof *hits;
    for (int i = kind->paths.count - 1; i >= 0; i--) {
        if (memcmp(kind->paths.items[i].hits, hits, size) == 0) {
            kind->path = kind->paths.items[i].path;
            return true;
        }
    }
    Arena scratch = {0};
    Sample sample;
    bool ran = sampler_run(kinds->sampler, kind->number, hits, false, &scratch, &sample, error);
    arena_free(&scratch);
    kind->path = sample.path;
    return ran && add_path(kinds, kind, hits, sample.path, error);
}

void kinds_clear(Kinds *kinds)
{
    arena_free(&kinds->arena);
    kinds->recent_count = 0;
    kinds->made = 0;
}
