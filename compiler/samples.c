#include "compiler/samples.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "compiler/sample_lengths.h"
#include "ir/ports.h"
#include "support/tensor_file.h"

typedef struct {
    Samples *samples;
    const Lengths *lengths;
    const char **names; /* of the inputs */
    const IrPort **ports;
    ARRAY(int) required; /* the inputs but for any state that grows, which may start empty */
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
 * none is named so, the required inputs take them in order from `first`. -1 if there is none. */
static int tensor_for(Reader *r, const Group *group, int input, int first)
{
    for (int t = 0; t < group->tensors.count; t++) {
        if (find_input(r, group->tensors.items[t].name) == input)
            return t;
    }
    int place = 0;
    while (place < r->required.count && r->required.items[place] != input)
        place++;
    if (place == r->required.count)
        return -1;
    if (!has_names(r, group) && first + place < group->tensors.count)
        return first + place;
    refuse(r, group->path, input, " is missing%s",
           r->required.count > 1 ? "; an .npz file holds an array for each input" : "");
    return -1;
}

/* How many rows a tensor holds, or -1 if it does not end in the shape of one. */
static int64_t count_rows(const Reader *r, const Shape *given, int input)
{
    const Shape *room = &r->samples->batch[input].shape;
    int extra = given->rank - (room->rank - r->is_batched);
    int64_t rows = extra < 0 || extra > 1 + r->is_batched ? -1 : 1;
    for (int d = 0; d < given->rank && rows >= 0; d++) {
        int own = d - extra + r->is_batched;
        if (d < extra)
            rows *= given->dims[d];
        else if (given->dims[d] != room->dims[own] && !r->ports[input]->lengths[own])
            rows = -1;
    }
    return rows;
}

static bool fits(const Reader *r, const Tensor *given, int input)
{
    const Tensor *wanted = &r->samples->batch[input];
    return given->dtype && dtype_is_float(given->dtype) == dtype_is_float(wanted->dtype) &&
           count_rows(r, &given->shape, input) >= 0;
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
           r->samples->has_lengths ? " or less along a run-time length"
           : r->is_batched         ? " with any first size"
                                   : "");
    text_free(&text);
    return false;
}

/* Floats of any width stand for each other, and so do integers. */
static char *convert(Reader *r, const char *path, int input, Tensor given)
{
    DType dtype = r->samples->batch[input].dtype;
    int64_t count = shape_elements(&given.shape);
    char *data = dtype == given.dtype && given.data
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

/* The shape of one row of a tensor that fits. */
static Shape row_shape(const Reader *r, const Shape *given, int input)
{
    Shape shape = r->samples->batch[input].shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d < r->is_batched ? 1 : given->dims[given->rank - shape.rank + d];
    return shape;
}

/* Takes `count` rows from `first` on. A batch that has a length is filled up by repeating them. */
static bool add_row(Reader *r, const char *path, const Tensor *firsts, int64_t first, int64_t count)
{
    Samples *s = r->samples;
    Tensor *inputs = arena_copy(&s->arena, firsts, (size_t)s->input_count, sizeof *inputs);
    Tensor *whole = arena_copy(&s->arena, firsts, (size_t)s->input_count, sizeof *inputs);
    int64_t *lengths = s->has_lengths ? ARENA_NEW(&s->arena, int64_t, LENGTHS_MAX) : NULL;
    if (!inputs || !whole || (s->has_lengths && !lengths) ||
        !ARRAY_PUSH(&s->arena, &s->rows, (SampleRow){path, inputs, lengths}))
        return error_no_memory(r->error);
    for (int i = 0; i < s->input_count; i++) {
        if (!inputs[i].data)
            continue;
        inputs[i].data = (char *)inputs[i].data + first * tensor_bytes(&inputs[i]);
        LengthId batch = r->ports[i]->lengths[0];
        if (r->is_batched)
            inputs[i].shape.dims[0] = count;
        if (r->is_batched && batch)
            whole[i].shape.dims[0] = max_i64(count, r->lengths->items[batch - 1].least);
    }
    return !lengths ||
           sample_lengths_find(r->lengths, r->ports, whole, s->input_count, lengths, r->error) ||
           error_prefix(r->error, "%s", path);
}

static bool add_tensors(Reader *r, const Group *group, int first)
{
    Samples *s = r->samples;
    Tensor *firsts = arena_copy(&s->arena, s->batch, (size_t)s->input_count, sizeof *firsts);
    int64_t rows = 0;
    for (int i = 0; firsts && i < s->input_count; i++) {
        int t = tensor_for(r, group, i, first);
        firsts[i].data = NULL;
        if (error_failed(r->error))
            return false;
        if (t < 0)
            continue;
        const char *file = group->files.items[t];
        const Tensor *given = &group->tensors.items[t].tensor;
        if (!fits(r, given, i))
            return refuse_type(r, file, i, given);
        int64_t own = count_rows(r, &given->shape, i);
        if (own == 0)
            return refuse(r, file, i, " is empty");
        if (rows && own != rows)
            return refuse(r, file, i, " has %" PRId64 " rows, but the first input's has %" PRId64,
                          own, rows);
        rows = tensor_bytes(&s->batch[i]) ? own : 1;
        firsts[i].shape = row_shape(r, &given->shape, i);
        if (!(firsts[i].data = convert(r, file, i, *given)))
            return false;
    }
    int64_t step = s->has_lengths && r->is_batched ? s->batch->shape.dims[0] : 1;
    bool ok = firsts || error_no_memory(r->error);
    for (int64_t row = 0; row < max_i64(rows, 1) && ok; row += step)
        ok = add_row(r, group->path, firsts, row, min_i64(step, max_i64(rows, 1) - row));
    return ok;
}

static bool all_fit(const Reader *r, const Group *group, int first)
{
    int count = r->required.count, i = 0;
    while (i < count && first + i < group->tensors.count &&
           fits(r, &group->tensors.items[first + i].tensor, r->required.items[i]))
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
    if (!r->required.count || has_names(r, group) || first == group->tensors.count)
        return add_tensors(r, group, 0);
    const NamedTensor *tensors = group->tensors.items;
    bool ok = true;
    for (int t = 0; t < group->tensors.count && ok; t++) {
        if (all_fit(r, group, t)) {
            ok = add_tensors(r, group, t);
            t += r->required.count - 1;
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

static bool has_length_from(const IrPort *port, int axis)
{
    while (axis < MAX_RANK && !port->lengths[axis])
        axis++;
    return axis < MAX_RANK;
}

static bool describe_inputs(Reader *r, const IrGraph *graph)
{
    Samples *s = r->samples;
    s->batch = ARENA_NEW(&s->arena, Tensor, graph->nodes.count);
    r->names = ARENA_NEW(&s->arena, const char *, graph->nodes.count);
    r->ports = ARENA_NEW(&s->arena, const IrPort *, graph->nodes.count);
    bool ok = s->batch && r->names && r->ports;
    r->is_batched = true;
    for (IrValue v = 0; v < graph->nodes.count && ok; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->op != IR_INPUT)
            continue;
        const Shape *shape = &node->type.shape;
        void *room = arena_alloc(&s->arena, (size_t)ir_type_bytes(&node->type), 1);
        const IrPort *port = r->ports[s->input_count] = ir_port(graph, node->name, false);
        r->names[s->input_count] = node->name;
        ok = room && ((port->state && has_length_from(port, 0)) ||
                      ARRAY_PUSH(&s->arena, &r->required, s->input_count));
        s->batch[s->input_count++] = (Tensor){node->type.dtype, *shape, room};
        r->is_batched &= shape->rank && shape->dims[0] &&
                         shape->dims[0] == s->batch->shape.dims[0] &&
                         port->lengths[0] == r->ports[0]->lengths[0];
    }
    for (int i = 0; i < s->input_count; i++)
        s->has_lengths |= has_length_from(r->ports[i], r->is_batched);
    s->has_lengths |= r->required.count < s->input_count;
    s->batch_rows =
        ok && r->is_batched && s->input_count && !s->has_lengths ? s->batch->shape.dims[0] : 1;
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
    return is_nested ? named || (r->required.count > 1 && singles)
                     : named > 1 && named >= r->required.count;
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
    Reader r = {samples, &graph->lengths, .error = error};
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
        const SampleRow *given = row_at(samples, share, first + row);
        for (int i = 0; i < samples->input_count; i++) {
            const Tensor *input = &given->inputs[i];
            if (samples->has_lengths)
                sample_lengths_fill(&samples->batch[i], input);
            else
                memcpy((char *)samples->batch[i].data + row * tensor_bytes(input), input->data,
                       (size_t)tensor_bytes(input));
        }
        if (samples->has_lengths)
            memcpy(samples->lengths, given->lengths, sizeof samples->lengths);
    }
    return row_at(samples, share, first)->file;
}
