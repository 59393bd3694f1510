/* The paths of HTTP requests, and the patterns that rules hold them against (RFC 3986). */
#ifndef ALCOVE_POLICY_REQUEST_PATH_H
#define ALCOVE_POLICY_REQUEST_PATH_H

#include <stdbool.h>

/*
 * Rewrites a path without a query, never making it longer: needless escapes are undone, the others
 * are put in capitals, and "." and ".." are resolved. False if it is malformed, or if a lenient
 * server could still find a ".." in it, as in "..%2F" or "..;".
 */
bool request_path_normalise(char *path);

/* A '*' at the pattern's end stands for anything, and elsewhere for a part of one segment. */
bool request_path_matches(const char *pattern, const char *path);

/*
 * Cuts the next parameter off a query, and decodes both parts in place as the most lenient server
 * would. False after the last.
 */
bool request_path_next_parameter(char **query, char **name, char **value);

#endif
