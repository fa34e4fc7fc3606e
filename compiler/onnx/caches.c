#include "compiler/onnx/caches.h"

static const char past_prefix[] = "past_key_values", present_prefix[] = "present";

static bool is_past(const OnnxInput *input)
{
    return strncmp(input->port.name, past_prefix, strlen(past_prefix)) == 0;
}

/* The last of its dimensions that has a range, but for the batch; or NULL. */
static OnnxSymbol *growing_symbol(const OnnxInputs *inputs, const OnnxInput *input)
{
    for (int d = input->port.shape.rank - 1; d > 0; d--) {
        OnnxSymbol *symbol = onnx_find_symbol(inputs, input->port.symbols[d]);
        if (symbol && symbol->slack)
            return symbol;
    }
    return NULL;
}

static const char *find_output(const OnnxBody *body, const OnnxBindings *bindings, Nearest *nearest)
{
    OnnxNames outputs = bindings->outputs.count
                            ? bindings->outputs
                            : (OnnxNames){body->outputs.items, body->outputs.count};
    for (int i = 0; i < outputs.count; i++) {
        if (strcmp(outputs.items[i], nearest->word) == 0)
            return outputs.items[i];
        nearest_offer(nearest, outputs.items[i]);
    }
    return NULL;
}

static bool fail_pair(OnnxModel *model, const char *kind, const Nearest *nearest, Error *error)
{
    return error_set(error, ERROR_INPUT, "--state: the model has no %s %s; did you mean %s?", kind,
                     onnx_quote(model, nearest->word),
                     onnx_quote(model, nearest->best ? nearest->best : ""));
}

static bool mark_pair(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                      OnnxInputs *inputs, OnnxStatePair pair, Error *error)
{
    OnnxInput *input = onnx_find_input(inputs, pair.input);
    Nearest output = {.word = pair.output}, nearest = {.word = pair.input};
    const char *name = find_output(body, bindings, &output);
    if (!name)
        return fail_pair(model, "output", &output, error);
    for (int i = 0; i < inputs->all.count; i++) {
        const OnnxInput *other = &inputs->all.items[i];
        if (other->next && (other == input) != (other->next == name))
            return error_set(error, ERROR_INPUT, "--state: %s is in two pairs",
                             onnx_quote(model, other == input ? pair.input : name));
        nearest_offer(&nearest, other->port.name);
    }
    if (input)
        input->next = name;
    return input || fail_pair(model, "input", &nearest, error);
}

static void mark_usual_pairs(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                             OnnxInputs *inputs)
{
    for (OnnxInput *input = inputs->all.items; input < inputs->all.items + inputs->all.count;
         input++) {
        if (input->next || !is_past(input) || !growing_symbol(inputs, input))
            continue;
        const char *name =
            onnx_format(model, "%s%s", present_prefix, input->port.name + strlen(past_prefix));
        input->next = find_output(body, bindings, &(Nearest){.word = name});
    }
}

static bool is_mask(const OnnxInput *input)
{
    return input->port.shape.rank > 1 && strstr(input->port.name, "mask") &&
           !strstr(input->port.name, "encoder");
}

/* The new tokens lie along axis 1 of the first other input. */
static const OnnxInput *find_tokens(const OnnxInputs *inputs)
{
    for (const OnnxInput *input = inputs->all.items; input < inputs->all.items + inputs->all.count;
         input++) {
        if (!input->next && !input->is_inner && !is_past(input) && !is_mask(input) &&
            input->port.shape.rank > 1)
            return input;
    }
    return NULL;
}

/* A mask covers the cache and the new tokens, even if it was given a range of its own. */
static void tie_masks(OnnxInputs *inputs, const OnnxSymbol *past, const OnnxSymbol *tokens)
{
    for (const OnnxInput *input = inputs->all.items; input < inputs->all.items + inputs->all.count;
         input++) {
        OnnxSymbol *total =
            is_mask(input)
                ? onnx_find_symbol(inputs, input->port.symbols[input->port.shape.rank - 1])
                : NULL;
        if (total && total != past && total != tokens && (total->size < 0 || total->slack)) {
            total->addends[0] = past;
            total->addends[1] = tokens;
        }
    }
}

static void take_tokens(OnnxInputs *inputs, const OnnxInput *cache, bool is_decode)
{
    static const OnnxSymbol one = {"", 1};
    const OnnxSymbol *past = growing_symbol(inputs, cache);
    const OnnxInput *input = find_tokens(inputs);
    OnnxSymbol *tokens = input ? onnx_find_symbol(inputs, input->port.symbols[1]) : NULL;
    if (!input || tokens == past || (!tokens && input->port.shape.dims[1] != 1))
        return;
    if (tokens && tokens->size < 0) {
        tokens->size = min_i64(ONNX_USUAL_PREFILL, past->size + 1);
        tokens->slack = tokens->size - 1;
    }
    if (tokens && is_decode)
        *tokens = (OnnxSymbol){tokens->name, 1, .is_loose = true};
    else if (tokens)
        tokens->is_loose = true;
    tie_masks(inputs, past, tokens ? tokens : &one);
    if (cache->next)
        inputs->entry = tokens && tokens->size > 1 ? ONNX_PREFILL : ONNX_DECODE;
}

static const OnnxInput *find_cache(const OnnxInputs *inputs)
{
    const OnnxInput *found = NULL;
    for (int i = inputs->all.count - 1; i >= 0; i--) {
        const OnnxInput *input = &inputs->all.items[i];
        if (growing_symbol(inputs, input) &&
            (input->next || (is_past(input) && !(found && found->next))))
            found = input;
    }
    return found;
}

bool onnx_find_caches(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                      OnnxInputs *inputs, Error *error)
{
    for (int i = 0; i < bindings->state_count; i++) {
        if (!mark_pair(model, body, bindings, inputs, bindings->states[i], error))
            return false;
    }
    if (!bindings->finds_no_state)
        mark_usual_pairs(model, body, bindings, inputs);
    if (find_cache(inputs))
        take_tokens(inputs, find_cache(inputs), bindings->prefill != NULL);
    return true;
}

void onnx_complete_caches(OnnxInputs *inputs)
{
    const OnnxInput *cache = find_cache(inputs);
    OnnxSymbol *batch = cache ? onnx_find_symbol(inputs, cache->port.symbols[0]) : NULL;
    if (batch && batch->size < 0)
        batch->size = 1;
}
