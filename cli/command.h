/* What a command is, and what main gives it.
 *
 * A command fills in both `text` and `json`, and main prints the one that was asked for. Messages
 * and progress go to standard error. */
#ifndef KILN_CLI_COMMAND_H
#define KILN_CLI_COMMAND_H

#include <jansson.h>

#include "cli/job.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "compiler/api.h"

typedef struct {
    Arguments arguments;
    const char *operand; /* NULL if there is none */
    Arena arena;
    Text text;
    json_t *json;
    Progress progress;
    Monitor monitor; /* which updates that */
    Error error;
    bool is_bad_usage;
    bool only_times;         /* the program will not be run, so ranges may be assumed */
    OnnxOmissions omissions; /* what --skip-unsupported has left out */

    /* Released by main, if a command sets them. */
    kiln_options *options;
    kiln_program *program;
    kiln_machine *machine;
    IrModule module;
    Explanation explanation;
    Calibration calibration;
    Job job;
} Invocation;

typedef struct {
    const char *name;
    const char *operand; /* in brackets if it is optional, and with dots if there may be several */
    const char *summary, *details;
    OptionSet options;
    bool (*run)(Invocation *call);
} Command;

extern const Command command_compile, command_run, command_verify, command_profile, command_inspect,
    command_opt, command_asm, command_disasm, command_targets, command_sweep, command_export;
/* Ends with NULL. */
extern const Command *const commands[];

static inline OptionSet command_options(const Command *command)
{
    return command->options | WITH(JSON) | WITH(HELP);
}

static inline const char *call_option(const Invocation *call, Option option)
{
    return option_value(&call->arguments, option);
}

/* The name of the first of these options that is given, or NULL. */
const char *call_any_option(const Invocation *call, OptionSet options);

/* Releases the program, with its options, its machine and what compiling it has learnt. */
void call_release_program(Invocation *call);

/* Fails with exit status 2. */
bool call_bad_usage(Invocation *call, const char *format, ...) PRINTF_LIKE(2);
/* Leaves `*count` as it is if the option was not given. */
bool call_count(Invocation *call, Option option, int64_t low, int64_t high, int64_t *count);
/* From --max-steps. */
bool call_limits(Invocation *call, RunLimits *limits);
/* The file on the command line that the command reads and that `path` names, or NULL. */
const char *call_find_input_file(const Invocation *call, const char *path);
/* Fails if `path` is a file that the command reads, and names the `option` that chose it. */
bool call_may_write(Invocation *call, const char *path, const char *option);
/* The file given with -o, or else the operand's name with `extension`, in the current directory.
 * NULL, with an error, if that is a file named as an input. */
const char *call_output_path(Invocation *call, const char *extension);
/* Appends the comma-separated items of every value of an option. */
bool call_list(Invocation *call, Option option, Words *items);
/* Appends a listing to `text`. With a `side_path`, large constants go into that file. */
typedef bool TextPrinter(Invocation *call, const char *side_path, Text *text);
/* Sends a listing to the file given with -o, or else makes it the command's result. */
bool call_deliver_text(Invocation *call, TextPrinter *print);
/* Writes a line to standard error, with any control characters made harmless. */
void call_say(Invocation *call, const char *label, const char *message);

#endif
