/* A table of signatures, of which the first that matches counts. */
#include "support/lookalike.h"

#include <string.h>
#include <strings.h>

/* Text may start with a byte order mark and blanks, and be in either case. */
enum { TEXT = -1 };

typedef struct {
    int offset;
    const char *magic;
    Lookalike lookalike;
} Signature;

#define RAW_FILE "download the raw file instead"
#define PICKLE "a Python pickle, such as an old PyTorch checkpoint"

static const Signature signatures[] = {
    {TEXT, "version https://git-lfs", {"a Git LFS pointer", "fetch it with `git lfs pull`", true}},
    {TEXT, "<!doctype", {"an HTML page", RAW_FILE, true}},
    {TEXT, "<html", {"an HTML page", RAW_FILE, true}},
    {TEXT, "<?xml", {"XML text", RAW_FILE}},
    {TEXT, "<target", {"a chip's description", "give it to -t, or to `kiln targets`"}},
    {8, "{\"", {"a safetensors file"}},
    {TEXT, "{\"", {"JSON text", RAW_FILE}},
    {0, "PK\3\4", {"a zip archive, such as a PyTorch checkpoint"}},
    {0, "\x80\x02", {PICKLE}},
    {0, "\x80\x03", {PICKLE}},
    {0, "\x80\x04", {PICKLE}},
    {0, "\x80\x05", {PICKLE}},
    {0, "\x89HDF", {"an HDF5 file, such as a Keras model"}},
    {0, "GGUF", {"a GGUF file"}},
    {4, "TFL3", {"a TensorFlow Lite (TFLite) model"}},
    {4, "ORTM", {"in ONNX Runtime's own format", "use the .onnx file that it was made from"}},
    {0, "\x1f\x8b", {"compressed with gzip", "unpack it first"}},
    {0, "\x93NUMPY", {"a NumPy array", "it can be an input, with -i"}},
};

static size_t start_of_text(const MappedFile *file)
{
    size_t at = file->size >= 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < file->size && file->data[at] && strchr(" \t\r\n", file->data[at]))
        at++;
    return at;
}

const Lookalike *lookalike_of(const MappedFile *file)
{
    size_t text = start_of_text(file);
    for (int i = 0; i < COUNT_OF(signatures); i++) {
        const Signature *signature = &signatures[i];
        bool is_text = signature->offset == TEXT;
        size_t offset = is_text ? text : (size_t)signature->offset;
        size_t length = strlen(signature->magic);
        if (offset + length > file->size)
            continue;
        const char *found = (const char *)file->data + offset;
        if ((is_text ? strncasecmp : strncmp)(found, signature->magic, length) == 0)
            return &signature->lookalike;
    }
    return NULL;
}
