/* The list of --passes, whose items are passes or stretches of the pipeline. */
#ifndef KILN_CLI_PASS_LIST_H
#define KILN_CLI_PASS_LIST_H

#include "cli/command.h"

typedef ARRAY(const Pass *) PassList;

/* A pass that is named alone always runs, and a stretch A..B has those that `options` enable. It
 * may lack either end; it then starts where `call->module` or the item before it stands. */
bool pass_list_read(Invocation *call, const CompileOptions *options, PassList *list);

#endif
