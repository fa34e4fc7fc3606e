/* The kiln command: finds the subcommand, parses its options, runs it and prints the result. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/help.h"
#include "cli/report.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_USAGE = 2 };

static const Command *find_command(Invocation *call, const char *name)
{
    Nearest nearest = {.word = name};
    for (int i = 0; commands[i]; i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        nearest_offer(&nearest, commands[i]->name);
    }
    call_bad_usage(call, "unknown command \"%s\"; did you mean %s? `kiln --help` lists them", name,
                   nearest.best);
    return NULL;
}

/* The first --set that has no =, or NULL. */
static const char *find_bare_setting(const Invocation *call)
{
    const Words *settings = &call->arguments.values[OPTION_SET];
    for (int i = 0; i < settings->count; i++) {
        if (!strchr(settings->items[i], '='))
            return settings->items[i];
    }
    return NULL;
}

static void run_command(Invocation *call, const Command *command, int count, char **words)
{
    const Words *operands = &call->arguments.operands;
    if (!options_parse(&call->arguments, command_options(command), count, words, &call->arena,
                       &call->error)) {
        call->is_bad_usage = true;
    } else if (call_option(call, OPTION_HELP)) {
        help_print_command(&call->text, command);
        report_set(call->json, "help", report_string(text_string(&call->text)));
    } else if (call_option(call, OPTION_CSV) && call_option(call, OPTION_JSON)) {
        call_bad_usage(call, "--csv and --json both go to standard output; choose one");
    } else if (find_bare_setting(call)) {
        call_bad_usage(call, "--set %s lacks an =, as in --set scratchpad.size=2MiB",
                       find_bare_setting(call));
    } else if (operands->count > 1 && !strstr(command->operand, "...") &&
               !call_option(call, OPTION_COMPARE)) {
        call_bad_usage(call, "%s takes one %s, but \"%s\" is a second%s", command->name,
                       command->operand, operands->items[1],
                       command->options & WITH(INPUT) ? "; inputs follow -i" : "");
    } else if (operands->count == 0 && command->operand[0] != '[' &&
               !call_option(call, OPTION_GEMM) && !call_option(call, OPTION_COLLECTIVE)) {
        call_bad_usage(call, "%s needs a %s; see `kiln %s --help`", command->name, command->operand,
                       command->name);
    } else {
        call->operand = operands->count ? operands->items[0] : NULL;
        call->monitor = (Monitor){progress_update, &call->progress};
        progress_start(&call->progress);
        command->run(call);
        progress_stop(&call->progress);
    }
}

static void dispatch(Invocation *call, int count, char **words)
{
    bool wants_help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
                      strcmp(words[0], "help") == 0;
    if (strcmp(words[0], "--version") == 0) {
        text_format(&call->text, "kiln %s\n", kiln_version());
        report_set(call->json, "version", json_string(kiln_version()));
    } else if (strcmp(words[0], "--man-page") == 0) {
        help_print_man_page(&call->text);
        report_set(call->json, "man_page", report_string(text_string(&call->text)));
    } else if (strcmp(words[0], "--completion") == 0) {
        help_print_completion(&call->text);
        report_set(call->json, "completion", report_string(text_string(&call->text)));
    } else if (wants_help && (count == 1 || words[1][0] == '-')) {
        help_print_overview(&call->text);
        report_set(call->json, "help", report_string(text_string(&call->text)));
    } else {
        const Command *command = find_command(call, words[wants_help]);
        if (command && wants_help)
            run_command(call, command, 1, (char *[]){"--help"});
        else if (command)
            run_command(call, command, count - 1, words + 1);
    }
}

/* Looks at the words themselves, so that even bad usage is answered in JSON. */
static bool wants_json(int count, char **words)
{
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (strcmp(words[i], "--json") == 0)
            return true;
    }
    return false;
}

static void print_result(Invocation *call, bool as_json)
{
    static const char *const kinds[] = {
        [ERROR_INPUT] = "input",         [ERROR_UNSUPPORTED] = "unsupported",
        [ERROR_FILE] = "file",           [ERROR_MEMORY] = "memory",
        [ERROR_EXECUTION] = "execution", [ERROR_INTERNAL] = "internal",
        [ERROR_CANCELLED] = "cancelled"};
    if (call->text.failed)
        error_no_memory(&call->error);
    if (error_failed(&call->error))
        report_set(call->json, "error",
                   json_pack("{ssso}", "kind",
                             call->is_bad_usage ? "usage" : kinds[call->error.code], "message",
                             report_string(error_message(&call->error))));
    if (as_json && !call->job.peers.index) {
        json_dumpf(call->json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        fputs(text_string(&call->text), stdout);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        error_set(&call->error, ERROR_FILE, "cannot write to standard output: %s", strerror(errno));
    if (error_failed(&call->error))
        call_say(call, "error", error_message(&call->error));
}

static void release(Invocation *call)
{
    call_release_program(call);
    arena_free(&call->explanation.arena);
    ir_graph_destroy(call->module.graph);
    json_decref(call->json);
    text_free(&call->text);
    arena_free(&call->arena);
    error_clear(&call->error);
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is then an error, like a full disk */
    Invocation call = {.json = json_object()};
    int status = EXIT_BAD_USAGE;
    if (argc < 2) {
        help_print_overview(&call.text);
        fputs(text_string(&call.text), stderr);
    } else {
        dispatch(&call, argc - 1, argv + 1);
        print_result(&call, wants_json(argc - 1, argv + 1));
        status = !error_failed(&call.error) ? EXIT_DONE
                 : call.is_bad_usage        ? EXIT_BAD_USAGE
                                            : EXIT_FAILED;
    }
    release(&call);
    return status;
}
