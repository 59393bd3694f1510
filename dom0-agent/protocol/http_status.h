/* The statuses of HTTP that Alcove gives or looks for. */
#ifndef ALCOVE_PROTOCOL_HTTP_STATUS_H
#define ALCOVE_PROTOCOL_HTTP_STATUS_H

#define HTTP_STATUSES(ROW)                                                                         \
	ROW(101, SWITCHING_PROTOCOLS, "Switching Protocols")                                       \
	ROW(200, OK, "OK")                                                                         \
	ROW(204, NO_CONTENT, "No Content")                                                         \
	ROW(300, MULTIPLE_CHOICES, "Multiple Choices")                                             \
	ROW(304, NOT_MODIFIED, "Not Modified")                                                     \
	ROW(400, BAD_REQUEST, "Bad Request")                                                       \
	ROW(401, UNAUTHORIZED, "Unauthorized")                                                     \
	ROW(403, FORBIDDEN, "Forbidden")                                                           \
	ROW(404, NOT_FOUND, "Not Found")                                                           \
	ROW(405, METHOD_NOT_ALLOWED, "Method Not Allowed")                                         \
	ROW(408, REQUEST_TIMEOUT, "Request Timeout")                                               \
	ROW(413, PAYLOAD_TOO_LARGE, "Payload Too Large")                                           \
	ROW(421, MISDIRECTED_REQUEST, "Misdirected Request")                                       \
	ROW(500, INTERNAL_SERVER_ERROR, "Internal Server Error")                                   \
	ROW(501, NOT_IMPLEMENTED, "Not Implemented")                                               \
	ROW(502, BAD_GATEWAY, "Bad Gateway")                                                       \
	ROW(503, SERVICE_UNAVAILABLE, "Service Unavailable")

#define HTTP_STATUS_NAME(number, name, reason) HTTP_STATUS_##name = (number),
enum http_status {
	HTTP_STATUSES(HTTP_STATUS_NAME)
};

/* Empty for any other status. */
const char *http_status_reason(unsigned int status);

#endif
