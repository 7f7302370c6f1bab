#include "src/record/engines/uprobe/flow.h"

#include "src/record/engines/uprobe/imports.h"

#include <string.h>

#define LOCK_PREFIX 0xf0

#define NOT_CODE "it does not decode cleanly"

struct flow_walk {
	struct flow *flow;
	VEC(uint64_t) roots;
	VEC(uint64_t) references; /* from a function's instructions into the function itself */
	bool guessing;            /* no branch is known to lead here */
	bool out_of_memory;
};

static bool add_extent(struct flow *flow, struct extent extent)
{
	struct routine *routine = map_get(&flow->by_function, extent.function->id);

	if (!routine) {
		routine = arena_alloc(&flow->arena, sizeof(*routine));
		if (!routine || !vec_push(&flow->routines, routine) ||
		    !map_put(&flow->by_function, extent.function->id, routine))
			return false;
		routine->function = extent.function;
	}
	if (!flow->end)
		flow->start = extent.start;
	flow->end = extent.end;
	return vec_push(&routine->extents, extent);
}

struct flow *flow_new(const struct binary *binary)
{
	struct flow *flow = calloc(1, sizeof(*flow));
	bool fine;

	if (!flow)
		return NULL;
	flow->binary = binary;
	flow->reader = insn_reader_new();
	fine = flow->reader && module_extents(binary->module, &flow->extents);
	for (size_t i = 0; fine && i < flow->extents.count; i++)
		if (!(flow->extents.items[i].function->flags & (FUNCTION_PLT | FUNCTION_UNBOUNDED)))
			fine = add_extent(flow, flow->extents.items[i]);
	flow->marks = fine ? calloc(flow->end - flow->start + 1, 1) : NULL;
	if (flow->marks)
		return flow;
	flow_free(flow);
	return NULL;
}

void flow_free(struct flow *flow)
{
	if (!flow)
		return;
	for (size_t i = 0; i < flow->routines.count; i++) {
		vec_free(&flow->routines.items[i]->transfers);
		vec_free(&flow->routines.items[i]->extents);
	}
	vec_free(&flow->routines);
	vec_free(&flow->extents);
	map_free(&flow->by_function);
	arena_free(&flow->arena);
	insn_reader_free(flow->reader);
	free(flow->marks);
	free(flow);
}

static struct routine *routine_of(const struct flow *flow, struct extent extent)
{
	return extent.function ? map_get(&flow->by_function, extent.function->id) : NULL;
}

struct routine *flow_routine_at(const struct flow *flow, uint64_t address)
{
	return routine_of(flow, module_function_at(flow->binary->module, address));
}

bool flow_read(const struct flow *flow, uint64_t address, struct insn *insn)
{
	struct code code;

	return module_code(flow->binary->module, address, &code) &&
	       insn_read(flow->reader, &code, address, insn);
}

static bool runs_on(const struct insn *insn)
{
	return insn->flow != X86_JUMP && insn->flow != X86_JUMP_INDIRECT &&
	       insn->flow != X86_RETURN && insn->flow != X86_FAR && !insn_traps(insn);
}

bool flow_read_before(const struct flow *flow, uint64_t address, struct insn *insn)
{
	uint64_t start = address - 1;

	while (flow_marks(flow, start) & MARK_INSIDE)
		start--;
	return flow_marks(flow, start) & MARK_START && flow_read(flow, start, insn) &&
	       runs_on(insn);
}

/* The @size bytes at @address, or NULL. */
static const uint8_t *bytes_at(const struct flow *flow, uint64_t address, size_t size)
{
	struct code code;

	if (!module_code(flow->binary->module, address, &code) || code.end - address < size)
		return NULL;
	return code.bytes + (address - code.start);
}

static struct branch_target slot_target(const struct flow *flow, uint64_t slot)
{
	struct branch_target target = {
		.kind = TARGET_DIRECT,
		.import = module_import(flow->binary->module, slot),
		.operand = { OPERAND_ABSOLUTE, .offset = slot },
	};

	if (target.import)
		target.kind = TARGET_IMPORT;
	else if (!module_pointer(flow->binary->module, slot, &target.address))
		target.kind = TARGET_INDIRECT;
	return target;
}

bool flow_stub(const struct flow *flow, uint64_t address, struct branch_target *target)
{
	struct extent extent = module_function_at(flow->binary->module, address);
	uint64_t slot = module_stub_slot(flow->binary->module, address);

	if (!slot || !extent.function || !(extent.function->flags & FUNCTION_PLT))
		return false;
	*target = slot_target(flow, slot);
	if (target->kind == TARGET_INDIRECT)
		target->kind = TARGET_IFUNC;
	return true;
}

/* A retpoline calls a piece of code that replaces its return address with a register, or drops
 * it, and then returns. Fills in what such a call amounts to. Knowing it by its code covers inline
 * and nameless ones. */
static bool is_retpoline(const struct flow *flow, const struct insn *call,
			 struct transfer *transfer)
{
	struct insn first, second;
	unsigned reg;

	if (call->flow != X86_CALL || call->target - call->end > 32 ||
	    !flow_read(flow, call->target, &first))
		return false;
	if (x86_drops_return_address(&first.parts, first.bytes)) {
		transfer->kind = TRANSFER_RETURN;
		return true;
	}
	reg = x86_new_return_address(&first.parts, first.bytes);
	if (reg == X86_NO_REGISTER || !flow_read(flow, first.end, &second) ||
	    second.flow != X86_RETURN)
		return false;
	transfer->kind = TRANSFER_JUMP;
	transfer->target =
		(struct branch_target){ TARGET_INDIRECT, .operand = { OPERAND_REGISTER, reg } };
	return true;
}

static bool is_thunk(const struct flow *flow, uint64_t address, struct transfer *transfer)
{
	struct insn first;

	return flow_read(flow, address, &first) &&
	       (!x86_is_endbr(&first.parts) || flow_read(flow, first.end, &first)) &&
	       is_retpoline(flow, &first, transfer);
}

static void add_root(struct flow_walk *walk, uint64_t address, uint8_t marks)
{
	uint8_t *mark = &walk->flow->marks[address - walk->flow->start];

	if (!(*mark & MARK_JOIN))
		walk->out_of_memory |= !vec_push(&walk->roots, address);
	*mark |= MARK_JOIN | marks | (walk->guessing ? 0 : MARK_SURE);
}

static bool is_fragment(const struct routine *routine)
{
	return routine->function->flags & FUNCTION_FRAGMENT;
}

/* A direct branch to what is neither a stub nor a thunk. */
static void follow_direct(struct flow_walk *walk, struct routine *routine,
			  struct transfer *transfer)
{
	uint64_t address = transfer->target.address;
	struct routine *other = flow_routine_at(walk->flow, address);

	if (other && address == other->function->entry && !is_fragment(other))
		return;
	if (walk->guessing && other != routine && !is_fragment(routine) &&
	    !(other && is_fragment(other)) && !(flow_marks(walk->flow, address) & MARK_START)) {
		routine->problem = NOT_CODE;
		return;
	}
	if (!other)
		return;
	if (transfer->kind == TRANSFER_JUMP)
		transfer->kind = TRANSFER_INNER;
	add_root(walk, address,
		 other != routine || transfer->kind == TRANSFER_CALL ? MARK_OPEN : 0);
}

static struct transfer classify(struct flow_walk *walk, struct routine *routine,
				const struct insn *insn)
{
	bool is_call = insn->flow == X86_CALL || insn->flow == X86_CALL_INDIRECT;
	struct transfer transfer = { is_call ? TRANSFER_CALL : TRANSFER_JUMP, *insn };
	const struct flow *flow = walk->flow;

	if (insn->flow == X86_RETURN) {
		transfer.kind = TRANSFER_RETURN;
	} else if (insn->through_slot) {
		transfer.target = slot_target(flow, insn->target);
	} else if (insn->flow == X86_CALL_INDIRECT || insn->flow == X86_JUMP_INDIRECT) {
		transfer.target =
			(struct branch_target){ TARGET_INDIRECT, .operand = insn_operand(insn) };
	} else if (is_retpoline(flow, insn, &transfer)) {
		return transfer;
	} else if (is_thunk(flow, insn->target, &transfer)) {
		transfer.kind = is_call ? TRANSFER_CALL : transfer.kind;
	} else if (!flow_stub(flow, insn->target, &transfer.target)) {
		transfer.target = (struct branch_target){ TARGET_DIRECT, insn->target };
		follow_direct(walk, routine, &transfer);
	}
	return transfer;
}

/* Returns whether the next instruction can follow. */
static bool add_transfer(struct flow_walk *walk, struct routine *routine, const struct insn *insn)
{
	struct transfer transfer = classify(walk, routine, insn);

	walk->out_of_memory |= !vec_push(&routine->transfers, transfer);
	if (transfer.kind == TRANSFER_JUMP && transfer.target.kind == TARGET_INDIRECT &&
	    !insn->through_slot)
		routine->has_table = true;
	if (transfer.kind == TRANSFER_CALL)
		return !transfer.target.import || !import_never_returns(transfer.target.import);
	return insn->flow == X86_BRANCH;
}

/* False if it overlaps another instruction. */
static bool mark_instruction(struct flow *flow, const struct insn *insn)
{
	uint8_t *marks = flow->marks + (insn->address - flow->start);
	bool clean = !(marks[0] & MARK_INSIDE);

	marks[0] |= MARK_START;
	for (size_t i = 1; i < insn->end - insn->address; i++) {
		clean &= !(marks[i] & MARK_START);
		marks[i] |= MARK_INSIDE;
	}
	return clean;
}

/* Returns whether the next instruction can follow. */
static bool visit(struct flow_walk *walk, struct routine *routine, struct extent extent,
		  struct insn *insn)
{
	uint64_t reference;

	if (insn->bytes[0] == LOCK_PREFIX) /* Old C libraries jump over it to spare its cost. */
		insn->end = insn->address + 1;
	if (!mark_instruction(walk->flow, insn) ||
	    (walk->guessing && !insn->bytes[0] && !insn->bytes[1])) {
		routine->problem = NOT_CODE;
		return false;
	}
	if (insn->flow >= X86_BRANCH && insn->flow <= X86_RETURN)
		return add_transfer(walk, routine, insn);
	reference = insn_reference(insn, extent.start, extent.end);
	if (reference && reference != routine->function->entry)
		walk->out_of_memory |= !vec_push(&walk->references, reference);
	return runs_on(insn);
}

static void walk_from(struct flow_walk *walk, uint64_t address)
{
	struct flow *flow = walk->flow;
	struct extent extent = module_function_at(flow->binary->module, address);
	struct routine *routine = routine_of(flow, extent);
	bool ended = walk->guessing; /* by padding, or by a call that does not return */
	struct code code;
	struct insn insn;

	if (!routine || routine->invisible || !module_code(flow->binary->module, address, &code))
		return;
	code.end = extent.end < code.end ? extent.end : code.end;
	for (; address < code.end; address = insn.end) {
		if (routine->problem || flow_marks(flow, address) & MARK_START)
			return;
		if (!insn_read(flow->reader, &code, address, &insn)) {
			routine->problem = NOT_CODE;
			return;
		}
		if (!visit(walk, routine, extent, &insn))
			return;
		if (!insn_is_nop(&insn))
			ended = insn.flow != X86_NO_BRANCH && insn.flow != X86_BRANCH;
	}
	routine->falls_through |= !ended;
}

static void walk_roots(struct flow_walk *walk)
{
	while (walk->roots.count)
		walk_from(walk, walk->roots.items[--walk->roots.count]);
}

/* The targets of a jump table are not known, so all that no branch leads to must decode as code. */
static void walk_holes(struct flow_walk *walk, struct routine *routine)
{
	for (size_t i = 0; i < routine->extents.count; i++) {
		struct extent extent = routine->extents.items[i];

		for (uint64_t at = extent.start; at < extent.end && !routine->problem; at++) {
			if (flow_marks(walk->flow, at) & (MARK_START | MARK_INSIDE))
				continue;
			add_root(walk, at, MARK_OPEN);
			walk_roots(walk);
		}
	}
}

/* What a function points at may be data that happens to decode, unless it branches there too. One
 * that switches stacks points at where it will go on. */
static void check_references(const struct flow_walk *walk)
{
	for (size_t i = 0; i < walk->references.count; i++) {
		uint64_t address = walk->references.items[i];
		struct routine *routine = flow_routine_at(walk->flow, address);
		uint8_t marks = flow_marks(walk->flow, address);

		if (routine && !routine->problem && marks & (MARK_START | MARK_INSIDE) &&
		    !(marks & MARK_SURE) && !(routine->function->flags & FUNCTION_SWITCHES_STACK))
			routine->problem = "it may hold data among its code";
	}
}

static bool is_restorer(const struct flow *flow, uint64_t address)
{
	const uint8_t *bytes = bytes_at(flow, address, sizeof(uint64_t));
	uint64_t code = 0;

	if (bytes)
		memcpy(&code, bytes, sizeof(code));
	return is_signal_restorer(code);
}

/* An unwind entry can reach past its function's symbol. */
static bool is_padding(const struct flow *flow, const struct routine *routine)
{
	const struct extent *extent = routine->extents.items;
	struct insn insn;

	return routine->extents.count == 1 && flow_read(flow, extent->start, &insn) &&
	       insn_is_nop(&insn) && insn.end == extent->end;
}

static void add_entry(struct flow_walk *walk, struct routine *routine)
{
	uint64_t entry = routine->function->entry;
	struct transfer ignored;

	/* Without symbols, a restorer seems to begin one byte early. */
	routine->invisible = routine->function->flags & FUNCTION_THUNK ||
			     is_padding(walk->flow, routine) || is_restorer(walk->flow, entry) ||
			     is_restorer(walk->flow, entry + 1) ||
			     (routine->extents.items[0].end - entry <= 32 &&
			      is_thunk(walk->flow, entry, &ignored));
	if (flow_routine_at(walk->flow, entry) == routine)
		add_root(walk, entry, MARK_OPEN);
}

static void add_pads(struct flow_walk *walk)
{
	address_list pads = { 0 };

	walk->out_of_memory |= !module_landing_pads(walk->flow->binary->module, &pads);
	for (size_t i = 0; i < pads.count; i++)
		if (flow_routine_at(walk->flow, pads.items[i]))
			add_root(walk, pads.items[i], MARK_OPEN | MARK_PAD);
	vec_free(&pads);
}

bool flow_follow(struct flow *flow)
{
	struct flow_walk walk = { flow };

	for (size_t i = 0; i < flow->routines.count; i++)
		add_entry(&walk, flow->routines.items[i]);
	add_pads(&walk);
	walk_roots(&walk);

	walk.guessing = true;
	for (size_t i = 0; i < flow->routines.count; i++) {
		struct routine *routine = flow->routines.items[i];

		routine->has_table |= is_fragment(routine);
		if (routine->has_table && !routine->invisible)
			walk_holes(&walk, routine);
	}
	check_references(&walk);
	vec_free(&walk.roots);
	vec_free(&walk.references);
	return !walk.out_of_memory;
}
