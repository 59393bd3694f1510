/* The signer against the results that AWS publishes, in its SigV4 test suite and for S3. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/array.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/interceptor/sigv4.h"

#define SUITE_TIME 1440938160 /* 20150830T123600Z */
#define S3_TIME 1369353600    /* 20130524T000000Z */
#define UNRESERVED "-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define OF_ROOT "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"
#define scoped_fields __attribute__((cleanup(fields_clear)))

/* Each of the headers is NAME:VALUE, with '|' between them. All are signed. */
static void build(struct fields *head, struct sigv4_claim *claim, const char *method,
		  const char *target, const char *headers)
{
	scoped_memory char *copy = memory_printf("%s", headers);
	char *end = claim->names;

	fields_set(head, ":method", method);
	fields_set(head, ":path", target);
	for (char *rest = copy, *value; (value = strsep(&rest, "|")) && *value;) {
		const char *name = strsep(&value, ":");

		assert_true(fields_receive(head, name, strlen(name), value, strlen(value)));
		end = stpcpy(stpcpy(end, name), ";");
	}
}

static void the_suite_of_aws_passes(void **state)
{
	static const struct {
		const char *signature, *method, *target, *headers, *body, *token;
	} cases[] = {
		{OF_ROOT, "GET", .target = "/"},
		{OF_ROOT, "GET", .target = "//"},
		{OF_ROOT, "GET", .target = "/./"},
		{OF_ROOT, "GET", .target = "/example1/example2/../.."},
		{"ef75d96142cf21edca26f06005da7988e4f8dc83a165a80865db7089db637ec5", "GET",
		 .target = "/./example"},
		{"9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84", "GET",
		 .target = "//example//"},
		{"652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "GET",
		 .target = "/example space/"},
		{"a853c9b21b528b19643d00910d35b83a10c366a10833ceefb45edd6c80e40f27", "GET",
		 .target = "/example/$delete"},
		{"07ef7494c76fa4850883e2b006601f940f8a34d404d0cfa977f52a65bbf5f24f", "GET",
		 .target = "/" UNRESERVED},
		{"8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85", "GET",
		 .target = "/\xe1\x88\xb4"},
		{"2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04", "GET",
		 .target = "/?\xe1\x88\xb4=bar"},
		{"371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac", "GET",
		 .target = "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1"},
		{"b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500", "GET",
		 .target = "/?Param2=value2&Param1=value1"},
		{"eedbc4e291e521cf13422ffca22be7d2eb8146eecf653089df300a15b2382bd1", "GET",
		 .target = "/?Param1=value2&Param1=Value1"},
		{"9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197", "GET",
		 .target = "/?" UNRESERVED "=" UNRESERVED},
		{"c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea", "GET",
		 .target = "/", .headers = "my-header1:value2|my-header1:value2|my-header1:value1"},
		{"08c7e5a9acfcfeb3ab6b2185e75ce8b1deb5e634ec47601a50643f830c755c01", "GET",
		 .target = "/",
		 .headers =
			 "my-header1:value4|My-Header1:value1|my-header1:value3|my-header1:value2"},
		{"acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736", "GET",
		 .target = "/", .headers = "my-header1: value1|my-header2: \"a   b   c\""},
		{"cdbc9802e29d2942e5e10b5bccfdd67c5f22c7c4e8ae67b53629efa58b974b7d", "POST",
		 .target = "/", .headers = "my-header1:VALUE1"},
		{"28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11", "POST",
		 .target = "/?Param1=value1"},
		{"ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a", "POST",
		 .target = "/", .headers = "content-type:application/x-www-form-urlencoded",
		 .body = "Param1=value1"},
		{"07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8", "GET",
		 .target = "/",
		 .token = "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267"},
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(cases); i++) {
		const typeof(*cases) *each = &cases[i / 2];
		struct aws_key key = {.id = (char *)"AKIDEXAMPLE",
				      "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY",
				      each->token};
		struct sigv4_claim claim = {.region = "us-east-1", .service = "service"};
		struct digest body = digest_of(each->body ?: "", strlen(each->body ?: ""));
		scoped_fields struct fields head = {0};

		build(&head, &claim, each->method, each->target, each->headers ?: "");
		fields_set(&head, i % 2 ? ":authority" : "Host", "example.amazonaws.com");
		fields_set(&head, "user-agent", "not signed");
		assert_string_equal(
			sigv4_sign(&head, &claim, &key, digest_hex(&body), SUITE_TIME).text,
			each->signature);
	}
}

static void the_example_for_s3_passes(void **state)
{
	struct aws_key key = {.id = (char *)"AKIAIOSFODNN7EXAMPLE",
			      "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
	struct sigv4_claim claim = {.region = "us-east-1", .service = "s3"};
	scoped_fields struct fields head = {0};

	(void)state;
	build(&head, &claim, "PUT", "/examplebucket/chunkObject.txt",
	      "host:s3.amazonaws.com|content-encoding:aws-chunked|"
	      "x-amz-content-sha256:STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER|"
	      "x-amz-decoded-content-length:66560|x-amz-storage-class:REDUCED_REDUNDANCY|"
	      "x-amz-trailer:x-amz-checksum-crc32c");
	sigv4_sign(&head, &claim, &key, fields_get(&head, "x-amz-content-sha256"), S3_TIME);
	assert_string_equal(
		fields_get(&head, "authorization"),
		"AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
		"SignedHeaders=content-encoding;host;x-amz-content-sha256;x-amz-date;"
		"x-amz-decoded-content-length;x-amz-storage-class;x-amz-trailer, "
		"Signature=106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e");
}

static void a_key_has_two_or_three_parts(void **state)
{
	static const char *const bad[] = {
		"", "id", ":12345678", "id:short", "id:12345678:", "a/b:12345678", "id:1234 5678"};
	scoped_aws_key struct aws_key key;

	(void)state;
	assert_true(aws_key_parse("id:12345678:token:with:colons", &key));
	assert_string_equal(key.secret, "12345678");
	assert_string_equal(key.token, "token:with:colons");
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
		scoped_aws_key struct aws_key refused;

		assert_false(aws_key_parse(bad[i], &refused));
	}
	assert_true(aws_key_is_evident("ASIAIOSFODNN7EXAMPLE:x"));
	assert_false(aws_key_is_evident("AKIAIOSFODNN7EXAMPLE"));
	assert_false(aws_key_is_evident("ASIA:12345678"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_suite_of_aws_passes),
		cmocka_unit_test(the_example_for_s3_passes),
		cmocka_unit_test(a_key_has_two_or_three_parts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
