/* Parts of functions, and the stubs that linkers make, are no calls. */
#include "tests/symbolize/common.h"

#include <string.h>

#define RECORD PTTRACE " record --engine %s -- ./prog"

static void parts_belong_to_their_function(void **state)
{
	static const char *const parts[] = { "cold", "warm", "cold.0", "eh", "__part.2" };
	const char *engine;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		struct module *module;

		run_ok("gcc -DPART=split.%s " SOURCES "/parts.S -o prog", parts[i]);
		module = load("prog");
		assert_ptr_equal(
			function_at(module, address_of("prog", text("split.%s", parts[i]))),
			function_at(module, address_of("prog", "split")));
	}
	run_ok("gcc -DPART=split.warm " SOURCES "/parts.S -o prog");
	for_each_engine(engine)
	{
		run_ok(RECORD, engine);
		assert_string_equal(call_paths(""), "main 1\nmain;split 1\nmain;split;leaf 1\n");
	}
}

static void stubs_of_each_linker(void **state)
{
	static const char *const links[] = {
		"",
		"-fno-plt",
		"-no-pie -fno-pie",
		"-fuse-ld=gold",
		"-fuse-ld=gold -no-pie -fno-pie",
		"-fuse-ld=lld",
		"-fuse-ld=lld -no-pie -fno-pie",
		"-fuse-ld=lld -Wl,-z,retpolineplt",
		"-fuse-ld=lld -Wl,-z,retpolineplt,-z,now",
	};
	const char *engine;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(links); i++) {
		print_message("gcc %s\n", links[i]);
		run_ok("gcc -O1 -fno-builtin %s " SOURCES "/stubs.c -o prog", links[i]);
		for_each_engine(engine)
		{
			run_ok(RECORD, engine);
			/* lld gives the ifunc's name to its stub. */
			assert_string_equal(
				call_paths(
					"-F main -H '*.resolver' -H choose | sed s/fast/dispatched/"),
				"main 1\nmain;work 2\nmain;work;dispatched 4\n"
				"main;work;memmove 4\nmain;work;qsort 2\n"
				"main;work;qsort;order 2\n");
			assert_int_equal(count_of(run_ok(PTTRACE " report"), " memmove"), 1);
		}
	}
}

static void an_ifunc_in_a_static_program(void **state)
{
	(void)state;
	run_ok("gcc -O1 -fno-builtin -static-pie " SOURCES "/stubs.c -o prog");
	run_ok(RECORD, "translate");
	assert_contains(call_paths(""), "main;work;memmove 4\n");
}

static void trampolines_on_the_stack(void **state)
{
	const char *engine;

	(void)state;
	run_ok("gcc -O1 " SOURCES "/nested.c -o prog");
	for_each_engine(engine)
	{
		run_ok(RECORD, engine);
		assert_string_equal(call_paths("-F twice"), "twice 1\ntwice;nested.0 2\n");
	}
}

/* As sstrip leaves a program: its PLT has no name, and its symbols are only the loader's. */
static void a_file_without_sections(void **state)
{
	uint64_t plt;

	(void)state;
	run_ok("gcc -O1 -rdynamic " SOURCES "/stubs.c -o whole && "
	       "llvm-objcopy --strip-sections whole prog");
	plt = strtoull(run_ok("objdump -h whole | awk '$2 == \".plt\" { print $4 }'"), NULL, 16);
	assert_int_equal(function_at(load("prog"), plt + 16)->flags, FUNCTION_PLT);
	run_ok(RECORD, "emulate");
	assert_contains(call_paths(""), "main;work;qsort 2\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(parts_belong_to_their_function),
		symbolizer_test(stubs_of_each_linker),
		symbolizer_test(an_ifunc_in_a_static_program),
		symbolizer_test(trampolines_on_the_stack),
		symbolizer_test(a_file_without_sections),
	};

	return run_in_scratch(tests);
}
