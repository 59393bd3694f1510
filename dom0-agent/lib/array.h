#ifndef ALCOVE_LIB_ARRAY_H
#define ALCOVE_LIB_ARRAY_H

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#endif
