#include "cli/export.h"
bool export_vectors(Invocation *call, const char *directory)
{
    return call_bad_usage(call, "%s", directory);
}
