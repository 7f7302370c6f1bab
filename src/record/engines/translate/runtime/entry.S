/* The ways between translated code, the kernel and the runtime's C code. A signal can arrive at any
 * instruction outside C, and recover.c knows the labels here. */
#include "src/record/engines/translate/runtime/offsets.h"

#include <sys/syscall.h>

	.intel_syntax noprefix

#define SIG_SETMASK 2

	.macro label name
	.globl \name
	.hidden \name
\name:
	.endm

/* Runs "op register, index" for the registers that a system call uses, in the order of
 * slot->saved. */
	.macro for_syscall_registers op
	\op rax, 0, 0
	\op rcx, 1, 1
	\op rdx, 2, 2
	\op rsi, 3, 6
	\op rdi, 4, 7
	\op r10, 5, 10
	\op r11, 6, 11
	.endm

	.macro for_other_registers op
	\op rbx, 3
	\op rbp, 5
	\op r8, 8
	\op r9, 9
	\op r12, 12
	\op r13, 13
	\op r14, 14
	\op r15, 15
	\op rsp, 4
	.endm

	.macro to_slot reg, index, number
	mov gs:[SLOT_SAVED + 8 * \index], \reg
	.endm

	.macro from_slot reg, index, number
	mov \reg, gs:[SLOT_SAVED + 8 * \index]
	.endm

	.macro slot_to_regs reg, index, number
	mov rax, gs:[SLOT_SAVED + 8 * \index]
	mov [rdi + 8 * \number], rax
	.endm

	.macro regs_to_slot reg, index, number
	mov rax, [rdi + 8 * \number]
	mov gs:[SLOT_SAVED + 8 * \index], rax
	.endm

	.macro to_regs reg, number
	mov [rdi + 8 * \number], \reg
	.endm

	.macro from_regs reg, number
	mov \reg, [rdi + 8 * \number]
	.endm

/* Keeps the flags and the stack. The program's mask goes to slot->mask. */
	.macro block_signals
	rdtsc
	mov gs:[SLOT_ENTERED_AT], eax
	mov gs:[SLOT_ENTERED_AT + 4], edx
	mov eax, SYS_rt_sigprocmask
	mov edi, SIG_SETMASK
	lea rsi, [rip + all_signals]
	mov rdx, gs:[SLOT_SELF]
	lea rdx, [rdx + SLOT_MASK]
	mov r10d, 8
	syscall
	.endm

/* Leaves the thread in %rdi, and goes on on its stack with flags that C code can run with. */
	.macro switch_to_runtime
	mov rdi, gs:[SLOT_THREAD]
	for_other_registers to_regs
	lea rsp, [rdi + THREAD_STACK_TOP]
	pushfq
	pop rax
	mov [rdi + REGS_RFLAGS], rax
	test eax, 0x40400 /* alignment check, direction */
	jz 1f
	push 0
	popfq
1:
	.endm

	.section .header, "ax"
	label runtime_header
	.long start - runtime_header, evict - runtime_header
	.long evicted - runtime_header, runtime_end - runtime_header
	.zero SETTINGS_SIZE

	.text
	.balign 8
all_signals:
	.quad -1

start:
	lea rsp, [rdi + THREAD_STACK_TOP]
	push 0
	popfq
	call thread_main

/* The recorder stops the thread once the runtime is unmapped, and sets its registers. */
evict:
	lea rsp, [rip + evict_stack_top]
	cld
	call evict_main
	mov rdi, [rip + runtime_header + 16]
	mov rsi, [rip + runtime_header + 24]
	mov eax, SYS_munmap
	syscall
evicted:
	ud2

	label enter
	for_syscall_registers to_slot
	label enter_saved
	block_signals
	label enter_blocked
	switch_to_runtime
	for_syscall_registers slot_to_regs
	call exit_main

	label signal_entry
	block_signals
	label signal_blocked
	switch_to_runtime
	call signal_main

	label resume
	for_syscall_registers regs_to_slot
	push [rdi + REGS_RFLAGS]
	popfq
	for_other_registers from_regs
	mov eax, SYS_rt_sigprocmask
	mov edi, SIG_SETMASK
	mov rsi, gs:[SLOT_SELF]
	lea rsi, [rsi + SLOT_MASK]
	mov edx, 0
	mov r10d, 8
	syscall
	label resume_unblocked
	rdtsc
	mov rcx, gs:[SLOT_PAUSE_END]
	mov [rcx], eax
	mov [rcx + 4], edx
	for_syscall_registers from_slot
	jmp gs:[SLOT_TARGET]
	label resume_end

	label jump_with
	push [rdi + REGS_RFLAGS]
	popfq
	mov rcx, rsi
	for_other_registers from_regs
	jmp rcx

	label return_from_signal
	mov rsp, rdi
	mov eax, SYS_rt_sigreturn
	syscall

	label clone_thread
	push rbx
	mov rbx, rsi
	mov rax, [rdi]
	mov rsi, [rdi + 8 * 6]
	mov rdx, [rdi + 8 * 2]
	mov r10, [rdi + 8 * 10]
	mov r8, [rdi + 8 * 8]
	mov rdi, [rdi + 8 * 7]
	mov r9, rsp
	syscall
	test rax, rax
	jz 1f
	pop rbx
	ret
	/* A child that was given no stack has its parent's, which child_main() gets as 0. */
1:	mov rsi, rsp
	cmp rsp, r9
	cmove rsi, rax
	mov rdi, rbx
	lea rsp, [rdi + THREAD_STACK_TOP]
	call child_main

	label exit_thread
	mov byte ptr [rsi], 1
	mov eax, SYS_exit
	syscall

	label read_vectors
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movq [rdi + 8 * \n], xmm\n
	.endr
	ret

	label memcpy
	label memmove
	mov rax, rdi
	mov rcx, rdx
	sub rdx, 1
	jb 2f
	mov r8, rdi
	sub r8, rsi
	cmp r8, rcx
	jb 1f
	rep movsb
	ret
1:	mov cl, [rsi + rdx]
	mov [rdi + rdx], cl
	sub rdx, 1
	jnb 1b
2:	ret

	label memset
	mov r8, rdi
	mov eax, esi
	mov rcx, rdx
	rep stosb
	mov rax, r8
	ret

	.bss
	.balign 16
	.zero 8192
evict_stack_top:

	.section .note.GNU-stack, "", @progbits
