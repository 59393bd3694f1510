#include "init/identity/identity.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"
#include "init/identity/token_file.h"
#include "init/storage/run_folder.h"

#define KEY_PATH IDENTITY_FOLDER "/svid.key"
#define RETRY_MS 10000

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

void identity_ask(enum alcove_question_kind kind, const char *words, size_t length,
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

void identity_forget_question(const void *owner)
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

void identity_take_answer(const struct spec *answer)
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

/* In the order of writing: whoever sees a new certificate finds its key and its root. */
static struct {
	enum alcove_spec_tag tag;
	mode_t mode;
	const char *path;
	char *value;
} parts[] = {
	{.tag = ALCOVE_SPEC_SPIFFE_ID},
	{.tag = ALCOVE_SPEC_JWT_BUNDLE},
	{ALCOVE_SPEC_BUNDLE, 0644, .path = IDENTITY_FOLDER "/bundle.pem"},
	{ALCOVE_SPEC_SVID_KEY, 0600, .path = KEY_PATH},
	{ALCOVE_SPEC_SVID, 0644, .path = IDENTITY_FOLDER "/svid.pem"},
	{ALCOVE_SPEC_TOKEN, 0644, .path = IDENTITY_FOLDER "/" TOKEN_FILE_NAME},
};

static void (*announce_renewal)(void);
static int timer = -1;
/* Monotonic times. */
static uint64_t token_due_ms, svid_due_ms;
static bool is_asking;
static bool is_answer_outdated;
static uint64_t token_half_life_ms, failing_since_ms; /* the second is 0 after a success */

const char *identity_field(enum alcove_spec_tag tag)
{
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (parts[i].tag == tag)
			return parts[i].value;
	return NULL;
}

bool identity_is_present(void)
{
	return identity_field(ALCOVE_SPEC_SPIFFE_ID);
}

static void wake_at(uint64_t time_ms)
{
	struct itimerspec time = {.it_value = {time_ms / 1000, time_ms % 1000 * NS_PER_MS}};

	timerfd_settime(timer, TFD_TIMER_ABSTIME, &time, NULL);
}

static void note_renewal(const struct spec *fields, enum alcove_spec_tag tag, uint64_t *due_ms)
{
	const char *delay_ms = spec_find(fields, tag);

	if (delay_ms)
		*due_ms = clock_monotonic_ms() + strtoull(delay_ms, NULL, 10);
}

int identity_install(const struct spec *fields, struct error *error)
{
	token_file_forget_readers();
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		const char *value = spec_find(fields, parts[i].tag);

		if (!value || (parts[i].value && !strcmp(parts[i].value, value)))
			continue;
		if (parts[i].path &&
		    run_folder_write(parts[i].path, value, strlen(value), parts[i].mode, error) < 0)
			return -1;
		free(parts[i].value);
		parts[i].value = memory_printf("%s", value);
	}
	token_file_release(identity_field(ALCOVE_SPEC_TOKEN));
	note_renewal(fields, ALCOVE_SPEC_TOKEN_RENEWAL, &token_due_ms);
	token_half_life_ms = token_due_ms - MIN(token_due_ms, clock_monotonic_ms());
	failing_since_ms = 0;
	note_renewal(fields, ALCOVE_SPEC_SVID_RENEWAL, &svid_due_ms);
	wake_at(MIN(token_due_ms, svid_due_ms));
	return 0;
}

/*
 * Whoever waits for the token gets the old one while that is good. Otherwise they sit out as long
 * an outage as a token that was renewed on time would have.
 */
static void retry_later(void)
{
	uint64_t now = clock_monotonic_ms();

	failing_since_ms = failing_since_ms ?: now;
	if (now + RETRY_MS < token_due_ms + token_half_life_ms ||
	    now >= failing_since_ms + token_half_life_ms)
		token_file_release(NULL);
	wake_at(now + RETRY_MS);
}

static void take_renewal(void *owner, const struct spec *answer)
{
	struct error error;

	(void)owner;
	is_asking = false;
	if (!spec_find(answer, ALCOVE_SPEC_TOKEN)) {
		retry_later();
	} else if (identity_install(answer, &error) < 0) {
		warnx("%s", error.message);
		retry_later();
	} else {
		announce_renewal();
	}
	if (is_answer_outdated)
		identity_renew();
}

static void ask(void)
{
	bool is_svid_due = svid_due_ms <= clock_monotonic_ms();

	is_asking = true;
	is_answer_outdated = false;
	identity_ask(is_svid_due ? ALCOVE_ASK_RENEW_ALL : ALCOVE_ASK_RENEW_TOKEN, "", 0,
		     take_renewal, NULL);
}

int identity_replace(const struct spec *fields, struct error *error)
{
	if (identity_install(fields, error) < 0)
		return -1;
	announce_renewal();
	return 0;
}

void identity_renew(void)
{
	if (!identity_is_present())
		return;
	svid_due_ms = 0;
	if (is_asking)
		is_answer_outdated = true;
	else
		ask();
}

static void ask_unless_asking(void)
{
	if (!is_asking)
		ask();
}

bool identity_rest(void)
{
	if (!identity_is_present() || is_asking || failing_since_ms ||
	    svid_due_ms <= clock_monotonic_ms() || !token_file_rest())
		return false;
	wake_at(svid_due_ms);
	return true;
}

static void ring(void *owner, uint32_t events)
{
	uint64_t count;

	(void)owner;
	(void)events;
	if (read(timer, &count, sizeof(count)) > 0 && !identity_rest())
		ask_unless_asking();
}

int identity_prepare(void (*renewed)(void), struct error *error)
{
	announce_renewal = renewed;
	timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (timer < 0 || mkdirat(run_folder_fd(), IDENTITY_FOLDER, 0755) < 0)
		return error_from_errno(error, "cannot prepare for an identity");
	watch_set(timer, EPOLLIN, ring, NULL);
	token_file_prepare(RUN_FOLDER_IN_INIT "/" IDENTITY_FOLDER, ask_unless_asking);
	return 0;
}

int identity_hand_over(uid_t uid, gid_t gid, struct error *error)
{
	if (identity_is_present() && uid && fchownat(run_folder_fd(), KEY_PATH, uid, gid, 0) < 0)
		return error_from_errno(error, "cannot give the identity's key to user %u", uid);
	return 0;
}

int identity_share(struct error *error)
{
	if (identity_is_present() && fchmodat(run_folder_fd(), KEY_PATH, 0644, 0) < 0)
		return error_from_errno(error, "cannot share the identity's key");
	return 0;
}
