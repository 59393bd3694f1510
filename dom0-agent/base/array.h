#ifndef ALCOVE_BASE_ARRAY_H
#define ALCOVE_BASE_ARRAY_H

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define LIST_OF(type)                                                                              \
	struct {                                                                                   \
		type *each; /* NOLINT(bugprone-macro-parentheses) */                               \
		size_t count;                                                                      \
	}

/* Steps a pointer over a LIST_OF(). */
#define for_each(item, list)                                                                       \
	for (typeof(*(list).each) const *(item) = (list).each;                                     \
	     (item) && (item) < (list).each + (list).count; (item)++)

#endif
