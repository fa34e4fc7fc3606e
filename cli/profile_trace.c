/* A timeline in the JSON of Chrome's trace events, which Perfetto reads. A group of tracks is a
 * process there, and a track a thread. */
#include <math.h>

#include "cli/profile.h"

enum { MOST_NAME_BYTES = 160, MOST_SAMPLES = 2000, CHIP = 1 };

typedef struct {
    const Profiled *profiled;
    Text text;
    int events;
} Writer;

/* Takes over `value`. */
static void add_json(Writer *w, const char *lead, json_t *value)
{
    text_add(&w->text, lead);
    report_dump(&w->text, value, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(value);
}

static void add_event(Writer *w, json_t *event)
{
    add_json(w, w->events++ ? ",\n" : "\n", event);
}

/* Perfetto counts whole nanoseconds. Both ends of a slice are rounded, so that none overlap. */
static double nanoseconds(const Writer *w, int64_t cycle)
{
    return round((double)cycle * 1e9 / kiln_profile_clock_hz(w->profiled->profile));
}

static json_t *name_of(const Writer *w, int kernel)
{
    const char *name = kiln_profile_kernel_name(w->profiled->profile, kernel);
    if (!name)
        return json_string(kernel == SLICE_SEVERAL_KERNELS ? "several kernels" : "outside kernels");
    char cut[MOST_NAME_BYTES + 1] = {0};
    size_t length = strnlen(name, MOST_NAME_BYTES);
    while (length && (name[length] & 0xC0) == 0x80) /* within a character */
        length--;
    memcpy(cut, name, length);
    return report_string(cut);
}

static void add_slice(Writer *w, int process, int thread, const Slice *slice)
{
    const Program *program = w->profiled->program;
    json_t *args =
        json_pack("{sIsIsI}", "start_cycle", (json_int_t)slice->start, "cycles",
                  (json_int_t)(slice->end - slice->start), "busy_cycles", (json_int_t)slice->busy);
    if (slice->kernel >= 0 && slice->kernel < program->kernels.count)
        report_set(args, "kernel", json_integer(slice->kernel));
    if (slice->instruction != SLICE_NO_INSTRUCTION) {
        report_set(args, "instruction", json_integer(slice->instruction));
        report_set(args, "opcode",
                   json_string(program->code.items[slice->instruction].opcode->name));
    }
    double start = nanoseconds(w, slice->start), end = nanoseconds(w, slice->end);
    add_event(w, json_pack("{sosssisisfsfso}", "name", name_of(w, slice->kernel), "ph", "X", "pid",
                           process, "tid", thread, "ts", start / 1000, "dur", (end - start) / 1000,
                           "args", args));
}

/* Takes over `name`. */
static void add_label(Writer *w, const char *kind, int process, int thread, json_t *name)
{
    Text naming = {0}, sorting = {0};
    text_format(&naming, "%s_name", kind);
    text_format(&sorting, "%s_sort_index", kind);
    add_event(w, json_pack("{sssssisis{so}}", "name", text_string(&naming), "ph", "M", "pid",
                           process, "tid", thread, "args", "name", name));
    add_event(w, json_pack("{sssssisis{si}}", "name", text_string(&sorting), "ph", "M", "pid",
                           process, "tid", thread, "args", "sort_index", thread));
    text_free(&naming);
    text_free(&sorting);
}

static void add_tracks(Writer *w, const Tracks *tracks)
{
    int named = 0;
    for (int t = 0; t < tracks->all.count; t++) {
        const Track *track = tracks_at(tracks, t);
        if (!track->slices.count)
            continue;
        /* A thread with its process's number would be taken for the main one. */
        int process = track->group ? CHIP + 1 + track->index : CHIP, thread = 100 + t;
        if (process != named)
            add_label(w, "process", named = process, thread,
                      track->group ? json_sprintf("%s %d", track->group, track->index)
                                   : report_string(w->profiled->program->target.name));
        add_label(w, "thread", process, thread, json_string(track->name));
        for (int64_t i = 0; i < track->slices.count; i++)
            add_slice(w, process, thread, RING_AT(&track->slices, Slice, i));
    }
}

/* Each kernel holds its memory for the cycles that it is charged. Kernels that are merged in the
 * first track are found by their ends. */
static void add_memory(Writer *w, const Ring *charged)
{
    const json_t *kernels = json_object_get(w->profiled->json, "kernels");
    size_t later = 0;
    for (int64_t i = 0; i < charged->count; i += ceil_div(charged->count, MOST_SAMPLES)) {
        const Slice *slice = RING_AT(charged, Slice, i);
        while (later + 1 < json_array_size(kernels) &&
               report_count_of(json_array_get(kernels, later), "end_cycle") <= slice->start)
            later++;
        size_t kernel = slice->kernel == SLICE_SEVERAL_KERNELS ? later : (size_t)slice->kernel;
        json_t *held = json_object_get(json_array_get(kernels, kernel), "memory_bytes");
        if (json_object_size(held))
            add_event(w, json_pack("{sssssisfsO}", "name", "bytes in", "ph", "C", "pid", CHIP, "ts",
                                   nanoseconds(w, slice->start) / 1000, "args", held));
    }
}

bool profile_write_trace(const Profiled *profiled, const char *path, Error *error)
{
    const Tracks *tracks = &profiled->profile->recording.tracks;
    const json_t *json = profiled->json;
    Writer w = {profiled};
    add_json(&w, "{\"displayTimeUnit\":\"ns\",\"otherData\":",
             json_pack("{sbsOsOsO}", "simulated", true, "conditions",
                       json_object_get(json, "conditions"), "assumptions",
                       json_object_get(json, "assumptions"), "clock_hz",
                       json_object_get(json, "clock_hz")));
    text_add(&w.text, ",\"traceEvents\":[");
    add_tracks(&w, tracks);
    add_memory(&w, &tracks_at(tracks, 0)->slices);
    text_add(&w.text, "\n]}\n");
    bool ok = w.text.failed ? error_no_memory(error)
                            : file_write(path, w.text.data, w.text.length, error);
    text_free(&w.text);
    return ok;
}
