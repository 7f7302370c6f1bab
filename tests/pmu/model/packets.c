/* The packets of a user-only trace. */
#include "model.h"

#define TIP 0x0d
#define TIP_PGE 0x11
#define TIP_PGD 0x01
#define FUP 0x1d
#define NO_IP 0

#define TNT_EMPTY 1
#define TNT_FULL BIT(6)

/* Decoders can bridge up to 255 dropped MTC packets. Were none dropped, they would be nearly all of
 * a single-stepped program's trace. */
#define MTC_DROPS_MAX 127

static void put(struct tracer *tracer, u64 bytes, unsigned int count)
{
	for (; count--; bytes >>= 8)
		output_byte(tracer, bytes);
}

/* The core runs at its nominal speed, so a cycle is a tick of the TSC. */
static void put_cyc(struct tracer *tracer, u64 time)
{
	u64 cycles = time - tracer->last_cyc, threshold = CTL_CYC_THRESH(tracer->ctl);

	if (!(tracer->ctl & CTL_CYC_EN) || time <= tracer->last_cyc ||
	    (threshold && cycles < 1U << (threshold - 1)))
		return;
	tracer->last_cyc = time;
	put(tracer, cycles << 3 | (cycles >> 5 ? 7 : 3), 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		put(tracer, cycles << 1 | (cycles >> 7 != 0), 1);
}

static void flush_tnt(struct tracer *tracer)
{
	if (tracer->tnt == TNT_EMPTY)
		return;
	put_cyc(tracer, tracer->tnt_time);
	put(tracer, tracer->tnt << 1, 1);
	tracer->tnt = TNT_EMPTY;
}

static u64 mtc_period(const struct tracer *tracer)
{
	return (u64)TSC_PER_CRYSTAL << CTL_MTC_FREQ(tracer->ctl);
}

/* Writes MTC packets until fewer than @periods have passed since the last. */
static void put_mtcs(struct tracer *tracer, unsigned int periods)
{
	u64 period = mtc_period(tracer);

	while (tracer->ctl & CTL_MTC_EN && tracer->now >= tracer->last_mtc + periods * period) {
		u64 passed = (tracer->now - tracer->last_mtc) / period;

		tracer->last_mtc += min_t(u64, passed, MTC_DROPS_MAX + 1) * period;
		flush_tnt(tracer);
		put_cyc(tracer, tracer->last_mtc);
		put(tracer, 0x59 | tracer->last_mtc / period << 8, 2);
	}
}

/* Comes before each packet that has a time of its own. */
static void catch_up(struct tracer *tracer)
{
	flush_tnt(tracer);
	put_mtcs(tracer, 1);
	put_cyc(tracer, tracer->now);
}

static void put_time(struct tracer *tracer)
{
	if (tracer->ctl & CTL_TSC_EN)
		put(tracer, 0x19 | tracer->now << 8, 8);
	if (tracer->ctl & CTL_TSC_EN && tracer->ctl & CTL_MTC_EN) {
		put(tracer, 0x7302, 2);
		put(tracer, (u16)(tracer->now / TSC_PER_CRYSTAL), 3);
		put(tracer, tracer->now % TSC_PER_CRYSTAL, 2);
	}
	put(tracer, 0x0302 | NOMINAL_RATIO << 16, 4);
}

static void put_ip(struct tracer *tracer, u8 opcode, u64 ip)
{
	u64 changed = ip ^ tracer->last_ip;
	unsigned int words = ip == NO_IP ? 0 : changed >> 32 ? 3 : changed >> 16 ? 2 : 1;

	put(tracer, opcode | words << 5 | ip << 8, 1 + 2 * words);
	if (ip != NO_IP)
		tracer->last_ip = ip;
}

static void put_mode_64(struct tracer *tracer)
{
	put(tracer, 0x0199, 2);
}

static void put_psb(struct tracer *tracer, u64 ip)
{
	catch_up(tracer);
	tracer->byte_count = tracer->last_ip = tracer->return_count = 0;
	for (int i = 0; i < 8; i++)
		put(tracer, 0x8202, 2);
	put_time(tracer);
	if (tracer->packet_en) {
		put_mode_64(tracer);
		put_ip(tracer, FUP, ip);
	}
	put(tracer, 0x2302, 2);
}

static bool psb_is_due(const struct tracer *tracer)
{
	return !tracer->byte_count || tracer->byte_count >= 2048U << CTL_PSB_FREQ(tracer->ctl);
}

void packets_enable(struct tracer *tracer)
{
	tracer->packet_en = false;
	tracer->tnt = TNT_EMPTY;
	tracer->return_count = 0;
	tracer->last_cyc = tracer->now;
	tracer->last_mtc = tracer->now - tracer->now % mtc_period(tracer);
	if (psb_is_due(tracer))
		put_psb(tracer, NO_IP);
	else
		put_time(tracer);
}

void packets_disable(struct tracer *tracer)
{
	put_mtcs(tracer, 1);
}

static bool filter_en(const struct tracer *tracer, u64 ip)
{
	bool is_filtered = false;

	for (int i = 0; i < RANGES; i++) {
		if (CTL_ADDR_CFG(tracer->ctl, i) != 1)
			continue;
		if (ip >= tracer->ranges[i][0] && ip <= tracer->ranges[i][1])
			return true;
		is_filtered = true;
	}
	return !is_filtered;
}

void packets_enter_user(struct tracer *tracer, u64 ip)
{
	if (!(tracer->ctl & CTL_USER) || !filter_en(tracer, ip))
		return;
	catch_up(tracer);
	put_mode_64(tracer);
	put_ip(tracer, TIP_PGE, ip);
	tracer->packet_en = true;
}

static void put_pgd(struct tracer *tracer, u64 ip)
{
	catch_up(tracer);
	put_ip(tracer, TIP_PGD, ip);
	tracer->packet_en = false;
}

void packets_interrupt(struct tracer *tracer, u64 ip)
{
	if (!tracer->packet_en)
		return;
	catch_up(tracer);
	put_ip(tracer, FUP, ip);
	put_pgd(tracer, NO_IP);
}

static void put_tip(struct tracer *tracer, u64 ip)
{
	catch_up(tracer);
	put_ip(tracer, TIP, ip);
}

static void add_bit(struct tracer *tracer, bool taken)
{
	if (tracer->tnt == TNT_EMPTY) {
		put_mtcs(tracer, 1);
		tracer->tnt_time = tracer->now;
	}
	tracer->tnt = tracer->tnt << 1 | taken;
	if (tracer->tnt & TNT_FULL)
		flush_tnt(tracer);
}

/* Decoders differ on whether a return with a TIP pops, so none is compressed past one. */
static void put_return(struct tracer *tracer, u64 ip)
{
	if (!(tracer->ctl & CTL_DIS_RETC) && tracer->return_count &&
	    tracer->returns[--tracer->return_top % RETURNS_MAX] == ip) {
		tracer->return_count--;
		add_bit(tracer, true);
		return;
	}
	tracer->return_count = 0;
	put_tip(tracer, ip);
}

static void put_branch(struct tracer *tracer, enum branch branch, u64 after, u64 ip)
{
	if (branch == INDIRECT_CALL || (branch == CALL && ip != after)) {
		tracer->returns[tracer->return_top++ % RETURNS_MAX] = after;
		tracer->return_count += tracer->return_count < RETURNS_MAX;
	}
	if (branch == INDIRECT_CALL || branch == INDIRECT_JUMP)
		put_tip(tracer, ip);
	else if (branch == CONDITIONAL)
		add_bit(tracer, ip != after);
	else if (branch == RETURN)
		put_return(tracer, ip);
}

void packets_retire(struct tracer *tracer, enum branch branch, u64 after, u64 ip)
{
	/* The filters are consulted only where a branch is taken. */
	bool is_taken = branch != NOT_A_BRANCH && (branch != CONDITIONAL || ip != after);

	put_mtcs(tracer, MTC_DROPS_MAX + 1);
	if (!tracer->packet_en) {
		if (is_taken && branch != SYSCALL)
			packets_enter_user(tracer, ip);
	} else if (branch == SYSCALL) {
		put_pgd(tracer, NO_IP);
	} else if (is_taken && !filter_en(tracer, ip)) {
		put_pgd(tracer, pt_processor->has_skl014 && (branch == CALL || branch == JUMP)
					? NO_IP
					: ip);
		if (branch == RETURN)
			tracer->return_count = 0;
	} else {
		put_branch(tracer, branch, after, ip);
	}
	if (psb_is_due(tracer))
		put_psb(tracer, ip);
}

void packets_ptwrite(struct tracer *tracer, u64 ip, u64 value, bool is_wide)
{
	bool has_fup = tracer->ctl & CTL_FUP_ON_PTW;

	if (!(tracer->ctl & CTL_PTW_EN) || !tracer->packet_en)
		return;
	catch_up(tracer);
	put(tracer, 0x1202 | is_wide << 13 | has_fup << 15, 2);
	put(tracer, value, is_wide ? 8 : 4);
	if (has_fup)
		put_ip(tracer, FUP, ip);
}
