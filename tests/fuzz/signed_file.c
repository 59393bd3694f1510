/*
 * The input is a byte that chooses a signed page, signed JSON or nothing, then damage to that, and
 * then what follows it in the file.
 */
#include <sys/mman.h>

#include "agent/audit/report/signature.h"
#include "agent/audit/verify.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

FUZZ(input)
{
	static const unsigned char secret[32] = "the same key in every run";
	scoped_seal_key EVP_PKEY *key =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, sizeof(secret));
	scoped_json cJSON *report = cJSON_Parse("{\"name\":\"job\"}");
	scoped_json cJSON *findings = cJSON_CreateObject();
	uint8_t form = input_u8(input) % 3;
	struct error error;
	scoped_memory char *genuine = signature_sign_report(key, report, form == 1, &error);
	scoped_memory char *text = memory_printf("%s", genuine);
	size_t length = form < 2 ? strlen(text) : 0;
	scoped_fd int fd = memfd_create("report", 0);

	if (length)
		input_damage(input, text, length);
	REQUIRE(pwrite(fd, text, length, 0) == (ssize_t)length);
	REQUIRE(pwrite(fd, input->bytes, input->length, (off_t)length) == (ssize_t)input->length);

	bool is_intact =
		!verify_file(fd, NULL, key, findings, &error) && !json_first(findings, "problems");

	REQUIRE(is_intact == (length && !input->length && !memcmp(text, genuine, length)));
}
