/* vectors.vh, which tells a testbench the same as the manifest. No identifier is made of a user's
 * name: ports go by their numbers. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/vectors.h"

/* `name` is one of Kiln's own, such as matrix.rows. */
static void start_parameter(Text *text, const char *prefix, const char *name)
{
    text_format(text, "localparam KILN_%s", prefix);
    for (; *name; name++)
        text_format(text, "%c", isalnum((unsigned char)*name) ? toupper(*name) : '_');
    text_add(text, " = ");
}

/* A number without a size need not have more than 32 bits. */
static void print_number(Text *text, const char *prefix, const char *name, int64_t value)
{
    start_parameter(text, prefix, name);
    text_format(text, "%s%" PRId64 ";\n", value > INT32_MAX ? "64'sd" : "", value);
}

static void print_word(Text *text, const char *prefix, const char *name, const char *word)
{
    start_parameter(text, prefix, name);
    vectors_quote(text, word);
    text_add(text, ";\n");
}

static void print_ports(Text *text, const char *role, const ProgramTensor *ports, int count)
{
    text_add(text, "\n");
    print_number(text, role, "_count", count);
    for (int i = 0; i < count; i++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "%s_%d_", role, i);
        print_word(text, prefix, "name", ports[i].name);
        print_number(text, prefix, "address", ports[i].address);
        print_number(text, prefix, "bytes", program_tensor_bytes(&ports[i]));
    }
}

/* Whole numbers and choices are what shapes a design. */
static void print_target(Text *text, const Target *target)
{
    text_add(text, "\n");
    TargetAttribute attribute;
    for (int i = 0; target_attribute(target, i, &attribute); i++) {
        const char *prefix = strcmp(attribute.element, "target") == 0 ? "" : "TARGET_";
        if (!attribute.key && attribute.word)
            print_word(text, prefix, attribute.path, attribute.word);
        else if (!attribute.key && attribute.is_integer)
            print_number(text, prefix, attribute.path, (int64_t)attribute.number);
    }
}

bool vectors_write_header(Vectors *vectors)
{
    const ProgramEntry *entry = vectors->entry;
    Text text = {0};
    text_add(&text, "// Written by kiln export --vectors. Include it within a module.\n");
    print_number(&text, "", "version", VECTORS_VERSION);
    print_word(&text, "", "writes", vectors_writes_names[vectors->which]);
    print_number(&text, "", "all_kernels", !call_option(vectors->call, OPTION_KERNEL));
    VectorsFigure figures[VECTORS_FIGURE_COUNT];
    vectors_list_figures(vectors, figures);
    for (int i = 0; i < VECTORS_FIGURE_COUNT; i++)
        print_number(&text, "", figures[i].name, figures[i].value);
    print_ports(&text, "INPUT", entry->inputs.items, entry->inputs.count);
    print_ports(&text, "OUTPUT", entry->outputs.items, entry->outputs.count);
    print_target(&text, &vectors->program->target);
    return vectors_put_text(vectors, VECTORS_HEADER, &text, &vectors->call->error);
}
