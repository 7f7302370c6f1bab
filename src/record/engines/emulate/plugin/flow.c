/* QEMU reports each block as it begins. How the block before it ended gives the packets. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "support/inline.h"

#include <signal.h>
#include <ucontext.h>

#define COLD __attribute__((noinline, cold))
#define VSYSCALL_PAGE UINT64_C(0xffffffffff600000)

/* In uc_flags, which QEMU writes anew for each signal: the trace has shown this handler begin. */
#define FRAME_SEEN (1UL << 31)

/* From a signal frame's return address to its siginfo; the kernel's sigset has one word. */
#define SIGINFO_OFFSET (8 + offsetof(ucontext_t, uc_sigmask) + 8)

/* QEMU does not report signals, but a handler begins with registers like no other code's. */
static ucontext_t *new_signal_frame(uint64_t rsp, uint64_t rdx, uint64_t rsi, uint64_t rdi,
				    uint64_t rax)
{
	ucontext_t *frame = (ucontext_t *)rdx;

	if (rdx != rsp + 8 || rsi != rsp + SIGINFO_OFFSET || rax || !rdi || rdi >= NSIG ||
	    frame->uc_flags & FRAME_SEEN)
		return NULL;
	return (uint64_t)frame->uc_mcontext.fpregs - rsi < PAGE ? frame : NULL;
}

HOT void finish_block(struct trace *trace, block_t block, uint64_t next)
{
	switch (block_kind(block)) {
	case BLOCK_BRANCH:
		trace_result(trace, next != block_end(block));
		break;
	case BLOCK_CALL:
		trace_push(trace, block_end(block));
		trace_stamp(trace);
		break;
	case BLOCK_JUMP:
		trace_stamp(trace);
		break;
	case BLOCK_RETURN:
		trace_return(trace, next);
		break;
	case BLOCK_CALL_INDIRECT:
		trace_push(trace, block_end(block));
		trace_ip(trace, PACKET_TIP, next);
		break;
	case BLOCK_JUMP_INDIRECT:
		trace_ip(trace, PACKET_TIP, next);
		break;
	case BLOCK_ESCAPE_INDIRECT:
		trace->return_count = 0;
		trace_ip(trace, PACKET_TIP, next);
		break;
	case BLOCK_ESCAPE: /* an interrupt gives a decoder the address that it lacks */
		trace->return_count = 0;
		trace_interrupt(trace, next);
		trace_enable(trace, next);
		break;
	case BLOCK_KERNEL:
		trace_enable(trace, next);
		break;
	default:
		break;
	}
}

static void set_block(struct guest_thread *thread, block_t block)
{
	thread->block = block;
	trace_commit(&thread->trace, block);
}

/* The thread was stopped before the instruction at @ip, by a fault of its own or from outside. */
static void interrupt(struct guest_thread *thread, uint64_t ip, bool is_fault)
{
	block_t block = thread->block;

	if (block_kind(block) == BLOCK_KERNEL)
		return;
	if (!(is_fault ? block_holds(block, ip) : block_was_left_at(block, ip))) {
		if (block_kind(block) == BLOCK_TRAP)
			ip = block_end(block);
		finish_block(&thread->trace, block, ip);
	}
	trace_interrupt(&thread->trace, ip);
	set_block(thread, BLOCK_KERNEL);
}

/* QEMU 7.2 leaves a handler's stack 8 bytes off the alignment that compiled code relies on. The
 * padding that it puts after the siginfo belongs before the frame. */
static void align_signal_frame(struct guest_registers *registers)
{
	uint8_t *frame = (uint8_t *)registers->rsp;

	if (registers->rsp % 16)
		return;
	memmove(frame + 8, frame, SIGINFO_OFFSET + sizeof(siginfo_t));
	registers->rsp += 8;
	registers->rsi += 8;
	registers->rdx += 8;
}

/* Signals can pile up before a handler runs; the first one interrupted the thread. */
static void notice_signal(struct guest_thread *thread)
{
	struct guest_registers *now = thread->registers;
	ucontext_t *frame = new_signal_frame(now->rsp, now->rdx, now->rsi, now->rdi, now->rax);
	uint64_t number = now->rdi;
	const greg_t *then;

	if (!frame)
		return;
	frame->uc_flags |= FRAME_SEEN;
	for (;; number = then[REG_RDI]) {
		then = frame->uc_mcontext.gregs;
		frame = new_signal_frame(then[REG_RSP], then[REG_RDX], then[REG_RSI], then[REG_RDI],
					 then[REG_RAX]);
		if (!frame)
			break;
	}
	crashes_note_handler(thread, (int)number, then[REG_RIP]);
	interrupt(thread, then[REG_RIP],
		  number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL);
	align_signal_frame(now);
}

void flow_enter_kernel(struct guest_thread *thread)
{
	if (block_kind(thread->block) == BLOCK_SYSCALL) {
		trace_disable(&thread->trace);
		set_block(thread, BLOCK_KERNEL);
	} else {
		interrupt(thread, block_end(thread->block), false);
	}
}

void flow_crash(struct guest_thread *thread)
{
	interrupt(thread, thread->registers->rip, true);
}

/* The trace is committed first, since making room may wait for the recorder to take it. */
static COLD void make_room(struct guest_thread *thread)
{
	trace_make_room(&thread->trace, block_start(thread->block));
	trace_commit(&thread->trace, thread->block);
}

HOT void begin_block(struct guest_thread *thread, block_t block)
{
	finish_block(&thread->trace, thread->block, block_start(block));
	set_block(thread, block);
	if (__builtin_expect(thread->trace.out >= thread->trace.limit, 0))
		make_room(thread);
}

/* What every callback must do first; the usual one only does it when in doubt. */
static struct guest_thread *prepare_thread(unsigned vcpu, struct guest_registers *registers)
{
	struct guest_thread *thread = this_thread ? this_thread : thread_begin(vcpu, registers);

	notice_signal(thread);
	return thread;
}

static COLD void begin_block_slowly(unsigned vcpu, block_t block, struct guest_registers *registers)
{
	begin_block(prepare_thread(vcpu, registers), block);
}

NEVER_INLINE void begin_any_block(struct guest_thread *thread, block_t block)
{
	begin_block(thread, block);
}

/* Most blocks end in a conditional branch. Their way through here makes no call. */
static void on_block(unsigned vcpu, void *block)
{
	struct guest_registers *registers = GUEST_REGISTERS();
	struct guest_thread *thread = this_thread;

	if (__builtin_expect(!thread || registers->rsi == registers->rsp + SIGINFO_OFFSET, 0))
		begin_block_slowly(vcpu, (block_t)block, registers);
	else if (block_kind(thread->block) == BLOCK_BRANCH)
		begin_block(thread, (block_t)block);
	else
		begin_any_block(thread, (block_t)block);
}

/* QEMU gives up a block halfway to run one instruction alone: an unaligned atomic one, or one that
 * changes the block's own page. */
static void on_lone_instruction(unsigned vcpu, void *block)
{
	struct guest_thread *thread = prepare_thread(vcpu, GUEST_REGISTERS());

	if (block_holds(thread->block, block_start((block_t)block)))
		set_block(thread, (block_t)block);
	else
		begin_block(thread, (block_t)block);
}

/* If that is put off in turn, an ordinary block begins with the atomic instruction. */
static void on_atomic_block(unsigned vcpu, void *block)
{
	struct guest_thread *thread = prepare_thread(vcpu, GUEST_REGISTERS());

	if (block_was_left_at(thread->block, block_start((block_t)block)))
		set_block(thread, (block_t)block);
	else
		begin_block(thread, (block_t)block);
}

static void await_snapshot(void)
{
	uint32_t seen = 0;

	process.shared->triggered = true;
	while (wait_for_recorder(&seen))
		continue;
}

static void on_trigger(unsigned vcpu, void *block)
{
	begin_block_slowly(vcpu, (block_t)block, GUEST_REGISTERS());
	await_snapshot();
}

/* The kernel emulates these old entry points when they fault. */
static void on_vsyscall(unsigned vcpu, void *address)
{
	interrupt(prepare_thread(vcpu, GUEST_REGISTERS()), (uint64_t)address, false);
}

static void leave_filter(struct guest_thread *thread, uint64_t ip)
{
	block_t block = thread->block;

	if (block_kind(block) == BLOCK_KERNEL)
		return;
	if (block_kind(block) == BLOCK_SILENT && block_end(block) == ip)
		trace_interrupt(&thread->trace, ip);
	else
		trace_leave_filter(&thread->trace, ip);
	set_block(thread, BLOCK_KERNEL);
}

static void on_filtered_block(unsigned vcpu, void *address)
{
	leave_filter(prepare_thread(vcpu, GUEST_REGISTERS()), (uint64_t)address);
}

static void on_filtered_trigger(unsigned vcpu, void *address)
{
	leave_filter(prepare_thread(vcpu, GUEST_REGISTERS()), (uint64_t)address);
	await_snapshot();
}

static qemu_block_callback *callback_for(block_t block, size_t instructions, unsigned flags)
{
	if (flags & CODE_TRIGGER)
		return on_trigger;
	if (instructions == 1 && block_kind(block) == BLOCK_SILENT)
		return on_lone_instruction;
	return is_atomic_instruction(block_start(block)) ? on_atomic_block : on_block;
}

static void on_translation(qemu_plugin_id_t id, struct qemu_plugin_tb *tb)
{
	uint64_t data = qemu_plugin_tb_vaddr(tb);
	unsigned flags = code_flags(data);
	qemu_block_callback *callback;

	(void)id;
	if (data >= VSYSCALL_PAGE) {
		callback = on_vsyscall;
	} else if (!(flags & CODE_SELECTED)) {
		callback = flags & CODE_TRIGGER ? on_filtered_trigger : on_filtered_block;
	} else {
		data = block_describe(tb, flags & CODE_IN_FILE);
		callback = callback_for(data, qemu_plugin_tb_n_insns(tb), flags);
	}
	qemu_plugin_register_vcpu_tb_exec_cb(tb, callback, 0, (void *)data);
}

void flow_install(qemu_plugin_id_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}
