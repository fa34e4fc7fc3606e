/* Tables as comma-separated values, by RFC 4180 but with plain line feeds. A spreadsheet finds no
 * formula in them, and a terminal no control character, so each row is one line. */
#ifndef KILN_CLI_CSV_H
#define KILN_CLI_CSV_H

#include <jansson.h>

#include "support/text.h"

/* Starts zeroed but for its text. */
typedef struct {
    Text *text;
    int column;
} Csv;

/* An apostrophe goes in front of what a spreadsheet would compute. */
void csv_string(Csv *csv, const char *string);
/* A string, a number that reads back exactly, or a boolean as 1 or 0. An array of strings or
 * integers is joined by " | ". NULL and null leave the cell empty. */
void csv_value(Csv *csv, const json_t *value);
/* The member of an object. For NULL, as in a header, the key itself with an ending. */
void csv_member(Csv *csv, const json_t *object, const char *key, const char *ending);
void csv_end_row(Csv *csv);

#endif
