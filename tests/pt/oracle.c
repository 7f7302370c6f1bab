#include "tests/pt/oracle.h"

#include "tests/lib/harness.h"
#include "tests/pt/hardware.h"

struct oracle {
	const struct program *program;
	expected_list found;
	size_t proven;                  /* of those found, by a packet that came after them */
	const struct instruction *last; /* has run, but it is not known where it went */
	uint64_t now;                   /* at the last packet that moved the position */
	uint64_t last_time;             /* at the packet that @last used, if any */
	uint64_t event_time;            /* at the last event of any kind */
};

static void add(struct oracle *oracle, enum branch_kind kind, uint64_t from, uint64_t to)
{
	struct step step = { kind, oracle->now, from, to, "trace overflow" };

	require(vec_push(&oracle->found, (struct expected){ step }));
}

/* libipt's estimates can step back at a TSC or MTC packet. */
static void catch_up(struct oracle *oracle, uint64_t time)
{
	oracle->now = time > oracle->now ? time : oracle->now;
}

static bool needs_packet(enum op op)
{
	return op == OP_BRANCH || (op >= OP_JUMP_INDIRECT && op <= OP_FAR_JUMP);
}

/* Execution has come to @address. */
static void arrive(struct oracle *oracle, uint64_t address)
{
	const struct instruction *last = oracle->last;
	uint64_t next;
	bool leaves;

	if (!last)
		return;
	oracle->last = NULL;
	next = last->address + last->size;
	leaves = address == ANYWHERE ||
		 program_instruction_at(oracle->program, address)->function != last->function;
	if (needs_packet(last->op)) {
		catch_up(oracle, oracle->last_time);
		oracle->proven = oracle->found.count + (last->op == OP_RETURN) +
				 (last->op == OP_CALL_INDIRECT);
	}
	if (last->op == OP_CALL || last->op == OP_CALL_INDIRECT)
		add(oracle, BRANCH_CALL, next, address);
	else if (last->op == OP_RETURN)
		add(oracle, BRANCH_RETURN, 0, address);
	else if ((last->op == OP_JUMP || last->op == OP_BRANCH) && leaves)
		add(oracle, BRANCH_JUMP, next, address);
	else if (last->op == OP_JUMP_INDIRECT && leaves)
		add(oracle, BRANCH_JUMP_INDIRECT, next, address);
	if (last->op == OP_FAR_JUMP) {
		add(oracle, BRANCH_STOP, next, 0);
		add(oracle, BRANCH_RESUME, 0, address);
	}
}

static void lose_track(struct oracle *oracle)
{
	arrive(oracle, ANYWHERE);
	for (size_t i = oracle->proven; i < oracle->found.count; i++)
		oracle->found.items[i].is_optional = true;
}

/* An event at @address, or wherever execution is if that is 0. */
static void reach(struct oracle *oracle, const struct pt_event *event, uint64_t address)
{
	if (address)
		arrive(oracle, address);
	catch_up(oracle, event->tsc);
	oracle->proven = oracle->found.count;
}

static void add_proven(struct oracle *oracle, enum branch_kind kind, uint64_t from, uint64_t to)
{
	add(oracle, kind, from, to);
	oracle->proven = oracle->found.count;
}

static void on_disabled(struct oracle *oracle, const struct pt_event *event)
{
	const struct instruction *last = oracle->last;
	uint64_t target = event->variant.disabled.ip;

	require(last);
	reach(oracle, event, 0);
	if (last->op != OP_SYSCALL && last->op != OP_BRANCH)
		arrive(oracle, target);
	oracle->last = NULL;
	add_proven(oracle, BRANCH_STOP, event->ip_suppressed ? last->address + last->size : target,
		   0);
}

static void on_status(struct oracle *oracle, const struct pt_event *event, uint64_t address)
{
	reach(oracle, event, address);
	if (!oracle->found.count)
		add_proven(oracle, BRANCH_RESUME, 0, address);
}

static void on_tsx(struct oracle *oracle, const struct pt_event *event)
{
	if (event->ip_suppressed || event->variant.tsx.aborted)
		return;
	reach(oracle, event, event->variant.tsx.ip);
	if (!event->status_update && event->variant.tsx.speculative)
		add_proven(oracle, BRANCH_TRANSACTION, 0, 0);
}

static void on_event(struct oracle *oracle, const struct pt_event *event)
{
	oracle->event_time = event->tsc;
	switch (event->type) {
	case ptev_tick: /* left out where the time is that of the event before */
		oracle->last_time = event->tsc;
		break;
	case ptev_enabled:
		reach(oracle, event, 0);
		if (!event->status_update)
			add_proven(oracle, BRANCH_RESUME, 0, event->variant.enabled.ip);
		break;
	case ptev_disabled:
		if (!event->status_update) /* libipt 2.1 has those */
			on_disabled(oracle, event);
		break;
	case ptev_async_disabled:
		reach(oracle, event, event->variant.async_disabled.at);
		add_proven(oracle, BRANCH_STOP, event->variant.async_disabled.at, 0);
		break;
	case ptev_async_branch:
		reach(oracle, event, event->variant.async_branch.from);
		add_proven(oracle, BRANCH_ABORT, 0, event->variant.async_branch.to);
		break;
	case ptev_tsx:
		on_tsx(oracle, event);
		break;
	case ptev_exec_mode:
		if (!event->status_update)
			oracle->last_time = event->tsc;
		else if (!event->ip_suppressed)
			on_status(oracle, event, event->variant.exec_mode.ip);
		break;
	case ptev_overflow:
		lose_track(oracle);
		add_proven(oracle, BRANCH_GAP, 0, 0);
		reach(oracle, event, 0);
		if (!event->ip_suppressed)
			add_proven(oracle, BRANCH_RESUME, 0, event->variant.overflow.ip);
		break;
	default:
		break;
	}
}

static int follow(struct oracle *oracle, struct pt_insn_decoder *decoder)
{
	int status = pt_insn_sync_forward(decoder);

	while (status >= 0) {
		struct pt_insn insn = { 0 };
		struct pt_event event;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			if (status >= 0)
				on_event(oracle, &event);
			continue;
		}
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass != ptic_error)
			arrive(oracle, insn.ip);
		oracle->last_time = oracle->event_time;
		if (status >= 0)
			oracle->last = program_instruction_at(oracle->program, insn.ip);
	}
	return status;
}

expected_list oracle_decode(const struct trace *trace, const struct program *program)
{
	struct pt_config config = {
		.size = sizeof(config),
		.begin = trace->bytes.items,
		.end = trace->bytes.items + trace->bytes.count,
		.cpuid_0x15_eax = 1,
		.cpuid_0x15_ebx = TICKS_PER_CRYSTAL,
		.mtc_freq = MTC_PERIOD,
		.nom_freq = NOMINAL_RATIO,
		.flags.variant.insn.enable_tick_events = 1,
	};
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct oracle oracle = { program };
	uint64_t offset = 0;
	int status;

	require(decoder && pt_image_add_file(pt_insn_get_image(decoder), "program.bin", 0,
					     program->code.count, NULL, PROGRAM_BASE) == 0);
	status = follow(&oracle, decoder);
	pt_insn_get_offset(decoder, &offset);
	if (status != -pte_eos)
		give_up("libipt at offset %#lx: %s", offset, pt_errstr(pt_errcode(status)));
	lose_track(&oracle);
	pt_insn_free_decoder(decoder);
	return oracle.found;
}
