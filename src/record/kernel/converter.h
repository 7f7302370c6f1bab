/* Turns the kernel's events, in order of time, into an event log. */
#pragma once

#include "decoder/log/writer.h"
#include "decoder/perfdata/writer.h"
#include "src/record/kernel/events.h"
#include "src/record/kernel/syscalls.h"
#include "support/map.h"

/* No other log of a recording has this id. */
#define KERNEL_LOG_ID 0xffff0000u

struct kernel_frame {
	uint64_t function;
	uint32_t depth; /* as the kernel counts */
	uint32_t level; /* 1 for a root; 0 outside of one */
	bool shown;
};

/* Something that began, and whose end will say how long it took. */
struct kernel_span {
	uint64_t time;
	uint64_t key;  /* a marker's name, a lock, or the place where a section began */
	uint32_t kind; /* of lock */
};

struct kernel_thread {
	int32_t pid, tid;
	bool followed; /* the program, or a descendant */
	bool muted;    /* before the program's exec, and after a thread's exit */
	bool exited, after_loss;
	bool in_exec; /* it has the new program, and the system call has not ended */
	enum syscall_abi abi;
	VEC(struct kernel_frame) frames;
	VEC(struct kernel_span) spans, waits;
};

/* When preemption, and when interrupts, went off; the time is 0 while they are on. */
struct cpu_sections {
	struct kernel_span off[2];
};

struct converter {
	const struct kernel_plan *plan;
	struct kallsyms *kallsyms;
	struct perf_writer *writer;
	int32_t recorder_tid; /* is never traced */
	struct log_writer log;
	struct log_page page;
	struct arena arena;
	struct map threads;
	struct kernel_thread *current; /* of the last event */
	struct map functions;          /* by address, or by ABI and system call */
	struct map names;              /* by a hash of their texts */
	struct map section_names;      /* by a hash of their addresses */
	VEC(struct cpu_sections) cpus;
	uint64_t frame_count, marker_count, section_count;
};

/* The arguments must outlast the result. NULL if memory ran out. */
struct converter *converter_new(const struct kernel_plan *plan, struct kallsyms *kallsyms,
				struct perf_writer *writer);
void converter_free(struct converter *converter);

/* From here on, false or NULL says that memory ran out. */

/* Names a thread of the program. With @from_exec, what it does before exec is left out. */
bool converter_follow(struct converter *converter, int32_t pid, int32_t tid, bool from_exec);

/* A kernel_event_callback. */
bool converter_take(void *converter, const struct kernel_event *event);

/* What the parts of the converter share. */

void converter_emit(struct converter *converter, const struct kernel_thread *thread,
		    struct log_branch branch);

/* Like log_name(), but defines each name once. @text need not be terminated. */
uint64_t converter_name(struct converter *converter, const char *text, size_t size,
			const char *module);

bool frames_take(struct converter *converter, struct kernel_thread *thread,
		 const struct kernel_event *event);
/* Closes the frames that lie above the first @kept. */
void frames_close(struct converter *converter, struct kernel_thread *thread, size_t kept,
		  uint64_t time, uint16_t notes);

bool markers_take(struct converter *converter, struct kernel_thread *thread,
		  const struct kernel_event *event);
void markers_lose(struct converter *converter, struct kernel_thread *thread, uint64_t time);

bool sections_take(struct converter *converter, struct kernel_thread *thread,
		   const struct kernel_event *event);
/* @from and @to are NULL for a thread that is idle or not traced. */
bool sections_switch(struct converter *converter, struct kernel_thread *from,
		     const struct kernel_thread *to, const struct kernel_event *event);
/* Drops the sections that are open on a CPU. */
void sections_forget(struct converter *converter, uint32_t cpu);
