/* The byte-level BPE tokenizer of GPT-2 and its kin, read from a Hugging Face tokenizer.json. */
#ifndef EXAMPLES_TOKENIZER_H
#define EXAMPLES_TOKENIZER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Tokenizer Tokenizer;

typedef struct {
    char text[512];
} TokenizerError;

/* NULL on failure, which includes any setting in the file that this would not obey. */
Tokenizer *tokenizer_load(const char *path, TokenizerError *error);
void tokenizer_destroy(Tokenizer *tokenizer);

/* `tokens` needs room for one for each byte of `text`. Returns their number, or -1 on failure, as
 * for a text that is not UTF-8. */
int64_t tokenizer_encode(Tokenizer *tokenizer, const char *text, int64_t *tokens,
                         TokenizerError *error);

/* Writes a token's bytes, which may be part of a character. An unknown token has none. */
void tokenizer_write(const Tokenizer *tokenizer, int64_t token, FILE *file);

/* Whether it is a mark, such as <|endoftext|>, and not text. */
bool tokenizer_is_special(const Tokenizer *tokenizer, int64_t token);

#endif
