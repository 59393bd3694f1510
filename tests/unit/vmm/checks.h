/* cmocka, with the headers that it needs before it. */
#ifndef ALCOVE_TESTS_VMM_CHECKS_H
#define ALCOVE_TESTS_VMM_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static inline void skip_unless_root(const char *why)
{
	if (geteuid() == 0)
		return;
	print_message("skipped: only root can %s\n", why);
	skip();
}

#endif
