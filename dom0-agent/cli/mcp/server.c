/*
 * alcove mcp. The main thread reads messages, and answers those that need no zone. One worker takes
 * the calls of tools in their order, and gives each command a thread. Another thread awaits the
 * end.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/line_reader.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/sandbox.h"
#include "cli/run_options.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "protocol/config_keys.h"

#define MAX_MESSAGE_BYTES (16U << 20)
#define MAX_OPEN_CALLS 64
/* For calls that are open when the input ends, as they are when it is a file. */
#define PARTING_SECONDS 5
/* As process 1 it reaps orphans, and nothing in the zone can kill it. */
#define IDLE_SCRIPT                                                                                \
	"trap 'exit 0' TERM; while command -v sleep; do sleep 86400 & wait; done >/dev/null"

/* A line, which may be a batch, and the replies that it has had so far. */
struct exchange {
	cJSON *input, *replies;
	unsigned int holders;
};

struct job {
	TAILQ_ENTRY(job) link;
	struct exchange *exchange;
	struct rpc_order order;
	int cancel_fd;
	bool is_taken, is_cancelled;
};

static struct {
	sigset_t endings;
	uint64_t lifetime_ms; /* or 0. The zone's own time-out would start anew at a rollback. */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	/* Under the lock, as are the exchanges and the output. */
	TAILQ_HEAD(, job) jobs;
	unsigned int job_count;
} server = {.lock = PTHREAD_MUTEX_INITIALIZER,
	    .changed = PTHREAD_COND_INITIALIZER,
	    .jobs = TAILQ_HEAD_INITIALIZER(server.jobs)};

static _Noreturn void finish(int code)
{
	static pthread_mutex_t once = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&once);
	sandbox_close();
	_exit(code);
}

/* The guarded stdout escapes what is not UTF-8, in a way that is still JSON. */
static void send_reply(const cJSON *reply)
{
	scoped_memory char *text = cJSON_PrintUnformatted(reply);

	if (puts(text) < 0 || fflush(stdout))
		finish(EXIT_FAILURE);
}

static bool is_batch(const struct exchange *exchange)
{
	return exchange->input && cJSON_IsArray(exchange->input) && exchange->input->child;
}

static void let_go(struct exchange *exchange)
{
	if (--exchange->holders)
		return;
	if (exchange->replies->child)
		send_reply(is_batch(exchange) ? exchange->replies : exchange->replies->child);
	cJSON_Delete(exchange->replies);
	cJSON_Delete(exchange->input);
	free(exchange);
}

static cJSON *call_tool(const struct job *job)
{
	scoped_memory char *text = NULL;
	size_t length;
	struct tool_call call = {job->order.arguments, job->cancel_fd,
				 open_memstream(&text, &length)};
	struct error error;

	if (!call.text)
		abort();

	int result = job->order.tool->run(&call, &error);

	if (result < 0)
		(void)fputs(error.message, call.text);
	(void)fclose(call.text);
	return rpc_answer_tool(&job->order, text, result != 0);
}

/* Under the lock. Takes the reply over, which may be NULL. */
static void close_job(struct job *job, cJSON *reply)
{
	if (job->is_cancelled)
		cJSON_Delete(reply);
	else
		cJSON_AddItemToArray(job->exchange->replies, reply);
	let_go(job->exchange);
	TAILQ_REMOVE(&server.jobs, job, link);
	server.job_count--;
	close(job->cancel_fd);
	free(job);
	pthread_cond_broadcast(&server.changed);
}

static void *do_job(void *job)
{
	cJSON *reply = call_tool(job);

	pthread_mutex_lock(&server.lock);
	close_job(job, reply);
	pthread_mutex_unlock(&server.lock);
	return NULL;
}

static bool start_thread(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	return !pthread_create(&thread, NULL, work, argument) && !pthread_detach(thread);
}

static struct job *take_job(void)
{
	struct job *job;

	pthread_mutex_lock(&server.lock);
	for (;; pthread_cond_wait(&server.changed, &server.lock)) {
		TAILQ_FOREACH(job, &server.jobs, link)
			if (!job->is_taken)
				break;
		if (job)
			break;
	}
	job->is_taken = true;
	pthread_mutex_unlock(&server.lock);
	return job;
}

static void *work(void *unused)
{
	for (struct job *job; (job = take_job());)
		if (!job->order.tool->runs_apart || !start_thread(do_job, job))
			do_job(job);
	return unused;
}

static void cancel(const cJSON *id)
{
	struct job *job;

	TAILQ_FOREACH(job, &server.jobs, link)
		if (!job->is_cancelled && cJSON_Compare(job->order.id, id, true))
			break;
	if (!job)
		return;
	job->is_cancelled = true;
	if (job->is_taken)
		eventfd_write(job->cancel_fd, 1);
	else
		close_job(job, NULL);
}

/* Returns a refusal, or NULL. */
static cJSON *queue(struct exchange *exchange, const struct rpc_order *order)
{
	int cancel_fd = server.job_count < MAX_OPEN_CALLS ? eventfd(0, EFD_CLOEXEC) : -1;

	if (cancel_fd < 0)
		return rpc_answer_tool(order, "too many calls are open; wait for one to end", true);

	struct job *job = memory_zeroed(sizeof(*job));

	*job = (struct job){.exchange = exchange, .order = *order, .cancel_fd = cancel_fd};
	exchange->holders++;
	server.job_count++;
	TAILQ_INSERT_TAIL(&server.jobs, job, link);
	pthread_cond_broadcast(&server.changed);
	return NULL;
}

static void take_message(struct exchange *exchange, cJSON *message)
{
	struct rpc_order order = rpc_judge(message);

	if (order.cancelled_id)
		cancel(order.cancelled_id);
	cJSON_AddItemToArray(exchange->replies, order.tool ? queue(exchange, &order) : order.reply);
}

static void take_line(const struct byte_queue *line)
{
	struct exchange *exchange = memory_zeroed(sizeof(*exchange));
	cJSON *refusal = NULL;

	*exchange = (struct exchange){.replies = cJSON_CreateArray(), .holders = 1};
	if (line->length > MAX_MESSAGE_BYTES)
		refusal = rpc_refuse(NULL, RPC_INVALID_REQUEST, "a message can have 16 MiB");
	else
		exchange->input = rpc_parse(byte_queue_front(line), line->length - 1, &refusal);
	pthread_mutex_lock(&server.lock);
	cJSON_AddItemToArray(exchange->replies, refusal);
	if (is_batch(exchange) && cJSON_GetArraySize(exchange->input) > MAX_OPEN_CALLS)
		cJSON_AddItemToArray(exchange->replies, rpc_refuse(NULL, RPC_INVALID_REQUEST,
								   "the batch is too long"));
	else if (is_batch(exchange))
		for (cJSON *message = exchange->input->child; message; message = message->next)
			take_message(exchange, message);
	else if (exchange->input)
		take_message(exchange, exchange->input);
	let_go(exchange);
	pthread_mutex_unlock(&server.lock);
}

static void read_messages(void)
{
	scoped_line_reader struct line_reader reader = {STDIN_FILENO, .left_bytes = UINT64_MAX};
	struct byte_queue line = {0};

	for (bool is_over = false; !is_over;) {
		is_over = line_reader_next(&reader, &(struct error){0}) <= 0;
		if (!is_over && reader.length && line.length <= MAX_MESSAGE_BYTES)
			byte_queue_append(&line, reader.line, reader.length);
		if (!is_over && !reader.has_newline)
			continue;
		byte_queue_append(&line, "", 1);
		take_line(&line);
		byte_queue_clear(&line);
	}
}

static void await_open_calls(void)
{
	struct timespec end = clock_timespec(clock_realtime_ns() + PARTING_SECONDS * NS_PER_SECOND);

	pthread_mutex_lock(&server.lock);
	while (server.job_count && !pthread_cond_timedwait(&server.changed, &server.lock, &end))
		continue;
	pthread_mutex_unlock(&server.lock);
}

static void *await_ending(void *unused)
{
	struct timespec lifetime = clock_timespec(server.lifetime_ms * NS_PER_MS);

	(void)unused;
	if (TEMP_FAILURE_RETRY(
		    sigtimedwait(&server.endings, NULL, server.lifetime_ms ? &lifetime : NULL)) > 0)
		finish(EXIT_SUCCESS);
	(void)fputs("alcove: the --timeout has passed\n", stderr);
	finish(ALCOVE_CODE_KILLED);
}

static int make_config(struct invocation *invocation, struct error *error)
{
	cJSON *config = invocation->params;

	if (json_is_true(config, CONFIG_KEY(tty)))
		return error_set(error, EINVAL, "an MCP server has no terminal; drop -t");
	if (json_get(invocation->local, "id_file"))
		return error_set(error, ENOTSUP, "--cidfile is not supported here; use --name");
	values_merge_env(invocation);
	json_set_string(config, CONFIG_KEY(image), invocation->operands[0]);
	for (char **word = invocation->operands + 1; *word; word++)
		json_append_string(json_ensure_array(config, CONFIG_KEY(command)), *word);
	if (invocation->operand_count == 1 && !json_get(config, CONFIG_KEY(entrypoint)))
		json_set(config, CONFIG_KEY(entrypoint),
			 cJSON_CreateStringArray((const char *[]){"sh", "-c", IDLE_SCRIPT}, 3));
	return 0;
}

static int serve(struct invocation *invocation, struct error *error)
{
	(void)signal(SIGPIPE, SIG_IGN);
	if (make_config(invocation, error) || sandbox_open(invocation->params, error))
		return -1;
	server.lifetime_ms = (uint64_t)json_integer(invocation->params, CONFIG_KEY(timeout_ms), 0);
	sigemptyset(&server.endings);
	sigaddset(&server.endings, SIGHUP);
	sigaddset(&server.endings, SIGINT);
	sigaddset(&server.endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &server.endings, NULL);
	if (!start_thread(await_ending, NULL) || !start_thread(work, NULL))
		return error_set(error, EAGAIN, "cannot start a thread");
	read_messages();
	await_open_calls();
	finish(EXIT_SUCCESS);
}

const struct verb mcp_verbs[] = {
	{
		.name = "mcp",
		.operands = "IMAGE [COMMAND [ARG...]]",
		.summary =
			"Serve an agent's tool calls from a new zone, over MCP on standard input",
		.examples = "alcove mcp --allow example.com -v .:/src:review -w /src python:3.12\n",
		.options = create_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.has_own_exit_code = true,
		.run = serve,
	},
	{0},
};
