/* The part of QEMU's plugin interface that is used here, since Debian ships no header. None of it
 * changed between versions 1 and 6 of the interface. Version 7 changes every callback, and refuses
 * older plugins. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define QEMU_EXPORT __attribute__((visibility("default")))
#define QEMU_OPTIONAL __attribute__((weak))

/* The error of a system call that QEMU will start again. */
#define QEMU_RESTART 512

typedef uint64_t qemu_plugin_id_t;
struct qemu_plugin_tb;
struct qemu_plugin_insn;

typedef void qemu_block_callback(unsigned vcpu, void *data);
typedef void qemu_syscall_callback(qemu_plugin_id_t id, unsigned vcpu, int64_t number, uint64_t a1,
				   uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,
				   uint64_t a7, uint64_t a8);

QEMU_EXPORT extern int qemu_plugin_version;
QEMU_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const void *info, int argc, char **argv);

void qemu_plugin_register_vcpu_tb_trans_cb(qemu_plugin_id_t id,
					   void (*callback)(qemu_plugin_id_t id,
							    struct qemu_plugin_tb *tb));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb, qemu_block_callback *callback,
					  int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(qemu_plugin_id_t id, qemu_syscall_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(qemu_plugin_id_t id,
					      void (*callback)(qemu_plugin_id_t id, unsigned vcpu,
							       int64_t number, int64_t result));
void qemu_plugin_register_atexit_cb(qemu_plugin_id_t id,
				    void (*callback)(qemu_plugin_id_t id, void *data), void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);

/* Came with version 2; only its presence matters here. */
QEMU_OPTIONAL int qemu_plugin_num_vcpus(void);

/* Insides that Debian's 7.2 exports, for mending its fork. */
QEMU_OPTIONAL void *qemu_get_cpu(int vcpu);
QEMU_OPTIONAL void qemu_plugin_vcpu_exit_hook(void *cpu);

/* How QEMU's CPUX86State begins. The registers are up to date there between blocks. */
struct guest_registers {
	uint64_t rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, numbered[8], rip;
};

/* For a block callback itself. Version 1 has no call that reads registers, and the later one is
 * too slow for every block; but the code that QEMU generates keeps their address in rbp. */
#define GUEST_REGISTERS() (*(struct guest_registers *const *)__builtin_frame_address(0))
