/* OpenSSL reads what init writes. The system tests give it to a JVM. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "agent/features/identity/x509.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/trust/java_store.h"
#include "init/trust/traces.h"

#define EMPTY_JKS "\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0"
#define JKS_PASSWORD "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

static X509 *make_ca(const char *name, struct byte_queue *der)
{
	scoped_p256 EVP_PKEY *key = p256_generate();
	scoped_svid X509 *made = svid_sign(&(struct svid_order){
		.common_name = name, .key = key, .is_ca = true, .issuer_key = key});
	scoped_memory char *pem = svid_format(made);

	assert_true(der_from_pem(pem, der));
	return d2i_X509(NULL, &(const uint8_t *){span_of(der).bytes}, (long)der->length);
}

static void test_the_subjects_hash_is_openssls(void **state)
{
	scoped_bytes struct byte_queue der = {0};
	scoped_svid X509 *ca = make_ca("Alcove zone 0123456789ab", &der);
	uint32_t hash;

	(void)state;
	assert_true(der_subject_hash(span_of(&der), &hash));
	assert_int_equal(hash, X509_subject_name_hash(ca));
}

static void test_pkcs12_keeps_its_certificates_and_gains_one(void **state)
{
	scoped_bytes struct byte_queue old_der = {0}, new_der = {0}, result = {0};
	scoped_chain STACK_OF(X509) *before = sk_X509_new_null(), *after = NULL;
	scoped_svid X509 *added = make_ca("added", &new_der);
	scoped_memory uint8_t *bytes = NULL;

	(void)state;
	sk_X509_push(before, make_ca("old", &old_der));

	PKCS12 *store = PKCS12_create("changeit", NULL, NULL, NULL, before, -1, -1, 0, 1, 0);
	size_t length = (size_t)i2d_PKCS12(store, &bytes);

	PKCS12_free(store);
	for (size_t cut = 0; cut < length; cut++)
		assert_false(java_store_add((struct span){bytes, cut}, span_of(&new_der), &result));
	assert_true(java_store_add((struct span){bytes, length}, span_of(&new_der), &result));
	store = d2i_PKCS12(NULL, &(const uint8_t *){span_of(&result).bytes}, (long)result.length);
	assert_int_equal(PKCS12_parse(store, NULL, NULL, NULL, &after), 1);
	PKCS12_free(store);
	assert_int_equal(sk_X509_num(after), 2);
	assert_int_equal(X509_cmp(sk_X509_value(after, 0), sk_X509_value(before, 0)), 0);
	assert_int_equal(X509_cmp(sk_X509_value(after, 1), added), 0);
	assert_string_equal((char *)X509_alias_get0(sk_X509_value(after, 1), NULL), "alcove-zone");
}

static void test_a_jks_with_another_password_is_left_alone(void **state)
{
	static const uint8_t digested[] = JKS_PASSWORD EMPTY_JKS;
	uint8_t store[sizeof(EMPTY_JKS) - 1 + SHA_DIGEST_LENGTH] = EMPTY_JKS;
	const struct span whole = {store, sizeof(store)}, certificate = {digested, 1};
	scoped_bytes struct byte_queue result = {0};

	(void)state;
	assert_false(java_store_add(whole, certificate, &result));
	SHA1(digested, sizeof(digested) - 1, store + sizeof(EMPTY_JKS) - 1);
	assert_true(java_store_add(whole, certificate, &result));
	assert_memory_equal(byte_queue_front(&result), "\xfe\xed\xfe\xed\0\0\0\2\0\0\0\1", 12);
}

static void test_a_store_gives_the_certificate_up_again(void **state)
{
	static const uint8_t digested[] = JKS_PASSWORD EMPTY_JKS;
	uint8_t empty[sizeof(EMPTY_JKS) - 1 + SHA_DIGEST_LENGTH] = EMPTY_JKS;
	scoped_bytes struct byte_queue kept = {0}, ca = {0}, before = {0}, both = {0}, after = {0};
	scoped_svid X509 *first = make_ca("kept", &kept), *second = make_ca("zone", &ca);

	(void)state;
	SHA1(digested, sizeof(digested) - 1, empty + sizeof(EMPTY_JKS) - 1);
	java_store_add((struct span){empty, sizeof(empty)}, span_of(&kept), &before);
	java_store_add(span_of(&before), span_of(&ca), &both);
	assert_true(traces_remove(span_of(&both), span_of(&ca), &after));
	assert_int_equal(after.length, before.length);
	assert_memory_equal(byte_queue_front(&after), byte_queue_front(&before), before.length);
}

static void test_pkcs12_loses_one_bag_of_a_safe(void **state)
{
	scoped_bytes struct byte_queue kept = {0}, ca = {0}, result = {0};
	scoped_chain STACK_OF(X509) *before = sk_X509_new_null(), *after = NULL;
	scoped_memory uint8_t *bytes = NULL;

	(void)state;
	sk_X509_push(before, make_ca("zone", &ca));
	sk_X509_push(before, make_ca("kept", &kept));

	PKCS12 *store = PKCS12_create("changeit", NULL, NULL, NULL, before, -1, -1, 0, 1, 0);
	size_t length = (size_t)i2d_PKCS12(store, &bytes);

	PKCS12_free(store);
	assert_true(traces_remove((struct span){bytes, length}, span_of(&ca), &result));
	store = d2i_PKCS12(NULL, &(const uint8_t *){span_of(&result).bytes}, (long)result.length);
	assert_int_equal(PKCS12_parse(store, NULL, NULL, NULL, &after), 1);
	PKCS12_free(store);
	assert_int_equal(sk_X509_num(after), 1);
	assert_int_equal(X509_cmp(sk_X509_value(after, 0), sk_X509_value(before, 1)), 0);
}

static void test_text_loses_the_certificate_and_an_archive_does_not(void **state)
{
	scoped_bytes struct byte_queue kept = {0}, ca = {0}, rest = {0};
	scoped_svid X509 *first = make_ca("kept", &kept), *second = make_ca("zone", &ca);
	scoped_memory char *one = svid_format(first), *other = svid_format(second);
	scoped_memory char *bundle = memory_printf("%s%s%s", other, one, other);
	struct span text = {(uint8_t *)bundle, strlen(bundle)};

	(void)state;
	assert_false(
		traces_remove((struct span){text.bytes, text.length + 1}, span_of(&ca), &rest));
	assert_true(traces_remove(text, span_of(&ca), &rest));
	assert_int_equal(rest.length, strlen(one));
	assert_memory_equal(byte_queue_front(&rest), one, rest.length);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_subjects_hash_is_openssls),
		cmocka_unit_test(test_pkcs12_keeps_its_certificates_and_gains_one),
		cmocka_unit_test(test_a_jks_with_another_password_is_left_alone),
		cmocka_unit_test(test_a_store_gives_the_certificate_up_again),
		cmocka_unit_test(test_pkcs12_loses_one_bag_of_a_safe),
		cmocka_unit_test(test_text_loses_the_certificate_and_an_archive_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
