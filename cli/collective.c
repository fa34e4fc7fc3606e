#include "cli/collective.h"

#include "cli/gemm.h"
#include "cli/source.h"
#include "compiler/api_options.h"
#include "compiler/collective.h"

bool collective_is_asked(const Invocation *call)
{
    return call_option(call, OPTION_COLLECTIVE) || call_option(call, OPTION_BYTES);
}

bool collective_open(Invocation *call)
{
    if (!call_option(call, OPTION_COLLECTIVE) || !call_option(call, OPTION_BYTES) ||
        !call_option(call, OPTION_CHIPS) || call_option(call, OPTION_GEMM) ||
        call_option(call, OPTION_PARALLEL))
        return call_bad_usage(call, "--collective, --bytes and --chips go together and stand for a "
                                    "model, as in --collective all-reduce --bytes 1MiB --chips 8");
    const char *size = call_option(call, OPTION_BYTES);
    Collective *collective = ARENA_NEW(&call->arena, Collective, 1);
    int64_t chips = 0;
    if (!collective)
        return error_no_memory(&call->error);
    if ((call->is_bad_usage =
             !collective_find(collective, call_option(call, OPTION_COLLECTIVE), &call->error)))
        return error_prefix(&call->error, "--collective");
    if (!call_count(call, OPTION_CHIPS, 2, MAX_CHIPS, &chips) ||
        !gemm_stand_in(call, OPTION_COLLECTIVE) || !source_read_options(call) ||
        !gemm_take_type(call, OPTION_COLLECTIVE, &collective->dtype))
        return false;
    collective->chips = (int)chips;
    if ((call->is_bad_usage = !collective_set_bytes(collective, parse_size(size), &call->error)))
        return error_prefix(&call->error, "--bytes %s", size);
    call->options->compile.collective = collective;
    return source_compile(call);
}
