/* What happens when the trace moves the walk to a new address, stops it, or loses it. */
#include "decoder/pt/ranges.h"
#include "decoder/pt/walk.h"

#include <string.h>

#define VIEWS_AHEAD_MAX 64
#define SLICES_AHEAD_MAX 64

static void fail(struct walk *walk)
{
	walk->failed = true;
	walk->at = walk->end;
	walk->link = LINK_NOWHERE;
	walk->state = WALK_LOST;
}

static size_t output_count(const struct walk *walk)
{
	return walk->out - walk->job->base.out.branches.items;
}

static bool grow_output(struct walk *walk)
{
	struct pt_job *job = walk->job;
	size_t count = output_count(walk);

	if (!vec_reserve(&job->base.out.branches, count + OUTPUT_STEP + OUTPUT_SLACK)) {
		fail(walk);
		count = 0;
	}
	walk->out = job->base.out.branches.items + count;
	walk->limit = walk->out + OUTPUT_STEP;
	return !walk->failed;
}

static void emit(struct walk *walk, enum branch_kind kind, const place_t *from, const place_t *to,
		 unsigned detail)
{
	if (walk->out >= walk->limit + OUTPUT_SLACK - 1 && !grow_output(walk))
		return;
	*walk->out++ = (struct branch){ walk->now, { from }, to, kind, detail };
}

void forget_callers(struct walk *walk)
{
	while (walk->callers[walk->top % CALLERS])
		walk->callers[walk->top-- % CALLERS] = NULL;
}

static uint64_t sideband_time(const struct walk *walk)
{
	return walk->decoding->recording->pt.time_mult ? walk->clock.ns : TIME_UNKNOWN;
}

static void set_view(struct walk *walk)
{
	walk->view = spaces_view(walk->decoding->recording->spaces, walk->slice.pid,
				 sideband_time(walk));
	set_mode(walk, walk->mode);
}

void set_mode(struct walk *walk, enum x86_mode mode)
{
	walk->mode = mode;
	walk->context = (uint64_t)walk->view.id << 2 | mode;
}

static void start_run(struct walk *walk)
{
	struct pt_job *job = walk->job;
	size_t first = output_count(walk);

	if (job->base.out.runs.count &&
	    job->base.out.runs.items[job->base.out.runs.count - 1].first == first)
		job->base.out.runs.count--;
	if (!vec_push(&job->base.out.runs, (struct run){ first, walk->slice.pid, walk->slice.tid }))
		fail(walk);
}

/* A CPU changes threads only in the kernel, so this is asked on the way out of it. */
static void find_thread(struct walk *walk)
{
	const struct recording *recording = walk->decoding->recording;
	const struct aux_stream *stream = walk->job->stream;

	if (walk->job->base.out.runs.count && walk->clock.ns < walk->slice.until)
		return;
	if (stream->cpu < 0) {
		walk->slice = (struct cpu_slice){ stream->pid, stream->tid, 0, UINT64_MAX };
	} else {
		walk->slice = recording_cpu_slice(recording, stream->cpu, sideband_time(walk));
	}
	start_run(walk);
	set_view(walk);
}

struct target find_target(struct walk *walk, uint64_t ip)
{
	struct cached_target *slot = target_slot(walk, ip);
	struct target target;

	if (walk->clock.ns >= walk->view.until)
		set_view(walk);
	if (slot->address == ip && slot->context == walk->context)
		return (struct target){ slot->link, slot->place };
	if (!decoding_find(walk->decoding, &walk->view, ip, walk->mode, &target)) {
		fail(walk);
		return (struct target){ LINK_NOWHERE };
	}
	if (target.link != LINK_NOWHERE)
		*slot = (struct cached_target){ ip, walk->context, target.link, target.place };
	return target;
}

bool is_code(struct walk *walk, uint64_t ip)
{
	return find_target(walk, ip).link != LINK_NOWHERE;
}

static void go_nowhere(struct walk *walk, enum walk_state state)
{
	walk->state = state;
	walk->link = LINK_NOWHERE;
}

static void open_gap(struct walk *walk, const place_t *reason, enum gap_kind kind)
{
	if (!reason) {
		fail(walk);
		return;
	}
	if (!walk->job->base.out.runs.count)
		find_thread(walk);
	emit(walk, BRANCH_GAP, NULL, reason, kind);
	go_nowhere(walk, WALK_LOST);
	forget_callers(walk);
	/* The source looks for losses at the ends of runs, to tell the CPU's next threads. */
	if (kind == GAP_LOST && walk->job->stream->cpu >= 0)
		start_run(walk);
}

void lose_position(struct walk *walk, const char *reason)
{
	open_gap(walk, place_printf(walk->decoding->places, "%s", reason), GAP_LOST);
	walk->fup_stands_alone = walk->aborting = false;
}

void make_room(struct walk *walk)
{
	bool endless = walk->at == walk->at_last_limit;

	if (endless)
		walk->out = walk->limit - OUTPUT_STEP;
	walk->at_last_limit = walk->at;
	grow_output(walk);
	if (output_count(walk) > walk->branch_budget) {
		lose_position(walk, "too many branches for so little trace");
		walk->at = walk->end;
	} else if (endless) {
		lose_position(walk, "trace goes on past an endless loop");
	}
}

/* Moves the walk to the target of a branch that has been emitted. */
static void settle(struct walk *walk, const struct target *target)
{
	if (target->link != LINK_NOWHERE) {
		walk->state = WALK_ON;
		walk->link = target->link;
	} else if (!target->reason) {
		go_nowhere(walk, WALK_KERNEL);
	} else if (walk->state != WALK_LOST) {
		open_gap(walk, target->reason, GAP_NO_CODE);
	}
}

/* The kernel sends a thread that it interrupts in a restartable sequence to an abort handler, and
 * demands a signature before that. This is the one that glibc and all known users register. */
static bool is_rseq_abort(const place_t *place)
{
	static const uint8_t signature[] = { 0x53, 0x30, 0x05, 0x53 };
	struct code code;

	return module_code(place->function->module, place->address, &code) &&
	       place->address - code.start >= sizeof(signature) &&
	       !memcmp(code.bytes + (place->address - code.start - sizeof(signature)), signature,
		       sizeof(signature));
}

/* Goes to an address that no known branch led to. */
static void arrive(struct walk *walk, uint64_t ip)
{
	struct target target;

	if (ip == NO_IP)
		return;
	if (!walk->job->base.out.runs.count || !(ip >> 63))
		find_thread(walk);
	target = find_target(walk, ip);
	walk->now = walk->clock.ns;
	if (target.link != LINK_NOWHERE)
		emit(walk, BRANCH_RESUME, NULL, target.place, 0);
	settle(walk, &target);
}

/* Emits the current node's branch, and updates the return-compression stack as the CPU does. */
static void take_branch(struct walk *walk, link_t link, const place_t *to, unsigned detail)
{
	const struct node *node = link_node(link);
	enum link_kind kind = link_kind(link);
	bool traced = detail != STOP_FILTERED;

	if (kind == LINK_CROSS_MODULE)
		kind = ((const struct cross_module_branch *)node)->is_call ? LINK_CALL : LINK_JUMP;
	switch (kind) {
	case LINK_RETURN:
		emit(walk, BRANCH_RETURN, NULL, to, detail);
		walk->returns++;
		if (traced)
			walk->callers[walk->top-- % CALLERS] = NULL;
		break;
	case LINK_CALL:
	case LINK_CALL_INDIRECT:
	case LINK_CALL_IMPORT:
		emit(walk, kind == LINK_CALL_IMPORT ? BRANCH_CALL_IMPORT : BRANCH_CALL, node->from,
		     to, detail);
		walk->calls++;
		if (traced)
			walk->callers[++walk->top % CALLERS] = node;
		break;
	case LINK_JUMP_INDIRECT:
		if (!to || to->function != node->within)
			emit(walk, BRANCH_JUMP_INDIRECT, node->from, to, detail);
		break;
	default:
		emit(walk, kind == LINK_JUMP ? BRANCH_JUMP : BRANCH_JUMP_IMPORT, node->from, to,
		     detail);
		break;
	}
}

static void step_direct(struct walk *walk)
{
	const struct node *node = link_node(walk->link);
	struct target target;

	if (walk->out >= walk->limit) {
		make_room(walk);
	} else if (link_kind(walk->link) >= LINK_UNREAD) {
		walk->link = graph_read(walk->decoding->graph, walk->link);
		if (!walk->link)
			fail(walk);
	} else if (link_kind(walk->link) == LINK_CROSS_MODULE) {
		link_t link = walk->link;

		target = find_target(
			walk,
			cross_module_target((const struct cross_module_branch *)node, &walk->view));
		take_branch(walk, link, target.place, 0);
		settle(walk, &target);
	} else {
		take_branch(walk, walk->link, node->to, 0);
		walk->link = node_next(node, 1);
	}
}

void walk_direct(struct walk *walk)
{
	while (!needs_trace(walk->link))
		step_direct(walk);
}

/* The current node cannot use the packet at hand. */
static void mismatch(struct walk *walk)
{
	if (link_kind(walk->link) == LINK_STUCK)
		open_gap(walk, link_node(walk->link)->to, GAP_LOST);
	else
		lose_position(walk, MISMATCH);
}

void on_stray_bit(struct walk *walk)
{
	if (link_kind(walk->link) == LINK_RETURN && !walk->callers[walk->top % CALLERS]) {
		walk->now = walk->clock.ns;
		take_branch(walk, walk->link, NULL, 0);
		open_gap(walk, place_printf(walk->decoding->places, "return to an unseen caller"),
			 GAP_NO_CODE);
	} else if (walk->state != WALK_LOST && walk->state != WALK_KERNEL) {
		mismatch(walk);
	}
}

/* Walks on to @ip, where an event happened. False if the walk lost its position on the way. */
static bool walk_to(struct walk *walk, uint64_t ip)
{
	struct target goal = find_target(walk, ip);

	while (walk->link != goal.link && !needs_trace(walk->link))
		step_direct(walk);
	if (walk->state == WALK_ON && walk->link != goal.link)
		mismatch(walk);
	walk->now = walk->clock.ns;
	return walk->state == WALK_ON;
}

void on_status(struct walk *walk, uint64_t ip)
{
	if (walk->state != WALK_ON || !walk_to(walk, ip))
		arrive(walk, ip);
}

static void emit_ptwrite(struct walk *walk)
{
	const place_t *name = place_printf(walk->decoding->places, "ptwrite");

	if (!name) {
		fail(walk);
		return;
	}
	emit(walk, BRANCH_MARKER, NULL, name, PTTRACE_MARKER_COUNTER);
	if (!walk->failed)
		walk->out[-1].value = walk->ptwrite;
}

void on_fup(struct walk *walk, uint64_t ip)
{
	bool stands_alone = walk->fup_stands_alone, has_ptwrite = walk->has_ptwrite;

	walk->fup_stands_alone = walk->has_ptwrite = false;
	if (ip == NO_IP) {
		lose_position(walk, MISMATCH);
		return;
	}
	if (walk->state == WALK_KERNEL || (walk->state == WALK_OFF && stands_alone))
		return;
	/* Erratum APL12: a FUP after an overflow although tracing is disabled. */
	if (walk->state == WALK_LOST && stands_alone && next_enable(walk) != NO_IP)
		return;
	/* Erratum BDM64: the branch before an abort may have had the wrong target. */
	if (walk->aborting && walk->decoding->config.errata.bdm64 && walk->state == WALK_ON) {
		go_nowhere(walk, WALK_LEFT);
		return;
	}
	on_status(walk, ip);
	if (walk->state != WALK_ON)
		return;
	if (has_ptwrite && stands_alone)
		emit_ptwrite(walk);
	if (walk->in_transaction && stands_alone)
		emit(walk, BRANCH_TRANSACTION, NULL, NULL, 0);
	walk->in_transaction = false;
	if (!stands_alone) {
		walk->left_at = find_target(walk, ip).place;
		go_nowhere(walk, WALK_LEFT);
	}
}

/* Completes the interrupt or abort that a FUP began. True if it was an abort that goes to @ip. */
static bool depart(struct walk *walk, uint64_t ip)
{
	struct target target = { LINK_NOWHERE };

	walk->now = walk->clock.ns;
	if (walk->aborting) {
		if (ip != NO_IP)
			target = find_target(walk, ip);
		emit(walk, BRANCH_ABORT, NULL, target.place, 0);
		walk->left_at = target.place;
	}
	if (target.link == LINK_NOWHERE) {
		emit(walk, BRANCH_STOP, walk->left_at, NULL, STOP_INTERRUPT);
		return false;
	}
	settle(walk, &target);
	return true;
}

/* Handles a node that leaves by a far transfer. */
static bool stop_at_far(struct walk *walk)
{
	enum link_kind kind = link_kind(walk->link);

	if (kind != LINK_SYSCALL && kind != LINK_FAR)
		return false;
	emit(walk, BRANCH_STOP, link_node(walk->link)->from, NULL,
	     kind == LINK_FAR ? STOP_FAR : STOP_SYSCALL);
	go_nowhere(walk, WALK_OFF);
	return true;
}

void on_tip(struct walk *walk, uint64_t ip)
{
	bool landed = walk->state == WALK_LEFT && depart(walk, ip);

	walk->fup_stands_alone = walk->aborting = false;
	if (landed)
		return;
	if (walk->out >= walk->limit)
		make_room(walk);
	walk_direct(walk);
	if (ip != NO_IP && takes_target(walk->link)) {
		link_t link = walk->link;
		struct target target = find_target(walk, ip);

		/* The name of JIT code makes a frame when it is called, but is no place to return
		 * to. */
		if (link_kind(link) == LINK_RETURN && target.link == LINK_NOWHERE)
			target.place = NULL;
		walk->now = walk->clock.ns;
		take_branch(walk, link, target.place, 0);
		settle(walk, &target);
		return;
	}
	if (link_kind(walk->link) == LINK_SYSCALL || link_kind(walk->link) == LINK_FAR)
		walk->now = walk->clock.ns;
	if (!stop_at_far(walk) && (walk->state == WALK_ON || walk->state == WALK_OFF))
		mismatch(walk);
	arrive(walk, ip);
}

/* Without MTC packets, nothing stamps the trace at an exec. So where the thread arrives in code
 * that only a later program of this time slice has, the clock moves on to that program's start. */
static void pass_exec(struct walk *walk, uint64_t ip)
{
	struct space_view view;

	find_thread(walk);
	view = walk->view;
	for (int i = 0; i < VIEWS_AHEAD_MAX && !space_find(&view, ip); i++) {
		if (view.until >= walk->slice.until)
			return;
		view = spaces_view(walk->decoding->recording->spaces, walk->slice.pid, view.until);
	}
	if (view.from > walk->clock.ns && space_find(&view, ip))
		walk->clock.ns = view.from + 1;
}

/* Whether another traced thread got this CPU before @time. */
static bool has_switch_before(const struct walk *walk, uint64_t time)
{
	const struct recording *recording = walk->decoding->recording;
	struct cpu_slice slice = walk->slice;

	for (int i = 0; i < SLICES_AHEAD_MAX && slice.until < time; i++) {
		struct space_view view;

		slice = recording_cpu_slice(recording, walk->job->stream->cpu, slice.until);
		view = spaces_view(recording->spaces, slice.pid, slice.arrived);
		if (slice.arrived < time && slice.tid != walk->slice.tid && space_mapping(&view, 0))
			return true;
	}
	return false;
}

/* The kernel can switch between related threads without restarting PT. Without MTC packets, nothing
 * then says where one thread's trace ends, so all up to the next timestamp is skipped. */
static bool skip_shared_trace(struct walk *walk)
{
	struct stamp stamp;

	if (walk->slice.until == UINT64_MAX ||
	    (walk->checked_until && walk->at <= walk->checked_until))
		return false;
	stamp = find_stamp(walk);
	walk->checked_until = stamp.at;
	if (!has_switch_before(walk, stamp.time))
		return false;
	walk->now = walk->clock.ns;
	lose_position(walk, "threads changed with no timestamp");
	if (!walk->failed)
		walk->at = stamp.at < walk->end ? stamp.at : walk->end;
	walk->last_ip = stamp.last_ip;
	return true;
}

void on_enable(struct walk *walk, uint64_t ip)
{
	const place_t *place;

	if (walk->state == WALK_ON || walk->state == WALK_LEFT || ip == NO_IP)
		lose_position(walk, MISMATCH);
	walk->fup_stands_alone = walk->aborting = false;
	go_nowhere(walk, WALK_OFF);
	if (walk->clock.has_tsc && !walk->clock.has_tma && !(ip >> 63)) {
		pass_exec(walk, ip);
		if (skip_shared_trace(walk))
			return;
	}
	arrive(walk, ip);
	if (walk->state != WALK_ON)
		return;
	place = walk->out[-1].to;
	/* Saying that it was expected there keeps it from looking like a signal or a gap. */
	if (is_rseq_abort(place)) {
		walk->out--;
		emit(walk, BRANCH_STOP, place, NULL, STOP_SYSCALL);
		emit(walk, BRANCH_RESUME, NULL, place, 0);
	}
}

static void leave_range(struct walk *walk, uint64_t ip)
{
	const place_t *goal = ip == NO_IP ? NULL : find_target(walk, ip).place;

	while (!needs_trace(walk->link) && !leaves_range(walk, ip, goal))
		step_direct(walk);
	if (walk->state != WALK_ON)
		return;
	walk->now = walk->clock.ns;
	if (stop_at_far(walk))
		return;
	if (link_kind(walk->link) == LINK_CALL || link_kind(walk->link) == LINK_JUMP)
		goal = link_node(walk->link)->to;
	if (link_kind(walk->link) != LINK_BRANCH && link_kind(walk->link) != LINK_STUCK)
		take_branch(walk, walk->link, goal, STOP_FILTERED);
	emit(walk, BRANCH_STOP, goal, NULL, STOP_FILTERED);
}

void on_disable(struct walk *walk, uint64_t ip)
{
	if (walk->state == WALK_LEFT)
		depart(walk, NO_IP);
	else if (walk->state == WALK_ON)
		leave_range(walk, ip);
	walk->fup_stands_alone = walk->aborting = false;
	go_nowhere(walk, WALK_OFF);
}
