/*
 * Answers ALCOVE_ORDER_DROWSE. Linux wakes an idle zone every few seconds for chores that can wait,
 * such as its network device's watchdog, which no setting stops.
 */
#ifndef ALCOVE_INIT_DROWSE_H
#define ALCOVE_INIT_DROWSE_H

/* Reports when it knows, and never waits. */
void drowse_consider(void);

/* Goes through the same steps for a template's warm-up copy, and reports nothing. */
void drowse_rehearse(void);

#endif
