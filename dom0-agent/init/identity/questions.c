#include "init/identity/questions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/memory.h"
#include "init/channel.h"

struct question {
	TAILQ_ENTRY(question) link;
	question_callback *callback; /* NULL once it is forgotten */
	void *owner;
	struct alcove_question message;
};

/* The first has been sent. */
static TAILQ_HEAD(, question) questions = TAILQ_HEAD_INITIALIZER(questions);

static void send_first(void)
{
	const struct question *first = TAILQ_FIRST(&questions);

	if (first)
		channel_report(ALCOVE_REPORT_QUESTION, 0, &first->message, sizeof(first->message));
}

void questions_ask(enum alcove_question_kind kind, const char *words, size_t length,
		   question_callback *callback, void *owner)
{
	struct question *question = memory_zeroed(sizeof(*question));

	question->callback = callback;
	question->owner = owner;
	question->message.kind = kind;
	question->message.length = (uint32_t)length;
	memcpy(question->message.words, words, length);
	TAILQ_INSERT_TAIL(&questions, question, link);
	if (question == TAILQ_FIRST(&questions))
		send_first();
}

void questions_forget(const void *owner)
{
	struct question *question;

	TAILQ_FOREACH(question, &questions, link)
		if (question->owner == owner)
			break;
	if (!question)
		return;
	if (question == TAILQ_FIRST(&questions)) {
		question->callback = NULL;
		question->owner = question;
		return;
	}
	TAILQ_REMOVE(&questions, question, link);
	free(question);
}

void questions_take_answer(const struct spec *answer)
{
	struct question *question = TAILQ_FIRST(&questions);

	if (!question)
		return;
	TAILQ_REMOVE(&questions, question, link);
	send_first();
	if (question->callback)
		question->callback(question->owner, answer);
	free(question);
}
