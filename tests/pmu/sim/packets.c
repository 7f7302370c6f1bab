/* The packets that the hardware writes for a user-only event. libipt encodes them. */
#include "tests/pmu/sim/sim.h"

#include <intel-pt.h>
#include <string.h>

#define TNT_BITS_MAX 6
#define RETURNS_MAX 64

static uint64_t config_of(const struct tracer *tracer)
{
	return tracer->event->attr.config;
}

static void put(struct tracer *tracer, struct pt_packet packet)
{
	static uint8_t bytes[32];
	static struct pt_encoder *encoder;
	int size;

	if (!encoder)
		encoder = pt_alloc_encoder(&(struct pt_config){ .size = sizeof(struct pt_config),
								.begin = bytes,
								.end = bytes + sizeof(bytes) });
	size = pt_enc_sync_set(encoder, 0) ? -1 : pt_enc_next(encoder, &packet);
	if (size < 0)
		sim_panic("libipt cannot encode a packet");
	tracer_write(tracer, bytes, size);
}

/* The core runs at its nominal speed, so a cycle is a tick of the TSC. */
static void put_cycles(struct tracer *tracer, uint64_t time)
{
	uint64_t cycles = time - tracer->last_cyc, threshold = CYC_THRESHOLD(config_of(tracer));

	if (!(config_of(tracer) & CONFIG_CYC) || !cycles ||
	    (threshold && cycles < 1U << (threshold - 1)))
		return;
	put(tracer, (struct pt_packet){ ppt_cyc, .payload.cyc.value = cycles });
	tracer->last_cyc = time;
}

static void flush_bits(struct tracer *tracer)
{
	if (!tracer->bit_count)
		return;
	put_cycles(tracer, tracer->first_bit_time);
	put(tracer, (struct pt_packet){ ppt_tnt_8,
					.payload.tnt = { tracer->bit_count, tracer->taken_bits } });
	tracer->taken_bits = tracer->bit_count = 0;
}

static uint64_t crystal_at(uint64_t tsc)
{
	return tsc * model()->tsc_denominator / model()->tsc_numerator;
}

static uint64_t tsc_at(uint64_t crystal)
{
	return crystal * model()->tsc_numerator / model()->tsc_denominator;
}

/* MTC packets go on in the kernel too. */
static void catch_up(struct tracer *tracer)
{
	unsigned period = MTC_PERIOD(config_of(tracer));

	while (config_of(tracer) & CONFIG_MTC && tsc_at(tracer->next_mtc) <= sim.tsc) {
		flush_bits(tracer);
		put_cycles(tracer, tsc_at(tracer->next_mtc));
		put(tracer,
		    (struct pt_packet){ ppt_mtc, .payload.mtc.ctc = tracer->next_mtc >> period });
		tracer->next_mtc += 1 << period;
	}
}

static void put_time(struct tracer *tracer)
{
	if (config_of(tracer) & CONFIG_TSC)
		put(tracer, (struct pt_packet){ ppt_tsc, .payload.tsc.tsc = sim.tsc });
	if (config_of(tracer) & CONFIG_TSC && config_of(tracer) & CONFIG_MTC) {
		uint64_t crystal = crystal_at(sim.tsc);

		put(tracer,
		    (struct pt_packet){ ppt_tma,
					.payload.tma = { crystal, sim.tsc - tsc_at(crystal) } });
	}
	put(tracer, (struct pt_packet){ ppt_cbr, .payload.cbr.ratio = model()->nominal_ratio });
}

/* Address 0 is suppressed. */
static void put_address(struct tracer *tracer, enum pt_packet_type type, uint64_t address)
{
	struct pt_packet packet = { type, .payload.ip = { pt_ipc_suppressed, address } };

	flush_bits(tracer);
	if (type != ppt_fup)
		put_cycles(tracer, sim.tsc);
	if (address && !tracer->last_ip)
		packet.payload.ip.ipc = pt_ipc_sext_48;
	else if (address)
		packet.payload.ip.ipc =
			(address ^ tracer->last_ip) >> 16 ? pt_ipc_update_32 : pt_ipc_update_16;
	if (address)
		tracer->last_ip = address;
	put(tracer, packet);
}

static void put_mode(struct tracer *tracer)
{
	put(tracer,
	    (struct pt_packet){ ppt_mode, .payload.mode = { pt_mol_exec, .bits.exec.csl = 1 } });
}

static void put_psb(struct tracer *tracer, uint32_t address)
{
	flush_bits(tracer);
	put_cycles(tracer, sim.tsc);
	put(tracer, (struct pt_packet){ ppt_psb });
	tracer->since_psb = tracer->last_ip = tracer->return_count = 0;
	put_time(tracer);
	if (tracer->sees_code) {
		put_mode(tracer);
		put_address(tracer, ppt_fup, address);
	}
	put(tracer, (struct pt_packet){ ppt_psbend });
}

void packets_begin(struct tracer *tracer, bool first)
{
	unsigned period = MTC_PERIOD(config_of(tracer));

	tracer->sees_code = false;
	tracer->taken_bits = tracer->bit_count = tracer->return_count = 0;
	tracer->last_cyc = sim.tsc;
	if (config_of(tracer) & CONFIG_MTC)
		tracer->next_mtc = ((crystal_at(sim.tsc) >> period) + 1) << period;
	if (first)
		put_psb(tracer, 0);
	else
		put_time(tracer);
}

void packets_end(struct tracer *tracer)
{
	catch_up(tracer);
}

static bool is_traced(const struct tracer *tracer, uint32_t address)
{
	const struct event *event = tracer->event;

	for (unsigned i = 0; i < event->range_count; i++)
		if (address >= event->ranges[i].start && address < event->ranges[i].end)
			return true;
	return !event->range_count;
}

void packets_enter_user(struct tracer *tracer, uint32_t address)
{
	if (!tracer->event || !is_traced(tracer, address))
		return;
	catch_up(tracer);
	put_mode(tracer);
	put_address(tracer, ppt_tip_pge, address);
	tracer->sees_code = true;
}

static void leave(struct tracer *tracer, uint32_t address)
{
	put_address(tracer, ppt_tip_pgd, address);
	tracer->sees_code = false;
}

void packets_interrupt(struct tracer *tracer, uint32_t address)
{
	if (!tracer->event || !tracer->sees_code)
		return;
	catch_up(tracer);
	put_address(tracer, ppt_fup, address);
	leave(tracer, 0);
}

static void add_bit(struct tracer *tracer, bool taken)
{
	if (!tracer->bit_count)
		tracer->first_bit_time = sim.tsc;
	tracer->taken_bits = tracer->taken_bits << 1 | taken;
	if (++tracer->bit_count == TNT_BITS_MAX)
		flush_bits(tracer);
}

static void push_return(struct tracer *tracer, uint32_t address)
{
	if (tracer->return_count == RETURNS_MAX)
		memmove(tracer->returns, tracer->returns + 1,
			--tracer->return_count * sizeof(address));
	tracer->returns[tracer->return_count++] = address;
}

/* Decoders differ on whether a return with a packet pops, so none is compressed past one. */
static void put_return(struct tracer *tracer, uint32_t next)
{
	if (!(config_of(tracer) & CONFIG_NORETCOMP) && tracer->return_count &&
	    tracer->returns[--tracer->return_count] == next) {
		add_bit(tracer, true);
		return;
	}
	tracer->return_count = 0;
	put_address(tracer, ppt_tip, next);
}

static void put_branch(struct tracer *tracer, const struct step *step, uint32_t next)
{
	uint32_t after = step->address + step->size;

	if (step->kind == STEP_INDIRECT_CALL || (step->kind == STEP_CALL && next != after))
		push_return(tracer, after);
	if (step->kind == STEP_INDIRECT_CALL || step->kind == STEP_INDIRECT_JUMP)
		put_address(tracer, ppt_tip, next);
	else if (step->kind == STEP_CONDITIONAL)
		add_bit(tracer, next != after);
	else if (step->kind == STEP_RETURN)
		put_return(tracer, next);
}

void packets_step(struct tracer *tracer, const struct step *step, uint32_t next)
{
	if (!tracer->event)
		return;
	catch_up(tracer);
	if (tracer->since_psb >= 1U << (PSB_PERIOD(config_of(tracer)) + 11))
		put_psb(tracer, step->address);
	if (!tracer->sees_code) {
		if (step->kind != STEP_SYSCALL)
			packets_enter_user(tracer, next);
	} else if (step->kind == STEP_SYSCALL) {
		leave(tracer, 0);
	} else if (!is_traced(tracer, next)) {
		leave(tracer, next);
		tracer->return_count = 0;
	} else {
		put_branch(tracer, step, next);
	}
}
