/* Follows user code with the trap flag, hides those traps from the trace and the program, and
 * raises the trace unit's interrupt. */
#include <linux/kdebug.h>
#include <linux/moduleparam.h>
#include <linux/personality.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include <asm/apic.h>
#include <asm/debugreg.h>
#include <asm/insn-eval.h>
#include <asm/nmi.h>
#include <asm/trapnr.h>

#include "../perf_event.h"
#include "model.h"

/* A program that sets this otherwise unused flag of its personality is stepped also while it is
 * not traced, so that tracing does not change its speed, and that time is counted. */
#define MEASURED SHORT_INODE

static unsigned long untraced_ticks;
module_param(untraced_ticks, ulong, 0444);

/* What a CPU last did in user mode. */
struct stepper {
	const struct task_struct *task;
	unsigned long switches; /* of that task */
	u64 ip;
	u32 leaf, subleaf; /* should the instruction be CPUID */
	u64 began;
	unsigned long idle_switches;
	bool was_traced, was_measured;

	bool is_stepping;
	bool has_left;     /* for the kernel, at @ip; the trace does not yet say so */
	bool is_invisible; /* that was the model's own trap */
	bool awaits_nmi;
};

static DEFINE_PER_CPU(struct stepper, pt_stepper);

static bool is_prefix(u8 byte)
{
	switch (byte) {
	case 0x26:
	case 0x2e:
	case 0x36:
	case 0x3e:
	case 0x40 ... 0x4f:
	case 0x64 ... 0x67:
	case 0xf0:
	case 0xf2:
	case 0xf3:
		return true;
	default:
		return false;
	}
}

/* Bytes that are not mapped read as zeros. */
static u64 peek(u64 address, bool whole_word)
{
	u64 word = 0;
	u8 byte = 0;

	pagefault_disable();
	if (whole_word)
		__get_user(word, (const u64 __user *)address);
	else
		__get_user(byte, (const u8 __user *)address);
	pagefault_enable();
	return word | byte;
}

static void answer_cpuid(const struct stepper *stepper, struct pt_regs *regs)
{
	u32 eax, ebx, ecx, edx;

	if (stepper->leaf == 7 && !stepper->subleaf)
		regs->bx |= BIT(25);
	if (stepper->leaf != 0x14)
		return;
	pt_model_cpuid(stepper->leaf, stepper->subleaf, &eax, &ebx, &ecx, &edx);
	regs->ax = eax;
	regs->bx = ebx;
	regs->cx = ecx;
	regs->dx = edx;
}

/* Classifies the instruction that has just retired. Sets @after for calls and conditionals. */
static enum branch retire(const struct stepper *stepper, struct pt_regs *regs, u64 *after)
{
	u64 at = stepper->ip;
	u8 byte;

	while (is_prefix(byte = peek(at, false)))
		at++;
	switch (byte) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		*after = at + 2;
		return CONDITIONAL;
	case 0xc2:
	case 0xc3:
		return RETURN;
	case 0xe8:
		*after = at + 5;
		return CALL;
	case 0xe9:
	case 0xeb:
		return JUMP;
	case 0xff:
		byte = peek(at + 1, false) >> 3 & 7;
		if (byte != 2)
			return byte == 4 ? INDIRECT_JUMP : NOT_A_BRANCH;
		*after = peek(regs->sp, true);
		return INDIRECT_CALL;
	case 0x0f:
		byte = peek(at + 1, false);
		*after = at + 6;
		if (byte == 0xa2)
			answer_cpuid(stepper, regs);
		return byte == 0x05 ? SYSCALL : byte >> 4 == 8 ? CONDITIONAL : NOT_A_BRANCH;
	default:
		return NOT_A_BRANCH;
	}
}

void pt_model_leave_user(struct pt_regs *regs)
{
	struct stepper *stepper = this_cpu_ptr(&pt_stepper);
	struct tracer *tracer = this_cpu_ptr(&pt_tracer);
	enum branch branch;
	u64 after = 0;

	if (!stepper->is_stepping)
		return;
	regs->flags &= ~X86_EFLAGS_TF;
	stepper->is_stepping = stepper->is_invisible = false;
	stepper->has_left = true;
	tracer->now = rdtsc();
	if (regs->ip == stepper->ip) /* an interrupt, a fault, or one round of a REP */
		return;
	branch = retire(stepper, regs, &after);
	if (branch == SYSCALL)
		regs->r11 &= ~X86_EFLAGS_TF;
	if (trigger_en(tracer))
		packets_retire(tracer, branch, after, regs->ip);
	stepper->ip = regs->ip;
}

void steps_confirm_interrupt(void)
{
	struct stepper *stepper = this_cpu_ptr(&pt_stepper);
	struct tracer *tracer = this_cpu_ptr(&pt_tracer);

	if (stepper->has_left && trigger_en(tracer))
		packets_interrupt(tracer, stepper->ip);
	stepper->has_left = false;
}

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	if (!this_cpu_read(pt_stepper.awaits_nmi))
		return NMI_DONE;
	intel_pt_interrupt();
	this_cpu_write(pt_stepper.awaits_nmi, false);
	return NMI_HANDLED;
}

static void raise_interrupt(struct stepper *stepper, struct tracer *tracer)
{
	steps_confirm_interrupt();
	tracer->wants_interrupt = false;
	WRITE_ONCE(stepper->awaits_nmi, true);
	apic->send_IPI(smp_processor_id(), NMI_VECTOR);
	while (READ_ONCE(stepper->awaits_nmi))
		barrier();
}

/* Since the last step, unless the CPU has been idle or has run something else meanwhile. */
static void count_untraced_time(struct stepper *stepper, bool was_switched_out)
{
	const struct task_struct *idle = idle_task(smp_processor_id());
	bool is_measured = current->personality & MEASURED;
	u64 now = rdtsc();

	if (!stepper->was_traced && stepper->was_measured && is_measured && !was_switched_out &&
	    stepper->idle_switches == idle->nvcsw + idle->nivcsw)
		untraced_ticks += now - stepper->began;
	stepper->began = now;
	stepper->was_measured = is_measured;
	stepper->idle_switches = idle->nvcsw + idle->nivcsw;
}

void pt_model_enter_user(struct pt_regs *regs)
{
	struct stepper *stepper = this_cpu_ptr(&pt_stepper);
	struct tracer *tracer = this_cpu_ptr(&pt_tracer);
	unsigned long switches = current->nvcsw + current->nivcsw;
	bool is_same_slice = stepper->task == current && stepper->switches == switches;

	if (!pt_processor)
		return;
	if (!is_same_slice || !stepper->is_invisible || stepper->ip != regs->ip)
		steps_confirm_interrupt();
	for (;;) {
		if (!stepper->has_left && trigger_en(tracer)) {
			tracer->now = rdtsc();
			packets_enter_user(tracer, regs->ip);
		}
		stepper->has_left = true;
		stepper->ip = regs->ip;
		if (!tracer->wants_interrupt)
			break;
		raise_interrupt(stepper, tracer);
	}
	count_untraced_time(stepper, stepper->task == current && !is_same_slice);
	stepper->task = current;
	stepper->switches = switches;
	stepper->leaf = regs->ax;
	stepper->subleaf = regs->cx;
	stepper->has_left = false;
	stepper->was_traced = trigger_en(tracer);
	stepper->is_stepping = stepper->was_traced || stepper->was_measured;
	if (stepper->is_stepping)
		regs->flags |= X86_EFLAGS_TF;
}

/* QEMU does not know PTWRITE. Only its register forms are emulated. */
static bool emulate_ptwrite(struct stepper *stepper, struct pt_regs *regs)
{
	struct tracer *tracer = this_cpu_ptr(&pt_tracer);
	u8 rex = peek(regs->ip + 1, false), modrm;
	u64 opcode = regs->ip + 1 + (rex >> 4 == 4), value;

	if (!(pt_processor->features & FEATURE_PTWRITE) || peek(regs->ip, false) != 0xf3 ||
	    peek(opcode, false) != 0x0f || peek(opcode + 1, false) != 0xae ||
	    (modrm = peek(opcode + 2, false)) >> 3 != 0x1c)
		return false;
	if (rex >> 4 != 4)
		rex = 0;
	value = regs_get_register(regs, pt_regs_offset(regs, (modrm & 7) | (rex & 1) << 3));
	if (stepper->has_left && trigger_en(tracer))
		packets_ptwrite(tracer, regs->ip, value, rex & 8);
	regs->ip = stepper->ip = opcode + 3;
	return true;
}

static int on_trap(struct notifier_block *block, unsigned long kind, void *data)
{
	struct stepper *stepper = this_cpu_ptr(&pt_stepper);
	const struct die_args *trap = data;
	bool is_own = false;

	if (!trap->regs || !user_mode(trap->regs))
		return NOTIFY_DONE;
	if (kind == DIE_DEBUG) /* @err points to DR6 */
		is_own = stepper->has_left && *(unsigned long *)trap->err & DR_STEP;
	else if (kind == DIE_TRAP && trap->trapnr == X86_TRAP_UD)
		is_own = emulate_ptwrite(stepper, trap->regs);
	stepper->is_invisible = is_own;
	return is_own ? NOTIFY_STOP : NOTIFY_DONE;
}

void __init steps_init(void)
{
	static struct notifier_block traps = { .notifier_call = on_trap };

	register_die_notifier(&traps);
	register_nmi_handler(NMI_LOCAL, on_nmi, 0, "pt-model");
}
