/* The runtime: it is copied into a traced process, and runs the program from a code cache.
 *
 *   start.c     sets up a process and its first threads
 *   dispatch.c  takes each exit from the cache, and finds where to go on
 *   translate.c, indirect.c, sequences.c, emit.c   write the cache's code
 *   cache.c     its memory, labels and links
 *   recover.c   turns a state in the cache into the program's own
 *   regions.c   what is known of the program's code
 *   log.c       the call log, and requests to the recorder
 *   watch.c, values.c   triggers, arguments and results
 *   syscalls.c, tasks.c, signals.c   the system calls that it must see
 *   leave.c     lets the program run on natively
 *
 * It shares nothing with the program: no libc, no TLS, no stack and no vector registers. It runs
 * with all signals blocked, so a handler only ever interrupts translated code or entry.S. */
#pragma once

#include "src/record/engines/translate/protocol.h"
#include "src/record/engines/translate/runtime/offsets.h"

#include <assert.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum {
	SIGNAL_COUNT = 65,
};

/* As the kernel takes it. */
struct signal_action {
	uint64_t handler, flags, restorer, mask;
};

/* The program's view of its handlers. */
struct signal_actions {
	struct signal_action of[SIGNAL_COUNT];
	uint64_t last_handler[SIGNAL_COUNT]; /* for a signal that was on its way during a change */
};

struct code_cache;

struct runtime_thread {
	struct regs regs; /* the program's, while the runtime runs */
	uint64_t start_mask;
	int32_t start_tid;
	uint32_t start_interruption;

	struct runtime_thread *next;
	struct thread_slot *slot;
	struct code_cache *cache; /* the one that it last ran in */
	struct task_ids ids, parent;
	int32_t own_pid; /* in its own namespace */
	uint64_t born;   /* the TSC */
	uint64_t clone_flags;
	uint64_t syscall_end; /* the address after the one at hand */
	bool logs_syscall;
	bool is_seized; /* by the recorder, for an exec */
	_Atomic bool is_parked, is_free;
	bool has_own_vectors; /* unlike at a signal, the vector registers are the program's */
	uint64_t paused, bytes_flushed; /* the runtime's ticks and the log's size, so far */
	uint64_t keep_sp;               /* of the call for slot->keep_from */
	uint64_t rseq;                  /* its registered area, or 0 */

	struct signal_actions *actions; /* its process's */
	struct signal_actions own_actions;
	struct packet_crash fault; /* the last that a handler took */
	uint8_t last_code[128];    /* takes it back to native code */
};

struct lock {
	_Atomic uint32_t futex;
	uint64_t stack; /* of the thread that holds it */
};

struct runtime {
	/* Guards the cache, the regions, the list of threads and the signal actions. */
	struct lock lock;
	struct lock asking; /* the request in the channel, and its reply */
	struct shared *shared;
	char *channel_end;
	struct runtime_thread *threads;
	struct code_cache *_Atomic cache;
	struct signal_actions actions;
	uint32_t edge_count;
	uint64_t mappings_changed; /* the TSC when known code was last unmapped */
	bool is_nested;            /* in a pid namespace other than the recorder's */
	_Atomic bool is_leaving;
	bool is_evicting;  /* the recorder waits for that, and cannot be waited for */
	bool has_restored; /* the program's signal handlers */
};

extern struct runtime runtime;
extern struct runtime_header runtime_header;
#define settings (runtime_header.settings)

static_assert(offsetof(struct thread_slot, saved) == SLOT_SAVED &&
		      offsetof(struct thread_slot, target) == SLOT_TARGET &&
		      offsetof(struct thread_slot, thread) == SLOT_THREAD &&
		      offsetof(struct thread_slot, self) == SLOT_SELF &&
		      offsetof(struct thread_slot, mask) == SLOT_MASK &&
		      offsetof(struct thread_slot, entered_at) == SLOT_ENTERED_AT &&
		      offsetof(struct thread_slot, pause_end) == SLOT_PAUSE_END &&
		      offsetof(struct regs, rflags) == REGS_RFLAGS &&
		      THREAD_MEMORY == THREAD_STACK_TOP &&
		      sizeof(struct runtime_settings) == SETTINGS_SIZE,
	      "entry.S relies on these");
static_assert(offsetof(struct runtime_thread, start_mask) ==
			      offsetof(struct injected_thread, mask) &&
		      offsetof(struct runtime_thread, start_tid) ==
			      offsetof(struct injected_thread, tid) &&
		      offsetof(struct runtime_thread, start_interruption) ==
			      offsetof(struct injected_thread, interruption),
	      "a thread's memory begins with what the recorder wrote");

static inline uint64_t ticks_now(void)
{
	return __builtin_ia32_rdtsc();
}

static inline struct open_call *innermost_call(struct thread_slot *slot)
{
	return &slot->calls[(uint16_t)slot->cursor / sizeof(struct open_call)];
}

/* One byte, since the thread may be using the entry. */
static inline void keep_from_matching(struct open_call *call)
{
	((volatile uint8_t *)&call->return_address)[7] = 0x7f;
}

/* entry.S */
extern const uint8_t enter[], enter_saved[], enter_blocked[], resume_unblocked[], resume_end[];
extern const uint8_t signal_entry[], signal_blocked[];
/* Loads thread->regs, unblocks the program's signals and jumps to slot->target. */
_Noreturn void resume(struct runtime_thread *thread);
/* Loads @regs but for %rcx, and jumps to @code with signals still blocked. */
_Noreturn void jump_with(const struct regs *regs, const void *code);
_Noreturn void return_from_signal(uint64_t sp);
/* Makes the program's clone call. The child goes on in child_main(), on @child's stack. */
long clone_thread(const struct regs *regs, struct runtime_thread *child);
/* Sets @is_free once the stack is no longer in use, and ends the thread. */
_Noreturn void exit_thread(long status, _Atomic bool *is_free);

/* The low halves of %xmm0 to %xmm7. */
void read_vectors(uint64_t vectors[8]);

/* What entry.S calls. */
_Noreturn void thread_main(struct runtime_thread *thread);
_Noreturn void child_main(struct runtime_thread *thread, uint64_t sp);
_Noreturn void exit_main(struct runtime_thread *thread);
_Noreturn void signal_main(struct runtime_thread *thread);
void evict_main(size_t count);

/* memory.c */
void lock(struct lock *lock);
void unlock(struct lock *lock);
/* For the child of a vfork, which can be killed while its memory lives on. */
void unlock_if_held_by(struct lock *lock, const struct runtime_thread *thread);
/* Zeroed pages that count only once they are touched; NULL on failure. */
void *map_pages(uint64_t hint, uint64_t size, int protection);
void unmap_pages(const void *pages, uint64_t size);
/* Copies from the program's memory. False where the kernel would give EFAULT. */
bool read_program(void *to, uint64_t from, size_t size);

/* start.c */
bool channel_attach(int fd);
/* A thread with a slot, in the list. Needs the lock. NULL if memory ran out. */
struct runtime_thread *thread_new(void);
bool thread_add_slot(struct runtime_thread *thread);
/* Gives the slot to the calling thread, and begins its log. */
void thread_begin(struct runtime_thread *thread, uint64_t mask);

/* dispatch.c */
/* Goes on with the program, whose own state is in thread->regs. */
_Noreturn void run_program(struct runtime_thread *thread);
/* The same, up to the jump. @code is where in the cache it goes on, or the program's own address if
 * that is no code. False if it has to run on natively. */
bool prepare_to_run(struct runtime_thread *thread, uint64_t *code, enum obstacle *obstacle);
/* Goes on at @code with thread->regs as they are. */
_Noreturn void run_at(struct runtime_thread *thread, uint64_t code);

/* recover.c: @regs, of @thread, may be from anywhere in translated code or entry.S. */
void recover_state(struct runtime_thread *thread, struct regs *regs);
/* Whether the instruction at @rip reads or writes memory for the runtime, not for the program. */
bool is_own_access(const struct runtime_thread *thread, uint64_t rip);

/* log.c */
void log_begin(struct runtime_thread *thread);
void log_time(struct runtime_thread *thread, uint64_t ticks);
/* The time since the last stamp was the runtime's own. */
void log_pause(struct runtime_thread *thread);
void log_branch(struct runtime_thread *thread, enum call_branch kind, uint64_t address,
		uint64_t sp);
/* For a return that did not match the innermost open call. @sp is where its address lay. */
void log_return(struct runtime_thread *thread, uint64_t to, uint64_t sp, bool always);
/* For a record with a count: returns where it begins, in a new chunk if it might not fit. */
uint8_t *log_room(struct runtime_thread *thread, size_t size);
void log_record(struct runtime_thread *thread, enum call_tag tag, unsigned count,
		const uint8_t *end);
/* Hands the chunk to the recorder, and forgets the open calls. */
void log_flush(struct runtime_thread *thread);
void log_flush_if_full(struct runtime_thread *thread);
/* Flushes first, to keep the order. */
void log_packet(struct runtime_thread *thread, enum packet_kind kind, uint32_t value,
		const void *bytes, size_t size);
/* Keeps all threads' open calls from returning into code that was dropped. Needs the lock. */
void forget_continuations(void);
/* Returns the edge's number as the log has it, and its size. Needs the lock. */
uint32_t log_new_edge(struct call_edge edge, unsigned *size);
/* A recorder that is gone gives OBSTACLE_PTRACE. With @keep, the caller unlocks runtime.asking. */
struct recorder_reply ask_recorder(const struct runtime_request *request, bool keep);

/* watch.c */
/* Needs the lock. NULL if memory ran out. */
const struct function_watch *watch_for(struct runtime_thread *thread, uint32_t number);
/* thread->regs are at the function's entry. */
void watch_entry(struct runtime_thread *thread, const struct function_watch *watch);
/* @regs are after the return, whose address lay at @sp. Returns whether that is the trigger. */
bool watch_return(struct runtime_thread *thread, const struct regs *regs, uint64_t sp);
void watch_unmap(void);

/* values.c */
void log_values(struct runtime_thread *thread, const struct regs *regs, uint64_t entry,
		const struct capture_list *list);

/* syscalls.c */
void syscalls_mark_intercepts(uint8_t intercepts[INTERCEPTS]);
/* thread->regs are at the syscall instruction. Returns if translated code is to make the call. */
void intercept_syscall(struct runtime_thread *thread);
void syscall_begins(struct runtime_thread *thread);
_Noreturn void syscall_ends(struct runtime_thread *thread, long result);

/* tasks.c */
_Noreturn void on_clone(struct runtime_thread *thread);
_Noreturn void on_exit_call(struct runtime_thread *thread);
void on_exec(struct runtime_thread *thread);
void exec_failed(struct runtime_thread *thread);

/* signals.c */
/* Puts the runtime's handler in front of the program's. */
void signals_take_over(struct signal_actions *actions);
void signals_restore(const struct signal_actions *actions);
long on_sigaction(struct runtime_thread *thread);
_Noreturn void on_sigreturn(struct runtime_thread *thread);
/* Whether a pending signal that @mask lets through has a handler, and none of @flags. */
bool signal_is_waiting(const struct runtime_thread *thread, uint64_t mask, uint64_t flags);

/* leave.c */
/* thread->regs are the program's own. The rest of the process follows. */
_Noreturn void leave(struct runtime_thread *thread, enum obstacle obstacle);
/* The same, up to the jump. */
void prepare_to_leave(struct runtime_thread *thread, enum obstacle obstacle);
/* For a thread that nothing else knows of. */
_Noreturn void run_natively(struct runtime_thread *thread, uint64_t mask);
/* Whether the runtime has memory in start <= address < end. Needs the lock. */
bool overlaps_runtime(uint64_t start, uint64_t end);
void unmap_thread(struct runtime_thread *thread);

#pragma GCC visibility pop
