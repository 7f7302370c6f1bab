#include "tests/fuzz/targets.h"

#include "decoder/perfdata/note.h"
#include "symbolize/elf/unwind.h"
#include "symbolize/inventory.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <unistd.h>

#define INPUT "input"
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define promise(condition)                                                                         \
	((condition) ? (void)0 : (fprintf(stderr, "broken promise: %s\n", #condition), abort()))

struct thread_state {
	uint64_t time;
	VEC(uint32_t) open; /* functions */
};

typedef VEC(struct thread_state) thread_list;

/* A new file each time: rewriting one makes some file systems flush it. */
static FILE *create(const char *path)
{
	FILE *file;

	unlink(path);
	file = fopen(path, "w");
	promise(file);
	return file;
}

static void save(const char *path, const void *bytes, size_t size)
{
	FILE *file = create(path);

	promise(fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void check_event(struct pttrace *trace, struct thread_state *thread,
			const struct pttrace_event *event)
{
	struct pttrace_function function = pttrace_function(trace, event->function);

	promise(function.name && function.module);
	promise(event->time >= thread->time);
	thread->time = event->time;
	if (event->kind == PTTRACE_LEAVE)
		promise(thread->open.count &&
			thread->open.items[--thread->open.count] == event->function);
	if (event->kind == PTTRACE_ENTER || event->kind == PTTRACE_LEAVE)
		promise(event->depth == thread->open.count);
	if (event->kind == PTTRACE_ENTER)
		promise(vec_push(&thread->open, event->function));
	if (event->kind == PTTRACE_ENTER && event->site)
		promise(pttrace_locate(trace, event->site, false).function);
}

/* These inputs are small, so running out of memory is a fault. */
static void check_error(const struct pttrace_error *error)
{
	promise(error->code && error->code != PTTRACE_ENOMEM && *error->message);
}

static size_t read_events(struct pttrace *trace)
{
	struct pttrace_error error = { 0 };
	thread_list threads = { 0 };
	struct pttrace_batch batch;
	size_t count = 0;
	int result;

	while ((result = pttrace_next(trace, &batch, &error)) > 0) {
		promise(batch.thread->name && vec_extend(&threads, batch.thread->index + 1UL));
		for (size_t i = 0; i < batch.count; i++)
			check_event(trace, &threads.items[batch.thread->index], &batch.events[i]);
		count += batch.count;
	}
	if (result < 0)
		check_error(&error);
	for (size_t i = 0; i < threads.count; i++) {
		promise(result < 0 || !threads.items[i].open.count);
		vec_free(&threads.items[i].open);
	}
	vec_free(&threads);
	return count;
}

/* @variant picks among the options that take other paths through the library. */
static size_t read_trace(const char *path, struct pttrace_options options, size_t variant)
{
	struct pttrace_error error = { 0 };
	struct pttrace *trace;
	size_t count;

	options.size = sizeof(options);
	options.threads = 1;
	options.all = variant % 2;
	options.time_ordered = variant % 3 == 1;
	options.inlines = variant % 5 == 1;
	options.min_duration = variant % 7 == 1 ? 50 : 0;
	options.hide = variant % 11 == 1 ? LIST("f1*") : NULL;
	trace = pttrace_open(path, &options, &error);
	if (!trace) {
		check_error(&error);
		return 0;
	}
	count = read_events(trace);
	promise(pttrace_info(trace)->engine);
	pttrace_close(trace);
	return count;
}

static size_t run_file(const uint8_t *bytes, size_t size)
{
	save(INPUT, bytes, size);
	return read_trace(INPUT, (struct pttrace_options){ 0 }, size);
}

/* A byte for the CPU model, one for the clocks, two for the size of some code, the code, and the
 * trace, which can also run through the generated program. */
static size_t run_aux(const uint8_t *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, size);
	uint8_t model = cursor_u8(&cursor), clocks = cursor_u8(&cursor);
	uint16_t code_size = cursor_u16(&cursor);
	const void *code = cursor_take(&cursor, code_size);
	char cpu[8];

	if (cursor.failed)
		return 0;
	snprintf(cpu, sizeof(cpu), "6/%u", model);
	save("code", code, code_size);
	save(INPUT, cursor.at, cursor_left(&cursor));
	return read_trace(INPUT,
			  (struct pttrace_options){
				  .elf = LIST("program"),
				  .raw = code_size ? LIST("code:0x401000") : NULL,
				  .cpu = cpu,
				  .mtc_freq = clocks & 15,
				  .nom_freq = clocks >> 4,
				  .cpuid_0x15_eax = model % 4,
				  .cpuid_0x15_ebx = model % 4 * 40,
			  },
			  size);
}

/* The bytes become a chunk in each of two logs, after the records of a process. */
static size_t run_log(const uint8_t *bytes, size_t size)
{
	struct note_header note = { NOTE_MAGIC, NOTE_VERSION, NOTE_LOG, (uint16_t)size };
	struct perf_event_header header = { NOTE_RECORD_TYPE, 0,
					    (uint16_t)(sizeof(header) + sizeof(note) + size) };
	FILE *head, *file;

	if (size > NOTE_PAYLOAD_MAX)
		return 0;
	head = fopen("process.data", "r");
	file = create(INPUT);
	promise(head);
	for (int byte; (byte = getc(head)) != EOF;)
		putc(byte, file);
	for (; note.id < 1 + size % 2; note.id++) {
		fwrite(&header, sizeof(header), 1, file);
		fwrite(&note, sizeof(note), 1, file);
		fwrite(bytes, 1, size, file);
	}
	promise(fclose(head) == 0 && fclose(file) == 0);
	return read_trace(INPUT, (struct pttrace_options){ 0 }, size / 2);
}

static size_t run_maps(const uint8_t *bytes, size_t size)
{
	save(INPUT, bytes, size);
	return read_trace("dump", (struct pttrace_options){ .maps = INPUT }, size);
}

/* The same bytes as .eh_frame_hdr, .eh_frame and .gcc_except_table. */
static size_t run_exceptions(const uint8_t *bytes, size_t size)
{
	size_t count = 0;

	for (int is_32_bit = 0; is_32_bit < 2; is_32_bit++) {
		struct region region = { bytes, 0x10000, size };
		struct unwind_table table;
		struct call_sites sites = call_sites_begin(region, 0x1000, is_32_bit);
		struct call_site site;

		unwind_find_eh_frame(region, is_32_bit);
		promise(unwind_table_read(&table, region, is_32_bit));
		for (size_t i = 0; i < table.ranges.count; i++) {
			unwind_details(&table, &table.ranges.items[i]);
			count += !!unwind_range_at(&table, table.ranges.items[i].start);
		}
		while (call_sites_next(&sites, &site))
			count++;
		unwind_table_free(&table);
	}
	return count;
}

static void inspect_function(struct symbolizer *symbolizer, const struct extent *extent)
{
	struct module *module = extent->function->module;
	struct source_frame frames[4];
	struct code code;

	promise(symbolizer_describe(symbolizer, extent->function->id).name);
	promise(module_function_at(module, extent->end).function);
	module_landing_pad(module, extent->start + 9);
	module_import(module, extent->start);
	module_source(module, extent->start, frames, COUNT_OF(frames));
	if (module_code(module, extent->start, &code))
		promise(memchr(code.bytes, 0, code.end - code.start) || code.end > code.start);
}

/* An archive can bring any file as a program. */
static size_t run_elf(const uint8_t *bytes, size_t size)
{
	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 });
	extent_list extents = { 0 };
	address_list pads = { 0 };
	struct module *module;
	size_t count;
	char *path;

	save(INPUT, bytes, size);
	path = realpath(INPUT, NULL);
	promise(symbolizer && path);
	module = symbolizer_module(symbolizer, path, NULL);
	promise(module && module_extents(module, &extents) && module_landing_pads(module, &pads));
	for (count = 0; count < extents.count; count++)
		inspect_function(symbolizer, &extents.items[count]);
	vec_free(&extents);
	vec_free(&pads);
	symbolizer_free(symbolizer);
	free(path);
	return count;
}

const struct fuzz_target fuzz_targets[] = {
	{ "perfdata", run_file },         { "aux", run_aux },      { "log", run_log },
	{ "exceptions", run_exceptions }, { "elf", run_elf },      { "maps", run_maps },
	{ "ftrace", run_file },           { "archive", run_file }, { NULL },
};

const struct fuzz_target *fuzz_target_named(const char *name)
{
	for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
		if (strcmp(target->name, name) == 0)
			return target;
	return NULL;
}
