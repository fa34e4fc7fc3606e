/* A simulated program, and the reports that are made of it. Each is drawn from the same JSON. */
#ifndef KILN_CLI_PROFILE_H
#define KILN_CLI_PROFILE_H

#include "cli/command.h"
#include "cli/csv.h"
#include "cli/report.h"
#include "runtime/api_profile.h"

/* Of a timeline. */
enum { PROFILE_MOST_SLICES = 30000 };

typedef struct {
    const Program *program;
    kiln_profile *profile;
    json_t *json; /* as docs/commands.md describes it */
} Profiled;

/* Simulates the command's operand. With inputs, it runs the program first, to learn which way the
 * data steers it. The result is freed even after a failure. */
bool profiled_open(Profiled *profiled, Invocation *call, int64_t most_slices);
/* Describes the profile of `call->program`, which it takes over even when it fails. */
bool profiled_describe(Profiled *profiled, Invocation *call, kiln_profile *profile);
void profiled_free(Profiled *profiled);

/* Parts of that JSON. The first adds `nodes`, and to each kernel its `node` and `operators`. */
bool profile_add_nodes(json_t *json, const Program *program, Error *error);
void profile_add_memory(json_t *json, const Program *program, const kiln_profile *profile);

void profile_print_summary(Text *text, const Profiled *profiled);
/* The costliest, or all in order. False when memory runs out. */
bool profile_print_kernels(Text *text, const Profiled *profiled, bool shows_all);
void profile_print_nodes(Text *text, const json_t *json);
/* Of a kernel or the whole, as "dram 20%, latency 3%": so many bounds, from the `first`. */
void profile_print_bounds(Text *text, const json_t *object, int first, int most);

void profile_print_kernels_csv(Text *text, const json_t *json);
void profile_print_nodes_csv(Text *text, const json_t *json);
/* With NULL for `json`, the names of these columns, each with an ending. */
void profile_add_conditions_csv(Csv *csv, const json_t *json, const char *ending);

/* These need a detailed recording. */
bool profile_write_trace(const Profiled *profiled, const char *path, Error *error);
bool profile_write_page(const Profiled *profiled, const char *path, const char *title,
                        Error *error);

/* Carries out --compare. */
bool profile_compare(Invocation *call);

#endif
