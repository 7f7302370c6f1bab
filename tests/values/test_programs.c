/* -A and -R on written programs, and the values in each view. */
#include "support/vec.h"
#include "tests/values/common.h"

#include <pttrace/pttrace.h>

#include <string.h>

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	run_ok("gcc -O2 -g -fno-builtin -fno-ipa-cp " SOURCES "/files.c -o prog && "
	       "gcc -O2 -fno-builtin -fno-ipa-cp " SOURCES "/files.c -o bare");
	return 0;
}

static void the_c_library_needs_no_debug_information(void **state)
{
	const char *engine;

	(void)state;
	for_each_engine(engine)
	{
		const char *tree =
			tree_with(engine, "-A open -A write -A mmap -R strtol", "./bare");

		assert_contains(tree, text(" open(\"/no/app.conf\", O_RDONLY) = -1%s;\n",
					   has_probes(engine) ? "" : " ENOENT"));
		assert_contains(tree, " open(\"made\", O_WRONLY|O_CREAT|O_TRUNC, 0644) = 3;\n");
		assert_contains(tree, " write(3, \"a\\x00b\", 3) = 3;\n");
		assert_contains(
			tree,
			" mmap(NULL, 8192, PROT_READ|PROT_WRITE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0) = 0x");
		assert_contains(tree, " strtol() = 7;\n");
		assert_contains(tree, " munmap();\n");
	}
	run_ok("gcc -O2 -static " SOURCES "/files.c -o static");
	/* In newer C libraries, open() makes calls of its own. */
	assert_contains(tree_with("translate", "-A open", "./static"), "app.conf\", O_RDONLY)");
	assert_contains(run_ok(PTTRACE " tree -F open -D 1"), "O_RDONLY) = -1 ENOENT;\n");
}

static void a_call_within_a_system_library_is_shown(void **state)
{
	const char *engine;

	(void)state;
	run_ok("echo 'int main(void) { fopen(\"/no\", \"r\"); open(\"/nor\", 0); return 0; }' | "
	       "gcc -D_FILE_OFFSET_BITS=64 -include stdio.h -include fcntl.h -xc - -o opens");
	assert_contains(tree_with("translate", "-A open", "./opens"),
			" fopen64() {\n    open(\"/no\", O_RDONLY) = -1 ENOENT;\n  }");
	for_each_engine(engine) assert_contains(tree_with(engine, "-A open", "./opens"),
						" open64(\"/nor\", O_RDONLY) = -1");
}

static void strings_and_bad_pointers(void **state)
{
	const char *engine;

	(void)state;
	for_each_engine(engine)
	{
		const char *tree = tree_with(engine, "-A parse -A count -A forwards", "./prog");

		assert_contains(tree, " parse(text=\"a=1\", length=3) {\n");
		assert_contains(tree, " } = true; /* parse */\n");
		assert_contains(tree, " count(text=\"end\", style=BOLD|UNDERLINED, ...) = ");
		assert_contains(tree, " count(text=?, style=0x8, ...)");
		assert_contains(tree, " count(text=NULL, style=ITALIC, ...)");
		assert_contains(tree, "xxx\"..., style=BOLD");
		assert_int_equal(count_of(tree, "xxxxxxxxxx"), 20);
		assert_contains(tree, "(text=\"\\\"</script>\\x1b[2J\\n\\xff caf\xc3\xa9\", ");
		assert_contains(tree, " count(text=\"\", style=ITALIC, ...) = 3; /* tail call */");
		assert_contains(tree, has_probes(engine) ? " } /* forwards */"
							 : " } = 3; /* forwards */");
	}
}

static void classes(void **state)
{
	static const char *const compilers[] = { "g++ -O0", "g++ -O2 -fno-ipa-sra -fno-ipa-cp",
						 "clang++ -O0", "clang++ -O2" };
	const char *engine;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		print_message("%s\n", compilers[i]);
		run_ok("%s -std=c++17 -g " SOURCES "/classes.cpp -o classes", compilers[i]);
		for_each_engine(engine)
		{
			const char *tree =
				tree_with(engine, "-A Cart::add -A by_value -A sum", "./classes");

			assert_contains(tree,
					", name=\"tea\", note=\"green\", mode=Write, count=2)");
			assert_contains(tree, " = \"tea!\";");
			assert_contains(tree, "owner={handle=3}, point={x=4, y=5}, "
					      "text=\"longer than what fits inside\", last=6)");
			assert_contains(tree, "2) = 3;");
		}
	}
}

static void types_by_hand(void **state)
{
	const char *engine;

	(void)state;
	for_each_engine(engine)
	{
		const char *tree = tree_with(
			engine,
			"-A parse@arg1/s,arg2/x,retval/u8 -A open@libc@arg1/s -R count@retval/x32",
			"./bare");

		assert_contains(tree, " parse(\"a=1\", 0x3) {\n");
		assert_contains(tree, " } = 1; /* parse */\n");
		assert_contains(tree, " open(\"made\");\n");
		assert_contains(tree, " count() = 0x3;");
	}
}

static void mistakes_are_named(void **state)
{
	const char *engine;

	(void)state;
	assert_contains(run(PTTRACE " record -A parse@arg1/q -- ./prog").err, "each type is argN");
	assert_contains(run(PTTRACE " record --engine emulate -A parse -- ./prog").err,
			"does not work with -A");
	for_each_engine(engine)
	{
		const char *said =
			run(PTTRACE " record --engine %s -A prase -R parse -- ./bare", engine).err;

		assert_contains(said, "-A 'prase' matches no function");
		assert_contains(said, "-R 'parse': the types are not known");
	}
}

static void each_view_has_them(void **state)
{
	(void)state;
	run_ok(PTTRACE " record -A parse -A count -- ./prog && " PTTRACE " archive -o packed");
	assert_contains(run_ok(PTTRACE " slowest -F parse packed"),
			" parse(text=\"a=1\", length=3) {");
	assert_contains(run_ok(PTTRACE " tree -F parse -t 1ns"), " } = true; /* parse */");
	assert_contains(run_ok(PTTRACE " events"), "\tsite\tvalues\n");
	assert_contains(run_ok(PTTRACE " events"), "\ttext=\"a=1\", length=3\n");
	assert_string_equal(
		run_ok(PTTRACE
		       " events --format json | python3 -c \"import json, sys\n"
		       "for e in map(json.loads, sys.stdin):\n"
		       " if e['function'] == 'parse': print(e.get('arguments'), e.get('result'))\""),
		"text=\"a=1\", length=3 None\nNone true\n");
	run_ok(PTTRACE " export --format chrome --srcline -o trace.json");
	assert_lacks(read_file("trace.json", NULL), "</script>");
	assert_string_equal(run_ok("python3 -c \"import json\n"
				   "for e in json.load(open('trace.json'))['traceEvents']:\n"
				   " if e.get('name') == 'parse': print(*sorted(e['args']))\""),
			    "arguments site\nresult\n");
	assert_contains(
		run_ok(PTTRACE " export --format perfetto -o trace && protoc --decode_raw <trace"),
		"\"text=\\\"a=1\\\", length=3\"");
}

static void the_library_cuts_text_to_fit(void **state)
{
	const char *const keep[] = { "parse", NULL };
	struct pttrace_options options = { sizeof(options), .keep = keep };
	struct pttrace_error error;
	struct pttrace_batch batch;
	struct pttrace *trace;
	char shown[8];

	(void)state;
	run_ok(PTTRACE " record -A parse -- ./prog");
	trace = pttrace_open("pttrace.data", &options, &error);
	require(trace && pttrace_next(trace, &batch, &error) == 1);
	assert_true(pttrace_info(trace)->has_values);
	assert_int_equal(pttrace_values(trace, &batch.events[0], shown, sizeof(shown)), 7);
	assert_string_equal(shown, "text=\"a");
	assert_int_equal(pttrace_values(trace, &(struct pttrace_event){ 0 }, shown, sizeof(shown)),
			 0);
	assert_string_equal(shown, "");
	pttrace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_c_library_needs_no_debug_information),
		cmocka_unit_test(a_call_within_a_system_library_is_shown),
		cmocka_unit_test(strings_and_bad_pointers),
		cmocka_unit_test(classes),
		cmocka_unit_test(types_by_hand),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(each_view_has_them),
		cmocka_unit_test(the_library_cuts_text_to_fit),
	};

	return cmocka_run_group_tests(tests, build, leave_scratch);
}
