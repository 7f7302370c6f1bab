/* A PLT stub or thunk gets a silent frame, which is replaced when control reaches a real function.
 */
#include "decoder/stack/lookahead.h"
#include "decoder/stack/switching.h"
#include "symbolize/x86/encoding.h"

/* A call to a function that switches stacks stays this close to its caller's frame. */
enum {
	SWITCHER_FRAME_MAX = 512
};

struct alias {
	const struct function *target, *shown;
};

/* Where the branch that ends at @after points, if its displacement comes last; 0 without code. */
static uint64_t displaced(const place_t *after)
{
	uint64_t address = after->address - 4;
	struct code code;

	if (!module_code(after->function->module, address, &code) || after->address > code.end)
		return 0;
	return after->address + x86_signed(code.bytes + (address - code.start), 4);
}

/* The branch that ends at @after goes through a GOT slot, or to a PLT stub that does. */
static const char *import_name(const place_t *after)
{
	struct module *module = after->function->module;
	uint64_t target = displaced(after);
	const char *name = module_import(module, target);

	return name ? name : module_stub_import(module, target);
}

/* Returns the instruction's bytes, or NULL. */
static const uint8_t *parse_at(const place_t *place, struct x86_instruction *insn)
{
	const uint8_t *bytes;
	struct code code;

	if (!module_code(place->function->module, place->address, &code))
		return NULL;
	bytes = code.bytes + (place->address - code.start);
	return x86_parse(X86_64, bytes, code.end - place->address, insn) ? bytes : NULL;
}

bool drops_return_address(const place_t *target)
{
	struct x86_instruction insn;
	const uint8_t *bytes = parse_at(target, &insn);

	return bytes && x86_drops_return_address(&insn, bytes);
}

/* @target, which may be NULL, under the name by which the branch before @import reached it. */
static const struct function *imported(struct builder *builder, const place_t *import,
				       const struct function *target)
{
	struct symbolizer *symbolizer = builder->recording->symbolizer;
	struct alias *alias = map_get(&builder->aliases, (uintptr_t)import);
	const char *name;

	if (alias && alias->target == target)
		return alias->shown;
	name = import_name(import);
	if (!name)
		return target;
	if (!alias)
		alias = arena_alloc(&builder->arena, sizeof(*alias));
	if (alias && map_put(&builder->aliases, (uintptr_t)import, alias)) {
		alias->target = target;
		alias->shown = target ? symbolizer_alias(symbolizer, target, name)
				      : symbolizer_named(symbolizer, name, "", NULL, 0);
		if (alias->shown)
			return alias->shown;
	}
	builder->failed = true;
	return target;
}

/* Whether @branch leaves the traced code for a PLT stub, whose import then names the callee. */
static bool leaves_for_import(struct builder *builder, const struct branch *branch)
{
	return branch->detail == STOP_FILTERED && branch->from && branch->to &&
	       branch->to->flags & FUNCTION_PLT && displaced(branch->from) == branch->to->address &&
	       imported(builder, branch->from, NULL);
}

bool cache_import(struct builder *builder, const place_t *import, const place_t *to)
{
	struct cached_import *slot = &builder->import_cache[import_cache_slot(import)];
	const struct function *shown;

	if (!import || !to || to->flags != PLACE_ENTRY)
		return false;
	slot += slot->import != import && slot[1].import == import;
	if (slot->import == import && slot->to == to)
		return false;
	shown = imported(builder, import, to->function);
	if (shown->flags)
		return false;
	if (slot->import != import)
		slot[1] = slot[0];
	*slot = (struct cached_import){ import, to, shown->id };
	return true;
}

/* A call shows where a function begins, even in code with no symbols or unwind information. */
static const struct function *function_entered(const place_t *to)
{
	const struct function *function = NULL;

	if (to && to->flags & FUNCTION_UNBOUNDED)
		function = module_function_from(to->function->module, to->address);
	return function || !to ? function : to->function;
}

static void note_setjmp(struct thread *thread)
{
	size_t base = top_base(thread);
	struct frame *owner = &thread->frames.items[base ? base - 1 : 0];
	const place_t *target = top_of(thread)->ret;

	/* record -t keeps only some of these calls, which would mislead. Stack pointers decide. */
	if (!target || owner->flags & (FRAME_BOTTOM | FRAME_STUB) ||
	    thread->builder->recording->min_duration)
		return;
	if (owner->jump_target && owner->jump_target != target)
		owner->flags |= FRAME_SETJMPS;
	owner->jump_target = target;
}

/* Opens @frame for the function at @to. It stays silent if that has neither code nor a name. */
static void enter(struct thread *thread, struct frame frame, const place_t *to,
		  const place_t *import)
{
	const struct function *shown = function_entered(to);

	if (import)
		shown = imported(thread->builder, import, shown);
	else if (to && to->function_id != to->function->id) /* the source has named the import */
		shown = symbolizer_function(thread->builder->recording->symbolizer,
					    to->function_id);
	cache_import(thread->builder, import, to);
	frame.function = to ? to->function : shown;
	frame.id = shown ? shown->id : 0;
	if (!shown)
		frame.flags |= FRAME_SILENT;
	else
		frame.flags |= frame_flags_of(shown);
	if (frame.flags & FRAME_SCHEDULER)
		park_stack(thread);
	if (top_of(thread)->flags & FRAME_BOTTOM)
		frame.flags &= ~FRAME_TAIL;
	open_frame(thread, frame);
	if (shown && shown->flags & FUNCTION_SETJMP)
		note_setjmp(thread);
}

void enter_unseen(struct thread *thread, const place_t *to)
{
	enter(thread, (struct frame){ .start = thread->now, .sp = thread->sp }, to, NULL);
}

static void open_stub(struct thread *thread, struct frame frame, const place_t *to,
		      const place_t *import)
{
	frame.function = to->function;
	frame.import = import;
	frame.flags |= FRAME_STUB | FRAME_SILENT;
	open_frame(thread, frame);
}

/* After a call that never returns, the place can lie in the next function. */
static bool is_called_from(const struct frame *frame, const place_t *site)
{
	const struct function *function = site->function;

	if (frame->function != function && may_be_entry(site) && site->address)
		function = module_function_at(function->module, site->address - 1).function;
	return frame->function == function;
}

/* Whether the innermost function makes this call itself, although on a stack of its choice. */
static bool calls_on_other_stack(const struct thread *thread, const place_t *site)
{
	const struct frame *top = top_of(thread), *frame = top;

	if (!site || !is_called_from(top, site))
		return false;
	/* Otherwise it has jumped back to an outer frame of the same function. */
	while (frame->sp && frame->sp <= thread->sp)
		frame--;
	return frame == top || frame->function != top->function;
}

/* Between two probes, frames may have been left, or the stack switched. */
static void check_stack(struct thread *thread, const place_t *site)
{
	const struct frame *top = top_of(thread);
	bool is_switch =
		top->flags & FRAME_SWITCHER && top->sp - thread->sp - 1 > SWITCHER_FRAME_MAX;

	if (!top->sp || (top->sp > thread->sp && !is_switch) || calls_on_other_stack(thread, site))
		return;
	if (is_switch)
		arrive_at(thread, site, ARRIVAL_SEEN_BY_CALL);
	else
		unwind_below(thread, thread->sp + 1);
}

/* With split stacks, __morestack calls the rest of the function that called it, which begins after
 * a one-byte ret. */
static bool calls_callers_body(const struct thread *thread, const place_t *to)
{
	const place_t *ret = top_of(thread)->ret;

	return to && ret && to->function == ret->function && to->address == ret->address + 1 &&
	       !may_be_entry(to) && !(top_of(thread)->flags & (FRAME_SILENT | FRAME_TAIL));
}

/* Probes do not see that call, but only those that the rest of the function makes. */
static bool is_called_from_body(const struct thread *thread, const place_t *site)
{
	const struct frame *top = top_of(thread);
	struct x86_instruction insn;

	return site && top->ret && site->function == top->ret->function &&
	       site->function != top->function && !(top->flags & (FRAME_SILENT | FRAME_TAIL)) &&
	       top->sp - thread->sp > SWITCHER_FRAME_MAX && parse_at(top->ret, &insn) &&
	       insn.flow == X86_RETURN;
}

/* The function has a frame already, and what is called from now on goes under that. */
static void enter_body(struct thread *thread, struct frame frame, const place_t *to)
{
	struct frame helper = *top_of(thread);

	close_frames(thread, thread->frames.count - 1, 0);
	helper.flags |= FRAME_SILENT;
	open_frame(thread, helper);
	frame.function = to->function;
	frame.flags = FRAME_SILENT;
	open_frame(thread, frame);
}

void on_call(struct thread *thread, const struct branch *branch)
{
	const place_t *from = branch->from, *to = branch->to;
	const place_t *import = branch->kind == BRANCH_CALL_IMPORT ? from : NULL;
	struct frame frame = { .start = thread->now, .ret = from, .site = from, .sp = thread->sp };

	if (thread->sp && !thread->sees_all && is_called_from_body(thread, from))
		enter_body(thread, (struct frame){ .start = thread->now }, from);
	if (thread->sp && !thread->sees_all)
		check_stack(thread, from);
	if (calls_callers_body(thread, to)) {
		enter_body(thread, frame, to);
	} else if (is_local_call(branch)) {
		frame.function = to->function;
		frame.local_target = to;
		frame.flags = FRAME_LOCAL | FRAME_SILENT;
		open_frame(thread, frame);
	} else if (leaves_for_import(thread->builder, branch)) {
		enter(thread, frame, NULL, from);
	} else if (to && is_stub(to) && branch->detail != STOP_FILTERED) {
		open_stub(thread, frame, to, import);
	} else {
		enter(thread, frame, to, import);
	}
}

/* A frame that takes the place of the top one and returns where it would. */
static struct frame successor(const struct thread *thread, const place_t *site)
{
	const struct frame *top = top_of(thread);

	return (struct frame){
		.start = thread->now,
		.ret = top->ret,
		.site = site,
		.sp = top->sp ? top->sp : thread->sp,
		.notes = PTTRACE_TAIL_CALL,
		.flags = top->flags & FRAME_BOTTOM ? 0 : FRAME_TAIL,
	};
}

/* A function that is in the chain already starts again at its level, which bounds the depth. */
void tail_call(struct thread *thread, const place_t *site, const place_t *to, const place_t *import)
{
	struct frame frame = successor(thread, site);

	for (size_t i = thread->frames.count - 1; i && to; i--) {
		const struct frame *earlier = &thread->frames.items[i];

		if (earlier->function == to->function) {
			frame.flags = earlier->flags & (FRAME_TAIL | FRAME_SIGNAL);
			close_frames(thread, i, 0);
			break;
		}
		if (!(earlier->flags & FRAME_TAIL))
			break;
	}
	enter(thread, frame, to, import);
}

/* A function that switches stacks jumps to an entry. That is a tail call, on this stack or on top
 * of a suspended one, or else the start of a new stack. */
static void leave_switcher(struct thread *thread, const place_t *site, const place_t *to)
{
	bool left_fiber =
		(!thread->sp || thread->sp != top_of(thread)->sp) && suspend_fiber(thread);
	const struct frame *top = top_of(thread);
	bool has_sp = thread->sp && top->sp;
	bool stays = has_sp && thread->sp == top->sp;
	const place_t *returns_to = has_sp ? NULL : lookahead_first_return(thread);
	bool returns_here = returns_to && returns_to == top->ret;

	/* A context that waits with no known stack pointer is found by the next return. */
	if (stays || resume_below_entry(thread, returns_to) ||
	    (has_sp && resume_below_entry(thread, lookahead_first_return(thread))) ||
	    returns_here || (left_fiber && !has_sp)) {
		tail_call(thread, site, to, NULL);
	} else if (!catch_by_sp(thread, to)) {
		suspend_stack(thread);
		enter_unseen(thread, to);
	}
}

/* Code without symbols is all one function, so a jump out of an unwinder seems to stay in it. */
static bool throws_within_unbounded(const struct thread *thread, const place_t *to)
{
	return to->flags & FUNCTION_UNBOUNDED && top_of(thread)->flags & FRAME_UNWINDER &&
	       !thread->sp && is_running_at(thread, to);
}

static void jump(struct thread *thread, const place_t *site, const place_t *to,
		 const place_t *import, bool is_direct)
{
	const struct frame *top = top_of(thread);

	if (to && is_stub(to)) {
		open_stub(thread, successor(thread, site), to, import);
	} else if (import) {
		tail_call(thread, site, to, import);
	} else if (to && !is_direct && throws_within_unbounded(thread, to)) {
		catch_in_other_function(thread, to);
	} else if (!thread->sp && throws_within_function(site, to) && is_running_at(thread, to)) {
		catch_in_same_function(thread, to);
	} else if (!to || is_running_at(thread, to)) {
		return;
	} else if (to->flags & PLACE_ENTRY && top->flags & FRAME_SWITCHER) {
		leave_switcher(thread, site, to);
	} else if (to->flags & PLACE_ENTRY &&
		   (is_direct || !(top->flags & FRAME_UNWINDER) || to->flags & FUNCTION_UNWINDER)) {
		tail_call(thread, site, to, NULL);
	} else if (!is_direct) {
		arrive_at(thread, to, ARRIVAL_JUMP);
	}
}

static bool binds_lazily(const struct frame *stub, const place_t *to)
{
	return to && to->flags & FUNCTION_PLT && stub->function->flags & FUNCTION_PLT &&
	       to->function->module == stub->function->module;
}

static void leave_stub(struct thread *thread, const place_t *to, const place_t *import,
		       bool filtered)
{
	struct frame *stub = top_of(thread), frame;

	if (!stub->import)
		stub->import = import;
	if (binds_lazily(stub, to))
		stub->flags |= FRAME_LAZY;
	if (to && !filtered && is_stub(to)) {
		stub->function = to->function;
		return;
	}
	if (stub->flags & FRAME_LAZY && to && !filtered) {
		/* The loader finds the callee, and then jumps to it. */
		stub->flags = (stub->flags & ~FRAME_LAZY) | FRAME_HIDES;
		return;
	}
	if (stub->flags & FRAME_LAZY)
		to = NULL;
	frame = *stub;
	thread->frames.count--;
	if (frame.flags & FRAME_TAIL)
		jump(thread, frame.site, to, frame.import, false);
	else
		enter(thread,
		      (struct frame){ frame.start, frame.ret, frame.site, .sp = frame.sp,
				      .cost = frame.cost },
		      to, frame.import);
}

static void pass_on(struct thread *thread, const struct branch *branch)
{
	const place_t *import = branch->kind == BRANCH_JUMP_IMPORT ? branch->from : NULL;
	struct frame *top = top_of(thread);

	if (branch->detail == STOP_SKIPPED) {
		/* A stub stays silent for good, and what the function calls moves up. */
		if (top->flags & FRAME_STUB) {
			top->flags &= FRAME_TAIL | FRAME_SILENT;
			top->import = NULL;
		}
	} else if (top->flags & FRAME_STUB) {
		leave_stub(thread, branch->to, import, branch->detail == STOP_FILTERED);
	} else if (leaves_for_import(thread->builder, branch)) {
		tail_call(thread, branch->from, NULL, branch->from);
	} else {
		jump(thread, branch->from, branch->to, import, branch->kind == BRANCH_JUMP);
	}
}

void on_jump(struct thread *thread, const struct branch *branch)
{
	if (thread->sp && !thread->sees_all && branch->kind != BRANCH_JUMP_INDIRECT &&
	    !(top_of(thread)->flags & FRAME_SWITCHER))
		unwind_below(thread, thread->sp);
	pass_on(thread, branch);
	/* Called from untraced or missing code, and now back in it: nothing will show the return.
	 */
	if ((branch->detail == STOP_FILTERED || !branch->to) && !top_of(thread)->ret)
		close_frames(thread, top_base(thread), PTTRACE_UNCERTAIN);
}

/* Whether a return to @to, which may be NULL, is that of the innermost call. */
static bool is_expected(const struct thread *thread, const place_t *to)
{
	const struct frame *top = top_of(thread);

	if (top->flags & (FRAME_BOTTOM | FRAME_RESTORER))
		return false;
	if (thread->sp && top->sp)
		return thread->sp == top->sp && (!to || !top->ret || to == top->ret);
	if (to && top->flags & FRAME_SWITCHER)
		return false;
	return !to || !top->ret || to == top->ret;
}

static void leave_handler(struct thread *thread, size_t base, const place_t *to)
{
	const place_t *interrupted = thread->frames.items[base].ret;
	bool is_direct;

	close_frames(thread, base, 0);
	/* Only an injected call returns straight to the place, unless that place is the restorer.
	 */
	is_direct = to && !(top_of(thread)->flags & FRAME_RESTORER);
	if (thread->sp || (is_direct && to == interrupted))
		return;
	if (is_direct &&
	    to == top_of(thread)->ret) /* it was no handler: the kernel moved the thread */
		close_frames(thread, top_base(thread), 0);
	else
		open_frame(thread, (struct frame){ .ret = interrupted,
						   .function = to ? to->function : NULL,
						   .flags = FRAME_RESTORER | FRAME_SILENT });
}

void on_return(struct thread *thread, const struct branch *branch)
{
	const place_t *to = branch->to;
	const struct frame *top = top_of(thread);
	bool in_thunk = top->flags & FRAME_LOCAL && to != top->ret;
	bool is_jump = in_thunk && !drops_return_address(top->local_target);
	size_t base;

	if (in_thunk)
		thread->frames.count--;
	top = top_of(thread);
	base = top_base(thread);
	if (is_jump) {
		pass_on(thread, &(struct branch){ .to = to,
						  .kind = BRANCH_JUMP_INDIRECT,
						  .detail = branch->detail });
	} else if (thread->frames.items[base].flags & FRAME_SIGNAL &&
		   !(top->flags & FRAME_SWITCHER) && (!thread->sp || thread->sp == top->sp)) {
		leave_handler(thread, base, to);
	} else if (is_expected(thread, to)) {
		bool knew_caller = top->ret;
		bool was_first = is_first_frame(thread, base);

		close_frames(thread, base, branch->notes & PTTRACE_UNCERTAIN);
		if (!knew_caller && to && (!thread->sp || thread->sees_all || was_first) &&
		    branch->detail != STOP_FILTERED && !is_running_at(thread, to))
			arrive_at(thread, to, was_first ? ARRIVAL_FIRST_RETURN : ARRIVAL_RETURN);
	} else if (branch->detail != STOP_FILTERED && (to || thread->sp)) {
		arrive_at(thread, to, ARRIVAL_RETURN);
	}
}
