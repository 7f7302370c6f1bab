/* Address spaces against a model that replays every change, and the names of JIT code. */
#include "symbolize/spaces.h"
#include "tests/symbolize/common.h"

#include <string.h>
#include <unistd.h>

#define PAGES 24
#define PIDS 3
#define STEPS 40

struct page {
	struct module *module; /* NULL if nothing is there */
	uint64_t offset;
};

struct model {
	struct page pages[STEPS][PIDS][PAGES]; /* after each step; its number is the time */
	bool restarted[STEPS][PIDS];
	int first_step[PIDS];
};

static struct module *module_named(const char *path)
{
	return symbolizer_module(symbolizer, path, NULL);
}

/* Addresses are page numbers. A fork always makes a process that was not there. */
static void take_step(struct model *model, struct spaces *spaces, int time, uint64_t *seed)
{
	int pid = (int)random_below(seed, PIDS), parent = (pid + 1) % PIDS;
	struct page *pages = model->pages[time][pid];
	struct mapping mapping = { random_below(seed, PAGES) };

	if (time)
		memcpy(model->pages[time], model->pages[time - 1], sizeof(model->pages[time]));
	if (model->first_step[pid] < 0 && random_below(seed, 2)) {
		require(spaces_fork(spaces, parent, pid, time));
		memcpy(pages, model->pages[time][parent], sizeof(model->pages[time][pid]));
	} else if (model->first_step[pid] >= 0 && !random_below(seed, 8)) {
		require(spaces_exec(spaces, pid, time));
		memset(pages, 0, sizeof(model->pages[time][pid]));
		model->restarted[time][pid] = true;
	} else {
		mapping.end = mapping.start + 1 + random_below(seed, PAGES - mapping.start) / 2;
		mapping.offset = mapping.start + random_below(seed, 2);
		mapping.module = module_named(text("/%d", (int)random_below(seed, 4)));
		require(spaces_map(spaces, pid, time, &mapping));
		for (uint64_t at = mapping.start; at < mapping.end; at++)
			pages[at] = (struct page){ mapping.module,
						   mapping.offset + at - mapping.start };
	}
	if (model->first_step[pid] < 0)
		model->first_step[pid] = time;
}

static struct page expected_at(const struct model *model, int time, int pid, uint64_t address)
{
	while (!model->pages[time][pid][address].module && time + 1 < STEPS &&
	       !model->restarted[time + 1][pid])
		time++;
	return model->pages[time][pid][address];
}

static bool same_page(struct page a, struct page b)
{
	return a.module == b.module && a.offset == b.offset;
}

static struct page expected_without_time(const struct model *model, int pid, uint64_t address)
{
	struct page only = { 0 };

	for (int time = 0; time < STEPS; time++) {
		struct page page = model->pages[time][pid][address];

		if (page.module && only.module && !same_page(page, only))
			return (struct page){ 0 };
		only = page.module ? page : only;
	}
	return only;
}

static struct page page_of(const struct mapping *mapping, uint64_t address)
{
	return mapping ? (struct page){ mapping->module,
					mapping->offset + address - mapping->start }
		       : (struct page){ 0 };
}

static void check_view(const struct model *model, const struct spaces *spaces, int time, int pid)
{
	struct space_view view = spaces_view(spaces, pid, time);

	require(view.id && view.from <= (uint64_t)time && (uint64_t)time < view.until);
	assert_int_equal(spaces_view(spaces, pid, view.from).id, view.id);
	for (uint64_t address = 0; address < PAGES; address++) {
		const struct mapping *mapping = space_find(&view, address);
		struct page page = model->pages[time][pid][address];

		require(same_page(page_of(mapping, address),
				  expected_at(model, time, pid, address)));
		/* Callers rely on the whole of what they get. */
		for (uint64_t at = mapping ? mapping->start : 0; mapping && at < mapping->end; at++)
			require(same_page(page_of(mapping, at), expected_at(model, time, pid, at)));
		if (page.module) {
			mapping = space_find_offset(&view, page.module, page.offset);
			require(mapping &&
				page.offset - mapping->offset < mapping->end - mapping->start);
		}
	}
}

static void views_match_the_model(void **state)
{
	static struct model model;

	(void)state;
	restart((struct symbolizer_options){ 0 });
	for (uint64_t round = 1; round <= 300; round++) {
		struct spaces *spaces = spaces_new();
		uint64_t seed = round;

		memset(&model, 0, sizeof(model));
		memset(model.first_step, -1, sizeof(model.first_step));
		for (int time = 0; time < STEPS; time++)
			take_step(&model, spaces, time, &seed);
		for (int pid = 0; pid < PIDS; pid++) {
			struct space_view view = spaces_view(spaces, pid, TIME_UNKNOWN);

			for (int time = 0; time < STEPS; time++)
				check_view(&model, spaces, time, pid);
			for (uint64_t at = 0; at < PAGES; at++)
				require(same_page(page_of(space_find(&view, at), at),
						  expected_without_time(&model, pid, at)));
		}
		spaces_free(spaces);
	}
}

static void map(struct spaces *spaces, int32_t pid, uint64_t time, uint64_t start, const char *path)
{
	require(spaces_map(spaces, pid, time,
			   &(struct mapping){ start, start + 0x1000, 0, module_named(path) }));
}

static void only_contradictions_start_a_view(void **state)
{
	struct spaces *spaces = spaces_new();
	struct space_view view;

	(void)state;
	restart((struct symbolizer_options){ 0 });
	map(spaces, 1, 10, 0x1000, "/lib/ld-linux.so.2");
	map(spaces, 1, 20, 0x2000, "/lib/libc.so.6");
	map(spaces, 1, 30, 0x3000, "/usr/lib/gcc/cc1");
	map(spaces, 1, 40, 0x4000, "/plugin.so");
	map(spaces, 1, 50, 0x5000, "/plugin.so");
	view = spaces_view(spaces, 1, 10);
	assert_int_equal(view.until, 50);
	assert_string_equal(space_executable(&view)->name, "cc1");
	assert_int_equal(space_find_offset(&view, module_named("/plugin.so"), 8)->start, 0x4000);
	assert_int_equal(space_mapping(&view, 1)->start, 0x2000);
	assert_null(space_mapping(&view, 4));
	view = spaces_view(spaces, 1, 50);
	assert_int_equal(space_find_offset(&view, module_named("/plugin.so"), 8)->start, 0x5000);
	view = spaces_view(spaces, 2, 50);
	assert_true(view.id && !space_find(&view, 0x1000) && !space_executable(&view));
	spaces_free(spaces);
}

static const char *jit_name_at(uint64_t address)
{
	struct spaces *spaces = spaces_new();
	struct space_view view;
	const char *name;

	restart((struct symbolizer_options){ .symfs = "root" });
	map(spaces, 7, 0, 0x1000, "//anon");
	view = spaces_view(spaces, 7, 0);
	name = jit_name(module_jit(space_find(&view, 0x1000)->module), address);
	spaces_free(spaces);
	return name ? name : "none";
}

static void jit_code_is_named(void **state)
{
	static const char lines[] = "\xef\xbb\xbf"
				    "1000 100 LazyCompile:*main app.js:1\r\n"
				    "\n# a remark\nface value\n"
				    "0x1200 0x0100 old\n1240\t10\tnew  \n1180 90 newer";

	(void)state;
	run_ok("mkdir -p root/tmp");
	write_file("root/tmp/perf-7.map", lines, sizeof(lines) - 1);
	assert_string_equal(jit_name_at(0x10ff), "LazyCompile:*main app.js:1");
	assert_string_equal(jit_name_at(0x1100), "none");
	assert_string_equal(jit_name_at(0x1200), "newer [or earlier code]");
	assert_string_equal(jit_name_at(0x1240), "new [or earlier code]");
	assert_string_equal(jit_name_at(0x1250), "old");
}

static void links_in_tmp_are_not_followed(void **state)
{
	static const char *const makers[] = { "ln -s $PWD/private", "ln private", "mkfifo" };

	(void)state;
	run_ok("mkdir -p root/tmp && echo 1000 100 secret >private");
	for (size_t i = 0; i < COUNT_OF(makers); i++) {
		run_ok("rm -f root/tmp/perf-7.map && %s root/tmp/perf-7.map", makers[i]);
		assert_string_equal(jit_name_at(0x1000), "none");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(views_match_the_model),
		symbolizer_test(only_contradictions_start_a_view),
		symbolizer_test(jit_code_is_named),
		symbolizer_test(links_in_tmp_are_not_followed),
	};

	return run_in_scratch(tests);
}
