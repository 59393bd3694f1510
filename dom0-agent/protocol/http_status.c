#include "protocol/http_status.h"

#define REASON_CASE(number, name, reason)                                                          \
	case number:                                                                               \
		return reason;

const char *http_status_reason(unsigned int status)
{
	switch (status) {
		HTTP_STATUSES(REASON_CASE)
	default:
		return "";
	}
}
