/* What the command says of itself, all from the tables of commands and options. */
#ifndef KILN_CLI_HELP_H
#define KILN_CLI_HELP_H

#include "cli/command.h"

void help_print_overview(Text *text);
void help_print_command(Text *text, const Command *command);
/* In roff. */
void help_print_man_page(Text *text);
/* A script for bash or zsh. */
void help_print_completion(Text *text);

#endif
