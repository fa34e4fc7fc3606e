/* Follows a run through the marks that say which stretches of code are independent tasks, and
 * shares those among threads. docs/runtime.md gives the rules. */
#ifndef KILN_RUNTIME_TASKS_H
#define KILN_RUNTIME_TASKS_H

#include "targets/program.h"

/* Starts zeroed. */
typedef struct {
    int start, end;            /* the current kernel's code */
    const ProgramTasks *tasks; /* NULL if it has none */
    int64_t begun;             /* how many of them have been reached */
    bool is_in_task;
} TaskCursor;

static inline bool cursor_has_left_kernel(const TaskCursor *cursor, int instruction)
{
    return instruction < cursor->start || instruction >= cursor->end;
}

/* A kernel's mark counts only if the kernel is entered at its start. */
void cursor_enter_kernel(TaskCursor *cursor, const Program *program, int instruction);

static inline bool cursor_meets_task(const TaskCursor *cursor, int instruction)
{
    return cursor->tasks && instruction == cursor->tasks->start;
}

/* Moves on to an instruction of the kernel. Returns whether a task began or ended there. */
static inline bool cursor_move(TaskCursor *cursor, int instruction)
{
    bool begins = cursor_meets_task(cursor, instruction);
    if (!begins && !(cursor->is_in_task &&
                     (instruction < cursor->tasks->start || instruction >= cursor->tasks->end)))
        return false;
    cursor->begun += begins;
    cursor->is_in_task = begins;
    return true;
}

/* The first `task_count` tasks go to `parts` threads in runs of nearly equal length. Any that are
 * left would keep too few threads busy, and do better with each instruction split instead. */
typedef struct {
    int parts;
    int64_t task_count;
} TaskShares;

TaskShares tasks_share(const ProgramTasks *tasks, int threads);
/* The first task of a part. */
int64_t tasks_part_start(TaskShares shares, int part);

#endif
