#include "symbolize/jit.h"

#include "support/files.h"
#include "support/sorted.h"
#include "support/text.h"
#include "symbolize/internal.h"
#include "symbolize/jitdump.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAP_FILE_MAX (256 << 20)

struct named_code {
	uint64_t start;
	const char *name;
	const struct function *function; /* NULL until it is needed */
	bool is_marked;                  /* by mark_reuse() */
};

/* From this time on, the first @load_count loads count as made. */
struct period {
	uint64_t from;
	size_t load_count;
};

struct jit {
	struct module_state *module; /* its lock is for @names and for making modules */
	int32_t pid;
	struct jit *parent; /* or NULL */
	bool has_names;
	span_list names; /* of struct named_code */
	const char *dump_path;
	struct jitdump dump;
	VEC(struct period) periods; /* none if the dump's times are of no use */
};

void jit_file_name(char name[PATH_MAX], enum jit_file kind, int32_t pid)
{
	path_printf(name, kind == JIT_MAP ? "files/tmp/perf-%d.map" : "files/tmp/jit-%d.dump", pid);
}

int jit_file_open_at(int folder, const char *path)
{
	const char *problem;
	struct stat status;
	int fd = open_regular_at(folder, path, O_NOFOLLOW, &problem);

	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_nlink == 1 &&
		       (geteuid() == 0 || status.st_uid == 0 || status.st_uid == geteuid())))
		return fd;
	close(fd);
	return -1;
}

int jit_file_open(const struct symbolizer *symbolizer, enum jit_file kind, int32_t pid)
{
	const struct jit *jit = map_get(&symbolizer->jits, (uint32_t)pid);
	const char *root = symbolizer->options.symfs ? symbolizer->options.symfs : "";
	char path[PATH_MAX];
	bool has_path;
	int fd;

	jit_file_name(path, kind, pid);
	fd = packed_file_open(&symbolizer->packed, path);
	/* An archive comes from elsewhere, so a local process with that id is another one. */
	if (fd >= 0 || symbolizer->packed.is_archive)
		return fd;
	if (kind == JIT_MAP)
		has_path = path_printf(path, "%s/tmp/perf-%d.map", root, pid);
	else
		has_path = jit && jit->dump_path && path_printf(path, "%s%s", root, jit->dump_path);
	return has_path ? jit_file_open_at(AT_FDCWD, path) : -1;
}

static struct module_state *new_module(struct symbolizer *symbolizer)
{
	struct module_state *module = symbolizer_new_module(symbolizer, JIT_MODULE);

	if (module)
		module->module.flags = MODULE_ANONYMOUS;
	return module;
}

struct jit *jit_of(struct symbolizer *symbolizer, int32_t pid)
{
	struct jit *jit = map_get(&symbolizer->jits, (uint32_t)pid);
	struct module_state *module = jit ? NULL : new_module(symbolizer);

	if (!module)
		return jit;
	jit = arena_alloc(&module->arena, sizeof(*jit));
	if (!jit || !map_put(&symbolizer->jits, (uint32_t)pid, jit))
		return NULL;
	*jit = (struct jit){ module, pid };
	module->jit = jit;
	return jit;
}

struct jit *jit_after_fork(struct jit *parent, int32_t child)
{
	struct symbolizer *symbolizer = parent->module->symbolizer;
	struct jit *jit = map_get(&symbolizer->jits, (uint32_t)child);
	int fd = jit ? -1 : jit_file_open(symbolizer, JIT_MAP, child);

	if (fd < 0)
		return jit ? jit : parent;
	close(fd);
	jit = jit_of(symbolizer, child);
	if (jit)
		jit->parent = parent;
	return jit;
}

struct module *jit_module(struct jit *jit)
{
	return &jit->module->module;
}

struct jit *module_jit(const struct module *module)
{
	return ((const struct module_state *)module)->jit;
}

void jit_note_dump(struct jit *jit, const char *path)
{
	jit->dump_path = path;
}

void jit_free(struct jit *jit)
{
	vec_free(&jit->names);
	vec_free(&jit->periods);
	jitdump_free(&jit->dump);
}

static bool list_periods(struct jit *jit, const struct jit_clock *clock)
{
	const struct jitdump *dump = &jit->dump;

	if (!vec_push(&jit->periods, (struct period){ 0 }))
		return false;
	for (size_t i = 0; i < dump->loads.count; i++) {
		uint64_t time = dump->loads.items[i].time;

		if (dump->counts_ticks)
			time = clock->from_ticks(clock->context, time);
		if (dump->loads.items[i].shares_addresses &&
		    !vec_push(&jit->periods, (struct period){ time }))
			return false;
		jit->periods.items[jit->periods.count - 1].load_count = i + 1;
	}
	return true;
}

bool jit_read_dump(struct jit *jit, const struct jit_clock *clock)
{
	int fd = jit->dump.file.bytes ? -1
				      : jit_file_open(jit->module->symbolizer, JIT_DUMP, jit->pid);
	bool is_read;

	if (fd < 0)
		return true;
	is_read = jitdump_read(&jit->dump, fd);
	close(fd);
	if (jit->dump.counts_ticks ? !clock->from_ticks : !clock->is_monotonic)
		return is_read;
	return is_read && list_periods(jit, clock);
}

struct jit_period jit_period_at(const struct jit *jit, uint64_t time)
{
	size_t count = vec_count_up_to(&jit->periods, time);

	if (!count)
		return (struct jit_period){ JIT_PERIOD_UNKNOWN, 0, UINT64_MAX };
	return (struct jit_period){ count - 1, jit->periods.items[count - 1].from,
				    count < jit->periods.count ? jit->periods.items[count].from
							       : UINT64_MAX };
}

/* All versions of a function, in all processes, share one id, and so one row in a report. */
static const struct function *new_function(struct module_state *module, uint64_t entry,
					   const char *name)
{
	const struct function *named =
		symbolizer_named(module->symbolizer, name, JIT_MODULE, NULL, 0);
	struct function_state *state = named ? arena_alloc(&module->arena, sizeof(*state)) : NULL;

	if (!state)
		return NULL;
	state->function = (struct function){ named->id, 0, &module->module, entry };
	state->symbol = name;
	return &state->function;
}

static struct module *module_of_load(struct jit *jit, const struct jit_load *load)
{
	struct module_state *module = new_module(jit->module->symbolizer);
	struct chunk chunk = { load->address, load->address + load->size, load->address };

	if (!module)
		return NULL;
	module->is_open = true;
	module->file.bytes = jit->dump.file.bytes;
	chunk.function = new_function(module, load->address, load->name);
	if (!chunk.function || !vec_push(&module->layout.chunks, chunk) ||
	    !vec_push(&module->file.segments,
		      (struct segment){ load->address, load->offset, load->size, true }))
		return NULL;
	return &module->module;
}

struct module *jit_code_at(struct jit *jit, int32_t pid, uint32_t period, uint64_t address)
{
	const span_list *spans = &jit->dump.by_address;
	bool is_timed = pid == jit->pid && period < jit->periods.count;
	struct jit_load *load = (struct jit_load *)spans_find_below(
		spans, address, is_timed ? jit->periods.items[period].load_count : SIZE_MAX);

	if (!load || !load->offset ||
	    (!is_timed && spans_find_below(spans, address, load - jit->dump.loads.items)))
		return NULL;
	if (!load->module) {
		pthread_mutex_lock(&jit->module->lock);
		if (!load->module)
			load->module = module_of_load(jit, load);
		pthread_mutex_unlock(&jit->module->lock);
	}
	return load->module;
}

static bool add_name(struct jit *jit, uint64_t start, uint64_t size, const char *name)
{
	struct named_code *code = name ? arena_alloc(&jit->module->arena, sizeof(*code)) : NULL;

	if (code)
		*code = (struct named_code){ start, name };
	return code && spans_add(&jit->names, start, start + size, jit->names.count, code);
}

/* Each line is "START SIZE name", in hex. */
static bool add_map_line(struct jit *jit, char *line)
{
	uint64_t start, size;

	line = trim_line(line);
	if (!take_number(&line, 16, &start) || !take_number(&line, 16, &size) ||
	    !isblank((unsigned char)*line))
		return true;
	return add_name(jit, start, size,
			arena_strndup(&jit->module->arena, line + strspn(line, BLANKS), SIZE_MAX));
}

static bool add_map(struct jit *jit, const struct jit *owner)
{
	int fd = jit_file_open(jit->module->symbolizer, JIT_MAP, owner->pid);
	FILE *file = NULL;
	struct stat status;
	size_t capacity = 0;
	char *line = NULL;
	bool added = true;

	if (fd >= 0 &&
	    (fstat(fd, &status) || status.st_size > MAP_FILE_MAX || !(file = fdopen(fd, "r"))))
		close(fd);
	if (!file)
		return true;
	while (added && getline(&line, &capacity, file) > 0)
		added = add_map_line(jit, line);
	free(line);
	fclose(file);
	return added;
}

/* A name has no time, so one whose address had another before may not be what ran. */
static bool mark_reuse(struct jit *jit, size_t dump_names)
{
	const struct span *furthest = NULL;

	for (size_t i = 0; i < jit->names.count; i++) {
		const struct span *span = &jit->names.items[i], *other = furthest;
		struct named_code *later, *earlier;

		if (!furthest || span->end >= furthest->end)
			furthest = span;
		if (!other || other->end <= span->start ||
		    (span->priority < dump_names) != (other->priority < dump_names))
			continue;
		later = (struct named_code *)(span->priority > other->priority ? span : other)
				->value;
		earlier = (struct named_code *)(span->priority > other->priority ? other : span)
				  ->value;
		if (later->is_marked ||
		    (!earlier->is_marked && !strcmp(later->name, earlier->name)))
			continue;
		later->is_marked = true;
		later->name =
			arena_printf(&jit->module->arena, "%s [or earlier code]", later->name);
		if (!later->name)
			return false;
	}
	return true;
}

static bool read_names(struct jit *jit)
{
	size_t dump_names;

	for (size_t i = 0; i < jit->dump.loads.count; i++) {
		const struct jit_load *load = &jit->dump.loads.items[i];

		if (*load->name && !add_name(jit, load->address, load->size, load->name))
			return false;
	}
	dump_names = jit->names.count;
	return (!jit->parent || add_map(jit, jit->parent)) && add_map(jit, jit) &&
	       spans_sort(&jit->names) && mark_reuse(jit, dump_names);
}

/* Needs the module's lock. */
static struct named_code *named_code_at(struct jit *jit, uint64_t address)
{
	if (!jit->has_names && !read_names(jit))
		vec_free(&jit->names);
	jit->has_names = true;
	return (struct named_code *)spans_find(&jit->names, address);
}

const char *jit_name(struct jit *jit, uint64_t address)
{
	const struct named_code *code;

	pthread_mutex_lock(&jit->module->lock);
	code = named_code_at(jit, address);
	pthread_mutex_unlock(&jit->module->lock);
	return code ? code->name : NULL;
}

const struct function *jit_function_at(struct jit *jit, uint64_t address)
{
	struct named_code *code = named_code_at(jit, address);

	if (code && !code->function)
		code->function = new_function(jit->module, code->start, code->name);
	return code ? code->function : NULL;
}
