#include "src/record/engines/uprobe/uprobes.h"

#include "src/record/engines/uprobe/fetch.h"
#include "src/record/engines/uprobe/memory.h"
#include "src/record/session/events.h"
#include "support/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <tracefs.h>
#include <unistd.h>

#define PROBES_PER_WRITE 500
#define FETCH_MAX 48
#define PROGRESS_FROM 4000
#define BREAKPOINT 0xcc
#define PAGE 4096

/* The fields that every trace event begins with. */
#define RAW_HEADER_SIZE 8

static void format_value(char text[FETCH_MAX], const struct probe *probe, uint64_t offset)
{
	const struct operand *operand = &probe->operand;

	if (probe->condition != CONDITION_ALWAYS)
		snprintf(text, FETCH_MAX, "%%flags");
	else if (probe->callee || operand->kind == OPERAND_UNKNOWN)
		snprintf(text, FETCH_MAX, "\\0");
	else if (operand->kind == OPERAND_REGISTER)
		snprintf(text, FETCH_MAX, "%%%s", fetch_register_name(operand->reg));
	else if (operand->kind == OPERAND_MEMORY)
		snprintf(text, FETCH_MAX, "%+" PRId64 "(%%%s)", operand->offset,
			 fetch_register_name(operand->reg));
	else /* The kernel takes the file to be mapped in one piece with the probe. */
		snprintf(text, FETCH_MAX, "@+%" PRId64,
			 (int64_t)(operand->offset - probe->address + offset));
}

/* All probes of an event have the same fields, but each fetches only those that it needs. */
static void format_fields(FILE *text, const struct probe *probe, uint64_t offset, size_t number)
{
	bool enters = probe->arrival & ARRIVAL_ENTRY && !(probe->arrival & ARRIVAL_START);
	bool leaves = probe->departure && probe->departure != DEPARTURE_CALL;
	char address[FETCH_MAX] = "\\0", value[FETCH_MAX];

	if (enters || leaves)
		snprintf(address, sizeof(address), "%+d(%%sp)",
			 leaves ? probe->departure_shift : probe->arrival_shift);
	format_value(value, probe, offset);
	fprintf(text, " sp=%%sp to=%s code=%s%s%s value=%s probe=\\%zu:u32", address,
		enters ? "+0(" : "", enters ? address : "\\0", enters ? ")" : "", value, number);
	fetch_write_fields(text, probe);
}

/* Through the descriptor, the path has no spaces, and leads to the very file that is mapped. */
static uint64_t format_place(FILE *text, const struct uprobes *uprobes, const struct binary *binary,
			     uint64_t address)
{
	uint64_t offset = 0;

	module_offset(binary->module, address, &offset);
	fprintf(text, "p:%s/e%u /proc/self/fd/%d:%#" PRIx64, uprobes->tracefs->name,
		uprobes->event_count, binary->fd, offset);
	return offset;
}

/* Defines @count probes, with no fields if they are not @numbered. */
static int write_probes(struct uprobes *uprobes, const struct binary *binary,
			struct probe *const *probes, size_t count, bool numbered,
			struct pttrace_error *error)
{
	char *lines = NULL;
	size_t size;
	FILE *text = open_memstream(&lines, &size);
	bool fine = text;
	int result = 0;

	for (size_t i = 0; fine && i < count; i++) {
		uint64_t offset = format_place(text, uprobes, binary, probes[i]->address);

		if (numbered) {
			format_fields(text, probes[i], offset, uprobes->probes.count);
			fine = vec_push(&uprobes->probes, probes[i]);
		}
		fputc('\n', text);
	}
	drain_thread_resume(&uprobes->drain_thread);
	if ((text && fclose(text)) || !fine)
		result = error_nomem(error);
	else if (tracefs_instance_file_append(uprobes->tracefs->top, "uprobe_events", lines) !=
		 (int)size)
		result = error_os(error, errno, "cannot define the probes of %s",
				  binary->module->path);
	drain_thread_pause(&uprobes->drain_thread);
	free(lines);
	return result;
}

static struct perf_event_attr hit_attr(const struct uprobes *uprobes, uint32_t type,
				       uint64_t config)
{
	struct perf_event_attr attr = event_attr(uprobes->recorder, type, config);

	attr.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
	attr.sample_id_all = 0;
	attr.read_format = 0;
	return attr;
}

struct keeper_job {
	struct perf_event_attr attr;
	struct pttrace_error *error;
	int fd;
};

static void *open_keeper(void *context)
{
	struct keeper_job *job = context;

	job->fd = event_open(&job->attr, 0, -1, "uprobes", job->error);
	return NULL;
}

/* The keeper belongs to a thread that has ended, so that it plants probes in no process. */
static int turn_on(struct uprobes *uprobes, struct uprobe_event *event, struct pttrace_error *error)
{
	struct keeper_job job = { .error = error };
	pthread_t thread;
	char path[80];
	long long id;
	int errnum;

	snprintf(path, sizeof(path), "events/%s/e%u/id", uprobes->tracefs->name,
		 uprobes->event_count);
	if (tracefs_instance_file_read_number(uprobes->tracefs->top, path, &id))
		return error_os(error, errno, "cannot read %s in tracefs", path);
	job.attr = hit_attr(uprobes, PERF_TYPE_TRACEPOINT, id);
	job.attr.enable_on_exec = 1;
	errnum = pthread_create(&thread, NULL, open_keeper, &job);
	if (errnum)
		return error_os(error, errnum, "cannot start a thread");
	drain_thread_resume(&uprobes->drain_thread);
	pthread_join(thread, NULL);
	drain_thread_pause(&uprobes->drain_thread);
	if (job.fd < 0)
		return -1;
	event->id = id;
	event->keeper = job.fd;
	return 0;
}

static int define(struct uprobes *uprobes, const struct binary *binary, struct probe *const *probes,
		  size_t count, bool numbered, struct uprobe_event *event,
		  struct pttrace_error *error)
{
	struct recorder *recorder = uprobes->recorder;
	int result = 0;

	uprobes->event_count++;
	for (size_t i = 0; i < count; i++)
		if (!vec_push(&event->addresses, probes[i]->address))
			return error_nomem(error);
	for (size_t done = 0; done < count && !result; done += PROBES_PER_WRITE) {
		if (count >= PROGRESS_FROM)
			recorder_say(recorder, MESSAGE_PROGRESS, "probing %s: %zu of %zu probes",
				     binary->module->name, done, count);
		if (done && recorder_interrupted(recorder))
			result = error_set(error, PTTRACE_EIO,
					   "interrupted while setting up the probes of %s",
					   binary->module->name);
		else
			result = write_probes(uprobes, binary, probes + done,
					      count - done < PROBES_PER_WRITE ? count - done
									      : PROBES_PER_WRITE,
					      numbered, error);
	}
	if (count >= PROGRESS_FROM)
		recorder_say(recorder, MESSAGE_PROGRESS, "%s", "");
	return result ? -1 : turn_on(uprobes, event, error);
}

int uprobes_define(struct uprobes *uprobes, const struct binary *binary,
		   struct probe *const *probes, size_t count, struct uprobe_event *event,
		   struct pttrace_error *error)
{
	return define(uprobes, binary, probes, count, true, event, error);
}

int uprobes_define_hook(struct uprobes *uprobes, const struct binary *binary, uint64_t address,
			struct uprobe_event *event, struct pttrace_error *error)
{
	struct probe probe = { address }, *probes = &probe;

	return define(uprobes, binary, &probes, 1, false, event, error);
}

void uprobe_event_free(struct uprobe_event *event)
{
	if (event->id)
		close(event->keeper);
	vec_free(&event->addresses);
	event->id = 0;
}

int uprobes_open_ring(const struct uprobes *uprobes, pid_t tid, uint64_t ring_size,
		      struct pttrace_error *error)
{
	struct perf_event_attr attr = hit_attr(uprobes, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.sample_type = 0;
	attr.watermark = 1;
	attr.wakeup_watermark = ring_size / 8;
	return event_open(&attr, tid, -1, "a ring for probe hits", error);
}

static bool is_planted(const struct uprobe_request *request)
{
	uint8_t bytes[PAGE];
	uint64_t page = 0;

	for (size_t i = 0; i < request->event->addresses.count; i++) {
		uint64_t address = request->event->addresses.items[i] + request->bias;

		if (!i || address - page >= PAGE) {
			page = address & -PAGE;
			if (!read_memory(request->tid, page, bytes, PAGE))
				return false;
		}
		if (bytes[address - page] != BREAKPOINT)
			return false;
	}
	return true;
}

int uprobes_aim_hook(int fd, pid_t tid)
{
	return fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, tid });
}

/* SIGSTOP cannot be blocked or caught, and the tracer takes it away again. */
static int direct_output(int fd, const struct uprobe_request *request)
{
	if (request->output >= 0)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, request->output);
	return uprobes_aim_hook(fd, request->tid) || fcntl(fd, F_SETSIG, SIGSTOP) ||
	       fcntl(fd, F_SETFL, O_ASYNC);
}

/* Events are not inherited: the kernel swaps such events between related tasks, and then one's
 * exit takes the probes out of another. */
int uprobes_open(struct uprobes *uprobes, const struct uprobe_request *request,
		 struct pttrace_error *error)
{
	struct perf_event_attr attr = hit_attr(uprobes, PERF_TYPE_TRACEPOINT, request->event->id);
	int fd, errnum;

	/* That flag makes the kernel skip planting, which is slow. But since the fork, any other
	 * user of these probes that closed them will have removed them from the child. */
	attr.enable_on_exec = request->inherited;
	drain_thread_resume(&uprobes->drain_thread);
	fd = event_open(&attr, request->tid, -1, "uprobes", error);
	if (fd >= 0 && request->inherited && !is_planted(request)) {
		close(fd);
		attr.enable_on_exec = 0;
		fd = event_open(&attr, request->tid, -1, "uprobes", error);
	}
	drain_thread_pause(&uprobes->drain_thread);
	if (fd < 0 || (!direct_output(fd, request) && !ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)))
		return fd;
	errnum = errno;
	close(fd);
	error_os(error, errnum, "cannot arm the probes of thread %d", request->tid);
	errno = errnum;
	return -1;
}

struct probe *uprobes_read(const struct uprobes *uprobes, const struct perf_event_header *sample,
			   struct hit *hit)
{
	struct cursor cursor = cursor_over(sample + 1, sample->size - sizeof(*sample));
	uint32_t number;

	hit->time = cursor_u64(&cursor);
	cursor_take(&cursor, sizeof(uint32_t) + RAW_HEADER_SIZE);
	hit->ip = cursor_u64(&cursor);
	hit->sp = cursor_u64(&cursor);
	hit->return_address = cursor_u64(&cursor);
	hit->return_code = cursor_u64(&cursor);
	hit->value = cursor_u64(&cursor);
	number = cursor_u32(&cursor);
	if (cursor.failed || number >= uprobes->probes.count)
		return NULL;
	hit->fetched = cursor;
	hit->probe = uprobes->probes.items[number];
	return uprobes->probes.items[number];
}
