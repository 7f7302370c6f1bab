#include "src/record/engines/uprobe/survey.h"

#include "src/record/engines/uprobe/imports.h"

/* How far before its jump a switch adds the table's address to the entry. */
#define TABLE_ADD_DISTANCE 4

static long add_callees(struct flow *flow, struct recorder *recorder, struct selection *selection,
			const range_list *ranges, struct probe_plan *plan)
{
	long count = 0;

	for (size_t i = 0; i < flow->routines.count; i++) {
		struct routine *routine = flow->routines.items[i];
		const struct function *function = routine->function;
		struct callee *callee = arena_alloc(&plan->arena, sizeof(*callee));
		const struct code_range *range = range_at(ranges, function->entry);
		bool is_fragment = function->flags & FUNCTION_FRAGMENT;

		if (!callee || (!is_fragment && !map_put(&plan->callees, function->entry, callee)))
			return -1;
		routine->probed = selection_traces(selection, range ? range->choices : 0);
		routine->callee = callee;
		*callee = (struct callee){
			.kind = routine->probed && !is_fragment ? CALLEE_PROBED : CALLEE_HIDDEN,
			.address = function->entry,
			.calls_back = true,
			.returns_twice =
				function->flags & (FUNCTION_SETJMP | FUNCTION_SWITCHES_STACK),
		};
		if (range && callee->kind == CALLEE_PROBED)
			callee->captures =
				values_for(recorder, selection, flow->binary->module, range);
		count += callee->kind == CALLEE_PROBED;
	}
	return count;
}

long survey_select(struct flow *flow, struct recorder *recorder, struct selection *selection,
		   bool is_program, struct probe_plan *plan)
{
	range_list ranges = { 0 };
	long count = -1;

	if (!selection->choices || module_ranges(flow->binary->module, &ranges)) {
		selection_mark(selection, flow->binary->module, is_program, &ranges);
		count = add_callees(flow, recorder, selection, &ranges, plan);
	}
	vec_free(&ranges);
	return count;
}

const struct callee *survey_callee(const struct flow *flow, const struct branch_target *target)
{
	const struct routine *routine =
		target->kind == TARGET_DIRECT ? flow_routine_at(flow, target->address) : NULL;

	return routine && routine->function->entry == target->address ? routine->callee : NULL;
}

static bool follows_table_add(const struct flow *flow, const struct transfer *jump)
{
	const struct operand *operand = &jump->target.operand;
	struct insn insn = jump->insn;

	if (operand->kind != OPERAND_REGISTER)
		return false;
	for (int i = 0; i < TABLE_ADD_DISTANCE && flow_read_before(flow, insn.address, &insn); i++)
		if (insn_adds_register_to(&insn, operand->reg))
			return true;
	return false;
}

/* Some compilers' unwind information misses the last pop of an epilogue. */
static bool is_in_frame(const struct flow *flow, const struct insn *jump)
{
	struct insn before;

	return binary_has_frame(flow->binary, jump->address) &&
	       !(flow_read_before(flow, jump->address, &before) && insn_pops(&before));
}

/* A switch can run very often, and is no call. */
static void mark_switch_jumps(const struct flow *flow, struct routine *routine)
{
	for (size_t i = 0; routine->has_table && i < routine->transfers.count; i++) {
		struct transfer *jump = &routine->transfers.items[i];

		if (jump->kind == TRANSFER_JUMP && jump->target.kind == TARGET_INDIRECT &&
		    (insn_handling(&jump->insn) == HANDLING_UNSAFE ||
		     follows_table_add(flow, jump) ||
		     (jump->insn.flow != X86_CALL && is_in_frame(flow, &jump->insn))))
			jump->kind = TRANSFER_INNER;
	}
}

/* The entry probe can move past what the kernel refuses, but not to where a branch leads. */
static bool can_probe_entry(const struct flow *flow, uint64_t entry)
{
	struct insn insn;

	for (uint64_t at = entry; flow_read(flow, at, &insn); at = insn.end) {
		if (at != entry && flow_marks(flow, at) & MARK_JOIN)
			return false;
		if (insn_handling(&insn) != HANDLING_UNSAFE)
			return flow_marks(flow, at) & MARK_START;
		if (!insn_can_be_passed(&insn))
			return false;
	}
	return false;
}

static void check_probes(const struct flow *flow, struct routine *routine)
{
	if (routine->callee->kind == CALLEE_PROBED &&
	    !can_probe_entry(flow, routine->function->entry))
		routine->problem = "the kernel cannot probe its entry";
	for (size_t i = 0; i < routine->transfers.count; i++) {
		const struct transfer *exit = &routine->transfers.items[i];

		if ((exit->kind == TRANSFER_RETURN || exit->kind == TRANSFER_JUMP) &&
		    insn_handling(&exit->insn) == HANDLING_UNSAFE)
			routine->problem = "the kernel cannot probe its exit";
	}
}

static bool raise_flag(bool *flag, bool value)
{
	bool changes = value && !*flag;

	*flag |= value;
	return changes;
}

/* Code that a function jumps into is a part of it. Returns whether anything changed. */
static bool propagate_inner_jump(const struct flow *flow, struct routine *routine,
				 const struct transfer *jump)
{
	struct routine *other = jump->kind == TRANSFER_INNER && jump->target.kind == TARGET_DIRECT
					? flow_routine_at(flow, jump->target.address)
					: NULL;

	if (!other || other == routine || routine->problem)
		return false;
	routine->problem = other->problem;
	return other->problem || raise_flag(&other->probed, routine->probed) ||
	       raise_flag(&routine->callee->ends_unseen, other->callee->ends_unseen);
}

/* A function ends as the one does that it jumps to. Returns whether anything changed. */
static bool propagate_jump(const struct flow *flow, struct routine *routine,
			   const struct transfer *jump)
{
	const struct callee *next;
	bool unseen;

	if (jump->kind != TRANSFER_JUMP)
		return propagate_inner_jump(flow, routine, jump);
	next = survey_callee(flow, &jump->target);
	if (next)
		unseen = next->kind != CALLEE_PROBED || next->ends_unseen;
	else if (jump->target.kind == TARGET_IMPORT)
		unseen = !import_never_returns(jump->target.import);
	else
		unseen = jump->target.kind != TARGET_IFUNC;
	return raise_flag(&routine->callee->ends_unseen, unseen) ||
	       raise_flag(&routine->callee->returns_twice, next && next->returns_twice);
}

static bool settle_routine(const struct flow *flow, struct routine *routine)
{
	bool changed = false;

	if (routine->problem) {
		changed = routine->callee->kind == CALLEE_PROBED;
		if (changed)
			routine->callee->kind = CALLEE_LEAF;
		routine->probed = false;
		return changed;
	}
	for (size_t i = 0; routine->probed && i < routine->transfers.count; i++)
		changed |= propagate_jump(flow, routine, &routine->transfers.items[i]);
	return changed;
}

void survey_settle(struct flow *flow)
{
	for (size_t i = 0; i < flow->routines.count; i++) {
		struct routine *routine = flow->routines.items[i];

		if (routine->invisible) {
			routine->probed = false;
			routine->callee->kind = CALLEE_HIDDEN;
		} else if (routine->probed && !routine->problem) {
			mark_switch_jumps(flow, routine);
			check_probes(flow, routine);
		}
	}
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < flow->routines.count; i++)
			changed |= settle_routine(flow, flow->routines.items[i]);
	}
}
