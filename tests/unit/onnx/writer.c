/* The numbers below are those of the fields in ONNX's onnx.proto. */
#include "tests/unit/onnx/writer.h"

#include <ctype.h>
#include <stdlib.h>

static void put_string(Text *out, uint32_t number, const char *string)
{
    wire_put_bytes(out, number, string, strlen(string));
}

/* Frees `message`. */
static void put_message(Text *out, uint32_t number, Text *message)
{
    wire_put_bytes(out, number, message->data, message->length);
    text_free(message);
}

static void put_shape(Text *tensor_type, const char *dims)
{
    Text shape = {0};
    char *words = strdup(dims), *rest = words;
    for (char *word; (word = strtok_r(rest, " ", &rest));) {
        Text dim = {0};
        if (isdigit((unsigned char)*word))
            wire_put_number(&dim, 1, strtoull(word, NULL, 10));
        else if (*word != '?')
            put_string(&dim, 2, word);
        put_message(&shape, 1, &dim);
    }
    put_message(tensor_type, 2, &shape);
    free(words);
}

static void put_port(Text *graph, uint32_t number, const char *name, int type, const char *dims)
{
    Text value = {0}, any_type = {0}, tensor_type = {0};
    wire_put_number(&tensor_type, 1, (uint64_t)type);
    if (dims)
        put_shape(&tensor_type, dims);
    put_message(&any_type, 1, &tensor_type);
    put_string(&value, 1, name);
    put_message(&value, 2, &any_type);
    put_message(graph, number, &value);
}

void write_input(Writer *writer, const char *name, int type, const char *dims)
{
    put_port(&writer->graph, 11, name, type, dims);
}

void write_output(Writer *writer, const char *name, int type)
{
    put_port(&writer->graph, 12, name, type, NULL);
}

static Text start_tensor(const char *name, DType dtype, Shape shape)
{
    Text tensor = {0};
    for (int d = 0; d < shape.rank; d++)
        wire_put_number(&tensor, 1, (uint64_t)shape.dims[d]);
    wire_put_number(&tensor, 2, dtype);
    put_string(&tensor, 8, name);
    return tensor;
}

void write_weight(Writer *writer, const char *name, DType dtype, Shape shape, const void *data)
{
    Text tensor = start_tensor(name, dtype, shape);
    size_t size = (size_t)(shape_elements(&shape) * dtype_size(dtype));
    void *zeros = calloc(size + 1, 1);
    wire_put_bytes(&tensor, 9, data ? data : zeros, size);
    put_message(&writer->graph, 5, &tensor);
    free(zeros);
}

static void put_external_entry(Text *tensor, const char *key, const char *value)
{
    Text entry = {0};
    put_string(&entry, 1, key);
    put_string(&entry, 2, value);
    put_message(tensor, 13, &entry);
}

void write_external(Writer *writer, const char *name, const char *location, const char *offset)
{
    Text tensor = start_tensor(name, DTYPE_F32, SHAPE(4));
    put_external_entry(&tensor, "location", location);
    put_external_entry(&tensor, "offset", offset);
    wire_put_number(&tensor, 14, 1);
    put_message(&writer->graph, 5, &tensor);
}

/* Returns the attribute's type. */
static uint64_t put_attribute_value(Text *attribute, char *value)
{
    if (*value == '[') {
        for (char *item; (item = strtok_r(value, "[,]", &value));)
            wire_put_number(attribute, 8, (uint64_t)strtoll(item, NULL, 10));
        return 7;
    }
    if (!isdigit((unsigned char)*value) && *value != '-') {
        put_string(attribute, 4, value);
        return 3;
    }
    if (strchr(value, '.')) {
        wire_put_tag(attribute, 2, WIRE_FIXED32);
        text_append(attribute, &(float){strtof(value, NULL)}, sizeof(float));
        return 1;
    }
    wire_put_number(attribute, 3, (uint64_t)strtoll(value, NULL, 10));
    return 2;
}

static void put_operand_or_attribute(Text *node, char *word)
{
    char *value = strchr(word, '=');
    if (*word == '@') {
        put_string(node, 3, word + 1);
    } else if (!value) {
        put_string(node, 1, strcmp(word, "_") ? word : "");
    } else {
        Text attribute = {0};
        wire_put_bytes(&attribute, 1, word, (size_t)(value - word));
        wire_put_number(&attribute, 20, put_attribute_value(&attribute, value + 1));
        put_message(node, 5, &attribute);
    }
}

void write_node(Writer *writer, const char *format, ...)
{
    Text line = {0}, node = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&line, format, arguments);
    va_end(arguments);
    char *rest = line.data, *word;
    while (strcmp(word = strtok_r(rest, " ", &rest), "=") != 0)
        put_string(&node, 2, strcmp(word, "_") ? word : "");
    char *op = strtok_r(rest, " ", &rest), *colon = strchr(op, ':');
    put_string(&node, 4, colon ? colon + 1 : op);
    if (colon)
        wire_put_bytes(&node, 7, op, (size_t)(colon - op));
    while ((word = strtok_r(rest, " ", &rest)))
        put_operand_or_attribute(&node, word);
    put_message(&writer->graph, 1, &node);
    text_free(&line);
}

void write_nest(Writer *writer, const char *name)
{
    Text node = {0}, branch = {0};
    put_string(&branch, 1, "then_branch");
    put_message(&branch, 6, &writer->graph);
    put_string(&node, 3, name);
    put_string(&node, 4, "If");
    put_message(&node, 5, &branch);
    put_message(&writer->graph, 1, &node);
}

const char *write_model(Writer *writer)
{
    Text model = {0}, opset = {0};
    wire_put_number(&model, 1, 10);
    put_string(&model, 2, "writer");
    put_string(&model, 3, "1.0");
    put_message(&model, 7, &writer->graph);
    wire_put_number(&opset, 2, (uint64_t)writer->opset);
    put_message(&model, 8, &opset);
    const char *path = write_bytes("model.onnx", model.data, model.length);
    text_free(&model);
    return path;
}

const char *write_bytes(const char *name, const void *bytes, size_t size)
{
    Error error = {0};
    const char *path = test_path(name);
    ASSERT_OK(file_write(path, bytes, size, &error), &error);
    return path;
}
