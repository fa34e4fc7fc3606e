/* The text of vectors, and the limit on its size. */
#include "cli/vectors.h"

const char *const vectors_writes_names[WRITES_COUNT] = {"all", "memory", "none"};

bool vectors_check_room(const Vectors *vectors, int64_t size_bytes, Error *error)
{
    if (size_bytes <= vectors->max_bytes - vectors->size_bytes)
        return true;
    Text limit = {0};
    text_bytes(&limit, vectors->max_bytes);
    error_set(error, ERROR_INPUT,
              "the vectors would take more than %s, so nothing was written; %s --max-size",
              text_string(&limit),
              vectors->write_count || vectors->step_count
                  ? "record less with --kernel NAME, --writes memory or --writes none, or raise"
                  : "the images alone need a greater");
    text_free(&limit);
    return false;
}

bool vectors_put(Vectors *vectors, VectorsFile file, const char *bytes, size_t size, Error *error)
{
    if (!vectors_check_room(vectors, (int64_t)size, error))
        return false;
    vectors->size_bytes += (int64_t)size;
    return sink_write(vectors->files[file], bytes, size, error);
}

bool vectors_put_text(Vectors *vectors, VectorsFile file, Text *text, Error *error)
{
    bool ok = (!text->failed || error_no_memory(error)) &&
              vectors_put(vectors, file, text_string(text), text->length, error);
    text_free(text);
    return ok;
}

char *vectors_put_hex(char *at, uint64_t value, int digits, char after)
{
    for (int i = digits - 1; i >= 0; i--, value >>= 4)
        at[i] = "0123456789abcdef"[value & 15];
    at[digits] = after;
    return at + digits + 1;
}

/* Verilog's strings have octal escapes, but in older versions no hexadecimal ones. */
void vectors_quote(Text *text, const char *name)
{
    text_add(text, "\"");
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (*c < ' ' || *c > '~' || strchr("\"\\`*@", *c))
            text_format(text, "\\%03o", *c);
        else
            text_append(text, c, 1);
    }
    text_add(text, "\"");
}
