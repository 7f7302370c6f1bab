/* Raw AUX dumps, and the options that say where their code was. */
#include "decoder/model/place.h"
#include "decoder/model/psb.h"
#include "tests/input/opened.h"

#include <inttypes.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define OPTIONS(...) (&(struct pttrace_options){ __VA_ARGS__ })

static int make_files(void **state)
{
	enter_scratch(state);
	write_file("dump", "half" PSB_BYTES, 4 + PSB_SIZE);
	write_file("c:ode.bin", "0123456789", 10);
	run_ok("printf '.globl f; .type f, @function; nop; f: ret; .size f, 1\\n' | as -o f.o && "
	       "ld -e f -Ttext=0x401000 -z separate-code -o fixed f.o");
	return 0;
}

/* The function and the first byte of code at a run-time address. */
static const char *code_at(const struct recording *recording, uint64_t at)
{
	struct space_view view = spaces_view(recording->spaces, 0, TIME_UNKNOWN);
	const struct mapping *mapping = space_find(&view, at);
	const struct function *function;
	struct code code;
	uint64_t address;

	if (!mapping)
		return "";
	require(module_address(mapping->module, at - mapping->start + mapping->offset, &address));
	require(module_code(mapping->module, address, &code));
	function = module_function_at(mapping->module, address).function;
	return text("%s %02x",
		    function->flags & FUNCTION_UNBOUNDED
			    ? "?"
			    : symbolizer_describe(recording->symbolizer, function->id).name,
		    code.bytes[address - code.start]);
}

static void a_dump_is_one_untimed_stream(void **state)
{
	const struct recording *recording =
		open_input("dump", OPTIONS(.elf = LIST("fixed"), .cpu = "6/0x97/2"));

	(void)state;
	assert_string_equal(recording->engine, "pt");
	assert_string_equal(stream_text(recording, 0), "half" PSB_BYTES);
	assert_int_equal(recording->streams.items[0].tid, 0);
	assert_false(recording->timed);
	assert_string_equal(facts_of(recording), "cpu: Intel 6/151/2\ntrace bytes: 20\n");
}

/* Pages saved from memory begin as the file does, but lack its sections. */
static void raw_code_may_begin_with_an_elf_header(void **state)
{
	(void)state;
	for (int size = 4097; size <= 4098; size++) {
		run_ok("head -c %d fixed >pages", size);
		assert_string_equal(
			code_at(open_input("dump", OPTIONS(.raw = LIST("pages:0x400000"))),
				0x401000),
			"? 90");
	}
}

static void a_nameless_jump_through_a_slot_is_a_stub(void **state)
{
	const struct recording *recording;
	struct space_view view;
	struct places *places;
	struct module *module;

	(void)state;
	write_file("stub.bin", "\xc3\xff\x25\x00\x10\x00\x00", 7);
	recording = open_input("dump", OPTIONS(.raw = LIST("stub.bin:0x1000")));
	view = spaces_view(recording->spaces, 0, TIME_UNKNOWN);
	module = space_find(&view, 0x1000)->module;
	places = places_new(recording->symbolizer);
	assert_int_equal(place_at(places, module, 0)->flags, FUNCTION_UNBOUNDED);
	assert_int_equal(place_at(places, module, 1)->flags, FUNCTION_UNBOUNDED | FUNCTION_THUNK);
	places_free(places);
}

static void the_nominal_frequency_gives_times(void **state)
{
	(void)state;
	for (uint32_t ratio = 1; ratio < 256; ratio++) {
		const struct recording *recording =
			open_input("dump", OPTIONS(.elf = LIST("fixed"), .nom_freq = ratio));

		assert_true(recording->timed);
		assert_in_range(pt_setup_time(&recording->pt, ratio * 100000000ULL),
				1000000000 - 50, 1000000000 + 50);
	}
}

static void an_elf_base_is_where_the_lowest_segment_goes(void **state)
{
	const struct recording *recording =
		open_input("dump", OPTIONS(.elf = LIST("fixed", "fixed:0x7000000")));

	(void)state;
	assert_string_equal(code_at(recording, 0x401001), "f c3");
	assert_string_equal(code_at(recording, 0x7001001), "f c3");
	assert_string_equal(code_at(recording, 0x7000000), "");
}

static void raw_code_takes_a_range(void **state)
{
	const struct recording *recording =
		open_input("dump", OPTIONS(.raw = LIST("c:ode.bin:0x1000", "c:ode.bin:4:8192",
						       "c:ode.bin:0x2-0x4:0x3000",
						       "fixed:0x1000-0x2000:0x9000")));

	(void)state;
	assert_string_equal(code_at(recording, 0x1009), "? 39");
	assert_string_equal(code_at(recording, 0x100a), "");
	assert_string_equal(code_at(recording, 0x2000), "? 34");
	assert_string_equal(code_at(recording, 0x3001), "? 33");
	assert_string_equal(code_at(recording, 0x3002), "");
	assert_string_equal(code_at(recording, 0x9001), "f c3");
}

static void maps_read_the_same_however_they_were_saved(void **state)
{
	static const char *const saved[] = {
		"cat clean",
		"sed 's/$/\\r/' clean",
		"tr '\\n' '\\r' <clean",
		"printf '\\357\\273\\277'; cat clean",
		"echo '$ cat /proc/7/maps'; echo; sed 's/^/  /; s/$/ \\n/' clean",
		"sed 's/$/\\nSize: 4 kB\\nVmFlags: rd ex/' clean",
		"head -c -1 clean",
	};
	static const char clean[] = "1000-2000 r-xp 00001000 fe:01 12      /my programs/a b\n"
				    "2000-3000 rw-p 00000000 00:00 0       [heap]\n"
				    "3000-4000 rwxp 00000000 00:00 0 \n"
				    "7ffc0000-7ffc2000 r-xp 00000000 00:00 0   [vdso]\n";

	(void)state;
	write_file("clean", clean, strlen(clean));
	for (size_t i = 0; i < COUNT_OF(saved); i++) {
		const struct recording *recording;

		run_ok("{ %s; } >maps", saved[i]);
		recording = open_input("dump", OPTIONS(.maps = "maps"));
		assert_string_equal(mapped_at(recording, 0, 0, 0x1fff), "/my programs/a b");
		assert_string_equal(mapped_at(recording, 0, 0, 0x2000), "");
		assert_string_equal(mapped_at(recording, 0, 0, 0x3000), JIT_MODULE);
		assert_string_equal(mapped_at(recording, 0, 0, 0x7ffc1000), "[vdso]");
	}
}

static void the_kernels_own_maps_name_this_function(void **state)
{
	const struct recording *recording = open_input("dump", OPTIONS(.maps = "/proc/self/maps"));

	(void)state;
	assert_contains(code_at(recording, (uintptr_t)the_kernels_own_maps_name_this_function),
			__func__);
}

static void wrong_options_are_explained(void **state)
{
	const struct {
		struct pttrace_options options;
		const char *message;
	} cases[] = {
		{ { 0 }, "say where its code was with --elf" },
		{ { .elf = LIST("c:ode.bin") }, "not an ELF program" },
		{ { .raw = LIST("c:ode.bin") }, "expected FILE[:FROM[-TO]]:BASE" },
		{ { .raw = LIST("c:ode.bin:10:0x1000") }, "none of the file's 10 bytes" },
		{ { .raw = LIST("c:ode.bin:0xfffffffffffffffe") }, "does not fit" },
		{ { .maps = "c:ode.bin" }, "no line is an executable mapping" },
		{ { .cpu = "skylake" }, "expected FAMILY/MODEL" },
		{ { .cpu = "6/300" }, "expected FAMILY/MODEL" },
		{ { .mtc_freq = 16 }, "from 0 to 15" },
		{ { .nom_freq = 3200 }, "units of 100 MHz" },
		{ { .cpuid_0x15_eax = 2 }, "needed together" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_contains(refusal("dump", &cases[i].options, PTTRACE_EINVAL),
				cases[i].message);
	assert_contains(refusal("dump", OPTIONS(.elf = LIST("absent:0x1000")), PTTRACE_EIO),
			"cannot open absent:");
	assert_contains(refusal("fixed", OPTIONS(.elf = LIST("fixed")), PTTRACE_EFORMAT),
			"no Intel PT sync packet");
	save_perf_file(&(struct perf_file){ 0 }, "perf.data");
	assert_contains(refusal("perf.data", OPTIONS(.elf = LIST("fixed")), PTTRACE_EINVAL),
			"are for raw dumps");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_dump_is_one_untimed_stream),
		cmocka_unit_test(raw_code_may_begin_with_an_elf_header),
		cmocka_unit_test(a_nameless_jump_through_a_slot_is_a_stub),
		cmocka_unit_test(the_nominal_frequency_gives_times),
		cmocka_unit_test(an_elf_base_is_where_the_lowest_segment_goes),
		cmocka_unit_test(raw_code_takes_a_range),
		cmocka_unit_test(maps_read_the_same_however_they_were_saved),
		cmocka_unit_test(the_kernels_own_maps_name_this_function),
		cmocka_unit_test(wrong_options_are_explained),
	};

	return cmocka_run_group_tests(tests, make_files, leave_scratch);
}
