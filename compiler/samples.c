#include "compiler/samples.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "support/tensor_file.h"

typedef struct {
    Samples *samples;
    const char **names; /* of the inputs */
    bool is_batched;
    Error *error;
} Reader;

typedef ARRAY(const char *) Paths;

/* The tensors of one sample, and the file of each. */
typedef struct {
    const char *path;
    NamedTensors tensors;
    Paths files;
} Group;

bool samples_is_tensor_file(const char *name)
{
    return file_has_extension(name, ".npy") || file_has_extension(name, ".npz") ||
           file_has_extension(name, ".pb");
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* In natural order, and without hidden files or those of other kinds. */
static bool list_directory(Reader *r, const char *path, Paths *paths)
{
    DIR *directory = opendir(path);
    if (!directory)
        return error_set(r->error, ERROR_FILE, "cannot open %s: %s", path, strerror(errno));
    Arena *arena = &r->samples->arena;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(directory));) {
        Text text = {0};
        text_format(&text, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entry->d_name);
        const char *member = text_keep(&text, arena);
        bool is_hidden = entry->d_name[0] == '.' || strcmp(entry->d_name, "__MACOSX") == 0;
        ok = member &&
             (is_hidden || !(samples_is_tensor_file(member) || file_is_directory(member)) ||
              ARRAY_PUSH(arena, paths, member));
    }
    closedir(directory);
    if (ok && paths->count)
        qsort(paths->items, (size_t)paths->count, sizeof *paths->items, compare_paths);
    return ok || error_no_memory(r->error);
}

static int find_input(const Reader *r, const char *name)
{
    for (int i = 0; name && i < r->samples->input_count; i++) {
        if (strcmp(r->names[i], name) == 0)
            return i;
    }
    return -1;
}

/* A file that holds one tensor names it, as far as its name goes before the extension. */
static bool add_file(Reader *r, Group *group, const char *path)
{
    Arena *arena = &r->samples->arena;
    if (!tensor_file_read_leniently(path, arena, &group->tensors, r->error))
        return false;
    const char *slash = strrchr(path, '/'), *stem = slash ? slash + 1 : path;
    const char *dot = strrchr(stem, '.');
    stem = arena_substring(arena, stem, dot ? (size_t)(dot - stem) : strlen(stem));
    while (stem && group->files.count < group->tensors.count) {
        NamedTensor *added = &group->tensors.items[group->files.count];
        added->name = added->name || find_input(r, stem) < 0 ? added->name : stem;
        stem = ARRAY_PUSH(arena, &group->files, path) ? stem : NULL;
    }
    return stem || error_no_memory(r->error);
}

static bool refuse(Reader *r, const char *path, int input, const char *format, ...) PRINTF_LIKE(4);
static bool refuse(Reader *r, const char *path, int input, const char *format, ...)
{
    Text text = {0};
    text_quote(&text, r->names[input]);
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    error_set(r->error, ERROR_INPUT, "%s: the sample of input %s", path, text_string(&text));
    text_free(&text);
    return false;
}

static bool has_names(const Reader *r, const Group *group)
{
    bool has = false;
    for (int t = 0; t < group->tensors.count; t++)
        has |= find_input(r, group->tensors.items[t].name) >= 0;
    return has;
}

/* Tensors go to the inputs that they are named after, and others, such as labels, are ignored. If
 * none is named so, they are taken in order from `first`. */
static int tensor_for(Reader *r, const Group *group, int input, int first)
{
    for (int t = 0; t < group->tensors.count; t++) {
        if (find_input(r, group->tensors.items[t].name) == input)
            return t;
    }
    if (!has_names(r, group) && first + input < group->tensors.count)
        return first + input;
    refuse(r, group->path, input, " is missing%s",
           r->samples->input_count > 1 ? "; an .npz file holds an array for each input" : "");
    return -1;
}

/* How many rows a tensor holds, or -1 if it does not end in the shape of one. */
static int64_t count_rows(const Reader *r, const Shape *given, const Shape *input)
{
    int extra = given->rank - (input->rank - r->is_batched);
    int64_t rows = extra < 0 || extra > 1 + r->is_batched ? -1 : 1;
    for (int d = 0; d < given->rank && rows >= 0; d++) {
        if (d < extra)
            rows *= given->dims[d];
        else if (given->dims[d] != input->dims[d - extra + r->is_batched])
            rows = -1;
    }
    return rows;
}

static bool fits(const Reader *r, const Tensor *given, int input)
{
    const Tensor *wanted = &r->samples->batch[input];
    return given->dtype && dtype_is_float(given->dtype) == dtype_is_float(wanted->dtype) &&
           count_rows(r, &given->shape, &wanted->shape) >= 0;
}

static bool refuse_type(Reader *r, const char *path, int input, const Tensor *given)
{
    if (!given->dtype)
        return refuse(r, path, input, " is not an array of real numbers");
    const Tensor *wanted = &r->samples->batch[input];
    Text text = {0};
    shape_print(&text, &given->shape);
    text_format(&text, ", expected %s", dtype_name(wanted->dtype));
    shape_print(&text, &wanted->shape);
    refuse(r, path, input, " is %s%s%s", dtype_name(given->dtype), text_string(&text),
           r->is_batched ? " with any first size" : "");
    text_free(&text);
    return false;
}

/* Floats of any width stand for each other, and so do integers. */
static const char *convert(Reader *r, const char *path, int input, Tensor given)
{
    DType dtype = r->samples->batch[input].dtype;
    int64_t count = shape_elements(&given.shape);
    char *data = dtype == given.dtype
                     ? given.data
                     : arena_alloc(&r->samples->arena, (size_t)count, (size_t)dtype_size(dtype));
    if (!data)
        return error_no_memory(r->error), NULL;
    if (data != given.data)
        scalar_apply(SCALAR_CAST, count, (ScalarRow){data, dtype, 1},
                     &(ScalarRow){given.data, given.dtype, 1});
    for (int64_t i = 0; i < count && dtype_is_float(dtype); i++) {
        double value = scalar_load_double(dtype, data, i);
        if (!isfinite(value))
            return refuse(r, path, input, " is not finite: element %" PRId64 " is %s", i,
                          isnan(value) ? "NaN" : "infinite"),
                   NULL;
    }
    return data;
}

static int64_t row_bytes(const Samples *samples, int input)
{
    return tensor_bytes(&samples->batch[input]) / samples->batch_rows;
}

static bool add_rows(Reader *r, const char *path, const char **data, int64_t count)
{
    Samples *s = r->samples;
    for (int64_t row = 0; row < count; row++) {
        const char **inputs = ARENA_NEW(&s->arena, const char *, s->input_count);
        for (int i = 0; inputs && i < s->input_count; i++)
            inputs[i] = data[i] + row * row_bytes(s, i);
        if (!inputs || !ARRAY_PUSH(&s->arena, &s->rows, (SampleRow){path, inputs}))
            return error_no_memory(r->error);
    }
    return true;
}

static bool add_tensors(Reader *r, const Group *group, int first)
{
    Samples *s = r->samples;
    const char **data = ARENA_NEW(&s->arena, const char *, s->input_count);
    int64_t rows = 1;
    for (int i = 0; data && i < s->input_count; i++) {
        int t = tensor_for(r, group, i, first);
        if (t < 0)
            return false;
        const char *file = group->files.items[t];
        const Tensor *given = &group->tensors.items[t].tensor;
        if (!fits(r, given, i))
            return refuse_type(r, file, i, given);
        int64_t own = count_rows(r, &given->shape, &s->batch[i].shape);
        if (own == 0)
            return refuse(r, file, i, " is empty");
        if (i && own != rows)
            return refuse(r, file, i, " has %" PRId64 " rows, but the first input's has %" PRId64,
                          own, rows);
        rows = row_bytes(s, i) ? own : 1;
        if (!(data[i] = convert(r, file, i, *given)))
            return false;
    }
    return data ? add_rows(r, group->path, data, rows) : error_no_memory(r->error);
}

static bool all_fit(const Reader *r, const Group *group, int first)
{
    int count = r->samples->input_count, i = 0;
    while (i < count && first + i < group->tensors.count &&
           fits(r, &group->tensors.items[first + i].tensor, i))
        i++;
    return i == count;
}

/* Labels differ from samples in their kind of number, or in their rank. */
static bool looks_like(const Tensor *tensor, const Tensor *sample)
{
    return tensor->dtype && dtype_is_float(tensor->dtype) == dtype_is_float(sample->dtype) &&
           tensor->shape.rank == sample->shape.rank;
}

/* Tensors that are taken in order may be several samples, as numpy.savez(f, *samples) writes them,
 * with other arrays anywhere between. */
static bool add_group(Reader *r, const Group *group)
{
    Samples *s = r->samples;
    int first = 0;
    while (first < group->tensors.count && !all_fit(r, group, first))
        first++;
    if (!s->input_count || has_names(r, group) || first == group->tensors.count)
        return add_tensors(r, group, 0);
    const NamedTensor *tensors = group->tensors.items;
    bool ok = true;
    for (int t = 0; t < group->tensors.count && ok; t++) {
        if (all_fit(r, group, t)) {
            ok = add_tensors(r, group, t);
            t += s->input_count - 1;
        } else if (!s->misfit_file && looks_like(&tensors[t].tensor, &tensors[first].tensor)) {
            s->misfit_file = group->files.items[t];
            s->misfit = tensors[t].tensor;
        }
    }
    return ok;
}

/* ONNX's test data has its expected outputs beside the inputs. */
static bool is_output(const Reader *r, const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    return strncmp(name, "output_", strlen("output_")) == 0 && r->samples->input_count;
}

static bool describe_inputs(Reader *r, const IrGraph *graph)
{
    Samples *s = r->samples;
    s->batch = ARENA_NEW(&s->arena, Tensor, graph->nodes.count);
    r->names = ARENA_NEW(&s->arena, const char *, graph->nodes.count);
    bool ok = s->batch && r->names;
    r->is_batched = true;
    for (IrValue v = 0; v < graph->nodes.count && ok; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->op != IR_INPUT)
            continue;
        const Shape *shape = &node->type.shape;
        void *room = arena_alloc(&s->arena, (size_t)ir_type_bytes(&node->type), 1);
        r->names[s->input_count] = node->name;
        s->batch[s->input_count++] = (Tensor){node->type.dtype, *shape, room};
        r->is_batched &= shape->rank && shape->dims[0] && shape->dims[0] == s->batch->shape.dims[0];
        ok = room;
    }
    s->batch_rows = ok && r->is_batched && s->input_count ? s->batch->shape.dims[0] : 1;
    return ok || error_no_memory(r->error);
}

/* As in a directory with input_ids.npy and attention_mask.npy, or input_0.pb and input_1.pb. */
static bool is_one_sample(const Reader *r, const Paths *paths, bool is_nested)
{
    int named = 0, singles = 0, count = r->samples->input_count;
    for (int p = 0; p < paths->count; p++) {
        const char *path = paths->items[p], *name = strrchr(path, '/') + 1,
                   *dot = strrchr(name, '.');
        singles +=
            !file_is_directory(path) && !is_output(r, path) && !file_has_extension(name, ".npz");
        for (int i = 0; dot && i < count; i++)
            named += strlen(r->names[i]) == (size_t)(dot - name) &&
                     strncmp(r->names[i], name, (size_t)(dot - name)) == 0;
    }
    return is_nested ? named || (count > 1 && singles) : named > 1 && named == count;
}

static bool read_path(Reader *r, const char *path, int depth)
{
    Group group = {path};
    Paths paths = {0};
    if (!file_is_directory(path))
        return add_file(r, &group, path) && add_group(r, &group);
    if (depth == SAMPLES_MAX_DEPTH)
        return error_set(r->error, ERROR_INPUT, "%s lies more than %d directories deep", path,
                         SAMPLES_MAX_DEPTH);
    bool ok = list_directory(r, path, &paths), is_one = ok && is_one_sample(r, &paths, depth);
    for (int i = 0; i < paths.count && ok; i++) {
        const char *member = paths.items[i];
        if ((depth || is_one) && is_output(r, member))
            continue;
        ok = is_one ? file_is_directory(member) || add_file(r, &group, member)
                    : read_path(r, member, depth + 1);
    }
    return ok && (!is_one || add_group(r, &group));
}

bool samples_read(Samples *samples, const char *path, const IrGraph *graph, Error *error)
{
    Reader r = {samples, .error = error};
    if (!describe_inputs(&r, graph) || !read_path(&r, path, 0))
        return false;
    return samples->rows.count ||
           error_set(error, ERROR_INPUT, "%s holds no samples, which are .npy, .npz or .pb files",
                     path);
}

int samples_count_rows(const Samples *samples, SampleShare share)
{
    return (int)ceil_div(samples->rows.count - share.first, share.step);
}

int samples_count_batches(const Samples *samples, SampleShare share)
{
    return (int)ceil_div(samples_count_rows(samples, share), samples->batch_rows);
}

static const SampleRow *row_at(const Samples *samples, SampleShare share, int64_t index)
{
    return &samples->rows
                .items[share.first + index % samples_count_rows(samples, share) * share.step];
}

const char *samples_make_batch(Samples *samples, SampleShare share, int index)
{
    int64_t first = index * samples->batch_rows;
    for (int64_t row = 0; row < samples->batch_rows; row++) {
        for (int i = 0; i < samples->input_count; i++)
            memcpy((char *)samples->batch[i].data + row * row_bytes(samples, i),
                   row_at(samples, share, first + row)->inputs[i], (size_t)row_bytes(samples, i));
    }
    return row_at(samples, share, first)->file;
}
