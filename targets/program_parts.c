/* The optional parts of a program's file, which serve reports and debugging. */
#include "targets/program_parts.h"

#include <limits.h>

static bool has_useful_shares(const Program *program)
{
    bool has = false;
    for (int i = 0; i < program->kernels.count; i++)
        has |= program->kernels.items[i].useful.whole != 0;
    return has;
}

static void write_useful_shares(Text *out, const Program *program)
{
    for (int i = 0; i < program->kernels.count; i++) {
        Share useful = program->kernels.items[i].useful;
        if (!useful.whole)
            continue;
        record_put_u32(out, (uint32_t)i);
        record_put_u64(out, (uint64_t)useful.part);
        record_put_u64(out, (uint64_t)useful.whole);
    }
}

/* NULL on failure. */
ProgramKernel *part_read_kernel(RecordReader *in, Program *program)
{
    int kernel = record_int(in, INT_MAX, "a kernel's number");
    if (kernel < program->kernels.count)
        return &program->kernels.items[kernel];
    error_set(in->error, ERROR_INPUT, "there is no kernel %d", kernel);
    return NULL;
}

static void read_useful_shares(RecordReader *in, Program *program)
{
    for (ProgramKernel *kernel; record_more(in) && (kernel = part_read_kernel(in, program));) {
        kernel->useful.part = (int64_t)record_u64(in);
        kernel->useful.whole = (int64_t)record_u64(in);
    }
}

static bool has_values(const Program *program)
{
    return program->values.count > 0;
}

static void write_values(Text *out, const Program *program)
{
    record_put_u32(out, (uint32_t)program->values.count);
    for (int i = 0; i < program->values.count; i++) {
        const ProgramValue *value = &program->values.items[i];
        record_put_string(out, value->name);
        record_put_string(out, value->node);
        record_put_string(out, value->why_lost);
    }
}

static ProgramValue read_value(RecordReader *in, Arena *arena)
{
    ProgramValue value = {.name = record_string(in, arena)};
    value.node = record_string(in, arena);
    value.why_lost = record_string(in, arena);
    return value;
}

static void read_values(RecordReader *in, Program *program)
{
    READ_LIST(in, &program->arena, &program->values, read_value);
}

static bool has_watches(const Program *program)
{
    bool has = program->watches.count > 0;
    for (int e = 0; e < program->entries.count; e++) {
        for (int i = 0; i < program->entries.items[e].inputs.count; i++)
            has |= program->entries.items[e].inputs.items[i].allows != 0;
    }
    return has;
}

static void write_watches(Text *out, const Program *program)
{
    record_put_u32(out, (uint32_t)program->watches.count);
    for (int i = 0; i < program->watches.count; i++) {
        const ProgramWatch *item = &program->watches.items[i];
        record_put_u32(out, (uint32_t)item->start);
        record_put_u32(out, (uint32_t)item->end);
        part_put_strings(out, item->watch->nodes, item->watch->node_count);
        record_put_u32(out, item->watch->allows);
    }
    for (int e = 0; e < program->entries.count; e++) {
        for (int i = 0; i < program->entries.items[e].inputs.count; i++)
            record_put_u32(out, program->entries.items[e].inputs.items[i].allows);
    }
}

static unsigned read_allowed(RecordReader *in)
{
    return (unsigned)record_int(in, ALLOWS_BOTH_INFINITIES, "a set of infinities");
}

static ProgramWatch read_watch(RecordReader *in, Arena *arena)
{
    ProgramWatch item = {record_int(in, INT_MAX, "a watch's start")};
    item.end = record_int(in, INT_MAX, "a watch's end");
    ARRAY(const char *) nodes = {0};
    READ_LIST(in, arena, &nodes, record_string);
    TrapWatch watch = {nodes.count, nodes.items, read_allowed(in)};
    if (!(item.watch = arena_copy(arena, &watch, 1, sizeof watch)))
        error_no_memory(in->error);
    return item;
}

static void read_watches(RecordReader *in, Program *program)
{
    READ_LIST(in, &program->arena, &program->watches, read_watch);
    for (int e = 0; e < program->entries.count; e++) {
        for (int i = 0; i < program->entries.items[e].inputs.count; i++)
            program->entries.items[e].inputs.items[i].allows = read_allowed(in);
    }
}

static bool has_model(const Program *program)
{
    return !provenance_is_empty(&program->model);
}

static void write_model(Text *out, const Program *program)
{
    const Provenance *model = &program->model;
    record_put_string(out, model->precision ? model->precision : "");
    record_put_string(out, model->options ? model->options : "");
    record_put_u32(out, (uint32_t)model->dims.count);
    for (int i = 0; i < model->dims.count; i++) {
        record_put_string(out, model->dims.items[i].name);
        record_put_u64(out, (uint64_t)model->dims.items[i].size);
    }
    record_put_u32(out, (uint32_t)model->nodes.count);
    for (int i = 0; i < model->nodes.count; i++) {
        const ModelNode *node = &model->nodes.items[i];
        record_put_string(out, node->name);
        record_put_string(out, node->op);
        record_put_u32(out, node->fate);
        record_put_string(out, node->pass);
    }
}

int64_t part_read_size(RecordReader *in, int64_t most)
{
    uint64_t size = record_u64(in);
    if (size > (uint64_t)most)
        error_set(in->error, ERROR_INPUT, "a size is out of range");
    return (int64_t)size;
}

static BoundDim read_dim(RecordReader *in, Arena *arena)
{
    BoundDim dim = {record_string(in, arena)};
    dim.size = part_read_size(in, MAX_ELEMENTS);
    return dim;
}

static ModelNode read_node(RecordReader *in, Arena *arena)
{
    ModelNode node = {record_string(in, arena)};
    node.op = record_string(in, arena);
    node.fate = (Fate)record_int(in, FATE_COUNT - 1, "a node's fate");
    node.pass = record_string(in, arena);
    return node;
}

static const char *read_unless_empty(RecordReader *in, Arena *arena)
{
    const char *string = record_string(in, arena);
    return *string ? string : NULL;
}

static void read_model(RecordReader *in, Program *program)
{
    program->model.precision = read_unless_empty(in, &program->arena);
    program->model.options = read_unless_empty(in, &program->arena);
    READ_LIST(in, &program->arena, &program->model.dims, read_dim);
    READ_LIST(in, &program->arena, &program->model.nodes, read_node);
}

const Part part_useful_shares = {"USEF", SECTION_OPTIONAL, write_useful_shares, read_useful_shares,
                                 has_useful_shares};
const Part part_values = {"VALS", SECTION_OPTIONAL, write_values, read_values, has_values};
const Part part_watches = {"WTCH", SECTION_OPTIONAL, write_watches, read_watches, has_watches};
const Part part_model = {"MODL", SECTION_OPTIONAL, write_model, read_model, has_model};
