/* Runs the threads on the CPUs, and reports what a kernel would. */
#include "tests/pmu/sim/sim.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_TSC UINT64_C(900000000000000)
#define STEP_TICKS 4
#define KERNEL_TICKS 2000
#define SLICE_STEPS_MAX 6000
#define STEPS_BEFORE_ATTACH 5000

static uint64_t random_below(uint64_t bound)
{
	sim.random = sim.random * 6364136223846793005U + 1442695040888963407U;
	return (sim.random >> 33) % bound;
}

static void load_flow(void)
{
	const char *path = getenv("SIM_FLOW");
	int fd = path ? __real_open(path, O_RDONLY | O_CLOEXEC) : -1;
	const struct step *steps;
	struct stat file;

	if (fstat(fd, &file))
		sim_panic("cannot read SIM_FLOW");
	sim.flow = __real_mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	__real_close(fd);
	steps = (const struct step *)(sim.flow + 1);
	for (uint32_t i = 0; i < sim.flow->thread_count; i++) {
		sim.threads[i] = (struct thread){ steps, steps + sim.flow->step_counts[i],
						  FLOW_NEW_TIDS + i, .last_cpu = -1 };
		steps = sim.threads[i].end;
	}
	for (int i = 0; i < CPUS; i++)
		sim.cpus[i] = (struct cpu){ i, -1 };
	sim.tsc = sim.first_tsc = FIRST_TSC;
	sim.random = setting("SIM_SEED", 1);
}

/* The process's real threads stand for the first ones of the flow. With more than one, it is a
 * process that the recorder attaches to; otherwise it is the held child. */
static void adopt_process(pid_t pid)
{
	uint32_t count = 0;
	char path[32];
	DIR *folder;

	load_flow();
	sim.pid = pid;
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	folder = opendir(path);
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		if (entry->d_name[0] == '.' || count == sim.flow->thread_count)
			continue;
		sim.threads[count].tid = strtol(entry->d_name, NULL, 10);
		sim.threads[count++].state = THREAD_READY;
	}
	if (folder)
		closedir(folder);
	sim.attached = count > 1;
}

int machine_thread_of(pid_t tid)
{
	if (!sim.pid)
		adopt_process(tid);
	for (int i = 0; i < FLOW_THREADS_MAX; i++)
		if (sim.threads[i].tid == tid && sim.threads[i].state != THREAD_UNBORN)
			return i;
	return -1;
}

#define for_each_sideband(event, cpu)                                                              \
	for (struct event * (event) = NULL;                                                        \
	     ((event) = event_running(event, PERF_TYPE_SOFTWARE, (cpu)->thread, (cpu)->number));)

static void report_switch(const struct cpu *cpu, uint16_t misc)
{
	for_each_sideband(event, cpu) if (event->attr.context_switch)
		buffer_record(event, cpu, cpu->thread, PERF_RECORD_SWITCH, misc, NULL, 0);
}

static void report_task(const struct cpu *cpu, uint32_t type, int thread)
{
	uint32_t body[6] = { sim.pid, sim.pid, sim.threads[thread].tid, sim.pid };

	for_each_sideband(event, cpu) if (event->attr.task)
		buffer_record(event, cpu, cpu->thread, type, 0, body, sizeof(body));
}

static void report_exec(const struct cpu *cpu)
{
	struct {
		int32_t pid, tid;
		char name[16];
	} comm = { sim.pid, sim.pid, "work" };
	struct {
		int32_t pid, tid;
		uint64_t start, size, offset, device, inode, generation;
		uint32_t protection, flags;
		char path[sizeof(sim.flow->program)];
	} map = { sim.pid,
		  sim.pid,
		  sim.flow->start,
		  sim.flow->size,
		  sim.flow->offset,
		  .protection = PROT_READ | PROT_EXEC,
		  .flags = MAP_PRIVATE };
	struct stat file;

	map.inode = stat(sim.flow->program, &file) ? 0 : file.st_ino;
	memcpy(map.path, sim.flow->program, sizeof(map.path));
	for_each_sideband(event, cpu)
	{
		if (event->attr.comm)
			buffer_record(event, cpu, 0, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC,
				      &comm, sizeof(comm));
		if (event->attr.mmap && event->attr.mmap2)
			buffer_record(event, cpu, 0, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &map,
				      sizeof(map));
	}
}

static void start_threads(const struct cpu *cpu)
{
	for (uint32_t i = 1; i < sim.flow->thread_count; i++) {
		struct thread *thread = &sim.threads[i];

		if (thread->state != THREAD_UNBORN)
			continue;
		thread->state = THREAD_READY;
		thread->ready_since = sim.tsc + KERNEL_TICKS;
		thread->is_clone = true;
		for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++) {
			if (!event->copies[0].exists)
				continue;
			if (event->attr.inherit)
				event->copies[i] = (struct copy){ true, event->copies[0].enabled };
			if (!event->attr.inherit || event->attr.sample_type & PERF_SAMPLE_READ)
				thread->is_clone = false;
		}
		report_task(cpu, PERF_RECORD_FORK, i);
	}
}

static void enter_kernel(struct cpu *cpu, bool must_switch)
{
	if (!cpu->in_kernel)
		packets_interrupt(&cpu->tracer, sim.threads[cpu->thread].at->address);
	cpu->in_kernel = true;
	cpu->must_switch |= must_switch;
	cpu->busy_until = sim.tsc + KERNEL_TICKS;
}

static void update_tracer(struct cpu *cpu)
{
	struct event *wanted = event_running(NULL, PT_TYPE, cpu->thread, cpu->number);

	if (wanted == cpu->tracer.event)
		return;
	enter_kernel(cpu, false);
	tracer_stop(cpu);
	if (wanted)
		tracer_start(cpu, wanted);
}

void machine_reschedule(void)
{
	for (struct cpu *cpu = sim.cpus; sim.started && cpu < sim.cpus + CPUS; cpu++)
		if (cpu->thread >= 0)
			update_tracer(cpu);
}

static int pick_thread(void)
{
	int first = random_below(FLOW_THREADS_MAX);

	for (int i = 0; i < FLOW_THREADS_MAX; i++) {
		const struct thread *thread = &sim.threads[(first + i) % FLOW_THREADS_MAX];

		if (thread->state == THREAD_READY && thread->ready_since <= sim.tsc)
			return thread - sim.threads;
	}
	return -1;
}

static void place(struct cpu *cpu, int index)
{
	struct thread *thread = &sim.threads[index];

	sim.migrations += thread->last_cpu >= 0 && thread->last_cpu != cpu->number;
	thread->last_cpu = cpu->number;
	thread->state = THREAD_RUNNING;
	cpu->thread = index;
	cpu->slice = 1 + random_below(SLICE_STEPS_MAX);
	cpu->tracer.return_count = 0;
	cpu->in_kernel = true;
	cpu->must_switch = false;
	cpu->busy_until = sim.tsc + KERNEL_TICKS;
}

static void switch_out(struct cpu *cpu, int next)
{
	struct thread *thread = &sim.threads[cpu->thread];
	/* The kernel swaps two such contexts, and leaves their events running. */
	bool swaps = next >= 0 && thread->is_clone && sim.threads[next].is_clone;

	if (thread->at == thread->end) {
		report_task(cpu, PERF_RECORD_EXIT, cpu->thread);
		thread->state = THREAD_DEAD;
		swaps = false;
	} else {
		report_switch(cpu, PERF_RECORD_MISC_SWITCH_OUT);
	}
	sim.swaps += swaps;
	if (!swaps)
		tracer_stop(cpu);
	if (thread->state == THREAD_RUNNING)
		thread->state = THREAD_READY;
	thread->ready_since = sim.tsc + KERNEL_TICKS;
	cpu->thread = -1;
}

static void schedule(struct cpu *cpu)
{
	/* Now and then another process gets the CPU. */
	int next = random_below(8) ? pick_thread() : -1;

	if (cpu->thread >= 0)
		switch_out(cpu, next);
	cpu->busy_until = sim.tsc + KERNEL_TICKS;
	if (next < 0)
		return;
	sim.tsc += 16 * STEP_TICKS;
	place(cpu, next);
	update_tracer(cpu);
	sim.tsc += 16 * STEP_TICKS;
	report_switch(cpu, 0);
}

static bool hits_breakpoint(struct cpu *cpu, uint32_t address)
{
	bool hit = false;

	for (struct event *event = NULL;
	     (event = event_running(event, PERF_TYPE_BREAKPOINT, cpu->thread, cpu->number));) {
		if (event->attr.bp_addr != address)
			continue;
		buffer_record(event, cpu, cpu->thread, PERF_RECORD_SAMPLE, 0, &event->attr.bp_addr,
			      8);
		hit = true;
	}
	return hit;
}

static bool others_live(void)
{
	for (uint32_t i = 1; i < sim.flow->thread_count; i++)
		if (sim.threads[i].state != THREAD_DEAD)
			return true;
	return false;
}

/* Whether something takes the thread into the kernel before its next instruction. */
static bool is_interrupted(struct cpu *cpu, struct thread *thread)
{
	if (!cpu->thread && thread->at->address == sim.flow->join_address && others_live()) {
		enter_kernel(cpu, true);
		start_threads(cpu);
		thread->state = THREAD_JOINING;
	} else if (tracer_interrupts(&cpu->tracer)) {
		enter_kernel(cpu, false);
		tracer_stop(cpu);
		update_tracer(cpu);
	} else if (!cpu->slice) {
		enter_kernel(cpu, true);
	} else if (sim.has_breakpoints && !thread->passed_breakpoint &&
		   hits_breakpoint(cpu, thread->at->address)) {
		thread->passed_breakpoint = true;
		enter_kernel(cpu, false);
	}
	return cpu->in_kernel;
}

static void execute(struct cpu *cpu, struct thread *thread)
{
	const struct step *step = thread->at++;

	thread->passed_breakpoint = false;
	cpu->slice--;
	packets_step(&cpu->tracer, step, thread->at < thread->end ? thread->at->address : 0);
	if (step->kind != STEP_SYSCALL && thread->at < thread->end)
		return;
	cpu->in_kernel = true;
	enter_kernel(cpu, thread->at == thread->end || !random_below(4));
}

static void step_cpu(struct cpu *cpu)
{
	struct thread *thread = cpu->thread < 0 ? NULL : &sim.threads[cpu->thread];

	if (sim.tsc < cpu->busy_until)
		return;
	if (!thread || cpu->must_switch) {
		schedule(cpu);
	} else if (cpu->in_kernel) {
		cpu->in_kernel = false;
		packets_enter_user(&cpu->tracer, thread->at->address);
	} else if (!is_interrupted(cpu, thread)) {
		execute(cpu, thread);
	}
}

/* Tracing begins on a running thread, which therefore has no record of being switched in. */
static void start_machine(void)
{
	sim.started = true;
	for (struct event *event = sim.events; !sim.attached && event < sim.events + EVENTS_MAX;
	     event++)
		event->copies[0].enabled |= event->copies[0].exists && event->attr.enable_on_exec;
	if (sim.attached) {
		while (sim.threads[0].at->address != sim.flow->join_address)
			sim.threads[0].at++;
		for (int i = 1; sim.threads[i].state == THREAD_READY; i++)
			sim.threads[i].at += STEPS_BEFORE_ATTACH;
		place(&sim.cpus[1], 1);
	}
	place(&sim.cpus[0], 0);
	machine_reschedule();
	if (!sim.attached)
		report_exec(&sim.cpus[0]);
}

static void finish_machine(void)
{
	FILE *log = fopen("sim.log", "we");

	if (!log)
		sim_panic("cannot write sim.log");
	fprintf(log,
		"wraps: %" PRIu64 "\ntruncations: %" PRIu64 "\nmigrations: %" PRIu64
		"\nswaps: %" PRIu64 "\nuntraced per mille: %" PRIu64 "\n",
		sim.wraps, sim.truncations, sim.migrations, sim.swaps,
		1000 * sim.untraced_ticks / (sim.tsc - sim.first_tsc));
	fclose(log);
	sim.finished = true;
	raise(sim.attached ? SIGINT : SIGCHLD);
}

/* True if there were any; the recorder is woken again. */
static bool apply_late_disables(void)
{
	for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++) {
		for (struct copy *copy = event->copies; copy < event->copies + FLOW_THREADS_MAX;
		     copy++) {
			if (!copy->disable_pending)
				continue;
			copy->disable_pending = copy->enabled = false;
			buffer_wake(event->buffer);
		}
	}
	return sim.woke;
}

static void step_machine(void)
{
	uint64_t before = sim.tsc;
	bool untraced = false;

	sim.tsc += STEP_TICKS;
	sim.steps++;
	if (sim.threads[0].state == THREAD_JOINING && !others_live())
		sim.threads[0].state = THREAD_READY;
	for (struct cpu *cpu = sim.cpus; cpu < sim.cpus + CPUS; cpu++) {
		step_cpu(cpu);
		untraced |= cpu->thread >= 0 && !cpu->tracer.event;
	}
	sim.untraced_ticks += untraced ? sim.tsc - before : 0;
}

void machine_advance(uint64_t steps)
{
	if (steps && sim.attached && !sim.started)
		start_machine();
	while (sim.started && steps--)
		step_machine();
}

void machine_run(void)
{
	uint64_t lag = setting("SIM_LAG", 100), every = setting("SIM_USR2_EVERY", 0);

	sim.woke = false;
	if (!sim.started)
		start_machine();
	if (apply_late_disables())
		return;
	while (!sim.woke || lag--) {
		step_machine();
		if (sim.threads[0].state == THREAD_DEAD) {
			finish_machine();
			return;
		}
		if (every && sim.steps % every == 0) {
			raise(SIGUSR2);
			return;
		}
	}
}
