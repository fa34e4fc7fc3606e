/* The public errors, tensors and monitors. */
#include "runtime/api.h"

#include <stdlib.h>

#define SAME_TYPE(id, ...) _Static_assert((int)KILN_##id == (int)DTYPE_##id, #id);
DTYPES(SAME_TYPE)
#define SAME_ERROR(id) _Static_assert((int)KILN_ERROR_##id == (int)ERROR_##id, #id)
SAME_ERROR(INPUT);
SAME_ERROR(UNSUPPORTED);
SAME_ERROR(FILE);
SAME_ERROR(MEMORY);
SAME_ERROR(EXECUTION);
SAME_ERROR(INTERNAL);
SAME_ERROR(CANCELLED);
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
    error_copy(error, &result->error);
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

kiln_error *api_keep_string(Arena *arena, const char **field, const char *string)
{
    const char *kept = string ? arena_string(arena, string) : NULL;
    if (kept || !string)
        *field = kept;
    return api_unless_out_of_memory(kept || !string);
}

static Tensor unchecked_tensor(const kiln_tensor *given)
{
    Tensor tensor = {(DType)given->dtype, {given->rank}, (void *)given->data};
    memcpy(tensor.shape.dims, given->dims, sizeof given->dims);
    return tensor;
}

const char *kiln_dtype_name(kiln_dtype dtype)
{
    return dtype_is_onnx(dtype) || dtype == KILN_TF32 ? dtype_name((DType)dtype) : NULL;
}

bool api_check_type(kiln_dtype dtype, Error *error)
{
    return kiln_dtype_name(dtype) ||
           error_set(error, ERROR_INPUT, "%d is not an element type", (int)dtype);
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

kiln_error *kiln_monitor_create(kiln_progress *progress, void *context, kiln_monitor **monitor)
{
    if (!monitor)
        return api_null_argument(__func__);
    if ((*monitor = malloc(sizeof **monitor)))
        **monitor = (Monitor){progress, context};
    return api_unless_out_of_memory(*monitor);
}

void kiln_monitor_destroy(kiln_monitor *monitor)
{
    free(monitor);
}

void kiln_monitor_cancel(kiln_monitor *monitor)
{
    monitor->is_cancelled = true;
}

void kiln_monitor_reset(kiln_monitor *monitor)
{
    monitor->is_cancelled = false;
}
