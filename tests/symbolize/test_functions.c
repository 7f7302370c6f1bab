/* Bounds, names and flags of functions, and what GOT slots hold. */
#include "tests/symbolize/common.h"

#include <inttypes.h>
#include <string.h>

static const char *const builds[] = {
	"gcc -O2",         "gcc -O2 -m32",          "gcc -O2 -no-pie -fcf-protection -Wl,-z,ibtplt",
	"gcc -O2 -static", "gcc -O2 -fuse-ld=gold",
};

static uint32_t flags_at(struct module *module, const char *path, const char *symbol)
{
	return function_at(module, address_of(path, symbol))->flags;
}

static struct module *build(const char *compiler, const char *sources)
{
	run_ok("%s %s -o prog && strip prog -o bare", compiler, sources);
	return load("prog");
}

static void bounds_are_those_of_nm(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(builds); i++) {
		struct module *module = build(builds[i], SHAPES);
		char *lines = (char *)run_ok(
			"nm -S prog | awk 'NF == 4 && $4 ~ /^(main|second|step|helper|public_name)$/'");
		char *line;

		assert_int_equal(count_of(lines, "\n"), 6);
		while ((line = next_line(&lines))) {
			uint64_t start = strtoull(line, &line, 16),
				 end = start + strtoull(line, &line, 16);
			struct extent extent = module_function_at(module, end - 1);

			assert_int_equal(extent.start, start);
			assert_int_equal(extent.end, end);
			assert_int_equal(extent.function->entry, start);
			assert_int_equal(extent.function->flags, 0);
			assert_string_equal(name_of(extent.function), line + 3);
		}
	}
}

static void stripped_functions_keep_their_bounds(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(builds); i++) {
		struct module *whole = build(builds[i], SHAPES);
		uint64_t start = address_of("prog", "second");
		uint64_t end = module_function_at(whole, start).end;
		struct extent extent = module_function_at(load("bare"), start + 1);

		assert_int_equal(extent.start, start);
		assert_int_equal(extent.end, end);
		assert_int_equal(extent.function->flags, 0);
		assert_string_equal(name_of(extent.function), text("bare+0x%" PRIx64, start));
	}
}

static void bounds_need_no_section_headers(void **state)
{
	size_t size;
	Elf64_Ehdr *header;

	(void)state;
	build("gcc -O2", SHAPES);
	header = (Elf64_Ehdr *)read_file("bare", &size);
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	write_file("bare", header, size);
	assert_int_equal(function_at(load("bare"), address_of("prog", "second") + 1)->entry,
			 address_of("prog", "second"));
}

static void unknown_code_never_takes_a_neighbours_name(void **state)
{
	const struct function *made;
	struct module *module;
	uint64_t address;

	(void)state;
	build("gcc -O2 -fno-asynchronous-unwind-tables -rdynamic", SHAPES);
	module = load("bare");
	address = address_of("prog", "chosen");
	assert_int_equal(function_at(module, address)->flags, FUNCTION_UNBOUNDED);
	assert_string_equal(name_of(function_at(module, address_of("prog", "step"))), "step");
	made = module_function_from(module, address);
	assert_int_equal(made->flags, 0);
	assert_string_equal(name_of(made), text("bare+0x%" PRIx64, address));
	assert_ptr_equal(module_function_from(module, address), made);
}

static void public_names_are_preferred(void **state)
{
	static const char *const names[] = { "malloc", "free",           "puts", "fopen",
					     "raise",  "nanosleep",      "read", "_exit",
					     "strtol", "pthread_create", "qsort" };
	struct module *module = load(LIBC);

	(void)state;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_string_equal(name_of(function_at(module, address_of(LIBC, names[i]))),
				    names[i]);
	module = build("gcc -O2 -static", SHAPES);
	assert_string_equal(name_of(function_at(module, address_of("prog", "__libc_malloc"))),
			    "malloc");
	assert_string_equal(name_of(function_at(module, address_of("prog", "dispatched"))),
			    "choose");
}

/* The oracle is the disassembly: a part belongs to the function that jumps to it. */
static void check_cold_parts(const char *path)
{
	struct module *module = load(path);
	char *lines = (char *)run_ok(
		"objdump -d --no-show-raw-insn prog | awk '/>:$/ { start = $1; name = $2 } "
		"$2 ~ /^j/ && $4 ~ /\\.cold>/ && name !~ /cold/ { print start, $3 }'");
	char *line;

	assert_true(count_of(lines, "\n") >= 4);
	while ((line = next_line(&lines))) {
		uint64_t owner = strtoull(line, &line, 16), part = strtoull(line, NULL, 16);

		assert_int_equal(function_at(module, part)->entry, owner);
		assert_ptr_equal(function_at(module, part), function_at(module, owner));
		assert_int_equal(module_function_at(module, part).start, part);
	}
}

static void cold_parts_belong_to_their_function(void **state)
{
	(void)state;
	build("gcc -O2", SHAPES);
	assert_int_equal(count_of(run_ok("nm prog"), "helper.cold"), 2);
	check_cold_parts("prog");
	/* This removes the symbols that tell source files apart. */
	run_ok("strip -g prog -o fileless");
	check_cold_parts("fileless");
	assert_int_equal(flags_at(load("bare"), "prog", "helper.cold"), FUNCTION_FRAGMENT);
	run_ok("objcopy -N helper prog orphans");
	assert_int_equal(flags_at(load("orphans"), "prog", "helper.cold"), FUNCTION_FRAGMENT);
}

static void outlined_code_that_is_called_stays_a_function(void **state)
{
	(void)state;
	run_ok("echo 'void f(void); __attribute__((noinline)) static void part(void) __asm__(\"work.cold.1\");"
	       "static void part(void) { f(); f(); } void work(int x) { if (x) part(); f(); }' >outlined.c");
	build("gcc -O1 -shared -fPIC", "outlined.c");
	assert_string_equal(name_of(function_at(load("prog"), address_of("prog", "work.cold.1"))),
			    "work.cold.1");
}

static void hand_written_functions(void **state)
{
	static const struct {
		const char *symbol;
		uint32_t named, stripped;
	} cases[] = {
		{ "switch_from_memory", FUNCTION_SWITCHES_STACK, FUNCTION_SWITCHES_STACK },
		{ "switch_from_r12", FUNCTION_SWITCHES_STACK, FUNCTION_SWITCHES_STACK },
		{ "switch_from_argument", FUNCTION_SWITCHES_STACK, FUNCTION_SWITCHES_STACK },
		{ "calls_scheduler", FUNCTION_SWITCHES_STACK, FUNCTION_SWITCHES_STACK },
		{ "returns_or_throws", FUNCTION_UNWINDER, FUNCTION_UNWINDER },
		{ "grows_stack", FUNCTION_BORROWS_STACK, FUNCTION_BORROWS_STACK },
		{ "restores_own_frame", 0, 0 },
		{ "bytes_in_a_constant", 0, 0 },
		{ "my_longjmp", 0, FUNCTION_SWITCHES_STACK },
		{ "thread_start", 0, 0 },
		{ "split_off", 0, FUNCTION_FRAGMENT },
		{ "restorer", 0, 0 },
	};

	(void)state;
	build("gcc -static -nostdlib -Wl,-e,last", SOURCES "/odd.s");
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		uint64_t address = address_of("prog", cases[i].symbol);

		assert_int_equal(function_at(load("prog"), address)->flags, cases[i].named);
		assert_int_equal(function_at(load("bare"), address)->flags, cases[i].stripped);
		assert_int_equal(function_at(load("bare"), address)->entry, address);
	}
}

static void nested_and_unsized_symbols(void **state)
{
	static const char *const names[] = {
		"outer", "inner", "outer", "unsized", "unsized", "last"
	};
	struct module *module = build("gcc -static -nostdlib -Wl,-e,last", SOURCES "/odd.s");
	uint64_t outer = address_of("prog", "outer");

	(void)state;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_string_equal(name_of(function_at(module, outer + i)), names[i]);
	assert_ptr_equal(function_at(module, outer), function_at(module, outer + 2));
}

static void flags_of_the_c_library(void **state)
{
	struct module *module = load(LIBC);

	(void)state;
	assert_int_equal(flags_at(module, LIBC, "_setjmp"), FUNCTION_SETJMP);
	assert_int_equal(flags_at(module, LIBC, "__sigsetjmp"), FUNCTION_SETJMP);
	assert_int_equal(flags_at(module, LIBC, "getcontext"), FUNCTION_SETJMP);
	assert_int_equal(flags_at(module, LIBC, "swapcontext"), FUNCTION_SWITCHES_STACK);
	assert_int_equal(flags_at(module, LIBC, "siglongjmp"), 0);
	assert_int_equal(flags_at(module, LIBC, "clone"), 0);
	build("gcc -O2 -static", SHAPES);
	module = load("bare");
	assert_int_equal(flags_at(module, "prog", "__longjmp"), 0);
	assert_int_equal(flags_at(module, "prog", "__restore_rt"), 0);
	assert_int_equal(flags_at(module, "prog", "_Unwind_Resume"), 0);
}

static void check_thunks(const char *compiler)
{
	char *lines, *line;

	build(compiler, SHAPES);
	lines = (char *)run_ok("nm prog | grep -E '_(indirect_thunk|return_thunk|retpoline)'");
	while ((line = next_line(&lines))) {
		uint64_t address = strtoull(line, NULL, 16);

		assert_int_equal(function_at(load("prog"), address)->flags, FUNCTION_THUNK);
		assert_int_equal(function_at(load("bare"), address + 5)->flags, FUNCTION_THUNK);
		assert_int_equal(function_at(load("bare"), address + 5)->entry, address);
	}
	assert_int_equal(flags_at(load("bare"), "prog", "step"), 0);
}

static void thunks(void **state)
{
	(void)state;
	check_thunks("gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk");
	check_thunks("gcc -O2 -m32 -mindirect-branch=thunk -mfunction-return=thunk");
	need_program("clang");
	check_thunks("clang -O2 -mretpoline");
	check_thunks("clang -O0 -mretpoline");
}

static void check_startup(const char *compiler)
{
	static const char *const glue[] = { "_init", "_fini", "frame_dummy", "deregister_tm_clones",
					    "__do_global_dtors_aux" };
	static const char *const files[] = { "prog", "bare" };

	build(compiler, SHAPES);
	for (size_t file = 0; file < COUNT_OF(files); file++) {
		struct module *module = load(files[file]);

		assert_int_equal(flags_at(module, "prog", "_start"), FUNCTION_PROGRAM_ENTRY);
		assert_int_equal(flags_at(module, "prog", "prepare"), FUNCTION_CONSTRUCTOR);
		for (size_t i = 0; i < COUNT_OF(glue); i++) {
			uint64_t address = address_of("prog", glue[i]);
			const struct function *function = function_at(module, address);

			assert_true(function->flags & FUNCTION_CRT);
			if (function->flags & FUNCTION_UNBOUNDED)
				assert_true(module_function_from(module, address)->flags &
					    FUNCTION_CRT);
		}
	}
}

static void start_up_code(void **state)
{
	(void)state;
	check_startup("gcc -O2");
	check_startup("gcc -O2 -m32");
	check_startup("gcc -O2 -no-pie");
	need_program("ld.lld");
	check_startup("gcc -O2 -fuse-ld=lld");
}

static size_t count_imports(struct module *module, const char *name)
{
	char *lines =
		(char *)run_ok("readelf -rW prog | awk '/R_(X86_64|386)/ { print $1, $3, $5 }'");
	size_t count = 0;
	char *line;

	while ((line = next_line(&lines))) {
		const char *import = module_import(module, strtoull(line, NULL, 16));

		if (strstr(line, "JUMP_SLOT") || (import && !strstr(line, "IRELATIVE")))
			assert_contains(line, text(" %s", import));
		count += import && strcmp(import, name) == 0;
	}
	return count;
}

static void imports(void **state)
{
	static const char *const compilers[] = { "gcc -O2", "gcc -O2 -fno-plt", "gcc -O2 -m32",
						 "gcc -O2 -static", "gcc -O2 -static -m32" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		struct module *module = build(compilers[i], SHAPES);
		const char *plt = run_ok("objdump -h prog | awk '$2 == \".plt\" { print $4 }'");

		assert_int_equal(count_imports(module, "strcmp"), 1);
		assert_int_equal(count_imports(module, "dispatched"), 1);
		assert_int_equal(function_at(module, strtoull(plt, NULL, 16) + 9)->flags,
				 FUNCTION_PLT);
	}
	assert_int_equal(count_imports(build("gcc -O2 -shared -fPIC", SHAPES), "sink"), 0);
}

static void pointers_in_the_got(void **state)
{
	static const char *const compilers[] = { "gcc -O2", "gcc -O2 -no-pie" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		struct module *module =
			build(text("%s -fPIC -fno-plt -Wa,-mrelax-relocations=no -Wl,--no-relax",
				   compilers[i]),
			      SHAPES);
		char *lines = (char *)run_ok(
			"objdump -d --disassemble=main prog | sed -n 's/.*call.*# //p'");
		size_t found = 0;
		char *line;

		while ((line = next_line(&lines))) {
			uint64_t slot = strtoull(line, NULL, 16), target;

			if (!module_pointer(module, slot, &target))
				continue;
			assert_null(module_import(module, slot));
			found += target == address_of("prog", "second");
		}
		assert_int_equal(found, 1);
	}
}

static void aliases(void **state)
{
	struct module *module = build("g++ -O2", SOURCES "/templates.cpp");
	const struct function *item = function_at(module, address_of("prog", "_ZN4shop4ItemC2Ei"));
	const struct function *alias = symbolizer_alias(symbolizer, item, "setjmp");

	(void)state;
	assert_ptr_equal(symbolizer_alias(symbolizer, item, "_ZN4shop4ItemC1Ei"), item);
	assert_ptr_equal(symbolizer_alias(symbolizer, item, "_ZN4shop4ItemC2Ei"), item);
	assert_string_equal(name_of(alias), "setjmp");
	assert_int_equal(alias->flags, FUNCTION_SETJMP);
	assert_ptr_equal(alias->module, module);
	assert_ptr_equal(symbolizer_alias(symbolizer, item, "setjmp"), alias);
	assert_ptr_equal(symbolizer_alias(symbolizer, alias, "_ZN4shop4ItemC1Ei"), item);
	assert_ptr_equal(symbolizer_function(symbolizer, alias->id), alias);
}

static void functions_without_code(void **state)
{
	const struct function *first;

	(void)state;
	restart((struct symbolizer_options){ 0 });
	first = symbolizer_named(symbolizer, "_Z1fv", "/usr/lib/a.py", "a.py", 3);
	for (uint32_t line = 4; line < 2000; line++)
		assert_int_equal(
			symbolizer_named(symbolizer, "_Z1fv", "/usr/lib/a.py", "a.py", line)->id,
			line - 3);
	assert_ptr_equal(symbolizer_named(symbolizer, "_Z1fv", "/usr/lib/a.py", "a.py", 3), first);
	assert_string_equal(name_of(first), "_Z1fv");
	assert_int_equal(first->flags, FUNCTION_NO_CODE);
	assert_int_equal(first->module->flags, MODULE_SYSTEM);
	assert_int_equal(symbolizer_describe(symbolizer, 1000).line, 1003);
	assert_null(symbolizer_function(symbolizer, 1997));
}

static void definitions(void **state)
{
	struct module *module = build("gcc -O2", SHAPES);

	(void)state;
	assert_false(module_definition(module, "helper").is_global);
	assert_int_equal(module_definition(module, "puts").address, 0);
	module = load(LIBC);
	assert_true(module_definition(module, "memcpy").is_ifunc);
	assert_int_equal(module_definition(module, "puts").address, address_of(LIBC, "puts"));
}

static void stripped_go_programs_have_names(void **state)
{
	struct module *module;

	(void)state;
	need_program("go");
	run_ok("go build -o prog " SOURCES "/hello.go && strip prog -o bare");
	module = load("bare");
	assert_string_equal(name_of(function_at(module, address_of("prog", "main.cold") + 1)),
			    "main.cold");
	assert_int_equal(flags_at(module, "prog", "main.cold"), 0);
	assert_int_equal(flags_at(module, "prog", "gogo"), FUNCTION_SWITCHES_STACK);

	/* As from Go 1.26 on: the table has no start of the text, but a section has the moduledata.
	 */
	if (!run("readelf -S prog | grep -F .go.module").status)
		return;
	run_ok("python3 -c \"import sys; file = bytearray(open('bare', 'rb').read());"
	       "table, data = (int(word, 16) - 0x400000 for word in sys.argv[1:]);"
	       "file[table + 24:table + 32] = bytes(8); open('new', 'wb').write(file);"
	       "open('data', 'wb').write(file[data:data + 256])\" %" PRIx64 " %" PRIx64,
	       address_of("prog", "runtime.pclntab"),
	       address_of("prog", "runtime.firstmoduledata"));
	run_ok("llvm-objcopy --add-section .go.module=data new && objcopy --change-section-vma "
	       ".go.module=%#" PRIx64 " new",
	       address_of("prog", "runtime.firstmoduledata"));
	assert_string_equal(name_of(function_at(load("new"), address_of("prog", "main.cold"))),
			    "main.cold");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(bounds_are_those_of_nm),
		symbolizer_test(stripped_functions_keep_their_bounds),
		symbolizer_test(bounds_need_no_section_headers),
		symbolizer_test(unknown_code_never_takes_a_neighbours_name),
		symbolizer_test(public_names_are_preferred),
		symbolizer_test(cold_parts_belong_to_their_function),
		symbolizer_test(outlined_code_that_is_called_stays_a_function),
		symbolizer_test(hand_written_functions),
		symbolizer_test(nested_and_unsized_symbols),
		symbolizer_test(flags_of_the_c_library),
		symbolizer_test(thunks),
		symbolizer_test(start_up_code),
		symbolizer_test(imports),
		symbolizer_test(pointers_in_the_got),
		symbolizer_test(aliases),
		symbolizer_test(functions_without_code),
		symbolizer_test(definitions),
		symbolizer_test(stripped_go_programs_have_names),
	};

	return run_in_scratch(tests);
}
