/* The files that the traced processes have mapped as code, and their probes. */
#pragma once

#include "src/record/engines/uprobe/plan.h"
#include "src/record/engines/uprobe/uprobes.h"

/* The kernel's time to define probes grows with the square of their number. */
#define PROBES_MAX 30000

enum role {
	ROLE_PROBES,
	ROLE_VALUES,     /* the probes that fetch values, so that the others need not */
	ROLE_UNWIND,     /* where a system library ends a longjmp, or catches an exception */
	ROLE_LOADER,     /* a hook: the list of libraries changes */
	ROLE_PTRACE,     /* a hook: the program is about to trace a process itself */
	ROLE_LEAK_CHECK, /* a hook: so is LeakSanitizer */
	ROLE_COUNT,
};

static inline bool role_is_hook(enum role role)
{
	return role >= ROLE_LOADER;
}

struct probed_file {
	struct binary binary;
	enum {
		FILE_NEW,
		FILE_SURVEYED,
		FILE_PROBED,
		FILE_REFUSED, /* calls into it are leaves, as for a system library */
		FILE_STALE,   /* the file was overwritten */
	} state;
	bool hooked, has_unwind_probes;
	bool is_program;   /* of some process */
	struct flow *flow; /* only while surveyed */
	struct probe_plan plan;
	struct uprobe_event events[ROLE_COUNT];
};

/* One mapping of a file. */
struct code_mapping {
	struct probed_file *file;
	uint64_t start, end, offset, bias, inode;
	bool is_executable;
};

typedef VEC(struct code_mapping) mapping_list;

struct probed_files {
	struct uprobes *uprobes;
	struct selection selection;
	VEC(struct probed_file *) all;
};

static inline struct probed_files probed_files_make(struct uprobes *uprobes)
{
	return (struct probed_files){ uprobes };
}

/* All of these that return int give 0 or -1. */

/* Fails with PTTRACE_ELIMIT if the program at @path has too many probes. */
int probed_files_check(struct probed_files *files, const char *path, struct pttrace_error *error);

/* Brings @mappings up to date with the memory of the thread @tid. */
int probed_files_scan(struct probed_files *files, pid_t tid, mapping_list *mappings,
		      struct pttrace_error *error);

int probed_files_hook(struct probed_files *files, const mapping_list *mappings,
		      struct pttrace_error *error);

/* Defines the probes of the program's own files. @mappings must be in the order in which symbols
 * are looked up. A file with too many probes is an error if @strict, and otherwise a warning. */
int probed_files_probe(struct probed_files *files, const mapping_list *mappings, bool strict,
		       struct pttrace_error *error);

bool mapping_is_probed(const struct probed_files *files, const struct code_mapping *mapping);

bool probed_file_has_changed(const struct probed_file *file);

/* Turns off its events, which no thread may have open. */
void probed_file_retire(struct probed_file *file);

void probed_files_free(struct probed_files *files);
