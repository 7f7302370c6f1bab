/* A Linux kernel with an intel_pt PMU and two CPUs, as far as a recorder can tell. Its rules are
 * those of Linux 6.1's kernel/events/ and arch/x86/events/intel/pt.c.
 *
 * The traced program really runs, but the CPUs execute a recorded flow of it, in virtual time,
 * whenever the recorder waits. So a run depends on that flow and on SIM_SEED, but not on
 * how busy the machine is. Flows differ between machines: tests must hold for any seed.
 *
 * Settings are environment variables, SIM_NAME; the totals go to sim.log. */
#pragma once

#include "tests/pmu/flow.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define CPUS 2
#define PAGE 4096
#define EVENTS_MAX 40
#define PT_TYPE 11

enum config_bit {
	CONFIG_PT = 1 << 0,
	CONFIG_CYC = 1 << 1,
	CONFIG_MTC = 1 << 9,
	CONFIG_TSC = 1 << 10,
	CONFIG_NORETCOMP = 1 << 11,
	CONFIG_BRANCH = 1 << 13,
};

#define MTC_PERIOD(config) ((config) >> 14 & 15)
#define CYC_THRESHOLD(config) ((config) >> 19 & 15)
#define PSB_PERIOD(config) ((config) >> 24 & 15)

struct model {
	const char *name, *vendor, *flags;
	unsigned number, stepping;
	bool has_pmu;
	bool is_modern; /* has psb_cyc, mtc, ip_filtering and topa_multiple_entries */
	unsigned mtc_periods, psb_periods, cycle_thresholds, address_ranges;
	unsigned nominal_ratio, tsc_numerator, tsc_denominator;
};

struct buffer {
	struct perf_event_mmap_page *control;
	uint64_t data_size, aux_size;
	uint8_t *aux, *user_aux; /* the kernel's mapping, and the recorder's */
	bool overwrites;
	uint64_t aux_head, aux_wakeup, aux_watermark;
	uint64_t data_wakeup, lost_records;
};

struct range {
	uint64_t start, end;
};

/* An event, or the copy of it that a thread inherited. */
struct copy {
	bool exists, enabled, has_started, disable_pending;
};

struct event {
	int fd, wake_fd; /* the ends of a pipe; 0 in a free slot */
	struct perf_event_attr attr;
	int thread; /* -1 for the recorder's own */
	int cpu;
	struct buffer *buffer;
	bool is_mapped;
	struct range ranges[4];
	unsigned range_count;
	struct copy copies[FLOW_THREADS_MAX];
};

/* The PT hardware of one CPU. */
struct tracer {
	struct event *event; /* while it is on */
	uint64_t head, limit, interrupt_at;
	bool full, sees_code;
	uint64_t last_ip, since_psb, next_mtc, last_cyc;
	uint64_t taken_bits, first_bit_time;
	unsigned bit_count;
	uint32_t returns[64];
	unsigned return_count;
};

struct thread {
	const struct step *at, *end;
	pid_t tid;
	enum {
		THREAD_UNBORN,
		THREAD_READY,
		THREAD_RUNNING,
		THREAD_JOINING,
		THREAD_DEAD
	} state;
	int last_cpu;
	uint64_t ready_since;
	bool passed_breakpoint;
	bool is_clone; /* its perf context is a plain copy of the main thread's */
};

struct cpu {
	int number, thread; /* -1 while it runs something else */
	bool in_kernel, must_switch;
	uint64_t busy_until, slice;
	struct tracer tracer;
};

struct sim {
	const struct model *model;
	struct event events[EVENTS_MAX];
	uint64_t locked_pages;

	const struct flow *flow;
	struct thread threads[FLOW_THREADS_MAX];
	struct cpu cpus[CPUS];
	pid_t pid;
	bool has_breakpoints, attached, started, finished, woke;
	uint64_t tsc, first_tsc, steps, random;

	uint64_t wraps, truncations, migrations, swaps, untraced_ticks;
};

extern struct sim sim;

int __real_open(const char *path, int flags, ...);
int __real_close(int fd);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);

/* settings.c */
long setting(const char *name, long otherwise);
const struct model *model(void);
_Noreturn void sim_panic(const char *message);

/* events.c */
struct event *event_of(int fd);
/* The next event after @previous of @type that counts while @thread runs on @cpu, or NULL. */
struct event *event_running(struct event *previous, uint32_t type, int thread, int cpu);

/* buffers.c */
void buffer_record(struct event *event, const struct cpu *cpu, int thread, uint32_t type,
		   uint16_t misc, const void *body, size_t size);
void buffer_wake(const struct buffer *buffer);

/* tracer.c: the driver turns the hardware on and off, in the kernel. */
void tracer_start(struct cpu *cpu, struct event *event);
void tracer_stop(struct cpu *cpu);
bool tracer_interrupts(const struct tracer *tracer);

/* packets.c: what the hardware writes. */
void packets_begin(struct tracer *tracer, bool first);
void packets_end(struct tracer *tracer);
void packets_enter_user(struct tracer *tracer, uint32_t address);
void packets_interrupt(struct tracer *tracer, uint32_t address);
void packets_step(struct tracer *tracer, const struct step *step, uint32_t next);
void tracer_write(struct tracer *tracer, const uint8_t *bytes, size_t size);

/* machine.c */
int machine_thread_of(pid_t tid);
/* As an interrupt from another CPU would: brings the hardware in line with the events. */
void machine_reschedule(void);
/* Until the recorder is woken. */
void machine_run(void);
/* While the recorder is busy. */
void machine_advance(uint64_t steps);
