#include "agent/isolation/cpu_list.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

cpu_set_t cpu_list_read(int dir, const char *path)
{
	struct error ignored;
	scoped_memory char *text = file_read_text(dir, path, 64 * KIB, &ignored);
	cpu_set_t set;

	CPU_ZERO(&set);
	for (char *rest = text; rest && *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
		unsigned long first = strtoul(rest, &rest, 10),
			      last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &set);
	}
	return set;
}

char *cpu_list_format(const cpu_set_t *set)
{
	char *text = memory_printf("\n");

	for (int cpu = CPU_SETSIZE - 1; cpu >= 0; cpu--) {
		if (!CPU_ISSET(cpu, set))
			continue;

		scoped_memory char *later = text;

		text = memory_printf("%d%s%s", cpu, *later == '\n' ? "" : ",", later);
	}
	return text;
}
