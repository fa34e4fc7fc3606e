/* A point's key: a hash of Kiln itself, of the contents of every file that the point reads, of its
 * resolved machine and of its options. It holds nothing of the sweep that the point is in. */
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "cli/sweep.h"
#include "ir/text.h"
#include "targets/encoding.h"

static void mix(uint64_t *hash, const void *bytes, size_t size)
{
    *hash = XXH3_64bits_withSeed(bytes, size, *hash);
}

static void mix_string(uint64_t *hash, const char *string)
{
    mix(hash, string, strlen(string) + 1);
}

/* Read and not mapped, so that weights do not stay in memory. A file that is absent adds its
 * absence: whoever needs it fails. */
static void mix_file(uint64_t *hash, const char *path)
{
    FILE *file = file_is_regular(path) ? fopen(path, "rbe") : NULL;
    mix_string(hash, file ? "file" : "absent");
    if (!file)
        return;
    char chunk[1 << 16];
    while (!feof(file) && !ferror(file))
        mix(hash, chunk, fread(chunk, 1, sizeof chunk, file));
    fclose(file);
}

static bool mix_data_file(void *hash, const char *path)
{
    mix_file(hash, path);
    return false;
}

static bool mix_model(const Sweep *sweep, const char *path, uint64_t *hash)
{
    mix_file(hash, path);
    if (!file_has_extension(path, ".kir")) {
        onnx_find_data_file(path, sweep->options.bindings.libraries, mix_data_file, hash);
        return true;
    }
    IrModule module;
    if (!ir_parse_file(&module, path, &sweep->call->error))
        return false;
    for (int i = 0; i < module.graph->files.count; i++)
        mix(hash, module.graph->files.items[i].data, module.graph->files.items[i].size);
    ir_graph_destroy(module.graph);
    return true;
}

/* Only tensors count, so the sweep's own files may lie among them. */
static bool mix_samples(uint64_t *hash, const char *directory, int depth, Error *error)
{
    Text pattern = {0};
    for (const char *at = directory; *at; at++)
        text_format(&pattern, *at == '/' ? "%c" : "\\%c", *at);
    text_add(&pattern, "/*");
    glob_t found = {0};
    bool ok = !pattern.failed && glob(pattern.data, 0, NULL, &found) != GLOB_NOSPACE;
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (file_is_directory(path)) {
            ok = depth == SAMPLES_MAX_DEPTH || mix_samples(hash, path, depth + 1, error);
        } else if (samples_is_tensor_file(path)) {
            mix_string(hash, path);
            mix_file(hash, path);
        }
    }
    globfree(&found);
    text_free(&pattern);
    return ok || error_no_memory(error);
}

/* A file that an option names, which each point may read again. */
static bool mix_named_file(uint64_t *hash, const char *path, Error *error)
{
    if (path && file_is_directory(path))
        return mix_samples(hash, path, 0, error);
    errno = 0;
    if (path && !file_is_regular(path))
        return error_set(error, ERROR_FILE, "cannot open %s: %s", path,
                         errno ? strerror(errno) : "a sweep must read it twice, as no pipe allows");
    if (path)
        mix_file(hash, path);
    return true;
}

/* The binary counts as well as its version, since a rebuilt one may simulate otherwise. */
static bool mix_common(const Sweep *sweep, uint64_t *hash)
{
    const OnnxBindings *bindings = &sweep->options.bindings;
    Error *error = &sweep->call->error;
    mix_string(hash, kiln_version());
    mix_file(hash, "/proc/self/exe");
    mix_string(hash, sweep->option_words);
    for (int i = 0; i < bindings->constant_count; i++) {
        const Tensor *value = &bindings->constants[i].value;
        mix(hash, &value->dtype, sizeof value->dtype);
        mix(hash, value->shape.dims, (size_t)value->shape.rank * sizeof *value->shape.dims);
        mix(hash, value->data, (size_t)tensor_bytes(value));
    }
    bool ok = mix_named_file(hash, sweep->options.calibration.samples, error) &&
              mix_named_file(hash, sweep->options.calibration.ranges, error);
    for (int i = 0; i < bindings->libraries.count && ok; i++)
        ok = mix_named_file(hash, bindings->libraries.items[i], error);
    return ok;
}

/* A sum, so that the order of the options does not count. */
static uint64_t hash_dims(const OnnxBindings *bindings)
{
    uint64_t sum = 0;
    for (int i = 0; i < bindings->dim_count; i++) {
        uint64_t hash = (uint64_t)bindings->dims[i].size;
        mix_string(&hash, bindings->dims[i].name);
        sum += hash;
    }
    return sum;
}

static bool find_key(const Sweep *sweep, SweepPoint *point, uint64_t model_hash)
{
    Error *error = &sweep->call->error, impossible = {0};
    Arena arena = {0};
    OnnxBindings bindings = {0};
    Target target;
    Text bytes = {0};
    if (sweep_point_target(sweep, point, &target, &impossible))
        target_encode(&bytes, &target);
    else
        text_add(&bytes, error_message(&impossible));
    text_add(&bytes, sweep_value(sweep, point, SWEEP_PRECISION, 0)->text);
    int chips = sweep_point_options(sweep, point).parallelism.chips;
    if (chips > 1)
        text_format(&bytes, " on %d", chips);
    GivenLengths lengths = {0};
    sweep_point_lengths(sweep, point, &arena, &lengths, error);
    for (int i = 0; i < lengths.count; i++)
        text_format(&bytes, " %s=%" PRId64, lengths.items[i].name, lengths.items[i].value);
    if (bytes.failed || impossible.code == ERROR_MEMORY)
        error_no_memory(error);
    sweep_point_bindings(sweep, point, &arena, &bindings, error);
    point->key = model_hash + hash_dims(&bindings);
    mix(&point->key, bytes.data, bytes.length);
    text_free(&bytes);
    arena_free(&arena);
    error_clear(&impossible);
    return !error_failed(error);
}

/* Changes when the file is written or replaced. */
static uint64_t stamp_of(const char *path)
{
    struct stat status = {0};
    uint64_t stamp = (uint64_t)stat(path, &status);
    mix(&stamp, &status.st_ino, sizeof status.st_ino);
    mix(&stamp, &status.st_size, sizeof status.st_size);
    mix(&stamp, &status.st_mtim, sizeof status.st_mtim);
    return stamp;
}

bool sweep_check_key(const Sweep *sweep, const SweepPoint *point, Error *error)
{
    int model = point->at[SWEEP_MODEL];
    return sweep->stamps[model] == stamp_of(sweep->models.items[model]) ||
           error_set(error, ERROR_FILE, "%s changed while the sweep ran; run it again",
                     sweep->models.items[model]);
}

bool sweep_find_keys(Sweep *sweep)
{
    uint64_t common = 0, model_hash = 0;
    sweep->stamps = ARENA_NEW(&sweep->call->arena, uint64_t, sweep->models.count);
    if (!sweep->stamps)
        return error_no_memory(&sweep->call->error);
    bool ok = mix_common(sweep, &common);
    for (int p = 0, model = -1; p < sweep->points.count && ok; p++) {
        SweepPoint *point = &sweep->points.items[p];
        if (point->at[SWEEP_MODEL] != model) {
            model = point->at[SWEEP_MODEL], model_hash = common;
            sweep->stamps[model] = stamp_of(sweep->models.items[model]);
            ok = mix_model(sweep, sweep->models.items[model], &model_hash);
        }
        ok = ok && find_key(sweep, point, model_hash);
    }
    return ok;
}
