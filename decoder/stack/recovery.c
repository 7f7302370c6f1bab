/* After a gap or at the start of a trace, the returns that follow name the callers. Frames from
 * before the gap stay open as far as they agree with those. */
#include "decoder/stack/lookahead.h"

/* So many frames of one function are tried as the place where old and new stack meet. */
enum {
	ANCHORS_MAX = 64
};

static enum pttrace_gap_reason code_of(const struct builder *builder, const struct branch *gap)
{
	static const uint8_t codes[] = {
		[GAP_LOST] = PTTRACE_GAP_LOST,
		[GAP_NO_CODE] = PTTRACE_GAP_NO_CODE,
		[GAP_EVENTS_LOST] = PTTRACE_GAP_EVENTS_LOST,
	};

	if (gap->to == builder->skipped_trace)
		return PTTRACE_GAP_SKIPPED;
	return gap->detail < COUNT_OF(codes) ? codes[gap->detail] : PTTRACE_GAP_LOST;
}

void on_gap(struct thread *thread, const struct branch *branch)
{
	if (!thread->gap_reason) {
		thread->gap_reason = branch->to;
		thread->gap_code = code_of(thread->builder, branch);
		thread->gap_start = thread->now;
	}
	for (struct frame *frame = top_of(thread);
	     !(frame->flags & FRAME_BOTTOM) && !(frame->notes & PTTRACE_SPANS_GAP); frame--)
		frame->notes |= PTTRACE_SPANS_GAP;
	while (top_of(thread)->flags & FRAME_STUB && branch->detail != GAP_EVENTS_LOST)
		thread->frames.count--;
	if (branch->detail == GAP_EVENTS_LOST) {
		show_gap(thread);
		return;
	}
	if (!thread->in_gap || branch->detail == GAP_LOST)
		thread->gap_kind = branch->detail;
	if (branch->detail == GAP_NO_CODE && thread->sp)
		thread->stopped_at = branch->from;
	thread->in_gap = true;
	thread->is_new = false;
	thread->transaction.count = 0;
}

void show_gap(struct thread *thread)
{
	struct builder_totals *totals = &thread->builder->totals;
	uint64_t duration = thread->now - thread->gap_start;

	if (!thread->gap_reason)
		return;
	emit_event(thread, (struct pttrace_event){ thread->now,
						   { duration },
						   .function = thread->gap_reason->function_id,
						   .kind = PTTRACE_GAP,
						   .gap_reason = thread->gap_code });
	thread->gap_reason = NULL;
	totals->gaps++;
	totals->gap_time += duration;
}

/* Lists @first, then the place that each later return out of an open frame goes to. */
static void trace_chain(struct thread *thread, struct outer_return first,
			const struct branch *at_hand)
{
	struct builder *builder = thread->builder;
	struct lookahead lookahead = lookahead_start(thread);
	struct outer_return found = first;
	bool kept;

	builder->chain.count = 0;
	kept = vec_push(&builder->chain, first);
	if (at_hand && at_hand->kind == BRANCH_RETURN) {
		found = (struct outer_return){ at_hand->to, lookahead.returned_sp = thread->sp };
		kept = kept && vec_push(&builder->chain, found);
	} else if (at_hand) {
		kept = kept &&
		       vec_push(&builder->inner,
				(struct inner_call){ at_hand->from, at_hand->to, thread->sp });
	}
	while (kept && found.to && !thread->is_new && lookahead_next(&lookahead, &found))
		kept = vec_push(&builder->chain, found);
	builder->failed |= !kept;
}

/* How far old frames agree with the chain, going inwards from the frame that holds its link @link.
 */
struct agreement {
	size_t count; /* of old frames to keep */
	size_t link;  /* the innermost link that they hold */
};

static struct agreement agree(const struct thread *thread, size_t index, size_t link)
{
	const struct outer_return *chain = thread->builder->chain.items;
	const struct frame *frames = thread->frames.items;
	size_t count = thread->frames.count;

	while (link && index + 1 < count && frames[index + 1].ret == chain[link].to &&
	       !(frames[index + 1].flags & FRAME_TAIL)) {
		size_t next = index + 1;

		while (frames[next].function != chain[link - 1].to->function && next + 1 < count &&
		       frames[next + 1].flags & FRAME_TAIL)
			next++;
		if (frames[next].function != chain[link - 1].to->function)
			break;
		index = next;
		link--;
	}
	return (struct agreement){ index + 1, link };
}

/* The best agreement that starts at @link; its count is 0 if there is none. */
static struct agreement anchor_at(const struct thread *thread, size_t link, bool is_outermost)
{
	const struct function *function = thread->builder->chain.items[link].to->function;
	const struct frame *frames = thread->frames.items;
	struct agreement best = { 0 };
	unsigned tried = 0;

	/* Further in, only the old stack's first frame can be the anchor: its callers were unknown.
	 */
	size_t i = is_outermost ? thread->frames.count - 1
				: thread->frames.count > 1 && !frames[1].ret;

	for (; i && tried < ANCHORS_MAX; i--) {
		struct agreement found;

		if (frames[i].function != function)
			continue;
		tried++;
		found = agree(thread, i, link);
		if (!best.count || found.link < best.link)
			best = found;
	}
	return best;
}

/* Opens the frames of the links below @end, outermost first. */
static void open_chain(struct thread *thread, size_t end)
{
	const struct outer_return *chain = thread->builder->chain.items;

	while (end--) {
		struct frame frame = frame_at(thread, chain[end].to);
		bool returns = end + 1 < thread->builder->chain.count;

		frame.site = frame.ret = returns ? chain[end + 1].to : NULL;
		frame.sp = returns ? chain[end + 1].sp : 0;
		frame.notes = PTTRACE_ENTERED_EARLIER;
		if (is_stub(chain[end].to))
			frame.flags = FRAME_STUB | FRAME_SILENT;
		open_frame(thread, frame);
	}
}

/* The links that lie in known code. */
static size_t known_links(const struct builder *builder)
{
	size_t count = builder->chain.count;

	return count && !builder->chain.items[count - 1].to ? count - 1 : count;
}

static void rebuild(struct thread *thread, bool keep_callers)
{
	size_t links = known_links(thread->builder);
	struct agreement found = { 0 };

	for (size_t link = links; link-- && !found.count;)
		found = anchor_at(thread, link, link == links - 1);
	/* Old frames that the chain does not reach may as well be its callers. */
	if (found.count || !keep_callers)
		close_frames(thread, found.count,
			     PTTRACE_LOST_IN_GAP | (found.count ? 0 : PTTRACE_UNCERTAIN));
	open_chain(thread, found.count ? found.link : links);
}

/* Missing code called a function or, like a trampoline, jumped to it. It jumped if the function
 * returns to where an open call of such code would. */
static void enter_from_missing_code(struct thread *thread, const place_t *entry)
{
	const struct frame *top = top_of(thread);
	struct frame call = *top;

	if (!top->ret || lookahead_first_return(thread) != top->ret) {
		enter_unseen(thread, entry);
	} else if (top->function) {
		tail_call(thread, NULL, entry, NULL);
	} else {
		thread->frames.count--;
		on_call(thread, &(struct branch){ .from = call.ret, .to = entry });
	}
}

void recover(struct thread *thread, const place_t *place)
{
	bool after_no_code = thread->in_gap && thread->gap_kind == GAP_NO_CODE;
	bool is_start = !thread->in_gap && !thread->is_placed;

	show_gap(thread);
	thread->in_gap = false;
	thread->is_placed = thread->sees_all = true;
	if (after_no_code && place == top_of(thread)->ret) {
		close_frames(thread, top_base(thread), 0);
	} else if (after_no_code && place->flags & PLACE_ENTRY) {
		enter_from_missing_code(thread, place);
	} else if (is_start && thread->is_new && may_be_entry(place)) {
		enter_unseen(thread, place);
	} else {
		trace_chain(thread, (struct outer_return){ place }, NULL);
		/* With no caller in sight, it was called from code that is not traced.
		 */
		if (is_start && place->flags & PLACE_ENTRY && known_links(thread->builder) == 1)
			enter_unseen(thread, place);
		else
			rebuild(thread, after_no_code);
	}
	thread->is_new = false;
}

void recover_for_probe(struct thread *thread, const struct branch *branch)
{
	bool is_call = branch->kind == BRANCH_CALL || branch->kind == BRANCH_CALL_IMPORT;
	size_t count = thread->frames.count, links;
	const struct outer_return *chain;
	bool after_no_code = thread->in_gap && thread->gap_kind == GAP_NO_CODE;
	bool is_new = thread->is_new;

	show_gap(thread);
	thread->is_new = false;
	thread->in_gap = false;
	thread->is_placed = true;
	while (count > 1 && thread->frames.items[count - 1].sp < thread->sp + is_call)
		count--;
	close_frames(thread, count, PTTRACE_LOST_IN_GAP);
	/* The missing code was called, and passes that call on, as a trampoline does. */
	if (after_no_code && branch->kind == BRANCH_JUMP && branch->to &&
	    top_of(thread)->sp > thread->sp)
		open_frame(thread,
			   (struct frame){ thread->now, thread->stopped_at, thread->stopped_at,
					   branch->to->function, .sp = thread->sp,
					   .flags = FRAME_STUB | FRAME_SILENT });
	if (is_new || !branch->from || !(is_call || branch->kind == BRANCH_RETURN))
		return;
	trace_chain(thread, (struct outer_return){ branch->from }, branch);
	chain = thread->builder->chain.items;
	links = known_links(thread->builder);
	/* No probe will show the return of a library function that has not returned by now. */
	if (links && links == thread->builder->chain.count &&
	    chain[links - 1].to->function->module->flags & MODULE_SYSTEM)
		links--;
	/* Of the old frames, those that the chain passes are gone unless they are the chain's own.
	 */
	for (size_t link = 0; link < links; link++) {
		uint64_t sp = link + 1 < thread->builder->chain.count ? chain[link + 1].sp : 0;

		while (thread->frames.count > 1 && top_of(thread)->sp && top_of(thread)->sp < sp)
			close_frames(thread, thread->frames.count - 1, PTTRACE_LOST_IN_GAP);
		if (top_of(thread)->function == chain[link].to->function &&
		    (!sp || top_of(thread)->sp == sp))
			links = link;
		else if (sp && top_of(thread)->sp == sp)
			close_frames(thread, top_base(thread), PTTRACE_LOST_IN_GAP);
	}
	open_chain(thread, links);
}
