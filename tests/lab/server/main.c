/* Process 1 of the lab's dom0: runs commands for "alcove-lab exec", and reaps orphans. */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "session.h"

#define PORT 7000
/* Any user of the build machine can reach the forwarded port, but only the owner has this. */
#define TOKEN_PATH "/etc/alcove-lab-token"

static void read_token(char *token, int capacity)
{
	FILE *file = fopen(TOKEN_PATH, "re");

	if (!file || !fgets(token, capacity, file))
		err(1, TOKEN_PATH);
	fclose(file);
}

static int listen_for_clients(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int on = 1;

	if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		err(1, "listening on port %d", PORT);
	return listener;
}

int main(void)
{
	char token[128];
	int listener = listen_for_clients();

	read_token(token, sizeof(token));
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	fputs("alcove-lab: dom0 is ready\n", stderr);

	for (;;) {
		int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (connection < 0)
			continue;
		if (fork() == 0) {
			close(listener);
			signal(SIGCHLD, SIG_DFL);
			session_serve(connection, token);
			return 0;
		}
		close(connection);
	}
}
