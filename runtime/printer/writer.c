#include "runtime/printer/writer.h"

#include <string.h>

enum { INDENT = 4 };

void writer_free(Writer *w)
{
    text_free(&w->text);
    arena_free(&w->arena);
    *w = (Writer){0};
}

static const char *keep(Writer *w, Text *text)
{
    const char *kept = text_keep(text, &w->arena);
    w->text.failed |= !kept;
    return kept ? kept : "";
}

const char *writer_say(Writer *w, const char *format, ...)
{
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    return keep(w, &text);
}

/* Every binary operator is printed between spaces. */
const char *writer_group(Writer *w, const char *expression)
{
    int depth = 0;
    for (const char *c = expression; *c; c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        if (!depth && (*c == ' ' || *c == '-'))
            return writer_say(w, "(%s)", expression);
    }
    return expression;
}

/* A question mark could start a trigraph, and a star could end a comment that the text is put in.
 */
const char *writer_quote(Writer *w, const char *string)
{
    Text text = {0};
    text_add(&text, "\"");
    for (const char *c = string; *c; c++) {
        if (*c >= ' ' && *c <= '~' && !strchr("\"\\?*", *c))
            text_append(&text, c, 1);
        else
            text_format(&text, "\\%03o", (unsigned char)*c);
    }
    text_add(&text, "\"");
    return keep(w, &text);
}

static void indent(Writer *w)
{
    text_format(&w->text, "%*s", INDENT * w->depth, "");
}

void writer_line(Writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    indent(w);
    text_format_va(&w->text, format, arguments);
    text_add(&w->text, "\n");
    va_end(arguments);
}

int writer_open(Writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    indent(w);
    text_format_va(&w->text, format, arguments);
    text_add(&w->text, " {\n");
    va_end(arguments);
    return w->depth++;
}

int writer_open_block(Writer *w)
{
    writer_line(w, "{");
    return w->depth++;
}

static bool is_in_name(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* Outside comments. */
static bool mentions(const char *code, const char *name)
{
    size_t length = strlen(name);
    while (*code) {
        const char *start = code;
        while (is_in_name(*code))
            code++;
        if ((size_t)(code - start) == length && memcmp(start, name, length) == 0)
            return true;
        if (code == start)
            code += code[0] == '/' && code[1] == '/' ? strcspn(code, "\n") : 1;
    }
    return false;
}

/* The last goes first, since it may be the only use of an earlier one. */
void writer_drop_unused(Writer *w)
{
    Text *text = &w->text;
    while (w->declarations.count &&
           w->declarations.items[w->declarations.count - 1].depth >= w->depth) {
        Declaration last = w->declarations.items[--w->declarations.count];
        if (text->failed || mentions(text->data + last.end, last.name))
            continue;
        memmove(text->data + last.start, text->data + last.end, text->length - last.end + 1);
        text->length -= last.end - last.start;
    }
}

void writer_else(Writer *w)
{
    writer_drop_unused(w);
    w->depth--;
    writer_open(w, "} else");
}

void writer_close(Writer *w, int depth)
{
    while (w->depth > depth) {
        writer_drop_unused(w);
        w->depth--;
        writer_line(w, "}");
    }
}

void writer_declare(Writer *w, const char *name, const char *line)
{
    size_t start = w->text.length;
    writer_line(w, "%s", line);
    Declaration declaration = {name, w->depth, start, w->text.length};
    w->text.failed |= !ARRAY_PUSH(&w->arena, &w->declarations, declaration);
}

const char *writer_both(Writer *w, const char *first, const char *second)
{
    return first && second ? writer_say(w, "%s && %s", first, second) : first ? first : second;
}

int writer_open_if(Writer *w, const char *condition)
{
    return condition ? writer_open(w, "if (%s)", condition) : w->depth;
}
