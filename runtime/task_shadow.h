/* Verifies, in a checked run, that a kernel's tasks are as independent as their mark says: that any
 * thread could run any of them, given its own staging memory and the code between tasks. */
#ifndef KILN_RUNTIME_TASK_SHADOW_H
#define KILN_RUNTIME_TASK_SHADOW_H

#include "runtime/footprint.h"
#include "targets/program.h"

typedef struct TaskShadow TaskShadow;

/* NULL when memory runs out. */
TaskShadow *task_shadow_create(const Program *program);
void task_shadow_destroy(TaskShadow *shadow);

/* Starts a kernel, in the code between tasks; NULL for one that has none. */
void task_shadow_enter(TaskShadow *shadow, const ProgramTasks *tasks);
/* Starts another task, or another stretch between tasks. */
void task_shadow_switch(TaskShadow *shadow, bool is_task);

/* Records an access. Returns NULL, or the rule that it breaks at `*address`. `base` is the
 * tensor's own address, which decides whether it is in staging memory. */
const char *task_shadow_access(TaskShadow *shadow, Space space, int64_t base,
                               const Footprint *footprint, bool writes, int64_t *address);

#endif
