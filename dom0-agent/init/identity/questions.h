/* Questions to the agent about the zone's identity. They go one at a time, in order. */
#ifndef ALCOVE_INIT_IDENTITY_QUESTIONS_H
#define ALCOVE_INIT_IDENTITY_QUESTIONS_H

#include "protocol/spec.h"

typedef void question_callback(void *owner, const struct spec *answer);

/* The words must fit a struct alcove_question. The callback is never called from in here. */
void questions_ask(enum alcove_question_kind kind, const char *words, size_t length,
		   question_callback *callback, void *owner);

/* The owner, which has one question at most, is gone. */
void questions_forget(const void *owner);

void questions_take_answer(const struct spec *answer);

#endif
