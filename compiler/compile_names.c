/* The names that options give to their choices. */
#include "compiler/compile.h"

/* Returns the place of a name among the choices, or -1 with an error that lists them. */
static int find_choice(const char *name, const char *what, const char *const *choices, int count,
                       Error *error)
{
    for (int i = 0; i < count; i++) {
        if (strcmp(name, choices[i]) == 0)
            return i;
    }
    Text message = {0};
    text_quote(&message, name);
    text_format(&message, " is no %s; these are: ", what);
    for (int i = 0; i < count; i++)
        text_format(&message, "%s%s", i ? ", " : "", choices[i]);
    error_set(error, ERROR_INPUT, "%s", text_string(&message));
    text_free(&message);
    return -1;
}

const char *const compile_arrangements[] = {[ARRANGE_AUTO] = "auto",
                                            [ARRANGE_SIDE_BY_SIDE] = "side-by-side",
                                            [ARRANGE_IN_TURNS] = "in-turns",
                                            [ARRANGE_STREAMED] = "streamed",
                                            NULL};

bool compile_find_arrangement(const char *name, ArrangeMode *mode, Error *error)
{
    int found = find_choice(name, "arrangement", compile_arrangements,
                            COUNT_OF(compile_arrangements) - 1, error);
    if (found >= 0)
        *mode = (ArrangeMode)found;
    return found >= 0;
}

bool compile_find_precision(const char *name, const Target *target, Precision *precision,
                            Error *error)
{
    if (precision_find(name, precision))
        return true;
    Text message = {0};
    text_quote(&message, name);
    text_add(&message, " is no precision; these are: ");
    precision_list(&message, target);
    error_set(error, ERROR_INPUT, "%s", text_string(&message));
    text_free(&message);
    return false;
}

const char *const compile_outliers[] = {[OUTLIERS_SMOOTH] = "smooth",
                                        [OUTLIERS_PER_TOKEN] = "per-token",
                                        [OUTLIERS_NONE] = "none",
                                        NULL};

bool compile_find_outliers(const char *name, Outliers *outliers, Error *error)
{
    int found = find_choice(name, "way with outliers", compile_outliers,
                            COUNT_OF(compile_outliers) - 1, error);
    if (found >= 0)
        *outliers = (Outliers)found;
    return found >= 0;
}

bool compile_find_sparsity(const char *name, bool *prunes, Error *error)
{
    static const char *const names[] = {"none", "2:4"};
    int found = find_choice(name, "pattern to prune to", names, COUNT_OF(names), error);
    if (found >= 0)
        *prunes = found;
    return found >= 0;
}
