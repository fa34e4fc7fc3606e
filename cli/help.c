#include "cli/help.h"

#include "cli/vectors.h"

static bool takes(const Command *command, int option)
{
    return command_options(command) >> option & 1;
}

void help_print_overview(Text *text)
{
    text_add(
        text,
        "Kiln compiles ONNX models for described accelerators, and runs and times the programs.\n\n"
        "usage: kiln COMMAND [ARGUMENT...]\n\n");
    for (int i = 0; commands[i]; i++)
        text_format(text, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    text_add(
        text,
        "\n`kiln COMMAND --help` lists a command's options, and `kiln --version` the version.\n"
        "`kiln --man-page` prints a manual page, and `kiln --completion` a script for the "
        "shell.\n");
}

void help_print_command(Text *text, const Command *command)
{
    enum { HELP_COLUMN = 28 };
    text_format(text, "usage: kiln %s %s [OPTION...]\n\n%s\n%s\n\n", command->name,
                command->operand, command->summary, command->details);
    for (int o = 0; o < OPTION_COUNT; o++) {
        const OptionInfo *option = &option_info[o];
        if (!takes(command, o))
            continue;
        if (option->letter)
            text_format(text, "  -%c,", option->letter);
        text_pad_to(text, 6);
        text_format(text, "--%s %s", option->name, option->value ? option->value : "");
        text_pad_to(text, HELP_COLUMN);
        text_format(text, " %s\n", option->help);
    }
}

/* None of it can start a request. Lines are joined, but for indented ones, which are examples. */
static void add_roff(Text *text, const char *words)
{
    for (const char *line = words; *words; words++) {
        if (*words == '-' || *words == '\\') {
            text_add(text, *words == '-' ? "\\-" : "\\e");
        } else if (*words == '\n') {
            text_add(text, *line == ' ' || words[1] == ' ' ? "\n.br\n\\&" : " ");
            line = words + 1;
        } else {
            text_append(text, words, 1);
        }
    }
}

static void add_man_command(Text *text, const Command *command)
{
    text_format(text, ".TP\n\\fBkiln %s\\fR \\fI%s\\fR\n%s\n\\&", command->name, command->operand,
                command->summary);
    add_roff(text, command->details);
    text_add(text, "\n");
}

static void add_man_option(Text *text, int number)
{
    const OptionInfo *option = &option_info[number];
    text_add(text, ".TP\n");
    if (option->letter)
        text_format(text, "\\fB\\-%c\\fR, ", option->letter);
    text_add(text, "\\fB\\-\\-");
    add_roff(text, option->name);
    text_format(text, "\\fR \\fI%s\\fR\n\\&", option->value ? option->value : "");
    add_roff(text, option->help);
    for (int i = 0, count = 0; commands[i]; i++) {
        if (takes(commands[i], number))
            text_format(text, "%s%s", count++ ? ", " : "\nFor ", commands[i]->name);
    }
    text_add(text, ".\n");
}

void help_print_man_page(Text *text)
{
    text_format(text, ".TH KILN 1 \"\" \"Kiln %s\" \"User Commands\"\n", kiln_version());
    text_add(
        text,
        ".nh\n.ad l\n"
        ".SH NAME\n"
        "kiln \\- compile ONNX models for described accelerators, and run and time them\n"
        ".SH SYNOPSIS\n"
        "\\fBkiln\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR...] [\\fIOPTION\\fR...]\n.br\n"
        "\\fBkiln\\fR \\fB\\-\\-version\\fR | \\fB\\-\\-man\\-page\\fR | \\fB\\-\\-completion\\fR\n"
        ".SH DESCRIPTION\n"
        "Kiln compiles a model for a systolic array, a GPU or a wafer that an XML file describes.\n"
        "One instruction stream gives both the model's outputs and the chip's simulated cycles and "
        "energy.\n"
        ".SH COMMANDS\n");
    for (int i = 0; commands[i]; i++)
        add_man_command(text, commands[i]);
    text_add(text, ".SH OPTIONS\n");
    for (int o = 0; o < OPTION_COUNT; o++)
        add_man_option(text, o);
    text_add(
        text,
        ".SH ENVIRONMENT\n"
        ".TP\n.B KILN_SIMD\n"
        "Caps the host's SIMD level at scalar, avx2, avx512 or neon. No result depends on it.\n"
        ".SH EXIT STATUS\n"
        "0 when it is done, 1 for bad input or a failed check, and 2 for bad usage.\n"
        ".SH EXAMPLES\n.nf\n"
        "kiln compile model.onnx \\-t systolic \\-\\-dim batch=1 \\-o model.kiln\n"
        "kiln run model.kiln \\-\\-random\\-inputs \\-\\-check\n"
        "kiln profile model.kiln \\-\\-html model.html\n"
        ".fi\n.SH SEE ALSO\n"
        "The whole manual is in Markdown, in share/doc/kiln under the installation's prefix.\n");
}

/* Appends the words that an option's value may be; without any, the shell offers files. */
static void add_values(Text *text, int option)
{
    const char *value = option_info[option].value;
    for (int i = 0; option == OPTION_TARGET && kiln_target_name(i); i++)
        text_format(text, " %s", kiln_target_name(i));
    for (int i = 0; option == OPTION_PRECISION && i < PRECISION_COUNT; i++)
        text_format(text, " %s", precision_info[i].name);
    for (int i = 0; option == OPTION_ARRANGE && compile_arrangements[i]; i++)
        text_format(text, " %s", compile_arrangements[i]);
    for (int i = 0; option == OPTION_OUTLIERS && compile_outliers[i]; i++)
        text_format(text, " %s", compile_outliers[i]);
    for (int i = 0; option == OPTION_WRITES && i < WRITES_COUNT; i++)
        text_format(text, " %s", vectors_writes_names[i]);
    for (int i = 0; (option == OPTION_PASSES || option == OPTION_DUMP_AFTER) && pass_at(i); i++)
        text_format(text, " %s", pass_at(i)->name);
    if (option == OPTION_DISABLE)
        compile_list_optional(text, " ");
    text_add(text, option == OPTION_DEVICE ? "host opencl" : "");
    for (const char *at = strchr(value, '|') ? value : ""; *at; at++)
        text_append(text, *at == '|' ? " " : at, 1);
}

void help_print_completion(Text *text)
{
    text_add(text, "# Completes the kiln command in bash, or in zsh after compinit.\n"
                   "_kiln() {\n"
                   "    local word=${COMP_WORDS[COMP_CWORD]} offers=\n"
                   "    if [ \"$COMP_CWORD\" = 1 ]; then\n"
                   "        offers='--help --version --man-page --completion");
    for (int i = 0; commands[i]; i++)
        text_format(text, " %s", commands[i]->name);
    text_add(text, "'\n    elif [[ $word = -* ]]; then\n        case ${COMP_WORDS[1]} in\n");
    for (int i = 0; commands[i]; i++) {
        text_format(text, "        %s) offers='", commands[i]->name);
        for (int o = 0; o < OPTION_COUNT; o++) {
            if (takes(commands[i], o))
                text_format(text, " --%s", option_info[o].name);
        }
        text_add(text, "' ;;\n");
    }
    text_add(text, "        esac\n    else\n        case ${COMP_WORDS[COMP_CWORD - 1]} in\n");
    for (int o = 0; o < OPTION_COUNT; o++) {
        Text values = {0};
        if (option_info[o].value)
            add_values(&values, o);
        if (values.length && option_info[o].letter)
            text_format(text, "        -%c | ", option_info[o].letter);
        if (values.length) {
            text_pad_to(text, 8);
            text_format(text, "--%s) offers='%s' ;;\n", option_info[o].name, text_string(&values));
        }
        text->failed |= values.failed;
        text_free(&values);
    }
    text_add(text, "        targets) offers='");
    add_values(text, OPTION_TARGET);
    text_add(text, "' ;;\n        esac\n    fi\n"
                   "    COMPREPLY=($(compgen -W \"$offers\" -- \"$word\"))\n"
                   "}\n"
                   "if [ -n \"${ZSH_VERSION-}\" ]; then\n"
                   "    autoload -U +X bashcompinit && bashcompinit\n"
                   "fi\n"
                   "complete -o default -F _kiln kiln\n");
}
