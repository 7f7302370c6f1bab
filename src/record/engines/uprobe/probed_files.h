/* The files that the traced processes have mapped as code, and their probes. */
#pragma once

#include "src/record/engines/uprobe/plan.h"
#include "src/record/engines/uprobe/uprobes.h"

/* The kernel's time to define sites grows with the square of their number. */
#define SITES_MAX 30000

enum role {
	ROLE_PROBES,
	ROLE_LOADER,     /* a hook: the list of libraries changes */
	ROLE_PTRACE,     /* a hook: the program is about to trace a process itself */
	ROLE_LEAK_CHECK, /* a hook: so is LeakSanitizer */
	ROLE_COUNT,
};

struct probed_file {
	struct binary binary;
	enum {
		IMAGE_NEW,
		IMAGE_SURVEYED,
		IMAGE_PROBED,
		IMAGE_REFUSED, /* calls into it are leaves, as for a system library */
		IMAGE_STALE,   /* the file was overwritten */
	} state;
	bool hooked;
	struct flow *flow; /* only while surveyed */
	struct plan plan;
	struct uprobe_event events[ROLE_COUNT];
};

/* One mapping of an image. */
struct use {
	struct probed_file *image;
	uint64_t start, end, bias, inode;
	bool is_executable;
};

typedef VEC(struct use) use_list;

/* Set the first two members, and zero the rest. */
struct probed_files {
	struct uprobes *uprobes;
	struct selection selection;
	VEC(struct probed_file *) all;
};

/* All of these that return int give 0 or -1. */

/* Fails with PTTRACE_ELIMIT if the program at @path has too many sites. */
int images_check(struct probed_files *images, const char *path, struct pttrace_error *error);

/* Brings @uses up to date with the memory of the thread @tid. */
int images_scan(struct probed_files *images, pid_t tid, use_list *uses,
		struct pttrace_error *error);

int images_hook(struct probed_files *images, const use_list *uses, struct pttrace_error *error);

/* Defines the probes of the program's own files. @uses must be in the order in which symbols are
 * looked up. A file with too many sites is an error if @strict, and otherwise a warning. */
int images_probe(struct probed_files *images, const use_list *uses, bool strict,
		 struct pttrace_error *error);

bool use_is_probed(const struct probed_files *images, const struct use *use);

bool image_has_changed(const struct probed_file *image);

/* Turns off its events, which no thread may have open. */
void image_retire(struct probed_file *image);

void images_free(struct probed_files *images);
