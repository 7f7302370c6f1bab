#include "src/record/engines/uprobe/probed_files.h"

#include "src/record/engines/uprobe/fetch.h"
#include "src/record/engines/uprobe/unwinders.h"
#include "src/record/host/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NAMES_SHOWN 3

bool probed_file_has_changed(const struct probed_file *file)
{
	const struct stat *then = &file->binary.identity;
	struct stat now;

	return file->state != FILE_STALE && !fstat(file->binary.fd, &now) &&
	       (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

void probed_file_retire(struct probed_file *file)
{
	for (int role = 0; role < ROLE_COUNT; role++)
		uprobe_event_free(&file->events[role]);
	flow_free(file->flow);
	file->flow = NULL;
	file->state = FILE_STALE;
}

void probed_files_free(struct probed_files *files)
{
	for (size_t i = 0; i < files->all.count; i++) {
		struct probed_file *file = files->all.items[i];

		probed_file_retire(file);
		plan_free(&file->plan);
		binary_close(&file->binary);
		free(file);
	}
	vec_free(&files->all);
	selection_free(&files->selection);
}

/* Takes over @fd. Returns NULL if memory ran out. */
static struct probed_file *new_file(struct probed_files *files, int fd, const char *path)
{
	struct probed_file *file = calloc(1, sizeof(*file));

	if (!file || !vec_push(&files->all, file)) {
		free(file);
		close(fd);
		return NULL;
	}
	return binary_open(&file->binary, fd, path) ? file : NULL;
}

/* The file that @link leads to, and that goes by @path. Leaves *@file NULL if it has gone. */
static int find_file(struct probed_files *files, const char *link, const char *path,
		     struct probed_file **file, struct pttrace_error *error)
{
	struct stat identity;
	int fd;

	*file = NULL;
	if (stat(link, &identity) || !S_ISREG(identity.st_mode))
		return 0;
	for (size_t i = 0; i < files->all.count; i++) {
		*file = files->all.items[i];
		if ((*file)->state != FILE_STALE &&
		    is_same_file(&(*file)->binary.identity, &identity))
			return 0;
	}
	fd = open(link, O_RDONLY | O_CLOEXEC);
	*file = fd < 0 ? NULL : new_file(files, fd, path);
	return fd >= 0 && !*file ? error_nomem(error) : 0;
}

struct mapping_scan {
	struct probed_files *files;
	pid_t tid;
	struct stat executable;
	const mapping_list *before;
	mapping_list now;
};

static bool is_listed(const mapping_list *mappings, const struct code_mapping *wanted)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->items[i].start == wanted->start &&
		    mappings->items[i].end == wanted->end)
			return true;
	return false;
}

/* Code that takes the place of a file's may be a copy of it, with the breakpoints. */
static int keep_replaced(struct mapping_scan *scan, const struct code_mapping *other,
			 struct pttrace_error *error)
{
	for (size_t i = 0; i < scan->before->count; i++) {
		const struct code_mapping *old = &scan->before->items[i];

		if (old->start < other->end && old->end > other->start &&
		    !is_listed(&scan->now, old) && !vec_push(&scan->now, *old))
			return error_nomem(error);
	}
	return 0;
}

static int take_mapping(void *context, const struct perf_mapping *seen, struct pttrace_error *error)
{
	struct code_mapping mapping = { .start = seen->start,
					.end = seen->start + seen->size,
					.offset = seen->offset,
					.inode = seen->inode };
	struct mapping_scan *scan = context;
	char link[80];

	for (size_t i = 0; i < scan->before->count; i++) {
		const struct code_mapping *old = &scan->before->items[i];

		if (old->start == mapping.start && old->end == mapping.end &&
		    old->inode == mapping.inode)
			return vec_push(&scan->now, *old) ? 0 : error_nomem(error);
	}
	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, scan->tid,
		 mapping.start, mapping.end);
	if (seen->inode && find_file(scan->files, link, seen->path, &mapping.file, error))
		return -1;
	if (!mapping.file ||
	    !binary_bias(&mapping.file->binary, mapping.start, seen->offset, &mapping.bias))
		return keep_replaced(scan, &mapping, error);
	mapping.is_executable = is_same_file(&mapping.file->binary.identity, &scan->executable);
	mapping.file->is_program |= mapping.is_executable;
	return vec_push(&scan->now, mapping) ? 0 : error_nomem(error);
}

int probed_files_scan(struct probed_files *files, pid_t tid, mapping_list *mappings,
		      struct pttrace_error *error)
{
	struct mapping_scan scan = { files, tid, .before = mappings };
	char link[32];
	int result;

	snprintf(link, sizeof(link), "/proc/%d/exe", tid);
	if (stat(link, &scan.executable))
		return 0; /* it was killed */
	result = proc_mappings(tid, take_mapping, &scan, error);
	vec_free(mappings);
	*mappings = scan.now;
	return result;
}

static const char *const hook_symbols[ROLE_COUNT] = {
	[ROLE_LOADER] = "_dl_debug_state",
	[ROLE_PTRACE] = "ptrace",
	[ROLE_LEAK_CHECK] = "_ZN11__sanitizer12StopTheWorldEPFvRKNS_20SuspendedThreadsListEPvES3_",
};

int probed_files_hook(struct probed_files *files, const mapping_list *mappings,
		      struct pttrace_error *error)
{
	for (size_t i = 0; i < mappings->count; i++) {
		struct probed_file *file = mappings->items[i].file;

		if (file->hooked || !binary_is_x86_64(&file->binary))
			continue;
		file->hooked = true;
		for (enum role role = ROLE_LOADER; role < ROLE_COUNT; role++) {
			uint64_t address =
				module_definition(file->binary.module, hook_symbols[role]).address;

			if (address && uprobes_define_hook(files->uprobes, &file->binary, address,
							   &file->events[role], error))
				return -1;
		}
	}
	return 0;
}

static bool is_own(const struct probed_files *files, const struct code_mapping *mapping)
{
	const struct binary *binary = &mapping->file->binary;

	return !(binary->module->flags & MODULE_LOADER) &&
	       (mapping->is_executable || !(binary->module->flags & MODULE_SYSTEM) ||
		selection_names_library(&files->selection, CHOICE_ONLY, binary->module));
}

bool mapping_is_probed(const struct probed_files *files, const struct code_mapping *mapping)
{
	return mapping->file->state == FILE_PROBED && is_own(files, mapping);
}

static size_t probes_left(const struct probed_files *files)
{
	return PROBES_MAX - files->uprobes->probes.count;
}

static int too_large(const struct probed_files *files, const struct probed_file *file,
		     struct pttrace_error *error)
{
	return error_set(
		error, PTTRACE_ELIMIT,
		"%s %s more than %d probes, which take too long to set up; %s, or use another engine",
		file->binary.module->path,
		files->uprobes->probes.count ? "and the files before it need" : "needs", PROBES_MAX,
		files->selection.choices & CHOICE_ONLY ? "make --only match fewer functions"
						       : "choose functions with --only GLOB");
}

static int survey_now(struct probed_files *files, struct probed_file *file,
		      struct pttrace_error *error)
{
	struct binary *binary = &file->binary;
	const char *problem = binary_problem(binary);
	long wanted;

	if (problem)
		return error_set(error, PTTRACE_ELIMIT, "cannot probe %s: %s",
				 file->binary.module->path, problem);
	file->flow = flow_new(binary);
	wanted = file->flow ? survey_select(file->flow, files->uprobes->recorder, &files->selection,
					    file->is_program, &file->plan)
			    : -1;
	if (wanted > 0 && (size_t)wanted > probes_left(files))
		return too_large(files, file, error);
	if (wanted < 0 || !flow_follow(file->flow))
		return error_nomem(error);
	survey_settle(file->flow);
	file->state = FILE_SURVEYED;
	return 0;
}

static int survey(struct probed_files *files, struct probed_file *file, struct pttrace_error *error)
{
	int result;

	drain_thread_resume(&files->uprobes->drain_thread);
	result = survey_now(files, file, error);
	drain_thread_pause(&files->uprobes->drain_thread);
	return result;
}

struct lookup_scope {
	const struct probed_files *files;
	const mapping_list *mappings;
};

static struct provider resolve(void *context, const char *import)
{
	const struct lookup_scope *scope = context;

	for (size_t i = 0; i < scope->mappings->count; i++) {
		const struct code_mapping *mapping = &scope->mappings->items[i];
		const struct probed_file *file = mapping->file;
		struct definition found = module_definition(file->binary.module, import);
		bool probed = file->state != FILE_REFUSED && is_own(scope->files, mapping);

		if (found.address && found.is_global)
			return (struct provider){
				file->binary.module->path,
				probed ? map_get(&file->plan.callees, found.address) : NULL
			};
	}
	return (struct provider){ "" };
}

static int plan(struct probed_files *files, struct probed_file *file, const mapping_list *mappings,
		struct pttrace_error *error)
{
	struct lookup_scope scope = { files, mappings };
	struct plan_request request = { &files->selection, resolve, &scope, probes_left(files),
					files->uprobes->recorder };

	bool planned;

	drain_thread_resume(&files->uprobes->drain_thread);
	planned = plan_probes(&file->plan, file->flow, &request);
	drain_thread_pause(&files->uprobes->drain_thread);
	if (!planned)
		return error_nomem(error);
	return file->plan.probes.count > request.probes_max ? too_large(files, file, error) : 0;
}

int probed_files_check(struct probed_files *files, const char *path, struct pttrace_error *error)
{
	char real[PATH_MAX];
	struct probed_file *file;

	if (!realpath(path, real))
		return 0;
	if (find_file(files, real, real, &file, error))
		return -1;
	if (!file || !binary_is_x86_64(&file->binary) || file->binary.module->flags & MODULE_LOADER)
		return 0;
	file->is_program = true;
	return survey(files, file, error) ? -1 : plan(files, file, &(mapping_list){ 0 }, error);
}

static void report_left_out(const struct probed_files *files, const struct probed_file *file)
{
	const struct flow *flow = file->flow;
	char names[600] = "";
	size_t count = 0;

	for (size_t i = 0; i < flow->routines.count; i++) {
		const struct routine *routine = flow->routines.items[i];
		size_t used = strlen(names);

		if (routine->callee->kind == CALLEE_LEAF && count++ < NAMES_SHOWN)
			snprintf(names + used, sizeof(names) - used, "%s%.120s (%s)",
				 used ? ", " : "", binary_name(&file->binary, routine->function),
				 routine->problem);
	}
	if (count)
		recorder_say(files->uprobes->recorder, MESSAGE_WARNING,
			     "%zu function%s of %s can be seen only from outside: %s%s", count,
			     count == 1 ? "" : "s", file->binary.module->name, names,
			     count > NAMES_SHOWN ? ", ..." : "");
}

static int define_role(struct probed_files *files, struct probed_file *file, enum role role,
		       struct pttrace_error *error)
{
	VEC(struct probe *) probes = { 0 };
	int result = 0;

	for (size_t i = 0; !result && i < file->plan.probes.count; i++)
		if (probe_has_values(file->plan.probes.items[i]) == (role == ROLE_VALUES) &&
		    !vec_push(&probes, file->plan.probes.items[i]))
			result = error_nomem(error);
	fetch_share_fields(probes.items, probes.count);
	if (!result && probes.count)
		result = uprobes_define(files->uprobes, &file->binary, probes.items, probes.count,
					&file->events[role], error);
	vec_free(&probes);
	return result;
}

static int define(struct probed_files *files, struct probed_file *file,
		  const mapping_list *mappings, struct pttrace_error *error)
{
	if (plan(files, file, mappings, error) || define_role(files, file, ROLE_PROBES, error) ||
	    define_role(files, file, ROLE_VALUES, error))
		return -1;
	report_left_out(files, file);
	flow_free(file->flow);
	file->flow = NULL;
	file->state = FILE_PROBED;
	return 0;
}

static int refuse(struct probed_files *files, struct probed_file *file, bool strict,
		  struct pttrace_error *error)
{
	if (strict || error->code != PTTRACE_ELIMIT)
		return -1;
	recorder_say(files->uprobes->recorder, MESSAGE_WARNING, "%s", error->message);
	flow_free(file->flow);
	file->flow = NULL;
	file->state = FILE_REFUSED;
	return 0;
}

static int define_unwinders(struct probed_files *files, struct probed_file *file,
			    struct pttrace_error *error)
{
	struct probe *probes = arena_alloc(&file->plan.arena, UNWINDERS_MAX * sizeof(*probes));
	struct probe *list[UNWINDERS_MAX];
	size_t count;

	if (!probes)
		return error_nomem(error);
	file->has_unwind_probes = true;
	count = unwinders_find(&file->binary, probes);
	for (size_t i = 0; i < count; i++)
		list[i] = &probes[i];
	return count ? uprobes_define(files->uprobes, &file->binary, list, count,
				      &file->events[ROLE_UNWIND], error)
		     : 0;
}

/* Only where they can tell something, since each event takes long to turn off. */
static int probe_unwinders(struct probed_files *files, const mapping_list *mappings,
			   struct pttrace_error *error)
{
	bool has_probes = false, has_other_library = false;

	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_mapping *mapping = &mappings->items[i];

		if (mapping_is_probed(files, mapping))
			has_probes |= mapping->file->plan.probes.count > 0;
		else
			has_other_library |= !is_language_runtime(&mapping->file->binary);
	}
	for (size_t i = 0; has_probes && has_other_library && i < mappings->count; i++) {
		struct probed_file *file = mappings->items[i].file;

		if (!file->has_unwind_probes && !mapping_is_probed(files, &mappings->items[i]) &&
		    is_language_runtime(&file->binary) && binary_is_x86_64(&file->binary) &&
		    define_unwinders(files, file, error))
			return -1;
	}
	return 0;
}

/* All are surveyed first, and libraries are planned before those that use them: a call needs
 * probes of its own only if its callee has none. */
int probed_files_probe(struct probed_files *files, const mapping_list *mappings, bool strict,
		       struct pttrace_error *error)
{
	for (size_t i = 0; i < mappings->count; i++) {
		struct probed_file *file = mappings->items[i].file;

		if (file->state == FILE_NEW && is_own(files, &mappings->items[i]) &&
		    survey(files, file, error) && refuse(files, file, strict, error))
			return -1;
	}
	for (size_t i = mappings->count; i--;) {
		struct probed_file *file = mappings->items[i].file;

		if (file->state == FILE_SURVEYED && define(files, file, mappings, error) &&
		    refuse(files, file, strict, error))
			return -1;
	}
	return probe_unwinders(files, mappings, error);
}
