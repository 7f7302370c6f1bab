/* The kernel delivers a signal as the program asked, on its stack and with its mask, but to the
 * runtime's handler. That puts the program's own state into the frame, and runs the program's
 * handler from the cache. sigreturn does the reverse. */
#include "src/record/engines/translate/runtime/cache.h"

#include <errno.h>
#include <signal.h>
#include <sys/ucontext.h>

#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE 1
#define MASK_SIZE 8

/* As the kernel lays it out: its signal set is smaller than libc's. */
struct signal_context {
	uint64_t flags, link;
	stack_t stack;
	mcontext_t machine;
	uint64_t mask;
};

struct signal_frame {
	uint64_t restorer;
	struct signal_context context;
	siginfo_t info;
};

/* Where a signal interrupted the program, to tell whether its handler changed that. It is kept in a
 * part of the frame that the kernel does not use. */
struct interruption {
	uint64_t check; /* the frame's address, inverted: it can be from before attaching */
	uint64_t rip, rsp;
	uint64_t starts_handler; /* of a signal that came with this one */
};

static const uint8_t context_index[REG_COUNT] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static void read_context(const struct signal_context *context, struct regs *regs)
{
	for (size_t i = 0; i < REG_COUNT; i++)
		regs->r[i] = context->machine.gregs[context_index[i]];
	regs->rip = context->machine.gregs[REG_RIP];
	regs->rflags = context->machine.gregs[REG_EFL];
}

static void write_context(struct signal_context *context, const struct regs *regs)
{
	for (size_t i = 0; i < REG_COUNT; i++)
		context->machine.gregs[context_index[i]] = (greg_t)regs->r[i];
	context->machine.gregs[REG_RIP] = (greg_t)regs->rip;
	context->machine.gregs[REG_EFL] = (greg_t)regs->rflags;
}

/* These are caught without a handler too, so that the recording and a core file say where. */
static bool is_crash(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGTRAP || number == SIGABRT;
}

static bool is_caught(int number, const struct signal_action *action)
{
	return action->handler > HANDLER_IGNORE ||
	       (action->handler == HANDLER_DEFAULT && is_crash(number));
}

static long set_action(int number, const struct signal_action *action, struct signal_action *old)
{
	return raw_syscall(SYS_rt_sigaction, number, action, old, MASK_SIZE);
}

static long install(int number, const struct signal_action *action)
{
	enum {
		HAS_RESTORER = 0x04000000
	};
	struct signal_action ours = *action;

	if (is_caught(number, action)) {
		ours.handler = (uint64_t)signal_entry;
		ours.flags |= SA_SIGINFO | (action->handler ? 0 : HAS_RESTORER);
	}
	return set_action(number, &ours, NULL);
}

static void remember(struct signal_actions *actions, int number, const struct signal_action *action)
{
	actions->of[number] = *action;
	if (action->handler > HANDLER_IGNORE)
		actions->last_handler[number] = action->handler;
}

void signals_take_over(struct signal_actions *actions)
{
	for (int number = 1; number < SIGNAL_COUNT; number++) {
		struct signal_action action = { 0 };

		set_action(number, NULL, &action);
		remember(actions, number, &action);
		if (is_caught(number, &action))
			install(number, &action);
	}
}

void signals_restore(const struct signal_actions *actions)
{
	for (int number = 1; number < SIGNAL_COUNT; number++)
		if (is_caught(number, &actions->of[number]))
			set_action(number, &actions->of[number], NULL);
}

/* Returns 0, or the kernel's error. */
static long change_action(struct signal_actions *actions, int number, struct signal_action action)
{
	const uint64_t ours = SA_SIGINFO | (action.handler ? 0 : 0x04000000);
	struct signal_action stored = { 0 };
	long result = install(number, &action);

	if (result)
		return result;
	/* The kernel drops flags that it does not know, and programs test for that. */
	set_action(number, NULL, &stored);
	action.flags = (stored.flags & ~ours) | (action.flags & ours);
	action.mask = stored.mask;
	remember(actions, number, &action);
	return 0;
}

long on_sigaction(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	int number = (int)r[RDI];
	struct signal_action action, old;
	long result = 0;

	if (number < 1 || number >= SIGNAL_COUNT || r[R10] != MASK_SIZE)
		return raw_syscall(SYS_rt_sigaction, r[RDI], r[RSI], r[RDX], r[R10]);
	if (r[RSI] && !read_program(&action, r[RSI], sizeof(action)))
		return -EFAULT;
	lock(&runtime.lock);
	old = thread->actions->of[number];
	if (runtime.has_restored && thread->actions == &runtime.actions)
		result = set_action(number, r[RSI] ? &action : NULL, &old);
	else if (r[RSI])
		result = change_action(thread->actions, number, action);
	unlock(&runtime.lock);
	/* The kernel tries the address first. */
	if (!result && r[RDX] && !(result = set_action(SIGKILL, NULL, (void *)r[RDX])))
		memcpy((void *)r[RDX], &old, sizeof(old));
	return result;
}

bool signal_is_waiting(const struct runtime_thread *thread, uint64_t mask, uint64_t flags)
{
	uint64_t pending = 0;

	raw_syscall(SYS_rt_sigpending, &pending, MASK_SIZE);
	for (pending &= ~mask; pending; pending &= pending - 1) {
		const struct signal_action *action =
			&thread->actions->of[__builtin_ctzll(pending) + 1];

		if (action->handler > HANDLER_IGNORE && !(action->flags & flags))
			return true;
	}
	return false;
}

/* Returns 0 if the signal is to end the process. */
static uint64_t take_handler(struct runtime_thread *thread, int number)
{
	struct signal_action *action = &thread->actions->of[number];
	uint64_t handler;

	lock(&runtime.lock);
	handler = action->handler == HANDLER_DEFAULT && is_crash(number)
			  ? 0
			  : thread->actions->last_handler[number];
	if (handler && action->flags & SA_RESETHAND) {
		action->handler = HANDLER_DEFAULT;
		if (!runtime.has_restored)
			install(number, action);
	}
	unlock(&runtime.lock);
	return handler;
}

static struct packet_crash crash_in(const struct signal_frame *frame)
{
	const siginfo_t *info = &frame->info;

	return (struct packet_crash){ frame->context.machine.gregs[REG_RIP],
				      info->si_code > 0 ? (uint64_t)info->si_addr : 0,
				      info->si_signo, info->si_code };
}

/* Sends the signal again with no handler, to arrive at the program's own instruction. */
static _Noreturn void crash(struct runtime_thread *thread, struct signal_frame *frame)
{
	const siginfo_t *info = &frame->info;
	/* A crash reporter raises the signal of a fault again. */
	struct packet_crash packet = info->si_code <= 0 && thread->fault.signal == info->si_signo
					     ? thread->fault
					     : crash_in(frame);

	log_packet(thread, PACKET_CRASH, 0, &packet, sizeof(packet));
	runtime.shared->exit_ticks = ticks_now();
	/* The first process of a namespace survives a signal that is no fault. */
	if (thread->own_pid == 1)
		prepare_to_leave(thread, OBSTACLE_NONE);
	set_action(info->si_signo, &(struct signal_action){ 0 }, NULL);
	raw_syscall(SYS_rt_tgsigqueueinfo, raw_syscall(SYS_getpid), raw_syscall(SYS_gettid),
		    info->si_signo, info);
	return_from_signal((uint64_t)&frame->context);
}

static struct interruption *interruption_in(struct signal_frame *frame)
{
	return (struct interruption *)frame->context.machine.__reserved1;
}

/* @regs are the program's state when the signal came, and become that at the start of its handler.
 */
static void deliver(struct runtime_thread *thread, struct signal_frame *frame, struct regs *regs)
{
	enum {
		FLAGS_CLEARED = 0x10500 /* resume, direction, trap */
	};
	siginfo_t *info = &frame->info;
	uint64_t handler = take_handler(thread, info->si_signo);

	if (info->si_code > 0 && (is_crash(info->si_signo) || info->si_signo == SIGSYS) &&
	    (greg_t)info->si_addr == frame->context.machine.gregs[REG_RIP])
		info->si_addr = (void *)regs->rip;
	write_context(&frame->context, regs);
	if (!handler)
		crash(thread, frame);
	if (info->si_code > 0 && is_crash(info->si_signo))
		thread->fault = crash_in(frame);
	*interruption_in(frame) =
		(struct interruption){ ~(uint64_t)frame, regs->rip, regs->r[RSP] };

	regs->rip = handler;
	regs->rflags &= ~(uint64_t)FLAGS_CLEARED;
	regs->r[RSP] = (uint64_t)frame;
	regs->r[RAX] = 0;
	regs->r[RDI] = info->si_signo;
	regs->r[RSI] = (uint64_t)info;
	regs->r[RDX] = (uint64_t)&frame->context;
}

/* The frame of the signal whose handler had not begun when this one came, or NULL. */
static struct signal_frame *outer_frame(const struct signal_frame *frame)
{
	const greg_t *gregs = frame->context.machine.gregs;

	return gregs[REG_RIP] >= (greg_t)signal_entry && gregs[REG_RIP] < (greg_t)signal_blocked
		       ? (struct signal_frame *)gregs[REG_RSP]
		       : NULL;
}

/* The log is not aligned. A JVM turns alignment checks on for a moment, to see if it can. */
static void excuse_misalignment(const struct runtime_thread *thread, struct signal_frame *frame)
{
	enum {
		FLAG_ALIGNMENT_CHECK = 0x40000
	};
	greg_t *gregs = frame->context.machine.gregs;

	if (frame->info.si_signo != SIGBUS || frame->info.si_code != BUS_ADRALN ||
	    !is_own_access(thread, gregs[REG_RIP]))
		return;
	gregs[REG_EFL] &= ~FLAG_ALIGNMENT_CHECK;
	return_from_signal((uint64_t)&frame->context);
}

void signal_main(struct runtime_thread *thread)
{
	struct signal_frame *innermost = (struct signal_frame *)thread->regs.r[RSP],
			    *frame = innermost;
	struct signal_frame *inner = NULL;

	excuse_misalignment(thread, frame);
	/* Signals that are pending together stack up. Turn the list round to begin with the first.
	 */
	for (struct signal_frame *outer; (outer = outer_frame(frame)); frame = outer) {
		frame->context.machine.gregs[REG_RSP] = (greg_t)inner;
		inner = frame;
	}
	thread->has_own_vectors = false;
	read_context(&frame->context, &thread->regs);
	log_time(thread, thread->slot->entered_at);
	recover_state(thread, &thread->regs);
	deliver(thread, frame, &thread->regs);
	while (inner) {
		frame = inner;
		inner = (struct signal_frame *)frame->context.machine.gregs[REG_RSP];
		deliver(thread, frame, &thread->regs);
		interruption_in(frame)->starts_handler = true;
	}
	if (is_traced(thread->regs.rip))
		log_branch(thread, CALL_BRANCH_SIGNAL, thread->regs.rip, thread->regs.r[RSP]);
	/* A program that single-steps itself would count the cache's instructions. */
	if (innermost->info.si_signo == SIGTRAP && innermost->info.si_code == TRAP_TRACE)
		leave(thread, OBSTACLE_DEBUGGED);
	run_program(thread);
}

/* A handler can send the thread elsewhere: Go makes it call its scheduler, and a JVM sends it to
 * the code for a null pointer. */
static void log_redirection(struct runtime_thread *thread, struct signal_frame *frame)
{
	const struct interruption *before = interruption_in(frame);
	const struct regs *regs = &thread->regs;
	bool is_same = before->rip == regs->rip;

	if (before->check != ~(uint64_t)frame || (is_same && !before->starts_handler) ||
	    !is_traced(regs->rip))
		return;
	log_branch(thread,
		   is_same || regs->r[RSP] == before->rsp - 8 ? CALL_BRANCH_SIGNAL
							      : CALL_BRANCH_JUMP,
		   regs->rip, regs->r[RSP]);
}

void on_sigreturn(struct runtime_thread *thread)
{
	uint64_t sp = thread->regs.r[RSP], code;
	struct signal_frame *frame =
		(struct signal_frame *)(sp - offsetof(struct signal_frame, context));
	struct signal_context context;
	enum obstacle obstacle;

	if (!read_program(&context, sp, sizeof(context)))
		return_from_signal(sp); /* which the kernel answers with SIGSEGV */
	read_context(&context, &thread->regs);
	log_redirection(thread, frame);
	if (prepare_to_run(thread, &code, &obstacle)) {
		frame->context.machine.gregs[REG_RIP] = (greg_t)code;
		log_flush_if_full(thread);
		log_pause(thread);
	} else {
		prepare_to_leave(thread, obstacle);
	}
	return_from_signal(sp);
}
