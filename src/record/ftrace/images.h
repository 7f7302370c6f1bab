/* The files that the traced processes have mapped as code, and their probes. */
#pragma once

#include "src/record/ftrace/plan.h"
#include "src/record/ftrace/uprobes.h"

/* The kernel's time to define sites grows with the square of their number. */
#define SITES_MOST 30000

enum role {
	ROLE_PROBES,
	ROLE_LOADER,     /* a hook: the list of libraries changes */
	ROLE_PTRACE,     /* a hook: the program is about to trace a process itself */
	ROLE_LEAK_CHECK, /* a hook: so is LeakSanitizer */
	ROLE_COUNT,
};

struct image {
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
	struct image *image;
	uint64_t start, end, bias, inode;
	bool is_executable;
};

typedef VEC(struct use) use_list;

/* Set the first two members, and zero the rest. */
struct images {
	struct uprobes *uprobes;
	struct wishes wishes;
	VEC(struct image *) all;
};

/* All of these that return int give 0 or -1. */

/* Fails with PTTRACE_ELIMIT if the program at @path has too many sites. */
int images_check(struct images *images, const char *path, struct pttrace_error *error);

/* Brings @uses up to date with the memory of the thread @tid. */
int images_scan(struct images *images, pid_t tid, use_list *uses, struct pttrace_error *error);

int images_hook(struct images *images, const use_list *uses, struct pttrace_error *error);

/* Defines the probes of the program's own files. @uses must be in the order in which symbols are
 * looked up. A file with too many sites is an error if @strict, and otherwise a warning. */
int images_probe(struct images *images, const use_list *uses, bool strict,
		 struct pttrace_error *error);

bool use_is_probed(const struct images *images, const struct use *use);

bool image_has_changed(const struct image *image);

/* Turns off its events, which no thread may have open. */
void image_retire(struct image *image);

void images_free(struct images *images);
