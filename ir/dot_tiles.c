/* Draws tile IR: its kernels, and the tensors between them. Constants are only added up. */
#include <inttypes.h>
#include <stdlib.h>

#include "ir/dot.h"

enum { MOST_LOOPS = 6 };

typedef struct {
    Dot dot;
    const TileProgram *program;
    struct Seen {
        int by[2]; /* 1 + the last kernel to read it, and to write it */
        bool is_drawn;
    } * tensors;
    Dot edges; /* come last, since an edge would pull its ends into the cluster that it stands in */
} Drawing;

static void draw_tensor(Drawing *d, int index)
{
    const TileTensor *tensor = &d->program->tensors.items[index];
    if (d->tensors[index].is_drawn)
        return;
    d->tensors[index].is_drawn = true;
    bool is_port = tensor->kind == TILE_INPUT || tensor->kind == TILE_OUTPUT;
    dot_open_node(&d->dot, 't', index,
                  is_port                          ? DOT_PORT
                  : tensor->kind == TILE_TEMPORARY ? DOT_TENSOR
                                                   : DOT_ON_CHIP);
    text_format(d->dot.text, "@%d %s ", index, tile_tensor_kind_names[tensor->kind]);
    if (is_port) {
        dot_add_name(&d->dot, tensor->name);
        text_add(d->dot.text, DOT_BREAK);
    }
    text_add(d->dot.text, dtype_name(tensor->dtype));
    shape_print(d->dot.text, &tensor->shape);
    dot_end_label(&d->dot);
}

/* Returns the bytes of a constant that the kernel has not read before. */
static int64_t join(Drawing *d, int kernel, int index, bool is_written)
{
    const TileTensor *tensor = &d->program->tensors.items[index];
    if (d->tensors[index].by[is_written] == kernel + 1)
        return 0;
    d->tensors[index].by[is_written] = kernel + 1;
    if (tensor->kind == TILE_CONSTANT)
        return tile_tensor_bytes(tensor);
    draw_tensor(d, index);
    if (is_written)
        dot_edge(&d->edges, 'k', kernel, 't', index, "");
    else
        dot_edge(&d->edges, 't', index, 'k', kernel, "");
    return 0;
}

static void add_loops(Text *text, const TileKernel *kernel)
{
    int count = 0;
    for (int i = 0; i < kernel->statements.count && count < MOST_LOOPS; i++) {
        const TileStatement *s = &kernel->statements.items[i];
        if (s->op == TILE_FOR && tile_is_number(s->lists[0].items))
            text_format(text, "%s%" PRId64 " %s",
                        count++ ? ", " : DOT_BREAK "turns: ", tile_loop_turns(s),
                        tile_loop_kind_names[s->loop_kind]);
    }
}

static void draw_kernel(Drawing *d, int index)
{
    const TileKernel *kernel = &d->program->kernels.items[index];
    int64_t constant_bytes = 0;
    bool multiplies = false;
    for (int i = 0; i < kernel->statements.count; i++) {
        const TileStatement *s = &kernel->statements.items[i];
        multiplies |= tile_is_product(s->op);
        for (int r = 0; r < tile_ref_count(s); r++)
            constant_bytes +=
                s->refs[r].kind == REF_TENSOR ? join(d, index, s->refs[r].index, r == 0) : 0;
    }
    dot_open_node(&d->dot, 'k', index, multiplies ? DOT_HEAVY : DOT_LIGHT);
    text_add(d->dot.text, "kernel ");
    dot_add_name(&d->dot, kernel->name);
    if (kernel->origins.count > 1 || !ir_has_origin(kernel->origins, kernel->name))
        dot_add_origins(&d->dot, kernel->origins);
    add_loops(d->dot.text, kernel);
    if (constant_bytes) {
        text_add(d->dot.text, DOT_BREAK "constants: ");
        text_bytes(d->dot.text, constant_bytes);
    }
    dot_end_label(&d->dot);
}

static void draw_link(Drawing *d, int index)
{
    const TileKernel *kernel = &d->program->kernels.items[index];
    if (kernel->mark.kind == MARK_AWAIT)
        return;
    dot_open_node(&d->dot, 'k', index, DOT_CONTROL);
    dot_add_name(&d->dot, kernel->name);
    dot_end_label(&d->dot);
    join(d, index, kernel->mark.source, false);
    join(d, index, kernel->mark.result, true);
}

static void draw_mark(Drawing *d, int index)
{
    const TileKernel *kernel = &d->program->kernels.items[index];
    TileMark mark = kernel->mark;
    if (tile_mark_is_link(mark)) {
        draw_link(d, index);
        return;
    }
    if (!tile_mark_opens(mark))
        dot_close_cluster(&d->dot);
    if (mark.kind == MARK_END)
        return;
    dot_open_cluster(&d->dot, true, index, 0);
    text_format(d->dot.text, "%s ", tile_mark_names[mark.kind]);
    dot_add_name(&d->dot, kernel->name);
    if (mark.kind == MARK_REPEAT && mark.limit != IR_NO_LIMIT)
        text_format(d->dot.text, ", at most %" PRId64, mark.limit);
    dot_end_label(&d->dot);
    if (!tile_mark_has_flag(mark))
        return;
    dot_open_node(&d->dot, 'k', index, DOT_CONTROL);
    text_format(d->dot.text, "%s @%d", mark.kind == MARK_IF ? "if" : "while", mark.flag);
    dot_end_label(&d->dot);
    join(d, index, mark.flag, false);
}

bool dot_print_tiles(Text *text, const IrModule *module, Error *error)
{
    const TileProgram *program = module->tiles;
    Text edges = {0};
    Drawing d = {dot_start(text, module->graph->name),
                 program,
                 calloc((size_t)program->tensors.count + 1, sizeof *d.tensors),
                 {&edges}};
    if (!d.tensors)
        return error_no_memory(error);
    for (int i = 0; i < program->tensors.count; i++) {
        TileTensorKind kind = program->tensors.items[i].kind;
        if (kind == TILE_INPUT || kind == TILE_OUTPUT)
            draw_tensor(&d, i);
    }
    for (int k = 0; k < program->kernels.count; k++)
        (program->kernels.items[k].mark.kind ? draw_mark : draw_kernel)(&d, k);
    text_add(text, text_string(&edges));
    text->failed |= edges.failed;
    text_free(&edges);
    free(d.tensors);
    return dot_finish(&d.dot, error);
}
