/* Archives and compressed recordings, as tar and the compressors make them. */
#include "decoder/model/psb.h"
#include "decoder/open.h"
#include "tests/input/opened.h"

static const struct who me = { 10, 10, 100 };

static int make_files(void **state)
{
	struct perf_file file = { 0 };

	enter_scratch(state);
	run_ok("mkdir -p in/.build-id/41/42434445464748 spool && echo ret | as -o f.o && "
	       "ld -e 0 --build-id=0x4142434445464748 -o in/.build-id/41/42434445464748/elf f.o");
	add_mmap(&file, 0x1000, "/gone/prog", "ABCDEFGH", me);
	add_trace_text(&file, 0, "abcdefgh", me);
	save_perf_file(&file, "in/pttrace.data");
	return setenv("TMPDIR", "spool", 1);
}

static bool has_program(const struct recording *recording)
{
	struct space_view view = spaces_view(recording->spaces, me.pid, me.time);

	assert_string_equal(stream_text(recording, 0), "abcdefgh");
	return !module_problem(space_find(&view, 0x1000)->module);
}

static void an_archive_brings_its_programs(void **state)
{
	static const char *const commands[] = {
		"tar -C in -cf a pttrace.data .build-id",
		"tar -C in -czf a .",
		"tar -C in --format=pax -cJf a .build-id pttrace.data",
	};

	(void)state;
	assert_false(has_program(open_input("in/pttrace.data", NULL)));
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		run_ok("%s", commands[i]);
		assert_true(has_program(open_input("a", NULL)));
		assert_string_equal(run_ok("ls -A spool"), "");
	}
}

static void a_compressed_recording_opens(void **state)
{
	const struct pttrace_options raw = { .raw = (const char *const[]){ "f.o:0", NULL } };

	(void)state;
	run_ok("gzip <in/pttrace.data >a");
	assert_false(has_program(open_input("a", NULL)));
	write_file("psb", PSB_BYTES, PSB_SIZE);
	run_ok("head -c 4096 /dev/zero | cat - psb >dump && gzip <dump >a");
	assert_int_equal(open_input("dump", &raw)->streams.items[0].size, 4096 + PSB_SIZE);
	assert_int_equal(open_input("a", &raw)->streams.items[0].size, 4096 + PSB_SIZE);
}

static void names_and_links_inside_touch_nothing(void **state)
{
	const char *before;

	(void)state;
	run_ok("mkdir odd && ln -s $PWD odd/link && mkfifo odd/fifo && echo x >odd/x && "
	       "tar -C in -cf a pttrace.data && tar -C odd -rf a link fifo && "
	       "for name in ../escaped link/escaped $PWD/escaped; do "
	       "tar -C odd -Prf a --transform \"s|x|$name|\" x; done");
	before = run_ok("find . | sort");
	assert_false(has_program(open_input("a", NULL)));
	assert_string_equal(run_ok("find . | sort"), before);
	assert_int_equal(run("test -e ../escaped").status, 1);
}

static void a_cut_archive_gives_what_is_whole(void **state)
{
	const struct recording *recording;

	(void)state;
	run_ok("tar -C in -cf - pttrace.data .build-id | head -c 5000 >a");
	recording = open_input("a", NULL);
	assert_false(has_program(recording));
	assert_contains(warnings_of(recording), "a can be unpacked only in part");
	run_ok("gzip <in/pttrace.data | head -c 20 >a");
	assert_contains(refusal("a", NULL, PTTRACE_EFORMAT), "a cannot be unpacked");
	run_ok("tar -C in -cf a .build-id");
	assert_contains(refusal("a", NULL, PTTRACE_EFORMAT), "holds no pttrace.data");
}

static void an_archive_past_the_limits_is_refused(void **state)
{
	(void)state;
	run_ok("truncate -s 100G hole && echo >>hole && tar -Scf a hole && rm hole");
	assert_contains(refusal("a", NULL, PTTRACE_ELIMIT), "unpacks to more than");
	run_ok("yes in | head -n 16385 | tar --no-recursion -czf a -T -");
	assert_contains(refusal("a", NULL, PTTRACE_ELIMIT), "limit of 16384 members");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_archive_brings_its_programs),
		cmocka_unit_test(a_compressed_recording_opens),
		cmocka_unit_test(names_and_links_inside_touch_nothing),
		cmocka_unit_test(a_cut_archive_gives_what_is_whole),
		cmocka_unit_test(an_archive_past_the_limits_is_refused),
	};

	return cmocka_run_group_tests(tests, make_files, leave_scratch);
}
