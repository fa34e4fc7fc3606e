/* A block's causes are earlier blocks, so one sweep backwards finds all that the outputs depend on,
 * and one forwards all that depend on those. */
#include "compiler/onnx/obstacles.h"

#include <stdlib.h>

static void mark_block(IrValue x, bool *marks)
{
    if (onnx_kind(x) == ONNX_BLOCKED)
        marks[onnx_index_of(x)] = true;
}

static bool is_marked(IrValue x, const bool *marks)
{
    return onnx_kind(x) == ONNX_BLOCKED && marks[onnx_index_of(x)];
}

static void mark_reached(OnnxMainGraph *top, bool *marks)
{
    const OnnxImporter *importer = &top->importer;
    for (int i = 0; i < top->outputs.count; i++)
        mark_block(onnx_use_value(&top->scope, top->outputs.items[i]), marks);
    for (int i = 0; i < top->signature.count; i++)
        mark_block(top->scope.values[top->signature.items[i]->value], marks);
    for (int i = 0; i < importer->left_out.count; i++)
        mark_block(importer->left_out.items[i].block, marks);
    for (int i = importer->blocks.count - 1; i >= 0; i--) {
        OnnxList causes = importer->blocks.items[i].causes;
        for (int c = 0; c < causes.count && marks[i]; c++)
            mark_block(causes.items[c], marks);
    }
}

/* Where sizes were guessed, a node may be invalid only for those. */
static bool counts(const OnnxMainGraph *top, const OnnxObstacle *obstacle)
{
    return obstacle && !(top->is_guess && obstacle->code == ERROR_INPUT && obstacle->refusal.node);
}

/* For a block without an obstacle that counts. NULL if it only follows from others. */
static const char *open_place(const OnnxBlock *block)
{
    if (block->obstacle)
        return block->obstacle->place;
    return block->causes.count ? NULL : "an input of unknown shape";
}

static bool add_obstacle(OnnxModel *model, OnnxObstacles *found, Table *seen,
                         const OnnxObstacle *obstacle)
{
    if (obstacle->code != ERROR_UNSUPPORTED) {
        found->invalid = found->invalid ? found->invalid : obstacle;
        return true;
    }
    return table_get_name(seen, obstacle->place) != TABLE_MISSING ||
           (table_put_name(seen, &model->arena, obstacle->place, 0) &&
            ARRAY_PUSH(&model->arena, &found->unsupported, obstacle));
}

static bool add_to_cut(OnnxMainGraph *top, OnnxObstacles *found, const char *name,
                       const bool *is_obstructed, bool *is_listed)
{
    int index = onnx_find_value(top->scope.body, name);
    if (index == TABLE_MISSING || is_listed[index])
        return true;
    IrValue x = top->scope.values[index];
    is_listed[index] = true;
    if (x == IR_NONE || x == ONNX_NOTHING || is_marked(x, is_obstructed) ||
        ir_is_constant(&top->importer.builder, x) ||
        ir_match(&top->importer.builder, x, IR_INPUT) ||
        top->scope.body->values.items[index].producer == ONNX_NO_PRODUCER)
        return true;
    return ARRAY_PUSH(&top->importer.model.arena, &found->cut, name);
}

static bool find_cut(OnnxMainGraph *top, OnnxObstacles *found, const bool *is_obstructed)
{
    const OnnxBody *body = top->scope.body;
    Arena *arena = &top->importer.model.arena;
    bool *is_listed = ARENA_NEW(arena, bool, body->values.count);
    bool *is_beyond = ARENA_NEW(arena, bool, body->values.count);
    bool ok = is_listed && is_beyond;
    for (int i = 0; i < body->values.count && ok; i++)
        is_beyond[i] = top->scope.is_needed[i] && is_marked(top->scope.values[i], is_obstructed);
    for (int i = 0; i < top->outputs.count && ok; i++)
        ok = add_to_cut(top, found, top->outputs.items[i], is_obstructed, is_listed);
    for (int at = 0; at < body->order.count && ok; at++) {
        const OnnxStep *step = &body->steps[body->order.items[at]];
        int count = onnx_makes_any(body, step, is_beyond) ? onnx_read_count(step) : 0;
        for (int i = 0; i < count && ok; i++)
            ok = add_to_cut(top, found, onnx_read_name(step, i), is_obstructed, is_listed);
    }
    return ok;
}

bool onnx_find_obstacles(OnnxMainGraph *top, OnnxObstacles *found)
{
    OnnxImporter *importer = &top->importer;
    bool *is_reached = ARENA_NEW(&importer->model.arena, bool, importer->blocks.count);
    bool *is_obstructed = ARENA_NEW(&importer->model.arena, bool, importer->blocks.count);
    bool ok = is_reached && is_obstructed;
    Table seen = {0};
    if (ok)
        mark_reached(top, is_reached);
    for (int i = 0; i < importer->blocks.count && ok; i++) {
        const OnnxBlock *block = &importer->blocks.items[i];
        is_obstructed[i] = counts(top, block->obstacle);
        if (is_obstructed[i] && is_reached[i])
            ok = add_obstacle(&importer->model, found, &seen, block->obstacle);
        if (is_reached[i] && !is_obstructed[i] && !found->unchecked_after)
            found->unchecked_after = open_place(block);
        for (int c = 0; c < block->causes.count; c++)
            is_obstructed[i] |= is_marked(block->causes.items[c], is_obstructed);
    }
    ok = ok && (!found->unsupported.count || find_cut(top, found, is_obstructed));
    return ok || error_no_memory(importer->builder.error);
}

/* The message. */

void onnx_print_cut(Text *text, const OnnxNameList *names)
{
    Text word = {0};
    for (int i = 0; i < names->count; i++) {
        text_add(&word, i ? "," : "");
        for (const char *at = names->items[i]; *at; at++) {
            text_add(&word, *at == ',' || *at == '\\' ? "\\" : "");
            text_append(&word, at, 1);
        }
    }
    text_add(text, "--outputs ");
    text_shell_word(text, text_string(&word));
    text_free(&word);
}

typedef struct {
    const OnnxRefusal *refusal;
    int position;
} Use;

static int compare_uses(const void *a, const void *b)
{
    const Use *first = a, *second = b;
    int order = strcmp(first->refusal->op, second->refusal->op);
    return order ? order : first->position - second->position;
}

/* Prints the uses of the first one's operator, and returns how many those are. */
static int print_operator(Text *text, const Use *uses, int most)
{
    int count = 1;
    while (count < most && strcmp(uses[count].refusal->op, uses->refusal->op) == 0)
        count++;
    text_add(text, "\n  ");
    text_escape(text, uses->refusal->op);
    text_format(text, " (%d node%s): ", count, count == 1 ? "" : "s");
    for (int i = 0; i < count; i++) {
        text_add(text, i ? ", " : "");
        text_quote(text, uses[i].refusal->node);
    }
    text_format(text, "\n    %s", uses->refusal->reason);
    return count;
}

static void print_operators(Text *text, OnnxModel *model, const OnnxObstacles *found)
{
    Use *uses = ARENA_NEW(&model->arena, Use, found->unsupported.count);
    int count = 0, operators = 0;
    text->failed |= !uses;
    for (int i = 0; uses && i < found->unsupported.count; i++) {
        if (found->unsupported.items[i]->is_operator)
            uses[count++] = (Use){&found->unsupported.items[i]->refusal, i};
    }
    if (!count)
        return;
    qsort(uses, (size_t)count, sizeof *uses, compare_uses);
    Text list = {0};
    for (int at = 0; at < count; operators++)
        at += print_operator(&list, uses + at, count - at);
    text_format(text, "\n%d unsupported operator%s:%s", operators, operators == 1 ? "" : "s",
                text_string(&list));
    text_free(&list);
}

static void print_open_sizes(Text *text, OnnxMainGraph *top)
{
    Table reported = {0};
    text_add(text, "\nevery size must be known, but these are unbound:");
    for (int i = 0; i < top->signature.count; i++) {
        const OnnxPort *port = &top->signature.items[i]->port;
        if (onnx_port_is_open(port))
            onnx_print_open_sizes(&top->importer.model, port, &reported, text);
    }
}

bool onnx_check_obstacles(OnnxMainGraph *top, const OnnxObstacles *found)
{
    Text lines = {0};
    if (found->invalid)
        text_format(&lines, "\n%s: %s", found->invalid->place, found->invalid->refusal.reason);
    print_operators(&lines, &top->importer.model, found);
    for (int i = 0; i < found->unsupported.count; i++) {
        const OnnxObstacle *obstacle = found->unsupported.items[i];
        if (!obstacle->is_operator)
            text_format(&lines, "\n%s: %s", obstacle->place, obstacle->refusal.reason);
    }
    if (found->cut.count) {
        text_add(&lines, "\nto compile only what comes before, add ");
        onnx_print_cut(&lines, &found->cut);
    }
    if (top->is_guess)
        print_open_sizes(&lines, top);
    ErrorCode code = found->invalid             ? found->invalid->code
                     : found->unsupported.count ? ERROR_UNSUPPORTED
                                                : ERROR_INPUT;
    Error *error = top->importer.builder.error;
    if (lines.failed)
        error_no_memory(error);
    else if (lines.length)
        error_set(error, code, "%s", lines.data + 1);
    text_free(&lines);
    return !error_failed(error);
}
