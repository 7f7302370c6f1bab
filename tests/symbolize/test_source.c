/* Names, lines and inline chains of call sites, against llvm-symbolizer.
 * With arguments, compares up to 10,000 sites in each of those files instead. */
#include "symbolize/elf/demangle.h"
#include "tests/symbolize/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SITES_MAX 10000
#define CHAIN_MAX 256

struct tally {
	size_t sites, with_lines, inlined, differing;
};

static address_list sample_sites(struct module *module)
{
	address_list sites = call_sites_of(module);
	uint64_t seed = 1;

	for (size_t i = SITES_MAX; i < sites.count; i++) {
		uint64_t place = random_below(&seed, i + 1);

		if (place < SITES_MAX)
			sites.items[place] = sites.items[i];
	}
	sites.count = sites.count < SITES_MAX ? sites.count : SITES_MAX;
	return sites;
}

static char *ask_llvm(const char *path, const address_list *sites)
{
	FILE *file = fopen("addresses", "w");

	require(file);
	for (size_t i = 0; i < sites->count; i++)
		fprintf(file, "%#" PRIx64 "\n", sites->items[i]);
	fclose(file);
	return (char *)run_ok("llvm-symbolizer --no-demangle --obj=%s <addresses", path);
}

/* The variants of a C++ constructor are aliases that look alike. */
static bool look_alike(const char *left, const char *right)
{
	char *first = demangle(left, PTTRACE_DEMANGLE_FULL),
	     *second = demangle(right, PTTRACE_DEMANGLE_FULL);
	bool alike = first && second && strcmp(first, second) == 0;

	free(first);
	free(second);
	return alike;
}

/* LLVM may pick another alias, and names a .cold part by its own symbol. It does not read the
 * symbols of a debug file, so there it has no clone suffixes, and no names without DWARF. */
static bool names_function(struct module *module, const char *name, uint64_t address)
{
	const struct function *function = function_at(module, address);
	const char *ours = name_of(function);
	uint64_t defined = module_definition(module, name).address;

	return strcmp(name, "??") == 0 || look_alike(name, ours) ||
	       strncmp(text("%s.", name), text("%s.", ours), strlen(name) + 1) == 0 ||
	       strcmp(name, text("%s.cold", ours)) == 0 ||
	       (defined && function_at(module, defined) == function);
}

/* @theirs is FILE:LINE:COLUMN. Line 0 is no place, whatever the file. */
static bool is_place(const char *theirs, const struct source_frame *frame)
{
	const char *found;

	if (!frame->file || !frame->line)
		return strstr(theirs, ":0:");
	found = strstr(theirs, text("%s:%u:", frame->file, frame->line));
	/* Where the compiler's folder is relative, as in Debian, LLVM puts it in front twice. */
	return found == theirs || (found && *frame->file != '/');
}

static void compare_site(struct module *module, uint64_t address, char **answers,
			 struct tally *tally)
{
	struct source_frame frames[CHAIN_MAX] = { 0 }, line;
	size_t count = module_source(module, address, frames, CHAIN_MAX), depth = 0;
	bool agrees = true;
	const char *name;

	assert_int_equal(module_line(module, address, &line), frames[0].file != NULL);
	assert_int_equal(line.line, frames[0].line);
	for (; (name = next_line(answers)) && *name && depth < CHAIN_MAX; depth++) {
		const struct source_frame *frame = &frames[depth];
		const char *place = next_line(answers);

		require(place);
		if (!agrees)
			continue;
		agrees = is_place(place, frame) &&
			 (frame->function ? strcmp(name, name_of(frame->function)) == 0
					  : names_function(module, name, address));
		if (!agrees)
			print_message("%#" PRIx64 " frame %zu: %s %s, but ours is %s %s:%u\n",
				      address, depth, name, place,
				      name_of(frame->function ? frame->function
							      : function_at(module, address)),
				      frame->file, frame->line);
	}
	tally->sites++;
	tally->with_lines += frames[0].line != 0;
	tally->inlined += count > 1;
	tally->differing += !agrees || depth != (count ? count : 1);
}

/* @oracle has the same code as @path, and debug information in a form that LLVM reads. */
static struct tally compare(const char *path, const char *oracle)
{
	struct tally tally = { 0 };
	struct module *module;
	address_list sites;
	char *answers;

	need_program("llvm-symbolizer");
	restart((struct symbolizer_options){ .demangle = PTTRACE_DEMANGLE_NO });
	module = symbolizer_module(symbolizer, absolute(path), NULL);
	sites = sample_sites(module);
	answers = ask_llvm(oracle, &sites);
	for (size_t i = 0; i < sites.count; i++)
		compare_site(module, sites.items[i], &answers, &tally);
	vec_free(&sites);
	return tally;
}

static void check_against(const char *path, const char *oracle)
{
	struct tally tally = compare(path, oracle);

	assert_int_equal(tally.differing, 0);
	assert_in_range(tally.inlined, 10, tally.with_lines);
}

static void check_build(const char *command)
{
	run_ok("rm -f prog *.dwo *.dwp && %s -o prog", command);
	check_against("prog", "prog");
}

static void gcc_builds(void **state)
{
	(void)state;
	check_build("gcc -O2 -gdwarf-5 " SHAPES);
	check_build("gcc -O2 -gdwarf-4 -no-pie " SHAPES);
	check_build("gcc -O2 -g -m32 " SHAPES);
	check_build("gcc -O2 -g -flto " SHAPES);
	check_build("g++ -O2 -g " SOURCES "/templates.cpp");
}

static void clang_builds(void **state)
{
	(void)state;
	need_program("clang");
	check_build("clang -O2 -gdwarf-4 " SHAPES);
	check_build(
		"clang++ -O2 -gdwarf-5 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections " SOURCES
		"/templates.cpp");
}

static void rustc_builds(void **state)
{
	(void)state;
	if (run("rustc --version").status != 0)
		skip_because("rustc is not installed");
	check_build("rustc -O -g " SOURCES "/words.rs");
}

static const char *lines_of_kept(const char *linker_options)
{
	const char *lines = "";
	struct source_frame frame;
	struct module *module;
	struct extent kept;

	run_ok("gcc -O1 -g -ffunction-sections %s " SHAPES " " SOURCES "/dropped.c -o prog",
	       linker_options);
	module = load("prog");
	kept = module_function_at(module, address_of("prog", "kept"));
	for (uint64_t at = kept.start; at < kept.end; at++) {
		require(module_line(module, at, &frame));
		lines = text("%s %u", lines, frame.line);
	}
	return lines;
}

static void dropped_functions_lend_no_lines(void **state)
{
	(void)state;
	assert_string_equal(lines_of_kept("-Wl,--gc-sections,-u,kept"), lines_of_kept(""));
}

static void relative_paths(void **state)
{
	(void)state;
	run_ok("mkdir -p src && cp " SHAPES " " SOURCES "/shared.h src");
	check_build("gcc -O2 -gdwarf-5 src/first.c src/second.c");
	check_build("gcc -O2 -gdwarf-4 src/first.c src/second.c");
}

/* The same compiler makes the same code without -gsplit-dwarf. */
static void check_split(const char *compiler, const char *packer)
{
	run_ok("rm -f *.dwo *.dwp && %s -O2 " SHAPES " -o whole && %s -O2 -gsplit-dwarf -c " SHAPES
	       " && %s first.o second.o -o prog",
	       compiler, compiler, compiler);
	check_against("prog", "whole");
	if (!packer)
		return;
	run_ok("%s first.dwo second.dwo -o prog.dwp && rm *.dwo", packer);
	check_against("prog", "whole");
}

static void split_dwarf(void **state)
{
	(void)state;
	need_program("clang");
	check_split("gcc -gdwarf-4", "dwp");
	check_split("gcc -gdwarf-5", NULL);
	check_split("gcc -gdwarf-5 -m32", NULL);
	check_split("clang -gdwarf-4", "llvm-dwp");
	check_split("clang -gdwarf-5", "llvm-dwp");
}

static void a_missing_split_file_leaves_the_lines(void **state)
{
	struct source_frame frames[4];
	struct module *module;

	(void)state;
	run_ok("rm -f *.dwo *.dwp && gcc -O2 -g -gsplit-dwarf -c " SHAPES
	       " && gcc first.o second.o -o prog && "
	       "rm second.dwo && mkfifo second.dwo");
	module = load("prog");
	assert_int_equal(module_source(module, address_of("prog", "step"), frames, 4), 1);
	assert_string_equal(frames[0].file, SOURCES "/second.c");
	run_ok("rm second.dwo");
}

static void compressed_sections(void **state)
{
	static const char *const methods[] = { "zlib", "zlib-gnu", "zstd" };

	(void)state;
	run_ok("gcc -O2 -g " SHAPES " -o whole");
	for (size_t i = 0; i < COUNT_OF(methods); i++) {
		run_ok("objcopy --compress-debug-sections=%s whole prog && ! cmp whole prog",
		       methods[i]);
		check_against("prog", "whole");
	}
}

static void debug_links(void **state)
{
	(void)state;
	run_ok("gcc -O2 -g " SHAPES " -o whole && objcopy --only-keep-debug whole prog.debug && "
	       "objcopy -S --add-gnu-debuglink=prog.debug whole prog");
	check_against("prog", "whole");
	run_ok("mkdir -p .debug && mv prog.debug .debug");
	check_against("prog", "whole");
	run_ok("rm .debug/prog.debug");
}

static void files_shared_by_dwz(void **state)
{
	(void)state;
	need_program("dwz");
	run_ok("gcc -O2 -g " SHAPES " -o whole && cp whole prog && cp whole twin && "
	       "mkdir -p common && dwz -r -m common/shared.debug prog twin");
	check_against("prog", "whole");
}

static void names_without_a_symbol_table(void **state)
{
	(void)state;
	run_ok("gcc -O2 -g " SHAPES " -o whole && strip --keep-section='.debug_*' whole -o prog && "
	       "! readelf -S prog | grep symtab");
	assert_string_equal(name_of(function_at(load("prog"), address_of("whole", "second"))),
			    "second");
}

static void a_short_list_gets_the_innermost_frames(void **state)
{
	struct source_frame all[8], two[2];
	struct module *module;
	address_list sites;
	size_t at = 0;

	(void)state;
	run_ok("gcc -O2 -g " SHAPES " -o prog");
	module = load("prog");
	sites = call_sites_of(module);
	while (at < sites.count && module_source(module, sites.items[at], all, 8) != 3)
		at++;
	require(at < sites.count);
	assert_int_equal(module_source(module, sites.items[at], two, 2), 2);
	assert_string_equal(name_of(two[0].function), "nested");
	assert_string_equal(name_of(two[1].function), "twice_nested");
	assert_ptr_equal(two[1].function, all[1].function);
	vec_free(&sites);
}

static void plain_names_lose_their_template_arguments(void **state)
{
	struct source_frame frames[2];
	struct module *module;

	(void)state;
	run_ok("echo 'template <class T> static T twice(T v) { return v + v; } extern \"C\" long f(long v) { return twice(v); }' | "
	       "g++ -O2 -g -shared -xc++ - -o prog");
	module = load("prog");
	assert_int_equal(module_source(module, address_of("prog", "f"), frames, 2), 2);
	assert_string_equal(name_of(frames[0].function), "twice");
}

static void given_files(void **state)
{
	size_t differing = 0;

	for (char **path = *state; *path; path++) {
		struct tally tally = compare(*path, *path);

		print_message("%s: %zu sites, %zu with lines, %zu inlined, %zu differ\n", *path,
			      tally.sites, tally.with_lines, tally.inlined, tally.differing);
		require(tally.with_lines);
		differing += tally.differing;
	}
	assert_int_equal(differing, 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest given[] = {
		cmocka_unit_test_prestate_setup_teardown(given_files, NULL, end_symbolizer,
							 argv + 1),
	};
	const struct CMUnitTest tests[] = {
		symbolizer_test(gcc_builds),
		symbolizer_test(clang_builds),
		symbolizer_test(rustc_builds),
		symbolizer_test(dropped_functions_lend_no_lines),
		symbolizer_test(relative_paths),
		symbolizer_test(split_dwarf),
		symbolizer_test(a_missing_split_file_leaves_the_lines),
		symbolizer_test(compressed_sections),
		symbolizer_test(debug_links),
		symbolizer_test(files_shared_by_dwz),
		symbolizer_test(names_without_a_symbol_table),
		symbolizer_test(a_short_list_gets_the_innermost_frames),
		symbolizer_test(plain_names_lose_their_template_arguments),
	};

	/* The tests get another home folder. */
	if (getenv("HOME"))
		setenv("RUSTUP_HOME", text("%s/.rustup", getenv("HOME")), 0);
	for (int i = 1; i < argc; i++)
		argv[i] = (char *)absolute(argv[i]);
	return argc > 1 ? run_in_scratch(given) : run_in_scratch(tests);
}
