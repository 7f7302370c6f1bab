/* Finds the running processes to record. */
#include "src/record/session/session.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct relation {
	int32_t pid, parent;
};

typedef VEC(struct relation) relation_list;

static bool has(const id_list *ids, int32_t id)
{
	for (size_t i = 0; i < ids->count; i++)
		if (ids->items[i] == id)
			return true;
	return false;
}

/* 0 for a zombie, and for a process that has gone. A live one may have a main thread that ended. */
static int32_t parent_of(int32_t pid)
{
	char line[128], *name_end;

	if (!proc_read(line, sizeof(line), "/proc/%d/stat", pid) ||
	    !(name_end = strrchr(line, ')')) || strlen(name_end) < 4)
		return 0;
	return name_end[2] == 'Z' && proc_status(pid, "Threads") <= 1
		       ? 0
		       : (int32_t)strtol(name_end + 3, NULL, 10);
}

/* All but pttrace itself, which may be a child of the shell that it attaches to. */
static int list_relations(relation_list *relations, struct pttrace_error *error)
{
	DIR *folder = opendir("/proc");
	bool enough_memory = true;

	if (!folder)
		return error_os(error, errno, "cannot read /proc");
	for (const struct dirent *entry; enough_memory && (entry = readdir(folder));) {
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);

		if (pid && pid != getpid())
			enough_memory =
				vec_push(relations, (struct relation){ pid, parent_of(pid) });
	}
	closedir(folder);
	return enough_memory ? 0 : error_nomem(error);
}

static int add_descendants(id_list *pids, struct pttrace_error *error)
{
	relation_list relations = { 0 };
	int result = list_relations(&relations, error);

	for (size_t i = 0; !result && i < pids->count; i++)
		for (size_t k = 0; !result && k < relations.count; k++)
			if (relations.items[k].parent == pids->items[i] &&
			    !has(pids, relations.items[k].pid) &&
			    !vec_push(pids, relations.items[k].pid))
				result = error_nomem(error);
	vec_free(&relations);
	return result;
}

/* A thread's id stands for its process. */
static int add_named(id_list *pids, pid_t named, struct pttrace_error *error)
{
	long pid = proc_status(named, "Tgid");

	if (pid <= 0)
		return error_set(error, PTTRACE_EINVAL, "there is no process %d", named);
	if (pid == getpid())
		return error_set(error, PTTRACE_EINVAL, "process %d is pttrace itself", named);
	return has(pids, (int32_t)pid) || vec_push(pids, pid) ? 0 : error_nomem(error);
}

int attach_find_processes(struct session *session, struct pttrace_error *error)
{
	struct recorder *recorder = &session->recorder;
	id_list *pids = &recorder->attached;
	size_t named, others;
	char name[32] = "";

	for (const pid_t *pid = session->options.pids; *pid; pid++)
		if (add_named(pids, *pid, error))
			return -1;
	named = pids->count;
	if (add_descendants(pids, error))
		return -1;
	others = pids->count - named;
	if (!others)
		return 0;
	if (session->options.children) {
		recorder_say(recorder, MESSAGE_NOTE, "attaching to %zu processes", pids->count);
		return 0;
	}
	proc_read(name, sizeof(name), "/proc/%d/comm", pids->items[named]);
	recorder_say(
		recorder, MESSAGE_NOTE,
		"%zu child process%s, such as %d (%s), will not be traced; if the work is done there, add --children",
		others, others == 1 ? "" : "es", pids->items[named], name);
	pids->count = named;
	return 0;
}
