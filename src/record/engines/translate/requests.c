/* Answers what the runtime asks. A traced process may have given up privileges that the recorder
 * has, so it can name only its own threads and children. */
#include "src/record/engines/translate/translator.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void requests_answer(struct traced_process *process, struct recorder_reply reply)
{
	process->shared->reply = reply;
	process->shared->answered = process->answered;
	channel_reader_wake(process->channel);
}

/* The id that a thread has in its own pid namespace. */
static long innermost_id(pid_t tid)
{
	char status[8192], *line, *end;

	if (!proc_read(status, sizeof(status), "/proc/%d/status", tid) ||
	    !(line = strstr(status, "\nNSpid:")) || !(end = strchr(line + 1, '\n')))
		return -1;
	*end = '\0';
	return strtol(strrchr(line, '\t'), NULL, 10);
}

static bool is_thread_or_child(const struct traced_process *process, pid_t tid)
{
	return proc_status(tid, "Tgid") == process->pid || proc_status(tid, "PPid") == process->pid;
}

/* Looks among the threads of the parent's process, and then among the parent's children. */
static struct recorder_reply identify(const struct runtime_request *request)
{
	struct recorder_reply reply = { OBSTACLE_PTRACE };
	struct pttrace_error ignored;
	char children[4096] = "", *at = children;
	id_list tids = { 0 };

	proc_threads(request->ids.pid, &tids, &ignored);
	proc_read(children, sizeof(children), "/proc/%d/task/%d/children", request->ids.pid,
		  request->ids.tid);
	for (int32_t pid; (pid = (int32_t)strtol(at, &at, 10)) && vec_push(&tids, pid);)
		continue;
	for (size_t i = tids.count; i-- && reply.obstacle;)
		if (innermost_id(tids.items[i]) == request->own_id)
			reply = (struct recorder_reply){ .ids = { (int32_t)proc_status(
									  tids.items[i], "Tgid"),
								  tids.items[i] } };
	vec_free(&tids);
	return reply;
}

/* Returns the descriptor, if it is a new channel that holds its parent's token; or -1. */
static int open_childs_channel(const struct traced_process *parent, pid_t pid, int number)
{
	uint64_t token[COUNT_OF(parent->token) + 1];
	int fd = open_channel_of(pid, number);

	if (fd < 0 || (pread(fd, token, sizeof(token), 0) == sizeof(parent->token) &&
		       !memcmp(token, parent->token, sizeof(parent->token)) && !ftruncate(fd, 0)))
		return fd;
	close(fd);
	return -1;
}

/* In another pid namespace, the child does not know the id that the recorder needs. */
static int find_childs_channel(const struct traced_process *parent, const struct adoption *request,
			       pid_t *pid)
{
	int fd = innermost_id(*pid = request->own_pid) == request->own_pid
			 ? open_childs_channel(parent, *pid, request->fd)
			 : -1;
	DIR *proc = fd < 0 ? opendir("/proc") : NULL;

	for (const struct dirent *entry; proc && fd < 0 && (entry = readdir(proc));)
		if ((*pid = (pid_t)strtol(entry->d_name, NULL, 10)) > 0 &&
		    innermost_id(*pid) == request->own_pid)
			fd = open_childs_channel(parent, *pid, request->fd);
	if (proc)
		closedir(proc);
	return fd;
}

static void adopt(struct traced_process *parent, const struct adoption *request)
{
	struct translator *translator = parent->translator;
	struct traced_process *child = NULL;
	struct pttrace_error ignored;
	struct perf_trailer who;
	pid_t pid = 0;
	int fd = request->fd < 0 ? -1 : find_childs_channel(parent, request, &pid);

	if (fd >= 0) {
		child = process_new(translator, pid, fd, &ignored);
		close(fd);
	}
	/* A child that lives to see a failure asks again, with no file. */
	if (request->fd < 0)
		report_untraced(translator, (struct task_ids){ request->own_pid, request->own_pid },
				NULL, OBSTACLE_CHANNEL);
	if (!child)
		return;
	child->parent_image = parent->image;
	child->runtime_base = parent->runtime_base;
	child->runtime_size = parent->runtime_size;
	child->edges_saved = request->edge_count;
	/* Without them, the child's log reads as damaged. */
	if (translator->sifter && !parent->end_time)
		process_save_edges(parent, &ignored);
	if (translator->sifter)
		sifting_inherit_edges(&child->edges, &parent->edges, request->edge_count);
	child->shared->edges_made = child->shared->edges_saved = request->edge_count;
	child->start_time = clock_time(translator, request->ticks);
	who = (struct perf_trailer){ pid, pid, child->start_time };
	perf_writer_task(translator->recorder->writer, PERF_RECORD_FORK, request->parent.pid,
			 request->parent.tid, &who);
}

static void serve_adoptions(struct traced_process *parent)
{
	struct shared *shared = parent->shared;

	for (size_t i = 0; i < ADOPTIONS && shared->forks > 0; i++) {
		struct adoption *adoption = &shared->adoptions[i], copy;

		if (adoption->state != ADOPTION_ASKED)
			continue;
		copy = *adoption;
		adopt(parent, &copy);
		adoption->answers++;
		adoption->state = ADOPTION_FREE;
		shared->forks--;
	}
}

static struct recorder_reply seize(struct traced_process *process, pid_t tid)
{
	struct thread_chunks *chunks = process_thread(process, tid);

	if (process->translator->is_stopping || !chunks || !is_thread_or_child(process, tid) ||
	    exec_seize(process->translator, process, tid))
		return (struct recorder_reply){ OBSTACLE_PTRACE };
	chunks->is_in_exec = true;
	return (struct recorder_reply){ 0 };
}

/* The history ends here, however long the threads run before they are stopped. */
static int trigger(struct translator *translator, struct pttrace_error *error)
{
	for (size_t i = 0; i < translator->processes.count; i++)
		if (process_drain_all(translator->processes.items[i], error))
			return -1;
	translator->is_frozen = true;
	recorder_trigger(translator->recorder);
	return 0;
}

int requests_serve(struct traced_process *process, struct pttrace_error *error)
{
	struct translator *translator = process->translator;
	uint32_t asked = process->shared->asked;
	struct runtime_request request = process->shared->request;
	struct recorder_reply reply = { 0 };
	struct thread_chunks *chunks;
	bool is_trigger = false;
	int result;

	serve_adoptions(process);
	/* What the thread did before it asked comes first. */
	result = process_drain(process, error);
	if (result || asked == process->answered)
		return result;
	process->answered = asked;
	switch (request.kind) {
	case REQUEST_REGION:
		reply = code_describe(process, &request);
		break;
	case REQUEST_IDENTIFY:
		reply = identify(&request);
		break;
	case REQUEST_SEIZE:
		reply = seize(process, request.ids.tid);
		break;
	case REQUEST_RELEASE:
		if ((chunks = process_thread(process, request.ids.tid)))
			chunks->is_in_exec = false;
		if (chunks && exec_release(translator, request.ids.tid))
			return 0;
		break;
	case REQUEST_WATCH:
		reply = code_watch(process, request.address, &is_trigger);
		break;
	case REQUEST_TRIGGER:
		is_trigger = translator->trigger_ticks;
		break;
	default:
		result = process_finish(process,
					request.obstacle ? report_obstacle(translator, process->pid,
									   NULL, request.obstacle)
							 : NULL,
					error);
	}
	if (is_trigger)
		result = trigger(translator, error);
	requests_answer(process, reply);
	return result;
}
