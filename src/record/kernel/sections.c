/* Stretches with preemption or interrupts off, and waits for locks. They overlap each other and
 * do not nest with calls, so each is one marker, at its end, with its duration. */
#include "decoder/model/kernel.h"
#include "src/record/kernel/converter.h"
#include "support/text.h"

#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <stdio.h>

#define STACK_MAX 64
#define PLACE_MAX 192

/* Stands for the place where a section began or ended, if that was in a thread not traced. */
#define AT_SWITCH 0

enum {
	PREEMPTOFF,
	IRQSOFF,
	LOCK_WAIT,
};

/* All that a section's name is made from. Only @depth addresses of the stack count. */
struct kernel_section {
	uint64_t kind, lock_kind, began, ended, depth;
	uint64_t stack[STACK_MAX];
};

struct section_name {
	uint64_t place;
	uint64_t key[];
};

static size_t key_size(const struct kernel_section *section)
{
	return offsetof(struct kernel_section, stack) + section->depth * sizeof(*section->stack);
}

/* An address to return to belongs to the call before it. */
static const struct kernel_symbol *caller_at(const struct kallsyms *kallsyms, uint64_t address)
{
	return kallsyms_at(kallsyms, address - 1);
}

static const char *place_text(const struct kallsyms *kallsyms, uint64_t address,
			      char text[PLACE_MAX])
{
	const struct kernel_symbol *symbol = caller_at(kallsyms, address);

	if (address == AT_SWITCH)
		return "(context switch)";
	if (symbol)
		snprintf(text, PLACE_MAX, "%s+%#" PRIx64, symbol->name, address - symbol->address);
	else
		snprintf(text, PLACE_MAX, "%#" PRIx64, address);
	return text;
}

static bool is_tracer(const struct kallsyms *kallsyms, uint64_t address)
{
	static const char *const prefixes[] = { "trace_",           "__trace",     "tracer_",
						"event_triggers",   "stacktrace_", "do_trace_",
						"return_to_handler" };
	const struct kernel_symbol *symbol = caller_at(kallsyms, address);

	for (size_t i = 0; symbol && i < COUNT_OF(prefixes); i++)
		if (starts_with(symbol->name, prefixes[i]))
			return true;
	return false;
}

/* The flags of the kernel's contention_begin event. */
static const char *lock_text(uint64_t flags)
{
	enum {
		SPIN = 1,
		READ = 2,
		WRITE = 4,
		REAL_TIME = 8,
		PER_CPU = 16,
		MUTEX = 32
	};

	if (flags & MUTEX)
		return "mutex";
	if (flags & REAL_TIME)
		return "rt_mutex";
	if (flags & PER_CPU)
		return "percpu_rwsem";
	if (flags & READ)
		return flags & SPIN ? "rwlock (read)" : "rwsem (read)";
	if (flags & WRITE)
		return flags & SPIN ? "rwlock (write)" : "rwsem (write)";
	return flags & SPIN ? "spinlock" : "semaphore";
}

static uint64_t define_name(struct converter *converter, const struct kernel_section *section)
{
	const struct kallsyms *kallsyms = converter->kallsyms;
	char name[3 * PLACE_MAX], stack[STACK_MAX * PLACE_MAX] = "", one[PLACE_MAX],
						    other[PLACE_MAX];
	uint64_t waiter = 0;
	size_t size = 0;

	for (size_t i = section->depth; i--;) {
		if (is_tracer(kallsyms, section->stack[i]))
			continue;
		if (!kallsyms_is_waiting(kallsyms, section->stack[i]))
			waiter = section->stack[i];
		size += snprintf(stack + size, sizeof(stack) - size, "%s%s", size ? ";" : "",
				 place_text(kallsyms, section->stack[i], one));
	}
	if (section->kind == LOCK_WAIT)
		snprintf(name, sizeof(name), "lock wait: %s%s%s", lock_text(section->lock_kind),
			 waiter ? " in " : "", waiter ? place_text(kallsyms, waiter, one) : "");
	else
		snprintf(name, sizeof(name), "%s: %s -> %s",
			 section->kind == IRQSOFF ? "irqsoff" : "preemptoff",
			 place_text(kallsyms, section->began, one),
			 place_text(kallsyms, section->ended, other));
	return log_name(&converter->log, name, SECTION_MODULE, size ? stack : NULL, 0);
}

static const struct section_name *name_of(struct converter *converter,
					  const struct kernel_section *section)
{
	size_t size = key_size(section);
	uint64_t hash = iterative_hash(section, size, 0);
	struct section_name *name = map_get(&converter->section_names, hash);

	/* The depth comes before the stack, so the keys differ before the shorter one ends. */
	if (name && !memcmp(name->key, section, offsetof(struct kernel_section, stack)) &&
	    !memcmp(name->key, section, size))
		return name;
	name = arena_alloc(&converter->arena, sizeof(*name) + size);
	if (!name || !map_put(&converter->section_names, hash, name))
		return NULL;
	name->place = define_name(converter, section);
	memcpy(name->key, section, size);
	return name;
}

static bool emit(struct converter *converter, struct kernel_thread *thread,
		 struct kernel_section *section, uint64_t began, const struct kernel_event *event)
{
	const struct section_name *name;

	section->depth = event->size / sizeof(*section->stack);
	if (section->depth > STACK_MAX)
		section->depth = STACK_MAX;
	if (section->depth)
		memcpy(section->stack, event->data, section->depth * sizeof(*section->stack));
	name = name_of(converter, section);
	if (!name)
		return false;
	converter->section_count++;
	converter_emit(converter, thread,
		       (struct log_branch){ event->time, .to = name->place,
					    .value = (int64_t)(event->time - began),
					    .kind = BRANCH_MARKER, .detail = PTTRACE_MARKER_END });
	return true;
}

static struct kernel_span *find_wait(struct kernel_thread *thread, uint64_t lock)
{
	for (size_t i = thread->waits.count; i--;)
		if (thread->waits.items[i].key == lock)
			return &thread->waits.items[i];
	return NULL;
}

/* A mutex announces its wait again when it goes from spinning to sleeping. */
static bool take_lock_event(struct converter *converter, struct kernel_thread *thread,
			    const struct kernel_event *event)
{
	const struct kernel_span *wait = find_wait(thread, event->first);

	if (event->kind == EVENT_LOCK_WAIT)
		return wait ||
		       vec_push(&thread->waits,
				(struct kernel_span){ event->time, event->first, event->second });
	if (!wait)
		return true;
	thread->waits.count = wait - thread->waits.items;
	return emit(converter, thread, &(struct kernel_section){ LOCK_WAIT, wait->kind },
		    wait->time, event);
}

/* Lock functions and the scheduler's say little; their caller is the one to blame. */
static uint64_t culprit(const struct kallsyms *kallsyms, const struct kernel_event *event)
{
	uint64_t caller = kallsyms->text + event->first, parent = kallsyms->text + event->second;

	return kallsyms_is_waiting(kallsyms, caller) && caller_at(kallsyms, parent) ? parent
										    : caller;
}

static bool end_section(struct converter *converter, struct kernel_thread *thread, int kind,
			uint64_t place, const struct kernel_event *event)
{
	struct kernel_span *open = &converter->cpus.items[event->cpu].off[kind];
	uint64_t began = open->time;

	open->time = 0;
	return !began || emit(converter, thread,
			      &(struct kernel_section){ kind, .began = open->key, .ended = place },
			      began, event);
}

bool sections_take(struct converter *converter, struct kernel_thread *thread,
		   const struct kernel_event *event)
{
	int kind = event->kind == EVENT_IRQS_OFF || event->kind == EVENT_IRQS_ON ? IRQSOFF
										 : PREEMPTOFF;
	uint64_t place;

	if (event->kind == EVENT_LOCK_WAIT || event->kind == EVENT_LOCK_TAKEN)
		return take_lock_event(converter, thread, event);
	/* The idle task is never preemptible. */
	if (thread->tid < 0 && kind == PREEMPTOFF)
		return true;
	if (!vec_extend(&converter->cpus, event->cpu + 1))
		return false;
	place = culprit(converter->kallsyms, event);
	if (event->kind == EVENT_PREEMPT_ON || event->kind == EVENT_IRQS_ON)
		return end_section(converter, thread, kind, place, event);
	converter->cpus.items[event->cpu].off[kind] = (struct kernel_span){ event->time, place };
	return true;
}

/* Threads are switched with both off. A section goes on in the next thread if that is traced. */
bool sections_switch(struct converter *converter, struct kernel_thread *from,
		     const struct kernel_thread *to, const struct kernel_event *event)
{
	static const uint32_t wanted[] = { SECTION_PREEMPTOFF, SECTION_IRQSOFF };

	if (!vec_extend(&converter->cpus, event->cpu + 1))
		return false;
	for (int kind = PREEMPTOFF; kind <= IRQSOFF && !(from && to); kind++) {
		if (from && !end_section(converter, from, kind, AT_SWITCH, event))
			return false;
		converter->cpus.items[event->cpu].off[kind] = (struct kernel_span){
			to && converter->plan->sections & wanted[kind] ? event->time : 0, AT_SWITCH
		};
	}
	return true;
}

void sections_forget(struct converter *converter, uint32_t cpu)
{
	if (cpu < converter->cpus.count)
		converter->cpus.items[cpu] = (struct cpu_sections){ 0 };
}
