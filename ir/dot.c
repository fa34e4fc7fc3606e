/* The DOT language. Nodes and clusters are known by numbers, so users' names stand only in labels.
 */
#include "ir/dot.h"

enum { NAME_HEAD = 16, NAME_TAIL = 44, MOST_ORIGINS = 3 };

static void indent(Dot *dot)
{
    text_format(dot->text, "%*s", 2 + 2 * dot->depth, "");
}

/* Graphviz expands escapes such as \N in a label, and entities such as &lt;. */
static void add_literally(Dot *dot, const char *bytes, size_t length)
{
    for (const char *at = bytes; at < bytes + length; at++) {
        text_add(dot->text, *at == '"' || *at == '\\' ? "\\" : "");
        text_append(dot->text, at, 1);
        text_add(dot->text, *at == '&' ? "amp;" : "");
    }
}

static size_t character_start(const char *string, size_t at)
{
    while (((unsigned char)string[at] & 0xC0) == 0x80)
        at--;
    return at;
}

void dot_add_name(Dot *dot, const char *name)
{
    Text plain = {0};
    text_escape(&plain, name);
    const char *string = text_string(&plain);
    size_t tail = 0;
    if (plain.length > NAME_HEAD + NAME_TAIL + strlen("...")) {
        add_literally(dot, string, character_start(string, NAME_HEAD));
        text_add(dot->text, "...");
        tail = character_start(string, plain.length - NAME_TAIL);
    }
    add_literally(dot, string + tail, plain.length - tail);
    dot->text->failed |= plain.failed;
    text_free(&plain);
}

void dot_add_origins(Dot *dot, IrOrigins origins)
{
    int shown = origins.count <= MOST_ORIGINS ? origins.count : MOST_ORIGINS - 1;
    for (int i = 0; i < shown; i++) {
        text_add(dot->text, i ? "," DOT_BREAK : DOT_BREAK "from ");
        dot_add_name(dot, origins.names[i]);
    }
    if (shown < origins.count)
        text_format(dot->text, DOT_BREAK "and %d more nodes", origins.count - shown);
}

Dot dot_start(Text *text, const char *name)
{
    Dot dot = {text};
    text_add(text, "digraph kiln {\n"
                   "  graph [fontname=Helvetica, fontsize=12, labelloc=t, ranksep=0.25, label=\"");
    dot_add_name(&dot, name);
    text_add(text, "\"]\n"
                   "  node [fontname=Helvetica, fontsize=10, shape=box, style=filled, "
                   "color=\"#6b7280\", height=0.3]\n"
                   "  edge [fontname=Helvetica, fontsize=9, color=\"#4b5563\", arrowsize=0.7]\n");
    return dot;
}

bool dot_finish(Dot *dot, Error *error)
{
    text_add(dot->text, "}\n");
    return !dot->text->failed || error_no_memory(error);
}

void dot_open_cluster(Dot *dot, bool is_region, int number, int part)
{
    indent(dot);
    dot->depth++;
    text_format(dot->text, "subgraph cluster_%s_%d_%d {\n", is_region ? "region" : "kernel", number,
                part);
    indent(dot);
    text_format(dot->text,
                "graph [fontname=\"Helvetica-Bold\", fontsize=11, labeljust=l, %s, label=\"",
                is_region ? "style=\"dashed,filled\", color=\"#7e22ce\", fillcolor=\"#fcfaff\""
                          : "style=\"rounded,filled\", color=\"#3b82f6\", fillcolor=\"#eff6ff\"");
}

void dot_close_cluster(Dot *dot)
{
    dot->depth--;
    indent(dot);
    text_add(dot->text, "}\n");
}

void dot_open_node(Dot *dot, char letter, int number, DotStyle style)
{
    static const char *const styles[] = {
        [DOT_PORT] = "style=\"rounded,filled\", fillcolor=\"#bbf7d0\"",
        [DOT_HEAVY] = "fillcolor=\"#fed7aa\"",
        [DOT_LIGHT] = "fillcolor=white",
        [DOT_VIEW] = "style=\"dashed,filled\", fillcolor=\"#f3f4f6\"",
        [DOT_CONTROL] = "fillcolor=\"#e9d5ff\"",
        [DOT_TENSOR] = "style=\"rounded,filled\", fillcolor=\"#f3f4f6\"",
        [DOT_ON_CHIP] = "style=\"rounded,filled\", fillcolor=\"#bfdbfe\""};
    indent(dot);
    text_format(dot->text, "%c%d [%s, label=\"", letter, number, styles[style]);
}

void dot_end_label(Dot *dot)
{
    text_add(dot->text, "\"]\n");
}

void dot_edge(Dot *dot, char from_letter, int from, char to_letter, int to, const char *attributes)
{
    indent(dot);
    text_format(dot->text, *attributes ? "%c%d -> %c%d [%s]\n" : "%c%d -> %c%d%s\n", from_letter,
                from, to_letter, to, attributes);
}
