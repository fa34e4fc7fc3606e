/* Puts the entries of two programs into one, and looks at one entry of several alone. */
#include <stdlib.h>

#include "targets/program.h"

static bool is_label(const IsaInstruction *instruction, int operand)
{
    return instruction->opcode->fields[operand].kind == OPERAND_LABEL;
}

static bool append_instruction(Program *program, IsaInstruction instruction, int shift)
{
    for (int i = 0; i < instruction.operand_count; i++) {
        if (!is_label(&instruction, i))
            continue;
        IsaOperand *moved = arena_copy(&program->arena, instruction.operands,
                                       (size_t)instruction.operand_count, sizeof *moved);
        if (!moved)
            return false;
        moved[i].value.number += shift;
        instruction.operands = moved;
    }
    return ARRAY_PUSH(&program->arena, &program->code, instruction);
}

static bool append_code(Program *program, const Program *later)
{
    Arena *arena = &program->arena;
    int shift = program->code.count;
    bool ok = true;
    for (int i = 0; i < later->code.count && ok; i++)
        ok = append_instruction(program, later->code.items[i], shift);
    for (int i = 0; i < later->entries.count && ok; i++) {
        ProgramEntry entry = later->entries.items[i];
        entry.start += shift;
        ok = ARRAY_PUSH(arena, &program->entries, entry);
    }
    for (int i = 0; i < later->kernels.count && ok; i++) {
        ProgramKernel kernel = later->kernels.items[i];
        kernel.start += shift, kernel.end += shift;
        if (kernel.tasks.count)
            kernel.tasks.start += shift, kernel.tasks.end += shift;
        ok = ARRAY_PUSH(arena, &program->kernels, kernel);
    }
    for (int i = 0; i < later->watches.count && ok; i++) {
        ProgramWatch watch = later->watches.items[i];
        watch.start += shift, watch.end += shift;
        ok = ARRAY_PUSH(arena, &program->watches, watch);
    }
    return ok;
}

static bool append_notes(Program *program, const Program *later)
{
    bool ok = true;
    for (int i = 0, count = program->notes.count; i < later->notes.count && ok; i++) {
        int at = 0;
        while (at < count && strcmp(program->notes.items[at], later->notes.items[i]) != 0)
            at++;
        ok = at < count || ARRAY_PUSH(&program->arena, &program->notes, later->notes.items[i]);
    }
    return ok;
}

bool program_append(Program *program, const Program *later, Error *error)
{
    program->dram_bytes = max_i64(program->dram_bytes, later->dram_bytes);
    program->state_bytes = max_i64(program->state_bytes, later->state_bytes);
    program->sram_bytes = max_i64(program->sram_bytes, later->sram_bytes);
    return (append_code(program, later) && append_notes(program, later)) || error_no_memory(error);
}

/* The end of an entry's code, if it runs only what lies between its start and the next entry's; or
 * else -1. */
static int find_own_end(const Program *program, const ProgramEntry *entry)
{
    int end = program->code.count;
    for (int i = 0; i < program->entries.count; i++) {
        int start = program->entries.items[i].start;
        end = start > entry->start && start < end ? start : end;
    }
    for (int at = entry->start; at < end; at++) {
        const IsaInstruction *instruction = &program->code.items[at];
        for (int i = 0; i < instruction->operand_count; i++) {
            int64_t target = instruction->operands[i].value.number;
            if (is_label(instruction, i) && (target < entry->start || target >= end))
                return -1;
        }
    }
    return strcmp(program->code.items[end - 1].opcode->name, "halt") == 0 ? end : -1;
}

Program program_view_of(const Program *program, const ProgramEntry *entry)
{
    Program view = *program;
    view.entries.items = (ProgramEntry *)entry;
    view.entries.count = program_stage_count(program);
    int start = entry->start, end = program->entries.count > view.entries.count ? 0 : -1;
    for (int i = 0; i < view.entries.count && end >= 0; i++) {
        int own_end = find_own_end(program, &entry[i]);
        start = (int)min_i64(start, entry[i].start);
        end = own_end < 0 ? -1 : (int)max_i64(end, own_end);
    }
    while (end >= 0 && view.kernels.count && view.kernels.items->end <= start)
        view.kernels.items++, view.kernels.count--;
    while (end >= 0 && view.kernels.count &&
           view.kernels.items[view.kernels.count - 1].start >= end)
        view.kernels.count--;
    return view;
}
