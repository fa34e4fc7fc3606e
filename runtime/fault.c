/* Puts together the messages of fault.h. */
#include "runtime/fault.h"
#include "support/index.h"

void fault_cite(Text *message, const Program *program, int instruction)
{
    const ProgramKernel *kernel = program_kernel_at(program, instruction);
    text_format(message, "\n  instruction %d", instruction);
    if (kernel) {
        text_add(message, " of kernel ");
        text_quote(message, kernel->name);
    }
    text_add(message, ": ");
    program_print_instruction(message, program, instruction);
}

void fault_name_nodes(Text *message, const Program *program, int instruction)
{
    const ProgramKernel *kernel = program_kernel_at(program, instruction);
    for (int i = 0; kernel && i < kernel->nodes.count; i++) {
        text_add(message, i ? ", " : kernel->nodes.count > 1 ? ", in nodes " : ", in node ");
        text_quote(message, kernel->nodes.items[i]);
    }
}

bool fault_raise(Text *message, Error *error)
{
    if (message->failed)
        error_no_memory(error);
    else
        error_set(error, ERROR_EXECUTION, "%s", text_string(message));
    text_free(message);
    return false;
}

bool fault_raise_at(Text *message, const Program *program, int instruction, Error *error)
{
    fault_cite(message, program, instruction);
    return fault_raise(message, error);
}

bool fault_at(const Program *program, int instruction, Error *error, const char *format, ...)
{
    Text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&message, format, arguments);
    va_end(arguments);
    return fault_raise_at(&message, program, instruction, error);
}

bool fault_bad_index(const Program *program, int instruction, int64_t index, int64_t limit,
                     Error *error)
{
    Text message = {0};
    text_format(&message, "%s", index_message(index, limit).text);
    fault_name_nodes(&message, program, instruction);
    return fault_raise_at(&message, program, instruction, error);
}

bool fault_at_limit(const Program *program, int instruction, RunLimits limits, Error *error)
{
    return monitor_check(limits.monitor, error) &&
           fault_at(program, instruction, error, FAULT_STEP_LIMIT, limits.max_steps);
}

bool fault_too_long(const Program *program, int instruction, Error *error)
{
    return fault_at(program, instruction, error, "the run is too long to count in 60 bits");
}

bool fault_between(const Program *program, int first, int second, Error *error, const char *format,
                   ...)
{
    Text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&message, format, arguments);
    va_end(arguments);
    fault_cite(&message, program, first);
    return fault_raise_at(&message, program, second, error);
}
