/* A report for people. However busy the zone was, it keeps to one page of printable ASCII. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_PAGE_H
#define ALCOVE_AGENT_AUDIT_REPORT_PAGE_H

#include "base/json.h"

#define PAGE_TITLE "Alcove report on "
#define PAGE_COLUMNS 100
#define PAGE_LINES 66 /* with the signature's */

/* Returns the text, to be freed. */
char *page_render(const cJSON *report);

#endif
