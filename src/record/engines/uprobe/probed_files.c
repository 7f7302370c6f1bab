#include "src/record/engines/uprobe/probed_files.h"

#include "src/record/host/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NAMES_SHOWN 3

bool image_has_changed(const struct probed_file *image)
{
	const struct stat *then = &image->binary.identity;
	struct stat now;

	return image->state != IMAGE_STALE && !fstat(image->binary.fd, &now) &&
	       (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

void image_retire(struct probed_file *image)
{
	for (int role = 0; role < ROLE_COUNT; role++)
		uprobe_event_free(&image->events[role]);
	flow_free(image->flow);
	image->flow = NULL;
	image->state = IMAGE_STALE;
}

void images_free(struct probed_files *images)
{
	for (size_t i = 0; i < images->all.count; i++) {
		struct probed_file *image = images->all.items[i];

		image_retire(image);
		plan_free(&image->plan);
		binary_close(&image->binary);
		free(image);
	}
	vec_free(&images->all);
}

/* Takes over @fd. Returns NULL if memory ran out. */
static struct probed_file *new_image(struct probed_files *images, int fd, const char *path)
{
	struct probed_file *image = calloc(1, sizeof(*image));

	if (!image || !vec_push(&images->all, image)) {
		free(image);
		close(fd);
		return NULL;
	}
	return binary_open(&image->binary, fd, path) ? image : NULL;
}

/* The file that @link leads to, and that goes by @path. Leaves *@image NULL if it has gone. */
static int find_image(struct probed_files *images, const char *link, const char *path,
		      struct probed_file **image, struct pttrace_error *error)
{
	struct stat identity;
	int fd;

	*image = NULL;
	if (stat(link, &identity) || !S_ISREG(identity.st_mode))
		return 0;
	for (size_t i = 0; i < images->all.count; i++) {
		*image = images->all.items[i];
		if ((*image)->state != IMAGE_STALE &&
		    is_same_file(&(*image)->binary.identity, &identity))
			return 0;
	}
	fd = open(link, O_RDONLY | O_CLOEXEC);
	*image = fd < 0 ? NULL : new_image(images, fd, path);
	return fd >= 0 && !*image ? error_nomem(error) : 0;
}

struct scan {
	struct probed_files *images;
	pid_t tid;
	struct stat executable;
	const use_list *before;
	use_list now;
};

static int take_mapping(void *context, const struct perf_mapping *mapping,
			struct pttrace_error *error)
{
	struct use use = { .start = mapping->start,
			   .end = mapping->start + mapping->size,
			   .inode = mapping->inode };
	struct scan *scan = context;
	char link[80];

	for (size_t i = 0; i < scan->before->count; i++) {
		const struct use *old = &scan->before->items[i];

		if (old->start == use.start && old->end == use.end && old->inode == use.inode)
			return vec_push(&scan->now, *old) ? 0 : error_nomem(error);
	}
	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, scan->tid,
		 use.start, use.end);
	if (mapping->inode && find_image(scan->images, link, mapping->path, &use.image, error))
		return -1;
	if (!use.image || !binary_bias(&use.image->binary, use.start, mapping->offset, &use.bias))
		return 0;
	use.is_executable = is_same_file(&use.image->binary.identity, &scan->executable);
	return vec_push(&scan->now, use) ? 0 : error_nomem(error);
}

int images_scan(struct probed_files *images, pid_t tid, use_list *uses, struct pttrace_error *error)
{
	struct scan scan = { images, tid, .before = uses };
	char link[32];
	int result;

	snprintf(link, sizeof(link), "/proc/%d/exe", tid);
	if (stat(link, &scan.executable))
		return 0; /* it was killed */
	result = proc_mappings(tid, take_mapping, &scan, error);
	vec_free(uses);
	*uses = scan.now;
	return result;
}

static const char *const hook_symbols[ROLE_COUNT] = {
	[ROLE_LOADER] = "_dl_debug_state",
	[ROLE_PTRACE] = "ptrace",
	[ROLE_LEAK_CHECK] = "_ZN11__sanitizer12StopTheWorldEPFvRKNS_20SuspendedThreadsListEPvES3_",
};

int images_hook(struct probed_files *images, const use_list *uses, struct pttrace_error *error)
{
	for (size_t i = 0; i < uses->count; i++) {
		struct probed_file *image = uses->items[i].image;

		if (image->hooked || !binary_is_x86_64(&image->binary))
			continue;
		image->hooked = true;
		for (enum role role = ROLE_LOADER; role < ROLE_COUNT; role++) {
			uint64_t address =
				module_definition(image->binary.module, hook_symbols[role]).address;

			if (address && uprobes_define_hook(images->uprobes, &image->binary, address,
							   &image->events[role], error))
				return -1;
		}
	}
	return 0;
}

static bool is_own(const struct probed_files *images, const struct use *use)
{
	const struct binary *binary = &use->image->binary;

	return !(binary->label->flags & MODULE_LOADER) &&
	       (use->is_executable || !(binary->label->flags & MODULE_SYSTEM) ||
		selection_name_file(&images->selection, binary));
}

bool use_is_probed(const struct probed_files *images, const struct use *use)
{
	return use->image->state == IMAGE_PROBED && is_own(images, use);
}

static size_t sites_left(const struct probed_files *images)
{
	return SITES_MAX - images->uprobes->sites.count;
}

static int too_large(const struct probed_files *images, const struct probed_file *image,
		     struct pttrace_error *error)
{
	return error_set(
		error, PTTRACE_ELIMIT,
		"%s %s more than %d probe sites, which take too long to set up; choose functions with --only GLOB, or use --engine emulate",
		image->binary.label->path,
		images->uprobes->sites.count ? "and the files before it need" : "needs", SITES_MAX);
}

static int survey_now(struct probed_files *images, struct probed_file *image,
		      struct pttrace_error *error)
{
	struct binary *binary = &image->binary;
	const char *problem = binary_problem(binary);
	long wanted;

	if (problem)
		return error_set(error, PTTRACE_ELIMIT, "cannot probe %s: %s",
				 image->binary.label->path, problem);
	image->flow = flow_new(binary);
	wanted = image->flow ? survey_select(image->flow, &images->selection, &image->plan) : -1;
	if (wanted > 0 && (size_t)wanted > sites_left(images))
		return too_large(images, image, error);
	if (wanted < 0 || !flow_follow(image->flow))
		return error_nomem(error);
	survey_settle(image->flow);
	image->state = IMAGE_SURVEYED;
	return 0;
}

static int survey(struct probed_files *images, struct probed_file *image,
		  struct pttrace_error *error)
{
	int result;

	drain_thread_begin(&images->uprobes->drain_thread);
	result = survey_now(images, image, error);
	drain_thread_end(&images->uprobes->drain_thread);
	return result;
}

struct scope {
	const struct probed_files *images;
	const use_list *uses;
};

static struct provider resolve(void *context, const char *import)
{
	const struct scope *scope = context;

	for (size_t i = 0; i < scope->uses->count; i++) {
		const struct use *use = &scope->uses->items[i];
		const struct probed_file *image = use->image;
		struct definition found = module_definition(image->binary.module, import);
		bool probed = image->state != IMAGE_REFUSED && is_own(scope->images, use);

		if (found.address && found.is_global)
			return (struct provider){
				image->binary.label->path,
				probed ? map_get(&image->plan.callees, found.address) : NULL
			};
	}
	return (struct provider){ "" };
}

static int plan(struct probed_files *images, struct probed_file *image, const use_list *uses,
		struct pttrace_error *error)
{
	struct scope scope = { images, uses };
	struct plan_request request = { &images->selection, resolve, &scope, sites_left(images) };

	bool planned;

	drain_thread_begin(&images->uprobes->drain_thread);
	planned = plan_sites(&image->plan, image->flow, &request);
	drain_thread_end(&images->uprobes->drain_thread);
	if (!planned)
		return error_nomem(error);
	return image->plan.sites.count > request.most ? too_large(images, image, error) : 0;
}

int images_check(struct probed_files *images, const char *path, struct pttrace_error *error)
{
	char real[PATH_MAX];
	struct probed_file *image;

	if (!realpath(path, real))
		return 0;
	if (find_image(images, real, real, &image, error))
		return -1;
	if (!image || !binary_is_x86_64(&image->binary) ||
	    image->binary.label->flags & MODULE_LOADER)
		return 0;
	return survey(images, image, error) ? -1 : plan(images, image, &(use_list){ 0 }, error);
}

static void report_left_out(const struct probed_files *images, const struct probed_file *image)
{
	const struct flow *flow = image->flow;
	char names[600] = "";
	size_t count = 0;

	for (size_t i = 0; i < flow->routines.count; i++) {
		const struct routine *routine = flow->routines.items[i];
		size_t used = strlen(names);

		if (routine->callee->kind == CALLEE_LEAF && count++ < NAMES_SHOWN)
			snprintf(names + used, sizeof(names) - used, "%s%.120s (%s)",
				 used ? ", " : "", binary_name(&image->binary, routine->function),
				 routine->problem);
	}
	if (count)
		recorder_say(images->uprobes->recorder, MESSAGE_WARNING,
			     "%zu function%s of %s can be seen only from outside: %s%s", count,
			     count == 1 ? "" : "s", image->binary.label->name, names,
			     count > NAMES_SHOWN ? ", ..." : "");
}

static int define(struct probed_files *images, struct probed_file *image, const use_list *uses,
		  struct pttrace_error *error)
{
	if (plan(images, image, uses, error) ||
	    (image->plan.sites.count &&
	     uprobes_define(images->uprobes, &image->binary, &image->plan,
			    &image->events[ROLE_PROBES], error)))
		return -1;
	report_left_out(images, image);
	flow_free(image->flow);
	image->flow = NULL;
	image->state = IMAGE_PROBED;
	return 0;
}

static int refuse(struct probed_files *images, struct probed_file *image, bool strict,
		  struct pttrace_error *error)
{
	if (strict || error->code != PTTRACE_ELIMIT)
		return -1;
	recorder_say(images->uprobes->recorder, MESSAGE_WARNING, "%s", error->message);
	flow_free(image->flow);
	image->flow = NULL;
	image->state = IMAGE_REFUSED;
	return 0;
}

/* All are surveyed first, and libraries are planned before those that use them: a call needs
 * probes of its own only if its callee has none. */
int images_probe(struct probed_files *images, const use_list *uses, bool strict,
		 struct pttrace_error *error)
{
	for (size_t i = 0; i < uses->count; i++) {
		struct probed_file *image = uses->items[i].image;

		if (image->state == IMAGE_NEW && is_own(images, &uses->items[i]) &&
		    survey(images, image, error) && refuse(images, image, strict, error))
			return -1;
	}
	for (size_t i = uses->count; i--;) {
		struct probed_file *image = uses->items[i].image;

		if (image->state == IMAGE_SURVEYED && define(images, image, uses, error) &&
		    refuse(images, image, strict, error))
			return -1;
	}
	return 0;
}
