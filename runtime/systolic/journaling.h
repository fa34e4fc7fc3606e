/* A systolic core's steps in a journal. Both functions do nothing unless the journal wants the
 * instruction. */
#ifndef KILN_RUNTIME_SYSTOLIC_JOURNALING_H
#define KILN_RUNTIME_SYSTOLIC_JOURNALING_H

#include "runtime/systolic/sequencer.h"

/* For an instruction that the sequencer has just finished itself. */
bool systolic_journal_local(Journal *journal, const Sequencer *sequencer, int instruction,
                            Error *error);
/* For a command that a unit has just carried out. A tile's views have their data. */
bool systolic_journal_command(Journal *journal, const Sequencer *sequencer, const Command *command,
                              Error *error);

#endif
