/* Replays the guest's raw buffers through the recorder's own code, and compares the result with the
 * text that the kernel printed for the same events. guest/capture makes both. */
#include "src/record/kernel/buffers.h"
#include "src/record/kernel/converter.h"
#include "tests/kernel/common.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define READS 40
#define KTHREADD 2
#define PAGE_BYTES 4096

static int unpack(void **state)
{
	if (enter_scratch(state))
		return -1;
	return run("tar -xf " FIXTURES "/kernel/read.tar.xz && "
		   "tar -xf " FIXTURES "/kernel/sections.tar.xz")
		.status;
}

static void translate(const char *capture, const struct kernel_plan *plan,
		      struct perf_writer *writer)
{
	struct tracefs_instance *files = tracefs_instance_alloc(capture, NULL);
	struct kallsyms kallsyms = { text("%s/kallsyms", capture) };
	struct converter *converter = converter_new(plan, &kallsyms, writer);
	struct pttrace_error error = { 0 };
	struct kernel_formats *formats;
	struct kernel_buffers buffers = { 0 };

	require(files && converter && kallsyms_load(&kallsyms));
	require(!plan->sections || converter_follow(converter, KTHREADD, KTHREADD, false));
	buffers.formats = formats = kernel_formats_load(files, plan, &kallsyms, &error);
	if (!formats || kernel_buffers_add(&buffers, files, &error) ||
	    kernel_buffers_read(&buffers, UINT64_MAX, converter_take, converter, &error))
		give_up("%s", error.message);
	require(log_flush(&converter->log));
	kernel_buffers_close(&buffers);
	kernel_formats_free(formats);
	converter_free(converter);
	kallsyms_free(&kallsyms);
	tracefs_instance_free(files);
}

/* Writes pttrace.data. */
static void replay(const char *capture, struct record_options options)
{
	int fd = open("pttrace.data", O_RDWR | O_CREAT | O_TRUNC, 0600);
	struct perf_writer *writer = perf_writer_new(fd);
	struct pttrace_error error;
	struct arena arena = { 0 };
	struct kernel_plan plan;

	require(fd >= 0 && writer && !kernel_plan_make(&plan, &options, true, &arena, &error));
	plan.count_is_raised = true;
	perf_writer_fact(writer, "engine", "none");
	if (options.sections)
		perf_writer_fact(writer, "sections", "preemptoff,irqsoff");
	perf_writer_begin(writer, &(struct perf_layout){ 0 });
	translate(capture, &plan, writer);
	assert_int_equal(perf_writer_finish(writer), 0);
	perf_writer_free(writer);
	kernel_plan_free(&plan);
	arena_free(&arena);
	close(fd);
}

/* The kernel's lines for entries that match @condition of awk, in which $0 is the whole line, as
 * their depth and name. Like pttrace, it drops suffixes such as .isra.0. */
static const char *kernel_calls(const char *condition)
{
	return run_ok("awk -F '|' '!/^#/ && $NF ~ /\\(\\)/ { match($NF, /^ */); "
		      "depth = RLENGTH / 2 - 1; name = $NF; gsub(/^ *|[.(].*/, \"\", name); "
		      "if (%s) print depth, name }' read/full.txt",
		      condition);
}

static const char *our_calls(const char *path)
{
	return run_ok(PTTRACE " events %s | awk -F '\\t' '$4 == \"enter\" { print $5, $6 }'", path);
}

static void read_matches_the_kernels_text(void **state)
{
	const char *expected = kernel_calls("1");

	(void)state;
	assert_int_equal(count_of(expected, " read_zero\n"), READS);
	replay("read", (struct record_options){ .kernel = true });
	assert_string_equal(our_calls("pttrace.data"), expected);
	assert_string_equal(bare_tree("pttrace.data"), bare_tree("read/full.txt"));
}

static void the_kernels_layouts_agree(void **state)
{
	static const char *const layouts[] = { "default", "full", "no-duration", "bare" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(layouts); i++)
		assert_string_equal(our_calls(text("read/%s.txt", layouts[i])), kernel_calls("1"));
	assert_int_equal(reported("read/default.txt", "vfs_read", "total_ns"),
			 reported("read/full.txt", "vfs_read", "total_ns"));
}

static void depth_and_roots(void **state)
{
	(void)state;
	replay("read", (struct record_options){ .kernel = true, .kernel_depth = 3 });
	assert_string_equal(our_calls(""), kernel_calls("depth < 3"));
	replay("read", (struct record_options){
			       .kernel = true, .kernel_target = "read_z*", .kernel_depth = 1 });
	assert_int_equal(count_of(bare_tree(""), "read_zero();\n"), READS);
	assert_int_equal(count_of(bare_tree(""), "\n"), READS);
}

static const char *names_in(const char *calls)
{
	write_file("calls.txt", calls, strlen(calls));
	return run_ok("cut -d ' ' -f 2 calls.txt");
}

static void filter_agrees_with_the_kernels_flags(void **state)
{
	/* The fourth flag is the count, which the tracer itself has raised by one. */
	const char *expected = names_in(kernel_calls("$3 !~ /^ *[^ ][^ ][^ ]1/"));

	(void)state;
	assert_true(*expected && strlen(expected) < strlen(names_in(kernel_calls("1"))));
	replay("read", (struct record_options){ .kernel = true,
						.kernel_filter = "common_preempt_count != 0" });
	assert_string_equal(names_in(our_calls("")), expected);
	replay("read", (struct record_options){
			       .kernel = true, .kernel_filter = "func =~ \"^read_z\" && CPU < 2" });
	assert_string_equal(names_in(our_calls("")),
			    names_in(kernel_calls("name == \"read_zero\"")));
}

/* Microseconds between the two events of @prefix that the module caused. */
static uint64_t planted_length(const char *prefix)
{
	return strtoull(run_ok("awk '/ %s_(en|dis)able: caller=[a-z_]*preemptirq/ { "
			       "gsub(/[.:]/, \"\", $4); length_ = $4 - last; last = $4 } "
			       "END { print length_ }' sections/default.txt",
			       prefix),
			NULL, 10);
}

static void planted_sections(void **state)
{
	static const char *const kinds[][2] = { { "irqsoff: ", "irq" },
						{ "preemptoff: ", "preempt" } };

	(void)state;
	replay("sections",
	       (struct record_options){ .sections = SECTION_PREEMPTOFF | SECTION_IRQSOFF });
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct section section = longest_section(
			"pttrace.data", text("%sexecute_preemptirqtest+", kinds[i][0]));
		uint64_t length = planted_length(kinds[i][1]);

		assert_true(length >= 5000);
		assert_in_range(section.duration / 1000, length - 1, length + 1);
		assert_contains(section.stack, "ret_from_fork+");
		assert_contains(section.stack, ";preemptirq_delay_run+");
		assert_contains(run_ok(PTTRACE " slowest"), section.name);
	}
}

/* As when the recorder falls behind: the kernel drops a page, and flags the next. */
static void lost_page_is_a_gap(void **state)
{
	const char *path =
		run_ok("cp -r read lossy; ls -S lossy/per_cpu/*/* | head -n 1 | tr -d '\\n'");
	size_t size;
	char *pages = read_file(path, &size);
	const char *whole, *found;

	(void)state;
	require(size >= 3 * PAGE_BYTES);
	memmove(pages + PAGE_BYTES, pages + 2 * PAGE_BYTES, size - 2 * PAGE_BYTES);
	pages[PAGE_BYTES + 11] |= (char)0x80;
	write_file(path, pages, size - PAGE_BYTES);
	replay("lossy", (struct record_options){ .kernel = true });
	assert_int_equal(value_of(run_ok(PTTRACE " info"), "gaps"), 1);
	whole = kernel_calls("1");
	found = our_calls("");
	assert_true(strlen(found) < strlen(whole));
	assert_string_equal(strrchr(found, '_'), strrchr(whole, '_'));
	assert_lacks(bare_tree(""), "never returned");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(read_matches_the_kernels_text),
		cmocka_unit_test(the_kernels_layouts_agree),
		cmocka_unit_test(depth_and_roots),
		cmocka_unit_test(filter_agrees_with_the_kernels_flags),
		cmocka_unit_test(planted_sections),
		cmocka_unit_test(lost_page_is_a_gap),
	};

	return cmocka_run_group_tests(tests, unpack, leave_scratch);
}
