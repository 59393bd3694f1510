#include "agent/audit/credential.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"

#define MIN_TOKEN_TAIL 10
#define MIN_RANDOM_LENGTH 20
/* Random text changes at about 45 in 100 of its characters, and camel case at under 20. */
#define MIN_CHANGES_PERCENT 24
/* A long name seldom has more than one number in it. */
#define MIN_DIGIT_CHANGES 3

/* These count at the end of a part of a name, as in PGPASSWORD. The others must be a whole part. */
static const char secret_endings[] = "password passwords passwd passphrase secret token key "
				     "credential credentials authorization cookie requirepass";
static const char secret_parts[] = "pass pwd pw auth creds pat sig signature jwt bearer otp";
/* A name that ends in one of these is about a credential, and does not hold it. */
static const char harmless_endings[] = "file path dir name id ids stdin fd env type mode method "
				       "length size count limit ttl url uri endpoint user username";
static const char identifier_endings[] = "id ids uid sha sha1 sha256 hash digest checksum commit "
					 "rev revision ref version";

static const char *const token_prefixes[] = {
	"sk-",	       "sk_live_",
	"sk_test_",    "rk_live_",
	"whsec_",      "ghp_",
	"gho_",	       "ghu_",
	"ghs_",	       "ghr_",
	"glpat-",      "glrt-",
	"xoxb-",       "xoxp-",
	"github_pat_", "xoxa-",
	"xapp-",       "AKIA",
	"ASIA",	       "AIza",
	"ya29.",       "dckr_pat_",
	"hf_",	       "npm_",
	"pypi-",       "gsk_",
	"dop_v1_",     "hvs.",
	"tskey-",      "SG.",
	"xai-",	       "shpat_",
	"eyJ",	       "AGE-SECRET-KEY-",
};

static const struct {
	const char *names, *attached, *passwords, *logins;
} programs[] = {
	{"", "", "", ""},
	{"mysql mysqldump mysqladmin mysqlimport mariadb mariadb-dump 7z 7za", "-p", "", ""},
	{"sshpass login mongo mongosh mongodump mongorestore useradd usermod", "", "-p", ""},
	{"redis-cli valkey-cli", "", "-a", ""},
	{"sqlcmd zip unzip ipmitool mosquitto_pub mosquitto_sub", "", "-P", ""},
	{"ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami", "", "-w", ""},
	{"openssl", "", "-k -K -passin -passout", ""},
	{"keytool", "", "-storepass -keypass", ""},
	{"curl", "", "-b", "-u -U --user --proxy-user"},
	{"lftp", "", "", "-u"},
	{"smbclient", "", "", "-U"},
	{"http xh", "", "", "-a"},
};

enum match {
	MATCH_EXACTLY,
	MATCH_ANY_CASE,
	MATCH_ENDING,
};

static bool matches(struct span span, const char *words, enum match match)
{
	for (size_t length; *words; words += length + (words[length] == ' ')) {
		length = strcspn(words, " ");
		if (span.length < length || (span.length > length && match != MATCH_ENDING))
			continue;

		const char *tail = span.text + span.length - length;

		if (!(match == MATCH_EXACTLY ? strncmp : strncasecmp)(tail, words, length))
			return true;
	}
	return false;
}

bool span_is_among(struct span span, const char *words)
{
	return matches(span, words, MATCH_ANY_CASE);
}

/* Takes the last run of letters and digits off the name. A capital after a small letter starts one.
 */
static struct span take_last_part(struct span *name)
{
	const unsigned char *text = (const unsigned char *)name->text;

	while (name->length && !isalnum(text[name->length - 1]))
		name->length--;

	size_t end = name->length, start = end;

	while (start && isalnum(text[start - 1]) &&
	       !(start < end && isupper(text[start]) && islower(text[start - 1])))
		start--;
	name->length = start;
	return (struct span){name->text + start, end - start};
}

bool credential_is_named_by(struct span name)
{
	if (matches(name, "PWD", MATCH_EXACTLY))
		return false;

	struct span part = take_last_part(&name);

	if (span_is_among(part, harmless_endings))
		return false;
	for (; part.length; part = take_last_part(&name)) {
		while (part.length && isdigit((unsigned char)part.text[part.length - 1]))
			part.length--;
		if (matches(part, secret_endings, MATCH_ENDING) ||
		    span_is_among(part, secret_parts))
			return true;
	}
	return false;
}

bool credential_is_ruled_out_by(struct span name)
{
	return span_is_among(take_last_part(&name), identifier_endings);
}

/* npm_config_cache and hf_hub_download have a prefix too. */
static bool has_digit_or_capital(const char *text, size_t length)
{
	while (length--)
		if (isdigit((unsigned char)text[length]) || isupper((unsigned char)text[length]))
			return true;
	return false;
}

size_t credential_prefix_length(struct span word)
{
	for (size_t i = 0; word.length > MIN_TOKEN_TAIL && i < ARRAY_LENGTH(token_prefixes); i++) {
		size_t length = strlen(token_prefixes[i]);

		if (word.length >= length + MIN_TOKEN_TAIL &&
		    !strncmp(word.text, token_prefixes[i], length) &&
		    (word.text[length - 1] == '-' ||
		     has_digit_or_capital(word.text + length, word.length - length)))
			return length;
	}
	return 0;
}

bool credential_looks_random(struct span word)
{
	const unsigned char *text = (const unsigned char *)word.text;
	size_t digit_changes = 0, case_changes = 0;
	bool has_signs = false;

	if (word.length < MIN_RANDOM_LENGTH)
		return false;
	for (size_t i = 1; i < word.length; i++) {
		bool is_within_run = isalnum(text[i - 1]) && isalnum(text[i]);

		has_signs |= !is_within_run;
		digit_changes += is_within_run && !isdigit(text[i - 1]) != !isdigit(text[i]);
		case_changes += islower(text[i - 1]) && isupper(text[i]);
	}
	return (!has_signs && digit_changes >= MIN_DIGIT_CHANGES) ||
	       (digit_changes + case_changes) * 100 >= word.length * MIN_CHANGES_PERCENT;
}

int credential_find_program(struct span name)
{
	for (size_t i = 1; i < ARRAY_LENGTH(programs); i++)
		if (matches(name, programs[i].names, MATCH_EXACTLY))
			return (int)i;
	return 0;
}

enum credential_option credential_classify_option(int program, struct span option)
{
	if (matches(option, programs[program].attached, MATCH_EXACTLY))
		return OPTION_ATTACHED;
	if (matches(option, programs[program].passwords, MATCH_EXACTLY))
		return OPTION_PASSWORD;
	return matches(option, programs[program].logins, MATCH_EXACTLY) ? OPTION_LOGIN
									: OPTION_HARMLESS;
}
