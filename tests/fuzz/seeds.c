#include "tests/fuzz/seeds.h"

#include "decoder/log/writer.h"
#include "tests/fuzz/targets.h"
#include "tests/input/perf_file.h"
#include "tests/lib/harness.h"
#include "tests/pt/hardware.h"

#include <string.h>

/* Before the first TSC of any generated trace. */
#define START (1ULL << 40)

static const char ftrace_atrace[] =
	"# tracer: nop\n"
	"  ui-11 (   10) [000] ...1 50.000100: tracing_mark_write: B|10|draw\n"
	"  <...>-12 (-----) [001] ...1 50.000200: tracing_mark_write: C|10|queue|-3\n"
	"CPU:1 [LOST 12 EVENTS]\n"
	"  ui-11 (   10) [000] ...1 50.000300: tracing_mark_write: S|10|load|7\n"
	"  <idle>-0 [000] d..2 50.000350: sched_switch: prev_comm=swapper/0 prev_pid=0\n"
	"  ui-11 (   10) [000] ...1 50.000400: tracing_mark_write: E|10\n"
	"  ui-11 (   10) [000] ...1 50.000500: tracing_mark_write: F|10|load|7\n";

static const char ftrace_graph[] = "# tracer: function_graph\n"
				   " 0)   0.100 us    |    } /* earlier */\n"
				   " 0)               |  vfs_read() {\n"
				   " 1)   0.250 us    |  fsnotify [ext4]();\n"
				   " 0)   ==========> |\n"
				   " 0)               |    /* a marker */\n"
				   " ------------------------------------------\n"
				   " 1)    cat-12     =>    sh-13\n"
				   " ------------------------------------------\n"
				   " 0) + 12.500 us   |  }\n";

static const char ftrace_latency[] =
	"# tracer: function_graph\n"
	"  5.000001 |   0)  cat-12  |  d.h1 |             |  tick() {\n"
	"  5.000002 |   0)  cat-12  |  d.h1 |   0.300 us  |    now();\n"
	"  5.000009 |   0)  cat-12  |  d.h1 | ! 108.0 us  |  }\n";

static const char thrower[] =
	"struct guard { ~guard(); };\n"
	"void guarded(void (*call)()) { guard g; call(); }\n"
	"template <class T> inline T twice(T x) { if (!x) throw x; return 2 * x; }\n"
	"int run(int x) { guard g; try { return twice(x); } catch (int) { return 1; } }\n";

static struct trace short_trace(const struct program *program, uint64_t seed, unsigned features)
{
	struct trace trace = { 0 };

	hardware_trace(&trace, program, &seed, features, 500, 200);
	return trace;
}

static void add_process(struct perf_file *file)
{
	struct who who = { 10, 10, START };
	struct {
		int32_t pid, tid;
		uint64_t start, size, offset;
		char path[128];
	} mapping = { 10, 10, PROGRAM_BASE, 0x1000, 0x1000 };
	char *path = realpath("program", NULL);

	require(path && strlen(path) < sizeof(mapping.path));
	memcpy(mapping.path, path, strlen(path) + 1);
	free(path);
	add_fact(file, "engine", "pt");
	add_fact(file, "cpuid", "GenuineIntel,6,85,4");
	add_comm(file, "program", MISC_EXEC, who);
	add_kernel(file, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, &mapping, sizeof(mapping), who);
	add_mmap(file, 0x7000, "/lib/gone.so", "id", who);
	add_build_id(file, "/lib/other.so", "sixteen bytes...");
	add_fork(file, 10, (struct who){ 10, 11, START + 1 });
	add_fork(file, 10, (struct who){ 20, 20, START + 2 });
}

/* The time in the trace's first packet after its PSB. */
static uint64_t first_tsc(const struct trace *trace)
{
	uint64_t tsc = 0;

	memcpy(&tsc, trace->bytes.items + 17, 7);
	return tsc;
}

static void add_switches(struct perf_file *file, int32_t cpu, uint64_t time)
{
	static const int32_t threads[][2] = { { 10, 10 }, { 10, 11 }, { 20, 20 } };

	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		const int32_t *thread = threads[(i + (size_t)cpu) % COUNT_OF(threads)];

		add_switch(file, 0, (struct who){ thread[0], thread[1], time, cpu });
		time += 400 << 4 * i;
		add_switch(file, MISC_OUT, (struct who){ thread[0], thread[1], time++, cpu });
	}
}

static void save_recording(const struct program *program, struct perf_file file, const char *name)
{
	struct trace traces[] = { short_trace(program, 1, WITH_EVERYTHING),
				  short_trace(program, 2, WITH_EVERYTHING & ~WITH_OVERFLOWS) };

	add_process(&file);
	for (int32_t cpu = 0; cpu < 2; cpu++)
		add_switches(&file, cpu, first_tsc(&traces[cpu]));
	add_aux_stop(&file, 0, 400, PERF_AUX_FLAG_TRUNCATED, (struct who){ 10, 10, START });
	add_lost(&file, (struct who){ 10, 10, 2 * START });
	add_exit(&file, (struct who){ 20, 20, 2 * START });
	if (file.is_pipe)
		compress_records(&file, 81, 200);
	for (int32_t i = 0; i < 2; i++) {
		struct who who = { 10, 10 + i, 2 * START, i };
		size_t from = file.snapshot ? 100 : 400;

		add_trace(&file, 0, traces[i].bytes.items, 400, who);
		add_trace(&file, from, traces[i].bytes.items + from, traces[i].bytes.count - from,
			  who);
		vec_free(&traces[i].bytes);
	}
	save_perf_file(&file, text("seeds/perfdata/%s", name));
}

static void save_dumps(const struct program *program)
{
	for (unsigned i = 0; i < 4; i++) {
		struct trace trace = short_trace(program, i, WITH_EVERYTHING >> 3 * (i / 2)),
			     all = { 0 };
		uint16_t code_size = i % 2 ? (uint16_t)program->code.count : 0;

		put_bytes(&all, (uint8_t[]){ 85, NOMINAL_RATIO << 4 | MTC_PERIOD }, 2);
		put_bytes(&all, &code_size, sizeof(code_size));
		put_bytes(&all, program->code.items, code_size);
		put_bytes(&all, trace.bytes.items, trace.bytes.count);
		write_file(text("seeds/aux/%u", i), all.bytes.items, all.bytes.count);
		write_file("dump", trace.bytes.items, trace.bytes.count);
		vec_free(&trace.bytes);
		vec_free(&all.bytes);
	}
	run_ok("printf '%%s\\n' \"401000-402000 r-xp 00001000 fe:01 12 $PWD/program\" "
	       "'500000-501000 rwxp 00000000 00:00 0' '7000-9000 r-xp 0 0:0 0 [vdso]' >seeds/maps/0");
}

static bool save_chunk(struct log_writer *writer, const void *bytes, size_t size)
{
	write_file(writer->context, bytes, size);
	return true;
}

#define KIND_OF(kind, code) kind,

static void save_log(const struct program *program, uint64_t seed)
{
	static const uint8_t kinds[] = { LOG_BRANCH_CODES(KIND_OF) };
	static struct log_page page;
	struct log_writer writer = { 0, seed % 2 ? LOG_INTERLEAVES : 0, &page, save_chunk,
				     (void *)text("seeds/log/%d", (int)seed) };
	uint64_t name = log_name(&writer, "name", "module", "file.py", 7);

	for (uint64_t i = 0; i < 40; i++) {
		const struct instruction *place =
			&program->instructions
				 .items[random_below(&seed, program->instructions.count)];
		uint8_t kind = i % 2 ? kinds[i / 2 % COUNT_OF(kinds)]
				     : (uint8_t)random_below(&seed, BRANCH_JUMP);

		log_thread(&writer, 10, 10 + (int32_t)(i / 15 % 2));
		log_branch(&writer, &(struct log_branch){
					    .time = START + 30 * i,
					    .from = place->address + place->size,
					    .to = kind >= BRANCH_GAP ? name : place->address,
					    .stack_pointer = 0x8000 - 16 * random_below(&seed, 6),
					    .value = 20,
					    .kind = kind,
				    });
	}
	require(log_flush(&writer));
}

static void save_programs(void)
{
	write_file("thrower.cpp", thrower, strlen(thrower));
	run_ok("c++ -O2 -g -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro "
	       "-o seeds/elf/library thrower.cpp && cp program seeds/elf && "
	       "for part in eh_frame gcc_except_table; do "
	       "objcopy -O binary -j .$part seeds/elf/library seeds/exceptions/$part; done");
}

/* Its addresses are fixed, and it runs no code but its own. */
static void save_call_logs(void)
{
	static const char *const options[] = { "", "--timing coarse",
					       "--only lookup -A lookup@arg1" };

	run_ok("gcc -O2 -static -nostdlib -e begin -Wl,--build-id " FIXTURES
	       "/recordings/tiny.c -o tiny");
	for (size_t i = 0; i < COUNT_OF(options); i++)
		run_ok(PTTRACE
		       " record --engine translate %s -o seeds/perfdata/calls-%zu -- ./tiny",
		       options[i], i);
}

void make_seeds(void)
{
	struct perf_file process = { .is_pipe = true };
	uint64_t seed = 7;
	struct program program = program_generate(&seed, 12, false);

	for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
		run_ok("mkdir -p seeds/%s", target->name);
	program_save(&program, "program");
	save_recording(&program, (struct perf_file){ .per_cpu = true }, "per-cpu");
	save_recording(&program, (struct perf_file){ .is_pipe = true }, "pipe");
	save_recording(&program, (struct perf_file){ .snapshot = true, .filter = "stop 1/1@/a" },
		       "snapshot");
	save_dumps(&program);
	add_process(&process);
	save_perf_file(&process, "process.data");
	save_log(&program, 1);
	save_log(&program, 2);
	save_programs();
	save_call_logs();
	write_file("seeds/ftrace/atrace", ftrace_atrace, strlen(ftrace_atrace));
	write_file("seeds/ftrace/graph", ftrace_graph, strlen(ftrace_graph));
	write_file("seeds/ftrace/latency", ftrace_latency, strlen(ftrace_latency));
	run_ok("cd seeds && iconv -t UTF-16 ftrace/atrace >ftrace/wide && gzip <perfdata/pipe >archive/gz "
	       "&& " PTTRACE
	       " archive -o archive/own perfdata/per-cpu && cp perfdata/pipe pttrace.data && "
	       "tar -b1 --format=pax -cf archive/tar pttrace.data maps --transform s,maps,files,");
	program_free(&program);
}
