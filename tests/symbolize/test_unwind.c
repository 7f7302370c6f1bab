/* Exception tables against the compiler's own listing, and files with damage anywhere. */
#include "support/sorted.h"
#include "tests/symbolize/common.h"

#include <string.h>

static uint64_t label(const char *symbols, const char *name)
{
	const char *found = strstr(symbols, text(" %s\n", name));

	require(found);
	while (found > symbols && found[-1] != '\n')
		found--;
	return strtoull(found, NULL, 16);
}

/* GCC lists each call site as: begin - base, end - begin, pad - base or 0, action. */
static void check_landing_pads(const char *options)
{
	char *sites = (char *)run_ok(
		"g++ -O2 %s -S " SOURCES
		"/templates.cpp -o prog.s && g++ %s -Wa,-L -Wl,--discard-none prog.s -o prog && "
		"awk -F'[ \\t-]+' '/uleb128 .LEHE/ { e = $3; b = $4; getline; print b, e, $3 }' prog.s",
		options, options);
	const char *symbols = run_ok("nm -a --special-syms prog && strip prog");
	struct module *module = load("prog");
	address_list pads = { 0 };
	size_t with_pad = 0;
	char *line;

	require(module_landing_pads(module, &pads));
	while ((line = next_line(&sites))) {
		uint64_t begin = label(symbols, strsep(&line, " ")),
			 end = label(symbols, strsep(&line, " "));
		uint64_t pad = strcmp(line, "0") == 0 ? 0 : label(symbols, line);

		assert_int_equal(module_landing_pad(module, begin + 1), pad);
		assert_int_equal(module_landing_pad(module, end), pad);
		if (pad)
			assert_int_equal(pads.items[vec_count_up_to(&pads, pad) - 1], pad);
		with_pad += pad != 0;
	}
	assert_true(with_pad >= 4 && pads.count <= with_pad);
	assert_int_equal(module_landing_pad(module, label(symbols, "_start") + 30), 0);
	vec_free(&pads);
}

static void landing_pads(void **state)
{
	(void)state;
	check_landing_pads("");
	check_landing_pads("-fno-pie -no-pie");
}

/* Whatever the file says, its extents must tile the addresses. Returns how many have source. */
static size_t ask_everything(const char *path)
{
	struct module *module;
	address_list pads = { 0 };
	size_t with_source = 0;
	uint64_t at = 0;

	restart((struct symbolizer_options){ 0 });
	module = symbolizer_module(symbolizer, path, NULL);
	while (at != UINT64_MAX) {
		struct extent extent = module_function_at(module, at);
		struct source_frame frames[16];
		size_t count = module_source(module, at + (extent.end - at) / 2, frames, 16);

		require(extent.start == at && extent.end > at && *name_of(extent.function));
		if (count > 1)
			require(*name_of(frames[0].function));
		with_source += count > 0;
		module_import(module, at);
		at = extent.end;
	}
	require(module_landing_pads(module, &pads));
	vec_free(&pads);
	return with_source;
}

static void damage(const char *path, const char *program, uint64_t rounds)
{
	size_t size;
	const char *sound = read_file(path, &size);
	char *bytes = malloc(size);

	require(bytes && ask_everything(program) > 5);
	for (uint64_t round = 1; round <= rounds; round++) {
		uint64_t seed = round;

		memcpy(bytes, sound, size);
		for (int i = 0; i < 16; i++)
			bytes[random_below(&seed, size)] =
				(char)(i % 2 ? 0xff : random_below(&seed, 256));
		end_symbolizer(NULL);
		write_file(path, bytes, round % 16 ? size : random_below(&seed, size));
		ask_everything(program);
	}
	end_symbolizer(NULL);
	write_file(path, sound, size);
	free(bytes);
}

static void damaged_files(void **state)
{
	uint64_t rounds = 1000;

	(void)state;
	run_ok("gcc -O2 -g -fexceptions -Wl,-z,noseparate-code " SHAPES " -o prog");
	damage("prog", "prog", rounds);
	run_ok("gcc -O2 -gdwarf-4 -gsplit-dwarf -c " SHAPES " && gcc first.o second.o -o prog");
	damage("second.dwo", "prog", rounds);
	run_ok("dwp first.dwo second.dwo -o prog.dwp && rm *.dwo");
	damage("prog.dwp", "prog", rounds);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(landing_pads),
		symbolizer_test(damaged_files),
	};

	return run_in_scratch(tests);
}
