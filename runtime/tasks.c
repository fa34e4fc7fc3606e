#include "runtime/tasks.h"

void cursor_enter_kernel(TaskCursor *cursor, const Program *program, int instruction)
{
    const ProgramKernel *kernel = program_kernel_at(program, instruction);
    if (kernel)
        *cursor = (TaskCursor){kernel->start, kernel->end,
                               kernel->tasks.count && instruction == kernel->start ? &kernel->tasks
                                                                                   : NULL};
    else
        *cursor = (TaskCursor){instruction, instruction + 1};
}

TaskShares tasks_share(const ProgramTasks *tasks, int threads)
{
    int64_t left = tasks->count % threads;
    int64_t shared = 2 * left > threads ? tasks->count : tasks->count - left;
    return (TaskShares){(int)min_i64(threads, shared), shared};
}

int64_t tasks_part_start(TaskShares shares, int part)
{
    return shares.task_count * part / shares.parts;
}
