/* What kiln profile adds for a SIMT machine. */
#ifndef KILN_CLI_PROFILE_SIMT_H
#define KILN_CLI_PROFILE_SIMT_H

#include "cli/report.h"
#include "kiln/kiln.h"

void profile_simt_fill_json(json_t *object, const kiln_profile *profile, int kernel);
void profile_simt_print_summary(Text *text, const kiln_profile *profile);

/* A kernel's cells under each heading. */
#define PROFILE_SIMT_LAUNCH_HEADING \
    "         grid  threads  registers     shared  occupancy  limit        waves"
#define PROFILE_SIMT_MEMORY_HEADING \
    "    coalesced  conflict cycles    L2 bytes  hit rate  DRAM bytes"
void profile_simt_print_launch(Text *text, const kiln_profile *profile, int kernel);
void profile_simt_print_memory(Text *text, const kiln_profile *profile, int kernel);

#endif
