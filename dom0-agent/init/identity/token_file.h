/*
 * A token that nobody has read is not renewed on time, which would wake an idle zone. It is renewed
 * when it is next opened, and the opener waits for that. So whoever has seen one token, by whatever
 * means, still finds the file replaced at half that token's life.
 */
#ifndef ALCOVE_INIT_IDENTITY_TOKEN_FILE_H
#define ALCOVE_INIT_IDENTITY_TOKEN_FILE_H

#include <stdbool.h>

#define TOKEN_FILE_NAME "token"

/* Can be called in a template. wanted() is called when somebody begins to wait. */
void token_file_prepare(const char *folder, void (*wanted)(void));

/* False if it has been read, and so must be renewed on time. */
bool token_file_rest(void);

/* Just before the file is replaced. */
void token_file_forget_readers(void);

/* After the file has been replaced, or with NULL if it cannot be: ends any wait. */
void token_file_release(const char *token);

#endif
