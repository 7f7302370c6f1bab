/* A frame is known by where its return address lies. When control leaves a frame for code whose
 * return has no probe, the frame is noted as pending. The next hit in that frame then tells what
 * happened: an entry is a tail call, and an arrival at the return address is its return. */
#include "src/record/engines/uprobe/thread_log.h"

/* A library takes less stack than this on its way to a callback. */
#define LIBRARY_STACK_MAX (1 << 20)
/* Frames further apart than this are taken to be on different stacks. */
#define STACK_MAX (8 << 20)

/* The C library calls a thread's destructors from about where it called the thread's function. */
#define DESTRUCTOR_DEPTH_MAX 512

enum pending_kind {
	PENDING_NONE,
	PENDING_TAIL_CALL, /* the next entry is a tail call */
	PENDING_LOOP,      /* the next entry is no call at all */
};

static const struct callee unknown_callee = { CALLEE_PROBED };

static void emit(struct thread_log *thread_log, struct log_branch branch)
{
	/* From where the first branch comes, the decoder finds the frames that were open before.
	 * It must find none that has no probe to close it. */
	if (!thread_log->started && (thread_log->partial || branch.kind == BRANCH_RETURN))
		branch.from = thread_log->partial ? 0 : thread_log->origin;
	thread_log->started = branch.kind != BRANCH_GAP;
	branch.time = thread_log->time;
	log_branch(&thread_log->log, &branch);
	thread_log->returned_sp = thread_log->last_jump.stack_pointer = 0;
	thread_log->calls += branch.kind == BRANCH_CALL || branch.kind == BRANCH_JUMP;
}

/* For the call or return that is emitted next. @list may be NULL. */
static void emit_values(struct thread_log *thread_log, const struct hit *hit,
			const struct capture_list *list)
{
	uint8_t values[VALUES_SIZE_MAX];

	if (!list)
		return;
	fetch_read(hit->probe, list, hit->fetched, values);
	log_branch(&thread_log->log, &(struct log_branch){ .time = thread_log->time,
							   .kind = BRANCH_VALUES,
							   .values = values });
}

static uint64_t name_of(struct thread_log *thread_log, const struct callee *import)
{
	uint64_t name = (uintptr_t)map_get(&thread_log->names, (uintptr_t)import);

	if (name)
		return name;
	name = log_name(&thread_log->log, import->name, import->library, NULL, 0);
	thread_log->out_of_memory |= !map_put(&thread_log->names, (uintptr_t)import, (void *)name);
	return name;
}

static struct unwatched *last_unwatched(const struct thread_log *thread_log)
{
	return thread_log->unwatched.count
		       ? &thread_log->unwatched.items[thread_log->unwatched.count - 1]
		       : NULL;
}

static void emit_noted_return(struct thread_log *thread_log, uint64_t sp, uint64_t to,
			      uint16_t notes)
{
	struct unwatched *outer = last_unwatched(thread_log);

	emit(thread_log,
	     (struct log_branch){
		     .kind = BRANCH_RETURN, .notes = notes, .to = to, .stack_pointer = sp });
	thread_log->returned_sp = sp;
	thread_log->returned_to = to;
	if (sp == thread_log->base_sp)
		thread_log->base_sp = 0;
	if (outer && outer->callback_sp == sp)
		outer->callback_sp = 0;
}

static void emit_return(struct thread_log *thread_log, uint64_t sp, uint64_t to)
{
	emit_noted_return(thread_log, sp, to, 0);
}

/* No probe saw it, so it came at some time since the last hit. */
static void emit_unwatched_return(struct thread_log *thread_log, const struct unwatched *frame)
{
	emit_noted_return(thread_log, frame->sp, frame->return_address, PTTRACE_UNCERTAIN);
}

static void add_pending(struct thread_log *thread_log, uint64_t sp, uint64_t return_address,
			enum pending_kind kind)
{
	thread_log->out_of_memory |=
		!map_put(&thread_log->pending, sp, (void *)(return_address << 2 | kind));
}

static enum pending_kind take_pending(struct thread_log *thread_log, uint64_t sp,
				      uint64_t return_address)
{
	uintptr_t note = (uintptr_t)map_get(&thread_log->pending, sp);

	if (!note)
		return PENDING_NONE;
	map_remove(&thread_log->pending, sp);
	return note >> 2 == return_address ? note & 3 : PENDING_NONE;
}

/* After an exception or a longjmp. A note left behind would make a later call a tail call. */
static void forget_below(struct thread_log *thread_log, uint64_t sp)
{
	for (size_t i = 0; i < thread_log->pending.capacity; i++)
		while (thread_log->pending.slots[i].value &&
		       sp - thread_log->pending.slots[i].key <= STACK_MAX)
			map_remove(&thread_log->pending, thread_log->pending.slots[i].key);
	thread_log->retry_ip = 0;
}

static const struct placement *placement_at(const struct thread_log *thread_log, uint64_t address)
{
	for (size_t i = 0; i < thread_log->placements->count; i++) {
		const struct placement *placement = &thread_log->placements->items[i];

		if (address >= placement->start && address < placement->end)
			return placement;
	}
	return NULL;
}

static bool is_watched(const struct thread_log *thread_log, uint64_t return_address)
{
	const struct placement *placement = placement_at(thread_log, return_address);

	return placement && map_get(&placement->plan->watched, return_address - placement->bias);
}

static bool is_callback(const struct thread_log *thread_log, const struct unwatched *frame,
			const struct hit *hit, uint64_t sp)
{
	return hit->probe->arrival & ARRIVAL_ENTRY && frame->calls_back && sp < frame->sp &&
	       frame->sp - sp < LIBRARY_STACK_MAX && !placement_at(thread_log, hit->return_address);
}

/* An unwatched frame has returned by the first hit that is not within a callback of its own. */
static void settle_unwatched(struct thread_log *thread_log, const struct hit *hit)
{
	uint64_t sp = hit->sp + hit->probe->arrival_shift;
	uint8_t arrival = hit->probe->arrival;

	for (struct unwatched *frame; (frame = last_unwatched(thread_log));) {
		bool unwound = frame->callback_sp || arrival & ARRIVAL_PAD;

		if (frame->callback_sp &&
		    (sp < frame->sp || !(arrival & (ARRIVAL_PAD | ARRIVAL_RETURN))))
			return;
		if (!frame->callback_sp && is_callback(thread_log, frame, hit, sp)) {
			frame->callback_sp = sp;
			return;
		}
		thread_log->unwatched.count--;
		if (!unwound)
			emit_unwatched_return(thread_log, frame);
	}
}

/* A thread that exits or is cancelled is unwound into the C library, where no probe is. */
static void check_base(struct thread_log *thread_log, const struct hit *hit, uint64_t sp)
{
	if (thread_log->base_sp >= sp + DESTRUCTOR_DEPTH_MAX ||
	    placement_at(thread_log, hit->return_address))
		return;
	if (thread_log->base_sp && thread_log->may_be_ending)
		emit_return(thread_log, thread_log->base_sp + 8, 0);
	if (thread_log->base_sp < sp || thread_log->may_be_ending)
		thread_log->base_sp = sp;
}

static void enter(struct thread_log *thread_log, const struct hit *hit, uint64_t address,
		  uint64_t sp)
{
	uint64_t from = hit->probe->arrival & ARRIVAL_START ? 0 : hit->return_address;
	struct log_branch branch = { .kind = BRANCH_CALL, .to = address, .stack_pointer = sp };
	enum pending_kind pending = take_pending(thread_log, sp, from);

	if (pending == PENDING_TAIL_CALL)
		branch.kind = BRANCH_JUMP;
	else if (from && is_signal_restorer(hit->return_code))
		branch.kind = BRANCH_SIGNAL;
	else
		branch.from = from;
	if (pending == PENDING_TAIL_CALL && thread_log->last_jump.stack_pointer == sp) {
		branch.from = thread_log->last_jump.from;
		branch.branch_size = thread_log->last_jump.branch_size;
	}
	if (pending == PENDING_NONE && branch.from)
		check_base(thread_log, hit, sp);
	if (pending != PENDING_LOOP) {
		emit_values(thread_log, hit, hit->probe->arrival_values);
		emit(thread_log, branch);
	}
	if (hit->probe->arrival & ARRIVAL_FALLS)
		add_pending(thread_log, sp, from, PENDING_LOOP);
}

static void arrive(struct thread_log *thread_log, const struct hit *hit, uint64_t bias)
{
	const struct probe *probe = hit->probe;
	uint64_t address = probe->arrival_address + bias, sp = hit->sp + probe->arrival_shift;

	if (!thread_log->started)
		thread_log->origin = probe->returning ? name_of(thread_log, probe->returning) : 0;
	if (probe->arrival & ARRIVAL_ENTRY) {
		enter(thread_log, hit, address, sp);
	} else if (probe->arrival & ARRIVAL_RETURN && take_pending(thread_log, sp - 8, address)) {
		emit_values(thread_log, hit, probe->arrival_values);
		emit_return(thread_log, sp - 8, address);
	} else if (probe->arrival & ARRIVAL_PAD) {
		emit(thread_log, (struct log_branch){ .kind = BRANCH_JUMP_INDIRECT,
						      .to = address,
						      .stack_pointer = sp });
		forget_below(thread_log, sp - 8);
	} else if (probe->arrival & ARRIVAL_ONLY_RETURN &&
		   (thread_log->returned_sp != sp - 8 || thread_log->returned_to != address)) {
		emit_values(thread_log, hit, probe->arrival_values);
		emit_return(thread_log, sp - 8, address);
		forget_below(thread_log, sp - 8);
	}
}

struct resolved_target {
	const struct callee *callee; /* NULL for a place that begins no function */
	uint64_t bias;
};

static struct resolved_target destination_of(const struct thread_log *thread_log,
					     const struct hit *hit, uint64_t bias)
{
	static const struct callee outside = { CALLEE_LEAF, .calls_back = true };
	static const struct callee hidden = { CALLEE_HIDDEN };
	const struct placement *placement;

	if (hit->probe->callee)
		return (struct resolved_target){ hit->probe->callee, bias };
	if (hit->probe->operand.kind == OPERAND_UNKNOWN || !hit->value)
		return (struct resolved_target){ &unknown_callee };
	placement = placement_at(thread_log, hit->value);
	if (!placement)
		return (struct resolved_target){ &outside, hit->value };
	if (!placement->plan->callees.count)
		return (struct resolved_target){ &hidden };
	return (struct resolved_target){
		map_get(&placement->plan->callees, hit->value - placement->bias),
		placement->bias,
	};
}

static void emit_leaf(struct thread_log *thread_log, const struct hit *hit, enum branch_kind kind,
		      struct resolved_target to, uint64_t sp)
{
	thread_log->may_be_ending = to.callee->ends_thread;
	emit_values(thread_log, hit, hit->probe->departure_values);
	emit(thread_log, (struct log_branch){
				 .kind = kind,
				 .from = hit->probe->branch_end + hit->ip - hit->probe->address,
				 .branch_size = hit->probe->branch_size,
				 .to = to.callee->name ? name_of(thread_log, to.callee)
						       : to.callee->address + to.bias,
				 .stack_pointer = sp,
			 });
}

static void jump(struct thread_log *thread_log, const struct hit *hit, struct resolved_target to,
		 uint64_t sp)
{
	struct unwatched frame = { sp, hit->return_address, .calls_back = to.callee->calls_back };

	if (to.callee->kind == CALLEE_LEAF)
		emit_leaf(thread_log, hit, BRANCH_JUMP, to, sp);
	if (to.callee->kind == CALLEE_PROBED)
		thread_log->last_jump = (struct log_branch){ .from = hit->probe->branch_end +
								     hit->ip - hit->probe->address,
							     .branch_size = hit->probe->branch_size,
							     .stack_pointer = sp };
	if (to.callee->never_returns)
		return;
	if (to.callee->kind == CALLEE_PROBED || is_watched(thread_log, hit->return_address))
		add_pending(thread_log, sp, hit->return_address, PENDING_TAIL_CALL);
	else if (to.callee->kind == CALLEE_HIDDEN || thread_log->sparse)
		emit_return(thread_log, sp, hit->return_address);
	else
		thread_log->out_of_memory |= !vec_push(&thread_log->unwatched, frame);
}

static void depart(struct thread_log *thread_log, const struct hit *hit, uint64_t bias)
{
	const struct probe *probe = hit->probe;
	uint64_t sp = hit->sp + probe->departure_shift;
	struct resolved_target to;

	if (probe->departure == DEPARTURE_RETURN) {
		thread_log->origin = hit->ip;
		take_pending(thread_log, sp, 0);
		emit_values(thread_log, hit, probe->departure_values);
		emit_return(thread_log, sp, hit->return_address);
		return;
	}
	if (probe->departure == DEPARTURE_LOOP ||
	    (probe->departure == DEPARTURE_JUMP && !probe->callee &&
	     hit->value == probe->function->entry + bias)) {
		add_pending(thread_log, sp, hit->return_address, PENDING_LOOP);
		return;
	}
	to = destination_of(thread_log, hit, bias);
	if (to.callee && probe->departure == DEPARTURE_JUMP) {
		jump(thread_log, hit, to, sp);
	} else if (to.callee && to.callee->kind == CALLEE_LEAF) {
		emit_leaf(thread_log, hit, BRANCH_CALL, to, sp - 8);
		add_pending(thread_log, sp - 8, probe->branch_end + bias, PENDING_TAIL_CALL);
	} else if (probe->departure == DEPARTURE_CALL) {
		take_pending(thread_log, sp - 8, 0); /* left by a leaf that was unwound */
	}
}

/* Code that has probes reports such an arrival itself. */
static void unwind_to_library(struct thread_log *thread_log, const struct hit *hit)
{
	uint64_t sp = hit->sp + hit->probe->arrival_shift;
	struct unwatched *frame;

	if (!thread_log->started || placement_at(thread_log, hit->value))
		return;
	while ((frame = last_unwatched(thread_log)) && frame->sp < sp)
		thread_log->unwatched.count--;
	if (frame && frame->callback_sp < sp)
		frame->callback_sp = 0;
	if (thread_log->base_sp < sp)
		thread_log->base_sp = 0;
	emit(thread_log, (struct log_branch){ .kind = BRANCH_JUMP_INDIRECT,
					      .to = hit->value,
					      .stack_pointer = sp });
	forget_below(thread_log, sp - 8);
}

void thread_log_hit(struct thread_log *thread_log, const struct hit *hit)
{
	const struct probe *probe = hit->probe;
	uint64_t bias = hit->ip - probe->address;

	thread_log->time = hit->time;
	thread_log->ip = hit->ip;
	if (hit->ip == thread_log->retry_ip && hit->sp == thread_log->retry_sp) {
		thread_log->retry_ip = 0;
		return;
	}
	if (probe->arrival & ARRIVAL_UNWIND) {
		unwind_to_library(thread_log, hit);
		return;
	}
	settle_unwatched(thread_log, hit);
	if (probe->arrival)
		arrive(thread_log, hit, bias);
	thread_log->may_be_ending = false;
	if (probe->departure && condition_holds(probe->condition, hit->value))
		depart(thread_log, hit, bias);
}

void thread_log_gap(struct thread_log *thread_log, uint64_t time, const char *reason)
{
	thread_log_reset(thread_log);
	thread_log->time = time;
	emit(thread_log,
	     (struct log_branch){ .kind = BRANCH_GAP,
				  .detail = GAP_LOST,
				  .to = log_name(&thread_log->log, reason, NULL, NULL, 0) });
}

void thread_log_fault(struct thread_log *thread_log, uint64_t ip, uint64_t sp)
{
	if (ip != thread_log->ip)
		return;
	thread_log->retry_ip = ip;
	thread_log->retry_sp = sp;
}

void thread_log_end(struct thread_log *thread_log, uint64_t time)
{
	thread_log->time = time;
	for (struct unwatched *frame;
	     (frame = last_unwatched(thread_log)) && !frame->callback_sp;) {
		thread_log->unwatched.count--;
		emit_unwatched_return(thread_log, frame);
	}
}

void thread_log_inherit(struct thread_log *child, const struct thread_log *parent)
{
	child->started = parent->started;
	child->base_sp = parent->base_sp;
	for (size_t i = 0; i < parent->pending.capacity; i++) {
		const struct map_slot *slot = &parent->pending.slots[i];

		child->out_of_memory |=
			slot->value && !map_put(&child->pending, slot->key, slot->value);
	}
	for (size_t i = 0; i < parent->unwatched.count; i++)
		child->out_of_memory |= !vec_push(&child->unwatched, parent->unwatched.items[i]);
}

void thread_log_reset(struct thread_log *thread_log)
{
	map_free(&thread_log->pending);
	map_free(&thread_log->names);
	vec_free(&thread_log->unwatched);
	thread_log->returned_sp = thread_log->retry_ip = thread_log->base_sp = 0;
	thread_log->started = false;
}
