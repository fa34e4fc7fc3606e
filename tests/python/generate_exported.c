/* Stands for an export's main.c. It gives a decoder a prompt and then single tokens, twice over
 * with a reset between, and prints each run's last logits. At the end it overfills the cache. */
#include "model.h"

enum { PROMPT = 5, TOKENS = 8, ROOM = 64 };

static bool step(Model *model, int past, int count, Message *error)
{
    int64_t ids[ROOM], mask[ROOM], positions[ROOM];
    for (int i = 0; i < ROOM; i++) {
        ids[i] = 7 * (past + i) + 1;
        mask[i] = 1;
        positions[i] = past + i;
    }
    ModelTensor inputs[] = {
        {2, {1, count}, ids}, {2, {1, past + count}, mask}, {2, {1, count}, positions}};
    ModelTensor logits;
    if (!model_run(model, model_entry(count == 1), inputs, &logits, error))
        return false;
    const float *last = (const float *)logits.data + (logits.dims[1] - 1) * logits.dims[2];
    for (int i = 0; i < logits.dims[2]; i++)
        printf("%.9g%c", last[i], i + 1 < logits.dims[2] ? ' ' : '\n');
    return true;
}

int main(int argc, char **argv)
{
    Message error = {""};
    Model *model = model_open(argv[argc - 1], -1, &error);
    bool ok = model;
    for (int round = 0; round < 2 && ok; round++) {
        model_reset(model);
        ok = step(model, 0, PROMPT, &error);
        for (int past = PROMPT; past < TOKENS && ok; past++)
            ok = step(model, past, 1, &error);
    }
    ok = ok && !step(model, TOKENS, 1, &error);
    fputs(error.text, stderr);
    model_close(model);
    return !ok;
}
