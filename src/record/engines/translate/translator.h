/* The recorder's side of the translate engine. The other side is in runtime/.
 *
 *   engine.c    the engine's hooks
 *   inject.c    puts the runtime into a process, and takes it out
 *   exec.c      holds threads with ptrace across an exec
 *   requests.c  answers the runtime
 *   process.c   a process's channel, and the packets of its threads
 *   chunks.c    writes a thread's chunks, or keeps them for a snapshot
 *   sifting.c   or with -t, passes them through a sieve
 *   code.c      tells the runtime where functions are
 *   clock.c     turns the TSC into time */
#pragma once

#include "src/record/buffers/channel_reader.h"
#include "src/record/engine.h"
#include "src/record/engines/translate/protocol.h"
#include "src/record/engines/translate/sifting.h"
#include "support/map.h"
#include "support/tsc.h"
#include "symbolize/selection.h"

#include <sys/queue.h>

/* Puts an exit after the thread's last events, which have no stamps of their own. */
#define EXIT_MARGIN 100

/* A chunk that waits for a snapshot. */
struct kept_chunk {
	STAILQ_ENTRY(kept_chunk) next;
	uint32_t sequence; /* as the slot counts them */
	size_t size;
	uint8_t bytes[];
};

/* The log of one thread, from its start or exec to its end. */
struct thread_chunks {
	uint32_t id, image;
	struct task_ids ids;
	uint32_t first_sequence, next_sequence; /* as the slot counts them */
	uint64_t last_ticks;                    /* of the thread's latest known event */
	bool has_open_chunk;                    /* part of the next one has been taken */
	bool is_in_exec;
	/* Until they are written, .reserved holds the number of their chunk. */
	VEC(struct call_sample) samples;
	STAILQ_HEAD(, kept_chunk) kept;
	uint64_t kept_size;
	struct sifted_log sifted;
	uint32_t keep_from; /* as in the slot */
};

/* A process from its start, fork or exec on. */
struct traced_process {
	struct translator *translator;
	struct channel_reader *channel;
	struct shared *shared;
	uint64_t token[2];
	pid_t pid;
	int pidfd;
	uint32_t image, parent_image;
	uint64_t start_time;
	uint64_t runtime_base, runtime_size;
	uint32_t edges_saved, answered;
	bool has_edges;                      /* the file has a note of its image */
	struct process_edges edges;          /* with -t */
	VEC(struct thread_chunks *) threads; /* by slot; NULL where it has none */
	uint64_t end_time; /* once its logs are finished. It may stay to answer its children. */
};

/* A thread that is under ptrace until its exec has succeeded or failed. */
struct seized_thread {
	pid_t tid;
	uint32_t image;   /* of its process; 0 for the program's first exec */
	bool is_released; /* it is to be detached at its next stop */
};

/* A function that --trigger, -A or -R names. */
struct watched_function {
	struct module *module;
	const struct code_range *range;
	bool is_described; /* at its first call */
	const struct function_captures *captures;
};

struct translator {
	struct recorder *recorder;
	struct runtime_settings settings; /* those that all processes share */
	int wake;
	VEC(struct traced_process *) processes;
	VEC(struct seized_thread) seized;
	uint32_t image_count, log_count;
	bool has_edges; /* some call or jump was translated to be logged */
	bool has_untraced;
	bool is_stopping;
	bool is_frozen; /* the trigger was reached, so what comes later is dropped */

	struct sifter *sifter; /* NULL without -t */
	struct call_costs costs;
	bool syscalls_are_off_cpu;
	VEC(struct tsc_reading) readings;
	VEC(struct thread_chunks *) ended; /* whose chunks wait for a snapshot */
	uint64_t ended_size;

	struct selection selection;
	struct map files; /* by module id */
	VEC(struct watched_function) watched;
	uint64_t trigger_ticks;
	uint32_t untraced[OBSTACLE_COUNT];
};

/* clock.c */
/* Writes a reading of both clocks if the last is older than @age ticks. */
void clock_update(struct translator *translator, uint64_t age);
/* The time that a reader of the recording will give @ticks. */
uint64_t clock_time(struct translator *translator, uint64_t ticks);
void clock_write_costs(struct translator *translator);

/* chunks.c */
struct thread_chunks *chunks_new(struct traced_process *process, struct task_ids ids,
				 uint32_t sequence);
/* Takes the chunk of @packet, whose records are in @parts. */
void chunks_add(struct translator *translator, struct thread_chunks *chunks,
		const struct packet *packet, const struct iovec parts[2]);
void chunks_add_gap(struct translator *translator, struct thread_chunks *chunks,
		    const char *reason);
/* Notes where the thread's log stands, for coarse timing. */
void chunks_sample(struct thread_chunks *chunks, const struct thread_slot *slot);
/* Writes those that were kept for a snapshot. */
void chunks_save(struct translator *translator, struct thread_chunks *chunks);
/* The thread has ended. Accepts NULL. */
void chunks_end(struct translator *translator, struct thread_chunks *chunks);
void chunks_free(struct thread_chunks *chunks);

/* process.c */
/* Takes the channel in @fd, which stays the caller's. NULL on failure. */
struct traced_process *process_new(struct translator *translator, pid_t pid, int fd,
				   struct pttrace_error *error);
int process_save_edges(struct traced_process *process, struct pttrace_error *error);
int process_drain(struct traced_process *process, struct pttrace_error *error);
/* Also takes the chunks that its threads have yet to finish. */
int process_drain_all(struct traced_process *process, struct pttrace_error *error);
void process_sample(struct traced_process *process);
void process_save_snapshot(struct traced_process *process);
/* Ends its threads' logs: with a gap if @reason is not NULL, and with their exits if it has ended.
 */
int process_finish(struct traced_process *process, const char *reason, struct pttrace_error *error);
bool process_has_exited(const struct traced_process *process);
struct thread_chunks *process_thread(const struct traced_process *process, pid_t tid);
void process_free(struct traced_process *process);

/* obstacles.c */
const char *obstacle_reason(enum obstacle obstacle);
/* Tells the user that @program, or else process @pid, runs untraced. Returns the gap's reason. */
const char *report_obstacle(struct translator *translator, pid_t pid, const char *program,
			    enum obstacle obstacle);

/* The same for a process that has no log: it gets one with nothing but the gap. */
void report_untraced(struct translator *translator, struct task_ids ids, const char *program,
		     enum obstacle obstacle);

/* requests.c: answers the request that is waiting, if any. */
int requests_serve(struct traced_process *process, struct pttrace_error *error);
void requests_answer(struct traced_process *process, struct recorder_reply reply);

/* code.c */
int code_open(struct translator *translator, struct pttrace_error *error);
struct recorder_reply code_describe(struct traced_process *process,
				    const struct runtime_request *request);
/* Sets @is_trigger if reaching that function is. */
struct recorder_reply code_watch(struct traced_process *process, uint64_t number, bool *is_trigger);
void code_close(struct translator *translator);

/* exec.c */
/* Returns 0, or an errno. */
int exec_seize(struct translator *translator, struct traced_process *process, pid_t tid);
/* The request is answered once the thread is detached. False if it is not held. */
bool exec_release(struct translator *translator, pid_t tid);
int exec_on_wait(struct translator *translator, pid_t tid, int status, struct pttrace_error *error);

/* inject.c */
/* Opens descriptor @number of a process if it is a channel; -1 if not. */
int open_channel_of(pid_t pid, int number);
/* @pid is stopped at the end of an exec. It is detached in any case. */
enum obstacle inject_after_exec(struct translator *translator, pid_t pid);
int inject_attach(struct translator *translator, pid_t pid, struct pttrace_error *error);
/* Takes the threads out of the cache, and unmaps the runtime. Where that fails, they leave by
 * themselves once the channel is closed. */
void inject_evict(struct traced_process *process);
