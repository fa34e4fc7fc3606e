/* Pieces of the commands' reports, as text for people and as JSON. */
#ifndef KILN_CLI_REPORT_H
#define KILN_CLI_REPORT_H

#include <jansson.h>

#include "compiler/onnx/import.h"
#include "ir/compare.h"
#include "targets/program.h"

/* Both take over `value`. */
void report_set(json_t *object, const char *key, json_t *value);
void report_append(json_t *array, json_t *value);
/* Adds an empty array under `key`, and returns it. */
json_t *report_array(json_t *object, const char *key);

/* The member at a path of keys such as "a.b", or NULL. The others give 0 or "" for that. */
const json_t *report_get(const json_t *object, const char *path);
int64_t report_count_of(const json_t *object, const char *path);
double report_real_of(const json_t *object, const char *path);
const char *report_text_of(const json_t *object, const char *path);

/* A name that is not UTF-8 comes out escaped, and a number that is not finite as null. */
json_t *report_string(const char *string);
json_t *report_real(double number);

json_t *report_strings(const char *const *strings, int count);
json_t *report_integers(const int64_t *integers, int count);
/* Appends JSON in ASCII. `flags` are Jansson's. */
void report_dump(Text *text, const json_t *value, size_t flags);

/* Every value of a description, keyed as --set names it. */
json_t *report_attributes(const Target *target);
json_t *report_tensor_object(const char *name, DType dtype, const Shape *shape);
/* Starts a row with a name and a type in columns, and returns the same as an object. */
json_t *report_tensor(Text *text, const char *label, const char *name, DType dtype,
                      const Shape *shape);

/* Adds a row with a node and why it cannot be compiled, and returns the same as an object. */
json_t *report_refusal(Text *text, const char *label, const OnnxRefusal *refusal);

/* A value that a program does not keep, and why. */
json_t *report_lost_value(const ProgramValue *value);

/* In dB, or `exact`, at the right of a column. */
void report_sqnr(Text *text, double noise, int width);
void report_likeness(json_t *object, Likeness likeness);

/* Appends an error's message, with any control characters made harmless. */
void report_message(Text *text, const char *message);

/* As f32[batch,3]. */
void report_port_type(Text *text, const OnnxPort *port);
/* As 1,234,567. */
void report_count(Text *text, int64_t count);
/* The same, at the right of a column. */
void report_count_in(Text *text, int64_t count, int width);
/* As text_bytes, at the right of a column. */
void report_bytes_in(Text *text, int64_t bytes, int width);
/* Zero if the whole is. */
double report_percent(int64_t part, int64_t whole);
/* Three figures, and the unit with a prefix from p to P. */
void report_quantity(Text *text, double value, const char *unit);
/* The same, with no prefix above none. */
void report_seconds(Text *text, double seconds);
/* Three figures, or from 100 on a count. */
void report_rate(Text *text, double value);
/* Two figures. */
void report_rough(Text *text, double value);

/* Some item of a report, and what it is ranked by. */
typedef struct {
    size_t index;
    double weight;
} Rank;

/* The heaviest first, and equal ones by their indices. */
void report_sort_ranks(Rank *ranks, size_t count);

/* What a program holds and needs. */
void report_program(Text *text, json_t *object, const Program *program);

#endif
