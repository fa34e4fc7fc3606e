/* What a profile says of a language model: the first token from an empty cache, and each later one.
 */
#ifndef KILN_CLI_PROFILE_GENERATION_H
#define KILN_CLI_PROFILE_GENERATION_H

#include "cli/profile.h"
#include "cli/state.h"

/* Those of a TimingRequest, from those given, whose list it may change. By default a prefill starts
 * from an empty cache. */
bool generation_choose_lengths(const Program *program, const ProgramEntry *entry,
                               GivenLengths given, int64_t *lengths, Error *error);
/* Adds `generation` if the program decodes. */
bool generation_add_figures(Invocation *call, const Profiled *profiled);
void generation_print(Text *text, const json_t *json);

#endif
