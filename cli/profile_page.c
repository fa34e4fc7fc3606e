/* Gathers what the page of a profile draws. */
#include <stdlib.h>

#include "cli/annotate.h"
#include "cli/page.h"

static json_t *track_json(const Track *track, int kernel_count)
{
    json_t *object = json_pack("{ssso}", "name", track->name, "group",
                               track->group ? json_sprintf("%s %d", track->group, track->index)
                                            : json_string(""));
    json_t *slices = report_array(object, "slices");
    for (int64_t i = 0; i < track->slices.count; i++) {
        const Slice *slice = RING_AT(&track->slices, Slice, i);
        report_append(slices,
                      json_pack("[IIIi]", (json_int_t)slice->start,
                                (json_int_t)(slice->end - slice->start), (json_int_t)slice->busy,
                                slice->kernel < kernel_count ? slice->kernel : -1));
    }
    return object;
}

static json_t *timeline_json(const Tracks *tracks, int kernel_count)
{
    json_t *object = json_object(), *array = report_array(object, "tracks");
    for (int t = 0; t < tracks->all.count; t++) {
        if (!t || tracks_at(tracks, t)->slices.count)
            report_append(array, track_json(tracks_at(tracks, t), kernel_count));
    }
    return object;
}

static json_t *mesh_json(const LinkMap *map)
{
    json_t *object = json_pack("{sisisisisi}", "width", map->width, "height", map->height, "cell",
                               map->cell, "columns", map->columns, "rows", map->rows);
    json_t *cycles = report_array(object, "link_cycles");
    for (int i = 0; i < map->columns * map->rows; i++)
        report_append(cycles, json_integer(map->cycles[i]));
    return object;
}

/* NULL on failure. */
static json_t *listings_json(const Profiled *profiled, Error *error)
{
    const Program *program = profiled->program;
    size_t *offsets = calloc((size_t)program->kernels.count + 1, sizeof *offsets);
    AssemblyComments comments = annotate_comments(&(Annotator){profiled, offsets});
    Text code = {0}, own = {0};
    json_t *bulk = NULL;
    if (offsets && assembly_print_code(&code, program, &comments, error) && !code.failed) {
        json_t *listings = report_array(bulk = json_object(), "listings");
        offsets[program->kernels.count] = code.length;
        for (int k = 0; k < program->kernels.count; k++) {
            const char *tiles = program->kernels.items[k].tiles;
            own.length = 0;
            text_append(&own, code.data + offsets[k], offsets[k + 1] - offsets[k]);
            report_append(listings, json_pack("{soso}", "ir", report_string(tiles ? tiles : ""),
                                              "instructions", report_string(text_string(&own))));
        }
    }
    if (!bulk || own.failed)
        error_no_memory(error);
    text_free(&own);
    text_free(&code);
    free(offsets);
    return bulk;
}

bool profile_write_page(const Profiled *profiled, const char *path, const char *title, Error *error)
{
    const Recording *recording = &profiled->profile->recording;
    json_t *data = json_copy(profiled->json), *bulk = listings_json(profiled, error);
    report_set(data, "title", report_string(file_leaf(title)));
    report_set(data, "timeline",
               timeline_json(&recording->tracks, profiled->program->kernels.count));
    if (recording->links.cycles)
        report_set(data, "mesh", mesh_json(&recording->links));
    bool ok = !error_failed(error) && page_write(path, PAGE_PROFILE, data, bulk, error);
    json_decref(bulk);
    json_decref(data);
    return ok;
}
