/* The kernel's events that a plan needs, and how to read them out of its ring buffers. */
#pragma once

#include "src/record/kernel/kallsyms.h"
#include "src/record/kernel/plan.h"

#include <tracefs.h>

/* What @first, @second and @data hold follows each. */
enum kernel_event_kind {
	EVENT_ENTER,       /* function, depth */
	EVENT_RETURN,      /* function, depth */
	EVENT_SYSCALL,     /* number */
	EVENT_SYSCALL_END, /* number */
	EVENT_MARKER,      /* data: the text */
	EVENT_PREEMPT_OFF, /* the caller and its caller, as offsets from _stext */
	EVENT_IRQS_OFF,    /* the same */
	EVENT_PREEMPT_ON,  /* the same; data: the stack, if one followed */
	EVENT_IRQS_ON,     /* the same */
	EVENT_LOCK_WAIT,   /* lock, kind of lock */
	EVENT_LOCK_TAKEN,  /* lock; data: the stack, if one followed */
	EVENT_STACK,       /* data: addresses, innermost first */
	EVENT_SWITCH,      /* the next thread */
	EVENT_IDLE,
	EVENT_NEW_TASK, /* its tid, clone flags; data: its name */
	EVENT_RENAME,   /* data: the name */
	EVENT_EXEC,     /* the tid that the thread had before */
	EVENT_EXIT,
	EVENT_MODULE,
	EVENT_LOST, /* this CPU's events are missing from here until the time in @first */
	EVENT_KINDS,
};

static inline bool kernel_event_has_stack(enum kernel_event_kind kind)
{
	return kind == EVENT_PREEMPT_ON || kind == EVENT_IRQS_ON || kind == EVENT_LOCK_TAKEN;
}

struct kernel_event {
	uint64_t time;
	uint64_t first, second;
	void *data; /* belongs to the event */
	int32_t tid;
	uint32_t cpu;
	uint32_t size; /* of @data */
	uint8_t kind;
	uint8_t context; /* differs between a task and each kind of interrupt */
	bool rejected;   /* by --kernel-filter */
};

struct kernel_event_type {
	const char *system, *name;
	const char *first, *second, *data; /* fields */
	const char *option;                /* what a kernel that lacks it was built without */
};

/* NULL if @plan does not need events of that kind. */
const struct kernel_event_type *kernel_event_type(const struct kernel_plan *plan,
						  enum kernel_event_kind kind);

struct kernel_formats;

/* Reads the layout of each needed event from @tracefs, which may be a copy of its files, and
 * compiles the filter. @kallsyms must outlast the result. NULL on failure. */
struct kernel_formats *kernel_formats_load(struct tracefs_instance *tracefs,
					   const struct kernel_plan *plan,
					   struct kallsyms *kallsyms, struct pttrace_error *error);
void kernel_formats_free(struct kernel_formats *formats);

/* Returns 1 and fills @event, 0 for an event that is not needed, or -1 if memory ran out. */
int kernel_formats_decode(struct kernel_formats *formats, struct tep_record *record,
			  struct kernel_event *event);
