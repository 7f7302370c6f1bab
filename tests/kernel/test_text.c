/* Saved ftrace text. */
#include "support/vec.h"
#include "tests/kernel/common.h"

#include <inttypes.h>
#include <pttrace/pttrace.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static const char *tree_of(const char *lines)
{
	write_file("trace.txt", lines, strlen(lines));
	return bare_tree("trace.txt");
}

static const char atrace[] =
	"# tracer: nop\n"
	"#           TASK-PID    TGID   CPU#  ||||    TIMESTAMP  FUNCTION\n"
	"  <...>-11 (-----) [001] ...1 50.000100: tracing_mark_write: B|10|draw|all\n"
	"  <idle>-0 (-----) [000] d..2 50.000150: sched_switch: prev_comm=swapper/0\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000200: tracing_mark_write: C|10|queue|-3\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000300: tracing_mark_write: B|10|inner\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000400: tracing_mark_write: S|10|load|7\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000550: tracing_mark_write: E\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000600: tracing_mark_write: E|10\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000700: tracing_mark_write: F|10|load|7|category\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000800: tracing_mark_write: Each word \xc3\xa9\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.000900: tracing_mark_write: C|10|odd|x\n"
	"  my [ui]-2-11 (   10) [000] ...1 50.001000: tracing_mark_write: E|10|early\n";

static const char atrace_tree[] = "draw|all() {\n"
				  "  /* counter: queue = -3 */\n"
				  "  inner() {\n"
				  "    /* async begin: load #7 */\n"
				  "  } /* inner */\n"
				  "} /* draw|all */\n"
				  "/* async end: load #7 */\n"
				  "/* marker: Each word \xc3\xa9 */\n"
				  "/* marker: C|10|odd|x */\n"
				  "/* marker: end of a span that began earlier */\n";

static void atrace_forms(void **state)
{
	(void)state;
	assert_string_equal(tree_of(atrace), atrace_tree);
	assert_int_equal(reported("trace.txt", "inner", "total_ns"), 250000);
	assert_int_equal(reported("--pid 10 trace.txt", "draw|all", "total_ns"), 500000);
	assert_contains(run_ok(PTTRACE " export --format chrome trace.txt"), "my [ui]-2");
}

static void as_people_save_it(void **state)
{
	static const char *const commands[] = {
		"sed 's/$/\\r/'",
		"sed 's/$/\\r\\r/'",
		"tr '\\n' '\\r'",
		"sed G",
		"sed '/^#/d'",
		"sed 's/^ *//; s/  */ /g'",
		"sed '1i$ adb shell atrace gfx\\ncapturing trace... done\\nTRACE:'",
		"sed '1s/^/\\xef\\xbb\\xbf/'",
		"sed 's/ *([-0-9 ]*) / /; s/] [.d]..[12] /] /'",
		"sed 's/tracing_mark_write:/print:    &/'",
		"sed -e '1i<html><script>\\nf();\\n}\\n</script><script>' -e '$a</script>\\n}'",
		"sed 's/$/\\\\n\\\\/'",
		"iconv -f UTF-8 -t UTF-16",
		"gzip",
		"head -c -1",
	};

	(void)state;
	write_file("clean.txt", atrace, strlen(atrace));
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		run_ok("%s <clean.txt >saved.txt", commands[i]);
		if (strcmp(bare_tree("saved.txt"), atrace_tree) != 0)
			give_up("%s gives\n%s", commands[i], bare_tree("saved.txt"));
		assert_lacks(run(PTTRACE " info saved.txt").err, "left out");
	}
}

static void compressed_by_atrace(void **state)
{
	char bytes[2048] = "capturing trace... done\nTRACE:\n";
	size_t title = strlen(bytes);
	uLongf size = sizeof(bytes) - title;

	(void)state;
	assert_int_equal(
		compress((Bytef *)bytes + title, &size, (const Bytef *)atrace, strlen(atrace)),
		Z_OK);
	write_file("packed", bytes, title + size);
	assert_string_equal(bare_tree("packed"), atrace_tree);
	write_file("packed", bytes, title + size - 30);
	assert_contains(run(PTTRACE " tree packed").err, "cut short");
}

static void threads_come_from_switches(void **state)
{
	(void)state;
	tree_of(" 0)               |  schedule() {\n"
		" 1)   0.500 us    |  tick();\n"
		" ------------------------------------------\n"
		" 0)    cat-7    =>    <idle>-0\n"
		" ------------------------------------------\n"
		" 0)   0.250 us    |  halt();\n"
		" 1)   <idle>-0    =>    cat-7\n"
		" 1) + 12.000 us   |  } /* schedule */\n");
	assert_string_equal(bare_tree("--tid 7 trace.txt"), "schedule();\n");
	assert_int_equal(reported("trace.txt", "schedule", "total_ns"), 12000);
	assert_int_equal(value_of(run_ok(PTTRACE " info trace.txt"), "threads"), 3);
}

static void begins_and_ends_mid_stack(void **state)
{
	(void)state;
	assert_string_equal(tree_of(" 0)   0.100 us    |      a();\n"
				    " 0)   5.000 us    |    } /* b */\n"
				    " 0)   0.100 us    |    c();\n"
				    " 0)   9.000 us    |  } /* d [ext4] */\n"
				    " 0)               |  e() {\n"),
			    "d() { /* entered earlier */\n"
			    "  b() { /* entered earlier */\n"
			    "    a();\n"
			    "  } /* b */\n"
			    "  c();\n"
			    "} /* d */\n"
			    "e(); /* never returned */\n");
	assert_contains(run_ok(PTTRACE " report --format tsv trace.txt"), "d\t[ext4]\t");
}

static void only_returns_above_a_threshold(void **state)
{
	(void)state;
	assert_string_equal(tree_of(" 0) ! 150.000 us  |    } /* inner */\n"
				    " 0) ! 200.000 us  |  } /* outer */\n"
				    " 0) ! 300.000 us  |  } /* outer */\n"),
			    "outer() {\n  inner();\n} /* outer */\nouter();\n");
	assert_int_equal(reported("trace.txt", "outer", "total_ns"), 500000);
}

static void newer_kernels_and_markers(void **state)
{
	(void)state;
	assert_string_equal(
		tree_of(" 0)               |  vfs_write(file=0x1, n=(2)) { /* <-ksys_write+0x5f/0xe0 */\n"
			" 0)               |    /* B|7|a-1|b */\n"
			" 0)   ==========> |\n"
			" 0)   0.100 us    |    irq(); /* = 0x0 */\n"
			" 0)   <========== |\n"
			" 0)               |    copy [ext4]() {\n"
			" 0)   2.000 us    |    } /* ret=0x1 */\n"
			" (Overruns: 0)\n"
			" 0)   9.000 us    |  } /* vfs_write = 0x1 */\n"),
		"vfs_write() {\n  /* begin: a-1|b */\n  irq();\n  copy();\n} /* vfs_write */\n");
}

/* The kernel has counted the return before it records it. */
static void preempted_just_before_a_return(void **state)
{
	(void)state;
	assert_string_equal(tree_of(" 0)               |  a() {\n"
				    " 0)   0.100 us    |    b();\n"
				    " 0)   0.100 us    |  pick_next_task();\n"
				    " 0)   5.000 us    |  } /* a */\n"),
			    "a() {\n  b();\n  pick_next_task();\n} /* a */\n");
}

static void lost_events_are_a_gap(void **state)
{
	const char *tree = tree_of(" 0)               |  a() {\n"
				   " 0)               |    b() {\n"
				   "CPU:0 [LOST 12 EVENTS]\n"
				   " 0)   0.100 us    |    c();\n"
				   " 0)   5.000 us    |  } /* a */\n");

	(void)state;
	assert_contains(tree, "\n    /* gap: the kernel's trace buffer overflowed");
	assert_contains(tree, "\n  c();\n} /* a");
}

static void says_what_is_wrong(void **state)
{
	(void)state;
	run_ok("printf 'int main() {\\n f();\\n}\\n' >source.c");
	assert_contains(run(PTTRACE " tree source.c").err, "not a recording");
	run_ok("echo ' sh-1 [000] .... 5.000001: vfs_read <-ksys_read' >function.txt");
	assert_contains(run(PTTRACE " tree function.txt").err, "neither function_graph output nor");
	tree_of(" 0)   0.100 us    |  a();\n 0)   0.1\n 0)   0.100 us    |  a();\n");
	assert_contains(run(PTTRACE " tree trace.txt").err, "the first is line 2");
}

enum column {
	WITH_TIME = 1,
	WITH_CPU = 2,
	WITH_TASK = 4,
	WITH_FLAGS = 8,
	WITH_TAILS = 16,
	AS_TRACE_CMD = 32,
	LAYOUTS = 64,
};

/* Prints random calls as the kernel would, and notes each one's depth, name and duration. */
struct printer {
	FILE *text, *expected;
	unsigned layout;
	uint64_t seed, time;
};

static void print_columns(struct printer *printer, uint64_t time, uint64_t duration, bool is_exit)
{
	FILE *file = printer->text;
	uint64_t seconds = time / 1000000000, micros = time / 1000 % 1000000;

	if (printer->layout & AS_TRACE_CMD) {
		fprintf(file, "  sh-42  [001]  %" PRIu64 ".%06" PRIu64 ": %-18s", seconds, micros,
			is_exit ? "funcgraph_exit:" : "funcgraph_entry:");
	} else {
		if (printer->layout & WITH_TIME)
			fprintf(file, "%5" PRIu64 ".%06" PRIu64 " |  ", seconds, micros);
		fputs(printer->layout & WITH_CPU ? " 1) " : "", file);
		fputs(printer->layout & WITH_TASK ? "    sh-42     | " : "", file);
		fputs(printer->layout & WITH_FLAGS ? " d..2. | " : "", file);
	}
	if (duration)
		fprintf(file, "%c %" PRIu64 ".%03" PRIu64 " us   |  ", duration > 10000 ? '+' : ' ',
			duration / 1000, duration % 1000);
	else
		fputs("              |  ", file);
}

static void print_call(struct printer *printer, int depth)
{
	uint64_t start = printer->time += random_below(&printer->seed, 300);
	int name = (int)random_below(&printer->seed, 9);
	uint64_t children = depth < 5 ? random_below(&printer->seed, 4) : 0, duration;

	if (children) {
		print_columns(printer, start, 0, false);
		fprintf(printer->text, "%*sf%d() {\n", 2 * depth, "", name);
	}
	for (uint64_t i = 0; i < children; i++)
		print_call(printer, depth + 1);
	printer->time += 1 + random_below(&printer->seed, 700);
	duration = printer->time - start;
	print_columns(printer, children ? printer->time : start, duration, children);
	fprintf(printer->text, "%*s", 2 * depth, "");
	if (!children)
		fprintf(printer->text, "f%d();\n", name);
	else if (printer->layout & WITH_TAILS)
		fprintf(printer->text, "} /* f%d */\n", name);
	else
		fputs("}\n", printer->text);
	fprintf(printer->expected, "%d f%d %" PRIu64 "\n", depth, name, duration);
}

/* Writes what print_call() expects, and returns false if the text does not open. */
static bool list_returns(const char *path, FILE *list)
{
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, NULL, &error);
	struct pttrace_batch batch;
	int64_t open = 0;

	if (!trace)
		return false;
	while (pttrace_next(trace, &batch, &error) > 0) {
		for (const struct pttrace_event *event = batch.events;
		     event < batch.events + batch.count; event++) {
			open += (event->kind == PTTRACE_ENTER) - (event->kind == PTTRACE_LEAVE);
			if (event->kind == PTTRACE_LEAVE)
				fprintf(list, "%u %s %" PRIu64 "\n", event->depth,
					pttrace_function(trace, event->function).name,
					event->duration);
		}
	}
	pttrace_close(trace);
	assert_int_equal(open, 0);
	return true;
}

static void print_random(unsigned layout, int calls)
{
	struct printer printer = { fopen("random.txt", "w"), fopen("expected.txt", "w"), layout,
				   layout + 1, 5000000000 };

	require(printer.text && printer.expected);
	for (int i = 0; i < calls; i++)
		print_call(&printer, 0);
	fclose(printer.text);
	fclose(printer.expected);
}

static void check_random(void)
{
	FILE *found = fopen("found.txt", "w");

	require(found && list_returns("random.txt", found));
	fclose(found);
	assert_string_equal(read_file("found.txt", NULL), read_file("expected.txt", NULL));
}

static void every_layout_keeps_exact_durations(void **state)
{
	(void)state;
	for (unsigned layout = 0; layout < LAYOUTS; layout++) {
		print_random(layout, 10);
		check_random();
	}
}

static void long_text_keeps_exact_durations(void **state)
{
	(void)state;
	print_random(WITH_TIME | WITH_CPU, 15000);
	check_random();
}

static void damaged_text_stays_balanced(void **state)
{
	FILE *sink = fopen("/dev/null", "w");
	uint64_t seed = 1;
	size_t opened = 0;

	(void)state;
	require(sink);
	for (unsigned round = 0; round < 300; round++) {
		size_t size;
		char *bytes;

		print_random(round % LAYOUTS, 3);
		bytes = read_file("random.txt", &size);
		for (int i = 0; i < 12; i++)
			bytes[random_below(&seed, size)] = "\n{}| 09-"[random_below(&seed, 9)];
		write_file("random.txt", bytes, size - random_below(&seed, size / 2));
		opened += list_returns("random.txt", sink);
	}
	fclose(sink);
	assert_true(opened > 250);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(atrace_forms),
		cmocka_unit_test(as_people_save_it),
		cmocka_unit_test(compressed_by_atrace),
		cmocka_unit_test(threads_come_from_switches),
		cmocka_unit_test(begins_and_ends_mid_stack),
		cmocka_unit_test(only_returns_above_a_threshold),
		cmocka_unit_test(newer_kernels_and_markers),
		cmocka_unit_test(preempted_just_before_a_return),
		cmocka_unit_test(lost_events_are_a_gap),
		cmocka_unit_test(says_what_is_wrong),
		cmocka_unit_test(every_layout_keeps_exact_durations),
		cmocka_unit_test(long_text_keeps_exact_durations),
		cmocka_unit_test(damaged_text_stays_balanced),
	};

	return run_in_scratch(tests);
}
