/* The instructions for the links between chips, which every family has. */
#ifndef KILN_TARGETS_LINK_ROWS_H
#define KILN_TARGETS_LINK_ROWS_H

#include "targets/isa_rows.h"

// clang-format off
#define LINK_FIELDS \
    NEST, COUNT("stride"), COUNT("size"), VALUE("hop"), COUNT("pitch"), VALUE("shift")

/* `sources` and `results` are the spaces off chip. */
#define LINK_ROWS(unit, sources, results)                                                       \
    {"link.send", ISA_LINK_SEND, unit, {READS("source", sources), LINK_FIELDS},                 \
     "Starts to send a row, or several, to the chip that is hop places on in a "                 \
     "[group](links.md#instructions) of size chips, stride apart. The first is "                \
     "pitch * ((rank + shift) mod size) elements past source", isa_check_link},                 \
    {"link.recv", ISA_LINK_RECEIVE, unit, {RESULT(results), LINK_FIELDS},                       \
     "Starts to receive in the same way, from the chip that is hop places back",                \
     isa_check_link},                                                                           \
    {"link.wait", ISA_LINK_WAIT, unit, {COUNT("pending")},                                      \
     "Waits until all but the newest pending of the chip's sends and receives have finished"}
// clang-format on

bool isa_check_link(const IsaInstruction *instruction, const Target *target, Error *error);

#endif
