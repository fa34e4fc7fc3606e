#include "cli/page.h"

#include <assert.h>
#include <string.h>

#include "cli/page_data.h"
#include "cli/page_parts.h"
#include "support/file.h"

/* A page stays under 10 MB. The listings come last, and get the room that is left. */
enum { DATA_ROOM = 7500000, PAGE_ROOM = 9500000, LEAST_LISTINGS_ROOM = 250000 };

static bool starts_with(const char *string, const char *start)
{
    return strncmp(string, start, strlen(start)) == 0;
}

static void fill_in(Text *text, const char *slot, Page page, const json_t *data, const json_t *bulk)
{
    const PagePart *part = starts_with(slot, "{{style") ? &page_style : &page_scripts[page];
    if (starts_with(slot, "{{data}}")) {
        page_add_data(text, data, DATA_ROOM);
    } else if (starts_with(slot, "{{listings}}")) {
        int64_t room = max_i64(PAGE_ROOM - (int64_t)text->length, LEAST_LISTINGS_ROOM);
        page_add_listings(text, json_object_get(bulk, "listings"), json_object_get(data, "kernels"),
                          (size_t)room);
    } else if (starts_with(slot, "{{style-hash}}") || starts_with(slot, "{{script-hash}}")) {
        page_add_base64(text, part->sha256, sizeof part->sha256);
    } else {
        assert(starts_with(slot, "{{style}}") || starts_with(slot, "{{script}}"));
        text_add(text, part->text);
    }
}

bool page_write(const char *path, Page page, const json_t *data, const json_t *bulk, Error *error)
{
    Text text = {0};
    const char *at = page_html;
    for (const char *slot; (slot = strstr(at, "{{")); at = strstr(slot, "}}") + 2) {
        text_append(&text, at, (size_t)(slot - at));
        fill_in(&text, slot, page, data, bulk);
    }
    text_add(&text, at);
    bool ok =
        text.failed ? error_no_memory(error) : file_write(path, text.data, text.length, error);
    text_free(&text);
    return ok;
}
