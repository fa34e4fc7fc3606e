#include "cli/export.h"
bool export_cuda(Invocation *call, const char *directory)
{
    return call_bad_usage(call, "%s", directory);
}
bool export_opencl(Invocation *call, const char *directory)
{
    return call_bad_usage(call, "%s", directory);
}
