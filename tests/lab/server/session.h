#pragma once

/*
 * Serves one connection, in a process of its own: checks the token, runs the command and relays
 * its streams. If the client goes away first, the command's process group is killed.
 */
void session_serve(int connection, const char *token);
