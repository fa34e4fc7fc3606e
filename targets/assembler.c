/* Assembles whole programs in one pass: the target, then directives, labels and instructions in
 * any order. Labels are resolved at the end, and the program's own validators then run piece by
 * piece so that each failure can be given its place in the text. */
#include "targets/assembler.h"
#include "support/chip_group_text.h"
#include "targets/assembly.h"

static const char *read_kept_string(Assembler *assembler)
{
    return lexer_string(&assembler->lexer, &assembler->program->arena);
}

/* .target ["NAME"], then any number of .set "SETTING". */
static void read_target(Assembler *assembler, const Target *override)
{
    Lexer *lexer = &assembler->lexer;
    Target *target = &assembler->program->target;
    Token first = lexer->token;
    target_start(target);
    if (!lexer_accept(lexer, ".target") && !override)
        lexer_expected(lexer, "a first line such as .target \"systolic\"");
    for (bool is_name = lexer->token.kind == TOKEN_STRING; is_name || lexer_accept(lexer, ".set");
         is_name = false) {
        Token token = lexer->token;
        const char *string = lexer_string(lexer, &assembler->arena);
        if (override || error_failed(assembler->error))
            continue;
        if (!(is_name ? target_read(target, string, lexer->name, assembler->error)
                      : target_set(target, string, assembler->error)))
            assembler_locate(assembler, token);
    }
    if (override)
        *target = *override;
    if (error_failed(assembler->error))
        return;
    if (target_validate(target, assembler->error))
        assembler->isa = isa_of_target(target);
    else
        assembler_locate(assembler, first);
}

static void read_misplaced(Assembler *assembler)
{
    lexer_fail_at(&assembler->lexer, assembler->lexer.token,
                  "one .target and its .set lines come before everything else");
}

static void read_omitted(Assembler *assembler)
{
    lexer_fail_at(&assembler->lexer, assembler->lexer.token,
                  "the constants were left out of this text; disassemble again with -o FILE, "
                  "or replace .omitted with .zero if only the timing matters");
}

/* .absent BYTES */
static void read_absent(Assembler *assembler)
{
    assembler->absent_bytes = assembler_count(assembler, INT64_MAX >> 8, "a size");
}

static void read_note(Assembler *assembler)
{
    Program *program = assembler->program;
    if (!ARRAY_PUSH(&program->arena, &program->notes, read_kept_string(assembler)))
        lexer_no_memory(&assembler->lexer);
}

/* .value "NAME" of "NODE" [lost "WHY"] */
static void read_value(Assembler *assembler)
{
    Program *program = assembler->program;
    Lexer *lexer = &assembler->lexer;
    ProgramValue value = {read_kept_string(assembler)};
    lexer_expect(lexer, "of");
    value.node = read_kept_string(assembler);
    value.why_lost = lexer_accept(lexer, "lost") ? read_kept_string(assembler) : "";
    if (!ARRAY_PUSH(&program->arena, &program->values, value))
        lexer_no_memory(lexer);
}

/* A size or an address in the `dram` space, which may start with all of the sram. */
static int64_t read_dram_count(Assembler *assembler, const char *what)
{
    const Target *target = &assembler->program->target;
    return assembler_count(assembler, target->sram.size_bytes + target_off_chip_bytes(target),
                           what);
}

static void read_dram(Assembler *assembler)
{
    assembler->dram_directive = assembler->lexer.token;
    assembler->program->dram_bytes = read_dram_count(assembler, "the size");
}

static void read_sram(Assembler *assembler)
{
    Program *program = assembler->program;
    program->sram_bytes = assembler_count(assembler, program->target.sram.size_bytes, "the size");
    if (assembler->dram_directive.kind == TOKEN_END)
        program->dram_bytes = max_i64(program->dram_bytes, program->sram_bytes);
}

static void read_state(Assembler *assembler)
{
    assembler->program->state_bytes =
        assembler_count(assembler, target_off_chip_bytes(&assembler->program->target), "the size");
}

static void read_define(Assembler *assembler)
{
    Token name = lexer_word(&assembler->lexer, "a name");
    Symbol term = assembler_lanes_term(assembler);
    term.name = name;
    assembler_define(assembler, term);
}

static void read_constant(Assembler *assembler)
{
    Token name = lexer_word(&assembler->lexer, "a name");
    assembler_define(assembler,
                     (Symbol){name, SYMBOL_NUMBER, assembler->program->constants.size_bytes});
}

static bool add_entry(Assembler *assembler, const char *name, int start, EntrySource source)
{
    Program *program = assembler->program;
    return (ARRAY_PUSH(&assembler->arena, &assembler->entries, source) &&
            ARRAY_PUSH(&program->arena, &program->entries, (ProgramEntry){name, start})) ||
           lexer_no_memory(&assembler->lexer);
}

/* .entry "NAME" [at LABEL] */
static void read_entry(Assembler *assembler)
{
    EntrySource source = {.directive = assembler->lexer.token};
    const char *name = read_kept_string(assembler);
    if (lexer_accept(&assembler->lexer, "at"))
        source.label = lexer_word(&assembler->lexer, "a label");
    add_entry(assembler, name, assembler->program->code.count, source);
}

/* The entry declared last. A text that declares none has one, "main", at the start. */
static ProgramEntry *current_entry(Assembler *assembler)
{
    Program *program = assembler->program;
    if (!program->entries.count &&
        !add_entry(assembler, "main", 0, (EntrySource){.directive = assembler->lexer.token}))
        return NULL;
    return &program->entries.items[program->entries.count - 1];
}

static void read_cores(Assembler *assembler)
{
    ProgramEntry *entry = current_entry(assembler);
    Token token = assembler->lexer.token;
    if (entry &&
        !(entry->cores = (int)assembler_count(assembler, INT32_MAX, "the number of cores")))
        lexer_fail_at(&assembler->lexer, token, "an entry needs at least one core");
}

static void read_chips(Assembler *assembler)
{
    assembler->program->chips =
        (int)lexer_integer_in(&assembler->lexer, 1, MAX_CHIPS, "the number of chips");
    assembler->program->images = group_parse_split(&assembler->lexer);
    if (lexer_accept(&assembler->lexer, "stages"))
        assembler->program->stages = group_parse_split(&assembler->lexer);
}

/* Reads a length's name, declaring it if it is new. */
static LengthId read_length_of(Assembler *assembler, ProgramEntry *entry)
{
    Token token = assembler->lexer.token;
    Length length = {read_kept_string(assembler), LENGTH_GIVEN, 0, MAX_ELEMENTS};
    LengthId known = lengths_find(&entry->lengths, length.name);
    if (known)
        return known;
    if (entry->lengths.count == LENGTHS_MAX)
        return lexer_fail_at(&assembler->lexer, token, "there are more than %d lengths",
                             LENGTHS_MAX);
    if (!ARRAY_PUSH(&assembler->program->arena, &entry->lengths, length))
        return lexer_no_memory(&assembler->lexer);
    return (LengthId)entry->lengths.count;
}

/* .length "NAME" [from LEAST to MOST [= A * B + C | found at ADDRESS]] */
static void read_length(Assembler *assembler)
{
    ProgramEntry *entry = current_entry(assembler);
    LengthId id = entry ? read_length_of(assembler, entry) : 0;
    if (!id || id < entry->lengths.count || !token_is(assembler->lexer.token, "from"))
        return;
    length_parse(&assembler->lexer, &assembler->program->arena, &entry->lengths);
    Length *length = &entry->lengths.items[id - 1];
    if (length->kind == LENGTH_FOUND && lexer_expect(&assembler->lexer, "at"))
        length->address = read_dram_count(assembler, "the address");
}

/* "NAME" f32["tokens" <= 64, 32] at ADDRESS */
static ProgramTensor read_signature(Assembler *assembler, ProgramEntry *entry)
{
    Lexer *lexer = &assembler->lexer;
    ProgramTensor tensor = {.name = read_kept_string(assembler)};
    Shape *shape = &tensor.shape;
    tensor.dtype = lexer_dtype(lexer);
    Token opener = lexer->token;
    lexer_expect(lexer, "[");
    for (; lexer_more(lexer, "]", shape->rank) && shape->rank < MAX_RANK; shape->rank++) {
        if (lexer->token.kind == TOKEN_STRING) {
            tensor.lengths[shape->rank] = read_length_of(assembler, entry);
            lexer_expect(lexer, "<");
            lexer_expect(lexer, "=");
        }
        shape->dims[shape->rank] = assembler_count(assembler, MAX_ELEMENTS, "a size");
        LengthId id = tensor.lengths[shape->rank];
        if (id) {
            Length *length = &entry->lengths.items[id - 1];
            length->most = min_i64(length->most, shape->dims[shape->rank]);
        }
    }
    if (!shape_is_valid(shape) || (shape->rank == MAX_RANK && !token_is(lexer->token, "at")))
        lexer_fail_at(lexer, opener, "the shape has too many elements or dimensions");
    lexer_expect(lexer, "at");
    if (lexer_accept(lexer, "state")) {
        tensor.address = PROGRAM_IN_PLACE;
        return tensor;
    }
    tensor.address = read_dram_count(assembler, "the address");
    tensor.split = group_parse_split(lexer);
    tensor.by = real_scale_parse(lexer);
    if (!error_failed(assembler->error) && assembler->dram_directive.kind == TOKEN_END) {
        int64_t end = tensor.address + program_tensor_bytes(&tensor);
        assembler->program->dram_bytes = max_i64(assembler->program->dram_bytes, end);
    }
    return tensor;
}

static void read_input(Assembler *assembler)
{
    ProgramEntry *entry = current_entry(assembler);
    if (!entry)
        return;
    ProgramTensor input = read_signature(assembler, entry);
    input.allows = watch_parse_allowed(&assembler->lexer);
    if (!ARRAY_PUSH(&assembler->program->arena, &entry->inputs, input))
        lexer_no_memory(&assembler->lexer);
}

static void read_output(Assembler *assembler)
{
    ProgramEntry *entry = current_entry(assembler);
    if (entry &&
        !ARRAY_PUSH(&assembler->program->arena, &entry->outputs, read_signature(assembler, entry)))
        lexer_no_memory(&assembler->lexer);
}

/* .keep ADDRESS, followed by its splits, a signature for before a run, `then`, and one for after */
static void read_keep(Assembler *assembler)
{
    ProgramEntry *entry = current_entry(assembler);
    if (!entry)
        return;
    ProgramState state = {assembler_count(assembler, INT64_MAX >> 8, "the address")};
    for (int i = 0; i < PROGRAM_STATE_SPLITS; i++)
        state.splits[i] = split_parse(&assembler->lexer);
    state.before = read_signature(assembler, entry);
    lexer_expect(&assembler->lexer, "then");
    state.after = read_signature(assembler, entry);
    if (!ARRAY_PUSH(&assembler->program->arena, &entry->states, state))
        lexer_no_memory(&assembler->lexer);
}

static ProgramTasks *current_tasks(Assembler *assembler)
{
    Program *program = assembler->program;
    return assembler->in_kernel ? &program->kernels.items[program->kernels.count - 1].tasks : NULL;
}

/* .tasks COUNT staging SPAD_BYTES, ACC_BYTES */
static void read_tasks(Assembler *assembler)
{
    ProgramTasks *tasks = current_tasks(assembler);
    Token token = assembler->lexer.token;
    int64_t count = assembler_count(assembler, MAX_ELEMENTS, "the number of tasks");
    if (!assembler->isa->has_tasks)
        lexer_fail_at(&assembler->lexer, token, "the %s family does not have .tasks",
                      target_family_name(assembler->program->target.family));
    if (!tasks || tasks->count || !count) {
        lexer_fail_at(&assembler->lexer, token,
                      ".tasks needs a positive count, and stands once in a .kernel");
        return;
    }
    *tasks = (ProgramTasks){count, assembler->program->code.count};
    lexer_expect(&assembler->lexer, "staging");
    tasks->staging_bytes[SPACE_SCRATCHPAD] = assembler_count(assembler, INT64_MAX, "a size");
    lexer_expect(&assembler->lexer, ",");
    tasks->staging_bytes[SPACE_ACCUMULATOR] = assembler_count(assembler, INT64_MAX, "a size");
}

static void end_tasks(Assembler *assembler)
{
    ProgramTasks *tasks = current_tasks(assembler);
    if (tasks && tasks->count && !tasks->end)
        tasks->end = assembler->program->code.count;
    else
        lexer_fail_at(&assembler->lexer, assembler->lexer.token, "no .tasks is open before this");
}

/* .useful PART, WHOLE */
static void read_useful(Assembler *assembler)
{
    Program *program = assembler->program;
    Token token = assembler->lexer.token;
    Share useful = {assembler_count(assembler, MAX_ELEMENTS, "the useful part")};
    lexer_expect(&assembler->lexer, ",");
    useful.whole = assembler_count(assembler, MAX_ELEMENTS, "the whole");
    if (assembler->in_kernel && useful.part >= 1 && useful.part <= useful.whole)
        program->kernels.items[program->kernels.count - 1].useful = useful;
    else
        lexer_fail_at(&assembler->lexer, token,
                      ".useful needs a positive part of a whole, and stands in a .kernel");
}

/* .watch COUNT "NODE", ... [allows -inf, inf] */
static void read_watch(Assembler *assembler)
{
    Program *program = assembler->program;
    ProgramWatch item = {program->code.count};
    item.end = item.start + (int)assembler_count(assembler, INT32_MAX - item.start,
                                                 "the number of instructions");
    item.watch = watch_parse(&assembler->lexer, &program->arena);
    if (item.watch && !ARRAY_PUSH(&program->arena, &program->watches, item))
        lexer_no_memory(&assembler->lexer);
}

static void end_kernel(Assembler *assembler)
{
    Program *program = assembler->program;
    const ProgramTasks *tasks = current_tasks(assembler);
    if (tasks && tasks->count && !tasks->end)
        lexer_fail_at(&assembler->lexer, assembler->lexer.token,
                      "the kernel before this lacks its .endtasks");
    if (assembler->in_kernel)
        program->kernels.items[program->kernels.count - 1].end = program->code.count;
    assembler->in_kernel = false;
}

/* .kernel "NAME" [nodes "NODE", ...] */
static void read_kernel(Assembler *assembler)
{
    Program *program = assembler->program;
    end_kernel(assembler);
    ProgramKernel kernel = {read_kept_string(assembler), program->code.count};
    for (const char *lead = "nodes"; lexer_accept(&assembler->lexer, lead); lead = ",")
        if (!ARRAY_PUSH(&program->arena, &kernel.nodes, read_kept_string(assembler)))
            lexer_no_memory(&assembler->lexer);
    assembler->in_kernel = ARRAY_PUSH(&program->arena, &program->kernels, kernel) ||
                           lexer_no_memory(&assembler->lexer);
}

static const struct {
    const char *name;
    void (*read)(Assembler *assembler);
} directives[] = {
    {".target", read_misplaced},  {".set", read_misplaced},    {".note", read_note},
    {".dram", read_dram},         {".sram", read_sram},        {".state", read_state},
    {".define", read_define},     {".entry", read_entry},      {".length", read_length},
    {".input", read_input},       {".output", read_output},    {".kernel", read_kernel},
    {".end", end_kernel},         {".data", assembler_data},   {".hex", assembler_hex},
    {".zero", assembler_zero},    {".align", assembler_align}, {".incbin", assembler_incbin},
    {".constant", read_constant}, {".omitted", read_omitted},  {".tasks", read_tasks},
    {".endtasks", end_tasks},     {".cores", read_cores},      {".useful", read_useful},
    {".value", read_value},       {".watch", read_watch},      {".model", assembler_model},
    {".tiles", assembler_tiles},  {".keep", read_keep},        {".absent", read_absent},
    {".chips", read_chips},
};

static void read_directive(Assembler *assembler, Token name)
{
    for (int i = 0; i < COUNT_OF(directives); i++) {
        if (token_is(name, directives[i].name)) {
            directives[i].read(assembler);
            return;
        }
    }
    Nearest nearest = {.word = assembler_word(assembler, name)};
    for (int i = 0; i < COUNT_OF(directives); i++)
        nearest_offer(&nearest, directives[i].name);
    assembler_unknown(assembler, name, "directive", &nearest);
}

static void read_statement(Assembler *assembler)
{
    if (assembler->isa->has_lanes && lexer_accept(&assembler->lexer, "@")) {
        IsaLanes guard = assembler_condition(assembler);
        assembler_instruction(assembler, guard, lexer_word(&assembler->lexer, "an instruction"));
        return;
    }
    Token word = lexer_word(&assembler->lexer, "an instruction, a directive or a label");
    if (error_failed(assembler->error))
        return;
    if (lexer_accept(&assembler->lexer, ":"))
        assembler_define(assembler, (Symbol){word, SYMBOL_LABEL, assembler->program->code.count});
    else if (word.start[0] == '.')
        read_directive(assembler, word);
    else
        assembler_instruction(assembler, (IsaLanes){0}, word);
}

static bool resolve_labels(Assembler *assembler)
{
    for (int i = 0; i < assembler->label_uses.count && !error_failed(assembler->error); i++) {
        LabelUse use = assembler->label_uses.items[i];
        use.operand->value.number = assembler_label(assembler, use.label);
    }
    for (int i = 0; i < assembler->entries.count && !error_failed(assembler->error); i++) {
        Token label = assembler->entries.items[i].label;
        if (label.kind != TOKEN_END)
            assembler->program->entries.items[i].start = assembler_label(assembler, label);
    }
    return !error_failed(assembler->error);
}

static bool validate(Assembler *assembler)
{
    const Program *program = assembler->program;
    if (program->code.count == 0)
        return lexer_expected(&assembler->lexer, "at least one instruction, such as halt");
    int culprit;
    if (!program_validate_code(program, &culprit, assembler->error))
        return assembler_locate(assembler, assembler->mnemonics.items[culprit]);
    for (int i = 0; i < program->entries.count; i++)
        if (!program_validate_entry(program, &program->entries.items[i], assembler->error))
            return assembler_locate(assembler, assembler->entries.items[i].directive);
    return program_validate(program, assembler->error) ||
           error_prefix(assembler->error, "%s", assembler->lexer.name);
}

static Program *assemble(const char *name, const char *text, size_t size, const Target *target,
                         Error *error)
{
    const Target unread = {0};
    Assembler assembler = {.error = error, .program = program_create(&unread, error)};
    if (!assembler.program)
        return NULL;
    lexer_start(&assembler.lexer, name, text, size, error);
    read_target(&assembler, target);
    while (assembler.lexer.token.kind != TOKEN_END)
        read_statement(&assembler);
    end_kernel(&assembler);
    if (assembler.absent_bytes && assembler.program->constants.size_bytes)
        lexer_fail_at(&assembler.lexer, assembler.lexer.token,
                      "the constants are .absent, so none may be given");
    else if (assembler.absent_bytes)
        assembler.program->constants.size_bytes = assembler.absent_bytes;
    bool ok = current_entry(&assembler) && resolve_labels(&assembler) && validate(&assembler);
    arena_free(&assembler.arena);
    if (ok)
        return assembler.program;
    program_destroy(assembler.program);
    return NULL;
}

Program *assembly_parse(const char *name, const char *text, const Target *target, Error *error)
{
    Program *program = assemble(name, text, strlen(text), target, error);
    if (!program || program_lacks_constants(program) ||
        program_hold_constants(program, NULL, error))
        return program;
    program_destroy(program);
    return NULL;
}

Program *assembly_load(const char *path, const Target *target, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error))
        return NULL;
    Program *program = NULL;
    if (program_has_magic(file.data, file.size))
        error_set(error, ERROR_INPUT, "%s is a compiled program, not assembly", path);
    else
        program = assemble(path, (const char *)file.data, file.size, target, error);
    file_unmap(&file);
    return program;
}
