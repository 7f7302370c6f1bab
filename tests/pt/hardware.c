#include "tests/pt/hardware.h"

#include "tests/lib/harness.h"

#define COMPRESSION_DEPTH 64
#define TICKS_PER_MTC (TICKS_PER_CRYSTAL << MTC_PERIOD)

struct cpu {
	struct trace *trace;
	const struct program *program;
	uint64_t *seed;
	unsigned features;

	size_t at; /* the next instruction */
	VEC(size_t) stack;
	size_t compressible; /* entries at the top of the stack */
	bool in_transaction;

	struct pt_packet_tnt tnt;
	VEC(uint64_t) deferred;
	uint64_t tsc, tsc_of_cyc;
	uint8_t core_ratio;
};

static bool has(const struct cpu *cpu, enum feature feature)
{
	return cpu->features & feature;
}

static bool one_in(struct cpu *cpu, uint64_t count)
{
	return random_below(cpu->seed, count) == 0;
}

static const struct instruction *instruction(const struct cpu *cpu, size_t index)
{
	return &cpu->program->instructions.items[index];
}

static uint64_t here(const struct cpu *cpu)
{
	return instruction(cpu, cpu->at)->address;
}

static bool is_32_bit(const struct cpu *cpu, size_t index)
{
	return cpu->program->functions.items[instruction(cpu, index)->function].is_32_bit;
}

static bool is_traced(const struct cpu *cpu, size_t index)
{
	return !has(cpu, WITH_FILTERS) ||
	       instruction(cpu, index)->function + 1 < cpu->program->functions.count;
}

/* A traced instruction; most often the first of a function. */
static size_t somewhere(struct cpu *cpu, bool in_any_mode)
{
	for (;;) {
		const struct program_function *function =
			&cpu->program->functions
				 .items[random_below(cpu->seed, cpu->program->functions.count)];
		size_t index = function->first +
			       (one_in(cpu, 4) ? random_below(cpu->seed, function->count) : 0);

		if (is_traced(cpu, index) &&
		    (in_any_mode || function->is_32_bit == is_32_bit(cpu, cpu->at)))
			return index;
	}
}

static void put_cyc(struct cpu *cpu)
{
	uint64_t cycles = (cpu->tsc - cpu->tsc_of_cyc) * cpu->core_ratio / NOMINAL_RATIO;

	if (has(cpu, WITH_CYC) && cycles)
		put(cpu->trace, ppt_cyc, .payload.cyc = { cycles });
	cpu->tsc_of_cyc = cpu->tsc;
}

static void flush_tnt(struct cpu *cpu)
{
	if (!cpu->tnt.bit_size)
		return;
	put_cyc(cpu);
	put(cpu->trace, cpu->tnt.bit_size > 6 ? ppt_tnt_64 : ppt_tnt_8, .payload.tnt = cpu->tnt);
	cpu->tnt = (struct pt_packet_tnt){ 0 };
	for (size_t i = 0; i < cpu->deferred.count; i++)
		put_ip(cpu->trace, ppt_tip, cpu->deferred.items[i]);
	cpu->deferred.count = 0;
}

static void add_tnt(struct cpu *cpu, bool taken)
{
	cpu->tnt.payload = cpu->tnt.payload << 1 | taken;
	if (++cpu->tnt.bit_size == (has(cpu, WITH_LONG_TNT) ? 47 : 6))
		flush_tnt(cpu);
}

static void put_event_ip(struct cpu *cpu, enum pt_packet_type type, uint64_t ip)
{
	flush_tnt(cpu);
	put_cyc(cpu);
	if (one_in(cpu, 8) && ip) {
		static const enum pt_ip_compression forms[] = { pt_ipc_update_48, pt_ipc_full };

		put(cpu->trace, type,
		    .payload.ip = { forms[cpu->trace->has_last_ip ? one_in(cpu, 2) : 1], ip });
		cpu->trace->last_ip = ip;
		cpu->trace->has_last_ip = true;
	} else {
		put_ip(cpu->trace, type, ip);
	}
}

static void put_tsx(struct cpu *cpu, bool aborted)
{
	put(cpu->trace, ppt_mode,
	    .payload.mode = { pt_mol_tsx, .bits.tsx = { cpu->in_transaction, aborted } });
}

/* MTC packets need not wait for the pending TNT. */
static void pass_time(struct cpu *cpu, uint64_t ticks)
{
	uint64_t end = cpu->tsc + ticks;

	while (has(cpu, WITH_MTC) && cpu->tsc / TICKS_PER_MTC != end / TICKS_PER_MTC) {
		cpu->tsc += TICKS_PER_MTC - cpu->tsc % TICKS_PER_MTC;
		put_cyc(cpu);
		put(cpu->trace, ppt_mtc, .payload.mtc = { (uint8_t)(cpu->tsc / TICKS_PER_MTC) });
	}
	cpu->tsc = end;
}

static void put_clocks(struct cpu *cpu)
{
	if (!has(cpu, WITH_TSC))
		return;
	put_cyc(cpu);
	put(cpu->trace, ppt_tsc, .payload.tsc = { cpu->tsc });
	if (has(cpu, WITH_MTC))
		put(cpu->trace, ppt_tma,
		    .payload.tma = { (uint16_t)(cpu->tsc / TICKS_PER_CRYSTAL),
				     (uint16_t)(cpu->tsc % TICKS_PER_CRYSTAL) });
	put(cpu->trace, ppt_cbr, .payload.cbr = { cpu->core_ratio });
}

/* A while passes with no packets, as when the thread is switched out. */
static void skip_time(struct cpu *cpu)
{
	cpu->tsc += random_below(cpu->seed, 1 << 20);
	cpu->tsc_of_cyc = cpu->tsc;
	cpu->core_ratio = (uint8_t)(NOMINAL_RATIO << random_below(cpu->seed, 3));
	put_clocks(cpu);
}

static void put_psb(struct cpu *cpu, bool is_tracing)
{
	flush_tnt(cpu);
	put(cpu->trace, ppt_psb);
	put_clocks(cpu);
	if (has(cpu, WITH_TSX))
		put_tsx(cpu, false);
	if (has(cpu, WITH_OTHER_PACKETS)) {
		put(cpu->trace, ppt_pip, .payload.pip = { 0x7000 });
		put(cpu->trace, ppt_vmcs, .payload.vmcs = { 0x9000 });
	}
	if (is_tracing) {
		put_mode(cpu->trace, is_32_bit(cpu, cpu->at));
		put_ip(cpu->trace, ppt_fup, here(cpu));
	}
	put(cpu->trace, ppt_psbend);
	cpu->compressible = 0;
}

static void enable_at(struct cpu *cpu, size_t index, bool must_give_mode)
{
	put_cyc(cpu);
	if (must_give_mode || is_32_bit(cpu, index) != is_32_bit(cpu, cpu->at) || one_in(cpu, 4))
		put_mode(cpu->trace, is_32_bit(cpu, index));
	cpu->at = index;
	put_event_ip(cpu, ppt_tip_pge, here(cpu));
}

/* libipt 2.0 does not tell the time of the FUP that follows a PTW or an EXSTOP. */
static bool may_put_lone_fup(const struct cpu *cpu)
{
	return !has(cpu, WITH_TSC);
}

static void put_sleep(struct cpu *cpu)
{
	put(cpu->trace, ppt_mwait, .payload.mwait = { 0x20, 1 });
	put(cpu->trace, ppt_pwre, .payload.pwre = { 2, 0, 1 });
	put(cpu->trace, ppt_exstop, .payload.exstop = { 1 });
	put_ip(cpu->trace, ppt_fup, here(cpu));
	put(cpu->trace, ppt_pwrx, .payload.pwrx = { 2, 2, 1 });
}

/* Tracing is off, and comes back on at @index or, as for a signal, somewhere else. */
static void stay_away(struct cpu *cpu, size_t index)
{
	bool is_synced = one_in(cpu, 40);

	pass_time(cpu, random_below(cpu->seed, 1000));
	if (is_synced) {
		put_psb(cpu, false);
	} else if (one_in(cpu, 4)) {
		skip_time(cpu);
	} else if (has(cpu, WITH_OTHER_PACKETS) && one_in(cpu, 8)) {
		put(cpu->trace, ppt_pip, .payload.pip = { 0x7000 });
	}
	enable_at(cpu, one_in(cpu, 8) || !is_traced(cpu, index) ? somewhere(cpu, true) : index,
		  is_synced);
}

static void abort_transaction(struct cpu *cpu)
{
	flush_tnt(cpu);
	put_cyc(cpu);
	cpu->in_transaction = false;
	put_tsx(cpu, true);
	put_ip(cpu->trace, ppt_fup, here(cpu));
	cpu->at = somewhere(cpu, false);
	put_event_ip(cpu, ppt_tip, here(cpu));
	cpu->compressible = 0;
}

static void interrupt(struct cpu *cpu)
{
	put_event_ip(cpu, ppt_fup, here(cpu));
	put_ip(cpu->trace, ppt_tip_pgd, 0);
	stay_away(cpu, cpu->at);
}

static void overflow(struct cpu *cpu)
{
	flush_tnt(cpu);
	put(cpu->trace, ppt_ovf);
	cpu->compressible = 0;
	cpu->tsc_of_cyc = cpu->tsc;
	if (one_in(cpu, 3)) {
		enable_at(cpu, somewhere(cpu, true), true);
	} else {
		cpu->at = somewhere(cpu, false);
		put_ip(cpu->trace, ppt_fup, here(cpu));
	}
	skip_time(cpu);
}

static void leave_range(struct cpu *cpu, size_t target)
{
	put_event_ip(cpu, ppt_tip_pgd, instruction(cpu, target)->address);
	cpu->compressible = 0;
	stay_away(cpu, cpu->at + 1);
}

static void go_direct(struct cpu *cpu, size_t target)
{
	if (is_traced(cpu, target))
		cpu->at = target;
	else
		leave_range(cpu, target);
}

static void go_indirect(struct cpu *cpu, size_t target, bool may_defer)
{
	uint64_t address = instruction(cpu, target)->address;

	if (may_defer && has(cpu, WITH_DEFERRED_TIPS) && cpu->tnt.bit_size &&
	    (cpu->deferred.count || one_in(cpu, 2)))
		require(vec_push(&cpu->deferred, address));
	else
		put_event_ip(cpu, ppt_tip, address);
	cpu->at = target;
}

static void push_return(struct cpu *cpu)
{
	require(vec_push(&cpu->stack, cpu->at + 1));
	cpu->compressible += cpu->compressible < COMPRESSION_DEPTH;
}

static void go_back(struct cpu *cpu)
{
	size_t target = cpu->stack.count ? cpu->stack.items[--cpu->stack.count] : cpu->at;
	bool is_regular = target != cpu->at && is_32_bit(cpu, target) == is_32_bit(cpu, cpu->at) &&
			  !one_in(cpu, 50);

	if (is_regular && cpu->compressible && has(cpu, WITH_RET_COMPRESSION)) {
		cpu->compressible--;
		cpu->at = target;
		add_tnt(cpu, true);
		return;
	}
	/* libipt keeps the entry that an uncompressed RET skips, so none below it is used again. */
	cpu->compressible = 0;
	go_indirect(cpu, is_regular ? target : somewhere(cpu, false), false);
}

static void go_far(struct cpu *cpu)
{
	size_t target = somewhere(cpu, true);

	flush_tnt(cpu);
	put_cyc(cpu);
	if (is_32_bit(cpu, target) != is_32_bit(cpu, cpu->at))
		put_mode(cpu->trace, is_32_bit(cpu, target));
	go_indirect(cpu, target, false);
}

static void set_transaction(struct cpu *cpu, bool inside)
{
	if (has(cpu, WITH_TSX) && cpu->in_transaction != inside) {
		flush_tnt(cpu);
		put_cyc(cpu);
		cpu->in_transaction = inside;
		put_tsx(cpu, false);
		put_ip(cpu->trace, ppt_fup, here(cpu));
	}
	cpu->at++;
}

static void put_ptwrite(struct cpu *cpu)
{
	bool with_ip = may_put_lone_fup(cpu) && one_in(cpu, 2);

	flush_tnt(cpu);
	put(cpu->trace, ppt_ptw, .payload.ptw = { 0x82028202, one_in(cpu, 2), with_ip });
	if (with_ip)
		put_ip(cpu->trace, ppt_fup, here(cpu));
}

static void go_conditional(struct cpu *cpu, size_t target)
{
	bool taken = one_in(cpu, 2);

	if (taken && !is_traced(cpu, target)) {
		leave_range(cpu, target);
		return;
	}
	cpu->at = taken ? target : cpu->at + 1;
	add_tnt(cpu, taken);
}

static void execute(struct cpu *cpu)
{
	const struct instruction *current = instruction(cpu, cpu->at);

	switch (current->op) {
	case OP_PLAIN:
	case OP_CALL_NEXT:
		cpu->at++;
		break;
	case OP_BRANCH:
		go_conditional(cpu, current->target);
		break;
	case OP_CALL:
		push_return(cpu);
		go_direct(cpu, current->target);
		break;
	case OP_JUMP:
		go_direct(cpu, current->target);
		break;
	case OP_CALL_INDIRECT:
		push_return(cpu);
		go_indirect(cpu, somewhere(cpu, false), true);
		break;
	case OP_JUMP_INDIRECT:
		go_indirect(cpu, somewhere(cpu, false), true);
		break;
	case OP_RETURN:
		go_back(cpu);
		break;
	case OP_SYSCALL:
		put_event_ip(cpu, ppt_tip_pgd, 0);
		stay_away(cpu, cpu->at + 1);
		break;
	case OP_FAR_JUMP:
		go_far(cpu);
		break;
	case OP_PTWRITE:
		if (has(cpu, WITH_OTHER_PACKETS))
			put_ptwrite(cpu);
		cpu->at++;
		break;
	case OP_XBEGIN:
	case OP_XEND:
		set_transaction(cpu, current->op == OP_XBEGIN);
		break;
	}
}

static void put_other_packet(struct cpu *cpu)
{
	flush_tnt(cpu);
	if (one_in(cpu, 2))
		put(cpu->trace, ppt_pad);
	else if (one_in(cpu, 2) || !may_put_lone_fup(cpu))
		put(cpu->trace, ppt_mnt, .payload.mnt = { 0x0182028202820201 });
	else
		put_sleep(cpu);
}

static bool would_abort(struct cpu *cpu)
{
	const struct instruction *next = instruction(cpu, cpu->at);

	return next->op == OP_SYSCALL || next->op == OP_FAR_JUMP || !is_traced(cpu, next->target) ||
	       one_in(cpu, 30);
}

static void step(struct cpu *cpu)
{
	pass_time(cpu, random_below(cpu->seed, 12));
	if (cpu->in_transaction && would_abort(cpu))
		abort_transaction(cpu);
	else if (!cpu->in_transaction && has(cpu, WITH_INTERRUPTS) && one_in(cpu, 150))
		interrupt(cpu);
	else if (!cpu->in_transaction && has(cpu, WITH_OVERFLOWS) && one_in(cpu, 500))
		overflow(cpu);
	else if (has(cpu, WITH_OTHER_PACKETS) && one_in(cpu, 100))
		put_other_packet(cpu);
	else
		execute(cpu);
}

void hardware_trace(struct trace *trace, const struct program *program, uint64_t *seed,
		    unsigned features, size_t size, size_t psb_period)
{
	struct cpu cpu = { trace, program, seed, features, .core_ratio = 2 * NOMINAL_RATIO };
	size_t last_psb = trace->bytes.count, end = last_psb + size;

	cpu.tsc = cpu.tsc_of_cyc = (1ULL << 40) + random_below(seed, 1 << 30);
	if (one_in(&cpu, 2)) {
		put_psb(&cpu, true);
	} else {
		put_psb(&cpu, false);
		enable_at(&cpu, 0, true);
	}
	while (trace->bytes.count < end) {
		if (trace->bytes.count - last_psb >= psb_period) {
			last_psb = trace->bytes.count;
			put_psb(&cpu, true);
		}
		step(&cpu);
	}
	put_event_ip(&cpu, ppt_fup, here(&cpu));
	put_ip(trace, ppt_tip_pgd, 0);
	vec_free(&cpu.stack);
	vec_free(&cpu.deferred);
}
