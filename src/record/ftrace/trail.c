/* A frame is known by where its return address lies. When control leaves a frame for code whose
 * return has no probe, the frame is noted as away. The next sign of that frame then tells what
 * happened: an entry is a tail call, and an arrival at the return address is its return. */
#include "src/record/ftrace/trail.h"

/* A library takes less stack than this on its way to a callback. */
#define LIBRARY_STACK_MOST (1 << 20)
/* Frames further apart than this are taken to be on different stacks. */
#define STACK_MOST (8 << 20)

/* The C library calls a thread's destructors from about where it called the thread's function. */
#define DESTRUCTOR_DEPTH_MOST 512

enum away_kind {
	AWAY_NOT,
	AWAY_PASSING, /* the next entry is a tail call */
	AWAY_LOOPING, /* the next entry is no call at all */
};

static const struct callee unknown_callee = { CALLEE_PROBED };

static void emit(struct trail *trail, struct log_branch branch)
{
	/* From where the first branch comes, the decoder finds the frames that were open before.
	 * It must find none that has no probe to close it. */
	if (!trail->started && (trail->partial || branch.kind == BRANCH_RETURN))
		branch.from = trail->partial ? 0 : trail->origin;
	trail->started = branch.kind != BRANCH_GAP;
	branch.time = trail->time;
	log_branch(&trail->log, &branch);
	trail->returned_sp = 0;
	trail->calls += branch.kind == BRANCH_CALL || branch.kind == BRANCH_JUMP;
}

static uint64_t name_of(struct trail *trail, const struct callee *import)
{
	uint64_t name = (uintptr_t)map_get(&trail->names, (uintptr_t)import);

	if (name)
		return name;
	name = log_name(&trail->log, import->name, import->library, NULL, 0);
	trail->out_of_memory |= !map_put(&trail->names, (uintptr_t)import, (void *)name);
	return name;
}

static struct unwatched *last_unwatched(const struct trail *trail)
{
	return trail->unwatched.count ? &trail->unwatched.items[trail->unwatched.count - 1] : NULL;
}

static void emit_return(struct trail *trail, uint64_t sp, uint64_t to)
{
	struct unwatched *outer = last_unwatched(trail);

	emit(trail, (struct log_branch){ .kind = BRANCH_RETURN, .to = to, .stack_pointer = sp });
	trail->returned_sp = sp;
	trail->returned_to = to;
	if (sp == trail->base_sp)
		trail->base_sp = 0;
	if (outer && outer->callback_sp == sp)
		outer->callback_sp = 0;
}

static void note_away(struct trail *trail, uint64_t sp, uint64_t return_address,
		      enum away_kind kind)
{
	trail->out_of_memory |= !map_put(&trail->away, sp, (void *)(return_address << 2 | kind));
}

static enum away_kind take_away(struct trail *trail, uint64_t sp, uint64_t return_address)
{
	uintptr_t note = (uintptr_t)map_get(&trail->away, sp);

	if (!note)
		return AWAY_NOT;
	map_remove(&trail->away, sp);
	return note >> 2 == return_address ? note & 3 : AWAY_NOT;
}

/* After an exception or a longjmp. A note left behind would make a later call a tail call. */
static void forget_below(struct trail *trail, uint64_t sp)
{
	for (size_t i = 0; i < trail->away.capacity; i++)
		while (trail->away.slots[i].value && sp - trail->away.slots[i].key <= STACK_MOST)
			map_remove(&trail->away, trail->away.slots[i].key);
	trail->retry_ip = 0;
}

static const struct placement *placement_at(const struct trail *trail, uint64_t address)
{
	for (size_t i = 0; i < trail->placements->count; i++) {
		const struct placement *placement = &trail->placements->items[i];

		if (address >= placement->start && address < placement->end)
			return placement;
	}
	return NULL;
}

static bool is_watched(const struct trail *trail, uint64_t return_address)
{
	const struct placement *placement = placement_at(trail, return_address);

	return placement && map_get(&placement->plan->watched, return_address - placement->bias);
}

static bool is_callback(const struct trail *trail, const struct unwatched *frame,
			const struct hit *hit, uint64_t sp)
{
	return hit->site->arrival & ARRIVAL_ENTRY && frame->calls_back && sp < frame->sp &&
	       frame->sp - sp < LIBRARY_STACK_MOST && !placement_at(trail, hit->return_address);
}

/* An unwatched frame has returned by the first hit that is not within a callback of its own. */
static void settle_unwatched(struct trail *trail, const struct hit *hit)
{
	uint64_t sp = hit->sp + hit->site->arrival_shift;
	uint8_t arrival = hit->site->arrival;

	for (struct unwatched *frame; (frame = last_unwatched(trail));) {
		bool unwound = frame->callback_sp || arrival & ARRIVAL_PAD;

		if (frame->callback_sp &&
		    (sp < frame->sp || !(arrival & (ARRIVAL_PAD | ARRIVAL_RETURN))))
			return;
		if (!frame->callback_sp && is_callback(trail, frame, hit, sp)) {
			frame->callback_sp = sp;
			return;
		}
		trail->unwatched.count--;
		if (!unwound)
			emit_return(trail, frame->sp, frame->return_address);
	}
}

/* A thread that exits or is cancelled is unwound into the C library, where no probe is. */
static void check_base(struct trail *trail, const struct hit *hit, uint64_t sp)
{
	if (trail->base_sp >= sp + DESTRUCTOR_DEPTH_MOST ||
	    placement_at(trail, hit->return_address))
		return;
	if (trail->base_sp && trail->may_be_ending)
		emit_return(trail, trail->base_sp + 8, 0);
	if (trail->base_sp < sp || trail->may_be_ending)
		trail->base_sp = sp;
}

static void enter(struct trail *trail, const struct hit *hit, uint64_t address, uint64_t sp)
{
	uint64_t from = hit->site->arrival & ARRIVAL_START ? 0 : hit->return_address;
	struct log_branch branch = { .kind = BRANCH_CALL, .to = address, .stack_pointer = sp };
	enum away_kind away = take_away(trail, sp, from);

	if (away == AWAY_PASSING)
		branch.kind = BRANCH_JUMP;
	else if (from && is_signal_restorer(hit->return_code))
		branch.kind = BRANCH_SIGNAL;
	else
		branch.from = from;
	if (away == AWAY_NOT && branch.from)
		check_base(trail, hit, sp);
	if (away != AWAY_LOOPING)
		emit(trail, branch);
	if (hit->site->arrival & ARRIVAL_FALLS)
		note_away(trail, sp, from, AWAY_LOOPING);
}

static void arrive(struct trail *trail, const struct hit *hit, uint64_t bias)
{
	const struct site *site = hit->site;
	uint64_t address = site->arrival_address + bias, sp = hit->sp + site->arrival_shift;

	if (!trail->started)
		trail->origin = site->returning ? name_of(trail, site->returning) : 0;
	if (site->arrival & ARRIVAL_ENTRY) {
		enter(trail, hit, address, sp);
	} else if (site->arrival & ARRIVAL_RETURN && take_away(trail, sp - 8, address)) {
		emit_return(trail, sp - 8, address);
	} else if (site->arrival & ARRIVAL_PAD) {
		emit(trail, (struct log_branch){ .kind = BRANCH_JUMP_INDIRECT,
						 .to = address,
						 .stack_pointer = sp });
		forget_below(trail, sp - 8);
	} else if (site->arrival & ARRIVAL_ONLY_RETURN &&
		   (trail->returned_sp != sp - 8 || trail->returned_to != address)) {
		emit_return(trail, sp - 8, address);
		forget_below(trail, sp - 8);
	}
}

struct destination {
	const struct callee *callee; /* NULL for a place that begins no function */
	uint64_t bias;
};

static struct destination destination_of(const struct trail *trail, const struct hit *hit,
					 uint64_t bias)
{
	static const struct callee outside = { CALLEE_LEAF, .calls_back = true };
	static const struct callee hidden = { CALLEE_HIDDEN };
	const struct placement *placement;

	if (hit->site->callee)
		return (struct destination){ hit->site->callee, bias };
	if (hit->site->operand.kind == OPERAND_UNKNOWN || !hit->value)
		return (struct destination){ &unknown_callee };
	placement = placement_at(trail, hit->value);
	if (!placement)
		return (struct destination){ &outside, hit->value };
	if (!placement->plan->callees.count)
		return (struct destination){ &hidden };
	return (struct destination){
		map_get(&placement->plan->callees, hit->value - placement->bias),
		placement->bias,
	};
}

static void emit_leaf(struct trail *trail, const struct hit *hit, enum branch_kind kind,
		      struct destination to, uint64_t sp)
{
	trail->may_be_ending = to.callee->ends_thread;
	emit(trail, (struct log_branch){
			    .kind = kind,
			    .from = hit->site->branch_end + hit->ip - hit->site->address,
			    .branch_size = hit->site->branch_size,
			    .to = to.callee->name ? name_of(trail, to.callee)
						  : to.callee->address + to.bias,
			    .stack_pointer = sp,
		    });
}

static void jump(struct trail *trail, const struct hit *hit, struct destination to, uint64_t sp)
{
	struct unwatched frame = { sp, hit->return_address, .calls_back = to.callee->calls_back };

	if (to.callee->kind == CALLEE_LEAF)
		emit_leaf(trail, hit, BRANCH_JUMP, to, sp);
	if (to.callee->never_returns)
		return;
	if (to.callee->kind == CALLEE_PROBED || is_watched(trail, hit->return_address))
		note_away(trail, sp, hit->return_address, AWAY_PASSING);
	else if (to.callee->kind == CALLEE_HIDDEN || trail->sparse)
		emit_return(trail, sp, hit->return_address);
	else
		trail->out_of_memory |= !vec_push(&trail->unwatched, frame);
}

static void depart(struct trail *trail, const struct hit *hit, uint64_t bias)
{
	const struct site *site = hit->site;
	uint64_t sp = hit->sp + site->departure_shift;
	struct destination to;

	if (site->departure == DEPARTURE_RETURN) {
		trail->origin = hit->ip;
		take_away(trail, sp, 0);
		emit_return(trail, sp, hit->return_address);
		return;
	}
	if (site->departure == DEPARTURE_LOOP ||
	    (site->departure == DEPARTURE_JUMP && !site->callee &&
	     hit->value == site->function->entry + bias)) {
		note_away(trail, sp, hit->return_address, AWAY_LOOPING);
		return;
	}
	to = destination_of(trail, hit, bias);
	if (to.callee && site->departure == DEPARTURE_JUMP) {
		jump(trail, hit, to, sp);
	} else if (to.callee && to.callee->kind == CALLEE_LEAF) {
		emit_leaf(trail, hit, BRANCH_CALL, to, sp - 8);
		note_away(trail, sp - 8, site->branch_end + bias, AWAY_PASSING);
	} else if (site->departure == DEPARTURE_CALL) {
		take_away(trail, sp - 8, 0); /* left by a leaf that was unwound */
	}
}

void trail_hit(struct trail *trail, const struct hit *hit)
{
	const struct site *site = hit->site;
	uint64_t bias = hit->ip - site->address;

	trail->time = hit->time;
	trail->ip = hit->ip;
	if (hit->ip == trail->retry_ip && hit->sp == trail->retry_sp) {
		trail->retry_ip = 0;
		return;
	}
	settle_unwatched(trail, hit);
	if (site->arrival)
		arrive(trail, hit, bias);
	trail->may_be_ending = false;
	if (site->departure && condition_holds(site->condition, hit->value))
		depart(trail, hit, bias);
}

void trail_gap(struct trail *trail, uint64_t time, const char *reason)
{
	trail_reset(trail);
	trail->time = time;
	emit(trail, (struct log_branch){ .kind = BRANCH_GAP,
					 .detail = GAP_LOST,
					 .to = log_name(&trail->log, reason, NULL, NULL, 0) });
}

void trail_fault(struct trail *trail, uint64_t ip, uint64_t sp)
{
	if (ip != trail->ip)
		return;
	trail->retry_ip = ip;
	trail->retry_sp = sp;
}

void trail_end(struct trail *trail, uint64_t time)
{
	trail->time = time;
	for (struct unwatched *frame; (frame = last_unwatched(trail)) && !frame->callback_sp;) {
		trail->unwatched.count--;
		emit_return(trail, frame->sp, frame->return_address);
	}
}

void trail_inherit(struct trail *child, const struct trail *parent)
{
	child->started = parent->started;
	child->base_sp = parent->base_sp;
	for (size_t i = 0; i < parent->away.capacity; i++) {
		const struct map_slot *slot = &parent->away.slots[i];

		child->out_of_memory |=
			slot->value && !map_put(&child->away, slot->key, slot->value);
	}
	for (size_t i = 0; i < parent->unwatched.count; i++)
		child->out_of_memory |= !vec_push(&child->unwatched, parent->unwatched.items[i]);
}

void trail_reset(struct trail *trail)
{
	map_free(&trail->away);
	map_free(&trail->names);
	vec_free(&trail->unwatched);
	trail->returned_sp = trail->retry_ip = trail->base_sp = 0;
	trail->started = false;
}
