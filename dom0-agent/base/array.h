#ifndef ALCOVE_BASE_ARRAY_H
#define ALCOVE_BASE_ARRAY_H

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#endif
