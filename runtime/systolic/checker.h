/* Checks that a run would give the same values however fast each unit went. The functional engine
 * reports each command as it takes effect, in any order that the program allows. Each core has a
 * checker, and between two barriers each does all its work before the next core starts. */
#ifndef KILN_RUNTIME_SYSTOLIC_CHECKER_H
#define KILN_RUNTIME_SYSTOLIC_CHECKER_H

#include "runtime/systolic/sequencer.h"

typedef struct Checker Checker;

/* For one core in one run. All cores share `shadow`, which the engine fences when they meet. */
Checker *checker_create(const Sequencer *sequencer, Shadow *shadow, Error *error);
void checker_destroy(Checker *checker);

bool checker_signal(Checker *checker, const Command *signal, Error *error);
bool checker_wait(Checker *checker, const Command *wait, Error *error);
void checker_fence(Checker *checker);
/* Comes before the command computes. Its views have their data. */
bool checker_tile(Checker *checker, const Command *command, Error *error);

/* `tasks` is NULL for code that has none. */
void checker_enter_kernel(Checker *checker, const ProgramTasks *tasks);
/* A task begins, or the code between tasks does. */
void checker_switch_task(Checker *checker, bool is_task);

#endif
