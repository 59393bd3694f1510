/* The input is a file on a zone's disk, which is to go into an image. */
#include "init/trust/traces.h"

#include "fuzz.h"

#define PEM "-----BEGIN CERTIFICATE-----\nYSBjZXJ0aWZpY2F0ZQ==\n-----END CERTIFICATE-----\n"

FUZZ(input)
{
	const struct span certificate = {(const uint8_t *)"a certificate", 13};
	const struct span file = {input->bytes, input->length};
	scoped_bytes struct byte_queue rest = {0};

	if (traces_remove(file, certificate, &rest)) {
		REQUIRE(rest.length < file.length);
		return;
	}
	REQUIRE(!rest.length);
	REQUIRE(!memmem(file.bytes, file.length, PEM, strlen(PEM)) ||
		memchr(file.bytes, 0, file.length));
}
