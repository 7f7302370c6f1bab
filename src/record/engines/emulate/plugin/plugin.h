/* The plugin that QEMU loads to trace a program as Intel PT would.
 *
 * It runs inside the program's process, at the program's own addresses. It keeps no descriptor
 * open, prints nothing, and lets the program run on whatever fails. Its state is global because
 * QEMU's callbacks carry no context. */
#pragma once

#include "src/record/engines/emulate/block.h"
#include "src/record/engines/emulate/plugin/qemu.h"
#include "src/record/engines/emulate/plugin/trace.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>

/* 32 and 33, as a mask. Only QEMU's handler blocks them, while it holds a signal for the program.
 */
#define SIGNALS_OF_GLIBC (UINT64_C(3) << 31)

struct guest_thread {
	struct trace trace;
	block_t block; /* the last that began */
	struct guest_registers *registers;
	struct thread_slot *slot;
	int slot_index;         /* -1 for a slot that no recorder sees */
	uint64_t arguments[6];  /* of the system call in progress */
	bool has_lowered_limit; /* for that call; @memory_limit is the real one */
	struct rlimit memory_limit;
	void *qemu_cpu;
	LIST_ENTRY(guest_thread) siblings;
};

struct guest_process {
	struct shared_header
		*shared; /* private memory, and closed, if the process has no channel */
	struct shared_settings settings;
	int inherited_slot;
	char program[PAGE]; /* what /proc/self/exe stands for */
};

extern struct guest_process process;
extern _Thread_local struct guest_thread *this_thread __attribute__((tls_model("initial-exec")));

static inline bool recorder_listens(void)
{
	return channel_is_open(&process.shared->channel);
}

/* start.c: gives the program the start that the kernel would, before its first instruction. */
void start_program(struct guest_thread *thread);

/* blocks.c */
block_t block_describe(const struct qemu_plugin_tb *tb, bool in_file);
bool is_atomic_instruction(uint64_t address);

/* Whether a thread that went on at @address gave up the block there, and did not run its end. */
bool block_was_left_at(block_t block, uint64_t address);

/* flow.c */
void flow_install(qemu_plugin_id_t id);
void flow_enter_kernel(struct guest_thread *thread);
void flow_crash(struct guest_thread *thread);

/* crash.c: notes the signal that kills the process, and the fault behind it. */
bool crashes_install(qemu_plugin_id_t id);
void crashes_watch_faults(void);
void crashes_note_handler(const struct guest_thread *thread, int number, uint64_t ip);

/* slot.c. Opening takes the slot @inherited, or a free one if that is -1. */
void slot_open(struct guest_thread *thread, int inherited);
void slot_unmap(struct guest_thread *thread);

/* The size in @header is that of @body alone. */
void slot_record(struct guest_thread *thread, uint64_t time, struct perf_event_header header,
		 const void *body);
void slot_record_name(struct guest_thread *thread, bool is_exec);

/* In a forked child: replaces the parent's channel with its own. */
void channel_replace(void);

/* For a loop that tests a condition: *@seen is 0 at first. Returns false if there is no recorder
 * to wait for. Otherwise sleeps until the recorder has done more work since the last call. */
bool wait_for_recorder(uint32_t *seen);

/* tasks.c */
bool tasks_install(void);
struct guest_thread *thread_begin(unsigned vcpu, struct guest_registers *registers);
void thread_end(struct guest_thread *thread);
void clone_begin(struct guest_thread *thread, uint64_t flags);
void clone_end(struct guest_thread *thread, int64_t result);

/* Around what may end all threads. The second is for when it did not. */
void process_leave(struct guest_thread *thread);
void process_stay(void);

/* vfork.c */
void vfork_prepare(uint64_t stack_pointer);
void vfork_in_child(void);
void vfork_in_parent(int64_t child);
void vfork_share_stack(void);

/* exec.c: returns if the exec is left to QEMU, which then runs the program untraced. */
void exec_traced(struct guest_thread *thread, int folder, const char *path, char *const *argv,
		 char *const *envp, int flags);
void exec_failed(struct guest_thread *thread);

/* mappings.c */
enum code_flag {
	CODE_IN_FILE = 1,
	CODE_SELECTED = 2, /* by the address filter, or there is none */
	CODE_TRIGGER = 4,
};

bool mappings_install(void);
void mappings_report_start(struct guest_thread *thread, uint64_t entry, uint64_t loader);
void mappings_report_mmap(struct guest_thread *thread, uint64_t start);
void mappings_report_range(struct guest_thread *thread, uint64_t start, uint64_t size);
unsigned code_flags(uint64_t address);

/* guest.c: whether the program's memory can be read without a fault. */
bool guest_has_byte(const void *address);
bool guest_has_string(const char *string);
bool guest_has_strings(char *const *strings);

/* syscalls.c */
void syscalls_install(qemu_plugin_id_t id);
