/* The public errors, tensors and programs. */
#include "runtime/api.h"

#include <stdlib.h>

#include "targets/program_chips.h"

#define SAME_TYPE(id, ...) _Static_assert((int)KILN_##id == (int)DTYPE_##id, #id);
DTYPES(SAME_TYPE)
#define SAME_ERROR(id) _Static_assert((int)KILN_ERROR_##id == (int)ERROR_##id, #id)
SAME_ERROR(INPUT);
SAME_ERROR(UNSUPPORTED);
SAME_ERROR(FILE);
SAME_ERROR(MEMORY);
SAME_ERROR(EXECUTION);
SAME_ERROR(INTERNAL);
_Static_assert(KILN_MAX_RANK == MAX_RANK, "the ranks differ");

struct kiln_error {
    Error error;
};

/* For when there is no memory even for an error. */
static const kiln_error no_memory = {{ERROR_MEMORY}};

const char *kiln_version(void)
{
    return KILN_VERSION;
}

kiln_error *api_result(Error *error)
{
    if (!error_failed(error))
        return NULL;
    kiln_error *result = malloc(sizeof *result);
    if (!result) {
        error_clear(error);
        return (kiln_error *)&no_memory;
    }
    result->error = *error;
    *error = (Error){0};
    return result;
}

kiln_error *api_null_argument(const char *function)
{
    Error error = {0};
    error_set(&error, ERROR_INPUT, "%s was given NULL for a pointer that it needs", function);
    return api_result(&error);
}

bool api_succeeded(kiln_error *result, Error *error)
{
    if (!result)
        return true;
    error_set(error, result->error.code, "%s", kiln_error_message(result));
    kiln_error_destroy(result);
    return false;
}

kiln_status kiln_error_status(const kiln_error *error)
{
    return error ? (kiln_status)error->error.code : KILN_OK;
}

const char *kiln_error_message(const kiln_error *error)
{
    return error ? error_message(&error->error) : "";
}

void kiln_error_destroy(kiln_error *error)
{
    if (!error || error == &no_memory)
        return;
    error_clear(&error->error);
    free(error);
}

static Tensor unchecked_tensor(const kiln_tensor *given)
{
    Tensor tensor = {(DType)given->dtype, {given->rank}, (void *)given->data};
    memcpy(tensor.shape.dims, given->dims, sizeof given->dims);
    return tensor;
}

int64_t kiln_tensor_bytes(const kiln_tensor *given)
{
    Tensor tensor = unchecked_tensor(given);
    return dtype_is_onnx(given->dtype) && shape_is_valid(&tensor.shape) ? tensor_bytes(&tensor)
                                                                        : -1;
}

bool api_private_tensor(const kiln_tensor *given, Tensor *tensor, Error *error)
{
    *tensor = unchecked_tensor(given);
    int64_t bytes = kiln_tensor_bytes(given);
    if (bytes < 0)
        return error_set(error, ERROR_INPUT, "the tensor's type, rank or sizes are not valid");
    return bytes == 0 || given->data || error_set(error, ERROR_INPUT, "the tensor has no data");
}

kiln_tensor api_public_tensor(const Tensor *tensor)
{
    kiln_tensor result = {(kiln_dtype)tensor->dtype, tensor->shape.rank, .data = tensor->data};
    memcpy(result.dims, tensor->shape.dims, (size_t)result.rank * sizeof(int64_t));
    return result;
}

kiln_error *kiln_program_load(const char *path, kiln_program **program)
{
    if (program)
        *program = NULL;
    if (!path || !program)
        return api_null_argument(__func__);
    Error error = {0};
    *program = (kiln_program *)program_load(path, &error);
    return api_result(&error);
}

kiln_error *kiln_program_save(const kiln_program *program, const char *path)
{
    if (!program || !path)
        return api_null_argument(__func__);
    Error error = {0};
    program_save(api_program(program), path, &error);
    return api_result(&error);
}

void kiln_program_destroy(kiln_program *program)
{
    program_destroy(api_program(program));
}

const char *kiln_program_target_name(const kiln_program *program)
{
    return api_program(program)->target.name;
}

const char *kiln_program_note(const kiln_program *program, int index)
{
    const Program *p = api_program(program);
    return index >= 0 && index < p->notes.count ? p->notes.items[index] : NULL;
}

const char *kiln_program_entry_name(const kiln_program *program, int index)
{
    const Program *p = api_program(program);
    return index >= 0 && index < program_named_count(p) ? program_named_entry(p, index)->name
                                                        : NULL;
}

const ProgramEntry *api_find_entry(const kiln_program *program, const char *name)
{
    static const ProgramEntry none;
    Error error = {0};
    const ProgramEntry *entry = program_entry(api_program(program), name, &error);
    error_clear(&error);
    return entry ? entry : &none;
}

static const char *describe(const ProgramTensor *ports, int count, int index, kiln_tensor *tensor)
{
    if (index < 0 || index >= count)
        return NULL;
    DType dtype = ports[index].by.real ? ports[index].by.real : ports[index].dtype;
    if (tensor)
        *tensor = api_public_tensor(
            &(Tensor){dtype, program_host_shape(&ports[index], ports[index].shape)});
    return ports[index].name;
}

const char *kiln_program_input(const kiln_program *program, const char *entry, int index,
                               kiln_tensor *tensor)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe(found->inputs.items, found->inputs.count, index, tensor);
}

const char *kiln_program_output(const kiln_program *program, const char *entry, int index,
                                kiln_tensor *tensor)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe(found->outputs.items, found->outputs.count, index, tensor);
}

static int describe_scale(const ProgramTensor *ports, int count, int index, kiln_scale *scale)
{
    if (index < 0 || index >= count || !ports[index].by.real)
        return 0;
    if (scale)
        *scale = (kiln_scale){(kiln_dtype)ports[index].dtype, ports[index].by.scale,
                              ports[index].by.zero};
    return 1;
}

int kiln_program_input_scale(const kiln_program *program, const char *entry, int index,
                             kiln_scale *scale)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe_scale(found->inputs.items, found->inputs.count, index, scale);
}

int kiln_program_output_scale(const kiln_program *program, const char *entry, int index,
                              kiln_scale *scale)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe_scale(found->outputs.items, found->outputs.count, index, scale);
}

int kiln_program_input_count(const kiln_program *program, const char *entry)
{
    return api_find_entry(program, entry)->inputs.count;
}

int kiln_program_output_count(const kiln_program *program, const char *entry)
{
    return api_find_entry(program, entry)->outputs.count;
}
