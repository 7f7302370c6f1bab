/* Templates come from recordings, and so may be damaged. */
#include "support/vec.h"
#include "symbolize/values/template.h"
#include "tests/lib/harness.h"

#include <string.h>

#define FORMAT(template, bytes) format(template, bytes, sizeof(bytes) - 1)

static const char *format(const char *template, const char *bytes, size_t size)
{
	char shown[256];

	template_format(template, (const uint8_t *)bytes, size, shown, sizeof(shown));
	return text("%s", shown);
}

static void fields(void **state)
{
	(void)state;
	assert_string_equal(FORMAT("{x=<i2 rdi>, y=<u2 rdi.2>}", "\2\xfe\xff\4\xfe\xff\xfe\xff"),
			    "{x=-2, y=65534}");
	assert_string_equal(FORMAT("<f4 xmm0>", "\4\xcd\xcc\xcc\x3d"), "0.1");
	assert_string_equal(FORMAT("<f8 xmm0>", "\10\x34\x33\x33\x33\x33\x33\xd3\x3f"),
			    "0.30000000000000004");
	assert_string_equal(FORMAT("<m1 rdi A=0/3 B=1/3 C=4>", "\1\x0c"), "A|C|0x8");
	assert_string_equal(FORMAT("<i1 rax><E4 fs-8>", "\1\0\4\2\0\0\0"), "0");
	assert_string_equal(FORMAT("<i1 rax><E4 fs-8>", "\1\xff\4\2\0\0\0"), "-1 ENOENT");
	assert_string_equal(FORMAT("<i4 rsp+8>, <i4 nowhere>, <i4 rdi>", "\xff"), "?, ?, ?");
}

static void captures_stop_at_the_limit(void **state)
{
	const char *template = "";
	struct capture_list list;

	(void)state;
	for (int i = 0; i < CAPTURES_MAX; i++)
		template = text("%s<n rsp+8+0 rsi>", template);
	template_captures(template, &list);
	assert_int_equal(list.count, CAPTURES_MAX / 3 * 3);
	assert_int_equal(list.items[2].loads, 3);
	assert_int_equal(list.items[2].size, CAPTURE_COUNTED);
}

static void any_template_gives_plain_text(void **state)
{
	static const char *const words[] = {
		"<",    ">",   "<i4 ", "<s ", "<n ", "<m8 ", "<f1 ", "<c1 ", "<E4 ", "<?",   "rdi",
		"xmm7", "tls", ".7",   "+8",  "-1",  " ",    " A=",  "3",    "/",    "\033", "\xc3"
	};
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		char template[128] = "", shown[40], *end = template;
		struct capture_list list;
		uint8_t bytes[32];
		size_t length;

		for (int i = 0; i < 20; i++)
			end = stpcpy(end, words[random_below(&seed, COUNT_OF(words))]);
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = random_below(&seed, i % 2 ? 256 : 10);
		template_captures(template, &list);
		length = template_format(template, bytes, sizeof(bytes), shown, sizeof(shown));
		assert_int_equal(length, strlen(shown));
		for (size_t i = 0; i < length; i++)
			assert_true((uint8_t)shown[i] >= ' ');
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields),
		cmocka_unit_test(captures_stop_at_the_limit),
		cmocka_unit_test(any_template_gives_plain_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
