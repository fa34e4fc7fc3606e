/* The part of a profile that is about all the chips of a system. */
#ifndef KILN_CLI_PROFILE_SYSTEM_H
#define KILN_CLI_PROFILE_SYSTEM_H

#include "cli/profile.h"

/* Null for a program on one chip. */
json_t *profile_system_json(const Profiled *profiled);
void profile_system_print_summary(Text *text, const json_t *json);

#endif
