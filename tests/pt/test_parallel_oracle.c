/* Generated programs and traces must give the branches and times that libipt finds in them.
 * Arguments FIRST and COUNT run other seeds. */
#include "tests/lib/harness.h"
#include "tests/pt/hardware.h"
#include "tests/pt/oracle.h"

#include <intel-pt.h>
#include <inttypes.h>

static uint64_t first_seed = 1, seed_count = 30;

/* From 2.1 on, libipt gives some branches a later time than 2.0 does. */
static bool has_later_times(void)
{
	struct pt_version version = pt_library_version();

	return version.major > 2 || version.minor > 0;
}

static bool agree(const struct step *ours, const struct step *theirs)
{
	/* libipt passes over a PSB+ that comes just before an overflow. */
	bool is_on_time = ours->kind == BRANCH_GAP
				  ? ours->time >= theirs->time
				  : ours->time == theirs->time ||
					    (has_later_times() && ours->time < theirs->time);

	return ours->kind == theirs->kind && ours->from == theirs->from &&
	       (ours->to == theirs->to || theirs->to == ANYWHERE) && is_on_time;
}

static void print_steps(const char *title, const struct step *step, const struct step *mark)
{
	print_error("%s %s at %" PRIu64 "%s\n", title, step_text(step), step->time,
		    step == mark ? " <--" : "");
}

/* Ours may end anywhere after their first @needed. */
static void compare(const step_list *ours, const expected_list *theirs, size_t needed,
		    const char *name)
{
	size_t done = 0, i;

	for (i = 0; i < theirs->count; i++) {
		if (done < ours->count && agree(&ours->items[done], &theirs->items[i].step))
			done++;
		else if (!theirs->items[i].is_optional)
			break;
	}
	if (i >= needed && done == ours->count)
		return;
	for (size_t k = i > 3 ? i - 3 : 0; k < i + 2 && k < theirs->count; k++)
		print_steps("libipt: ", &theirs->items[k].step, &theirs->items[i].step);
	for (size_t k = done > 3 ? done - 3 : 0; k < done + 2 && k < ours->count; k++)
		print_steps("pttrace:", &ours->items[k], &ours->items[done]);
	give_up("%s: branch %zu differs", name, done);
}

static size_t count_proven(const struct trace *trace, const struct program *program)
{
	expected_list found = oracle_decode(trace, program);
	size_t count = found.count;

	while (count && found.items[count - 1].is_optional)
		count--;
	vec_free(&found);
	return count;
}

/* Decodes all but the last @cut bytes, and returns the number of branches. libipt gives up a few
 * packets before a cut, so it is given the whole trace too. */
static size_t check(struct trace trace, size_t cut, const struct program *program, uint32_t threads,
		    const char *name)
{
	const struct pttrace_options options = {
		.elf = (const char *const[]){ "program", NULL },
		.mtc_freq = MTC_PERIOD,
		.nom_freq = NOMINAL_RATIO,
		.cpuid_0x15_eax = 1,
		.cpuid_0x15_ebx = TICKS_PER_CRYSTAL,
		.threads = threads,
	};
	expected_list theirs;
	step_list ours;
	size_t count;

	theirs = oracle_decode(&trace, program);
	trace.bytes.count -= cut;
	ours = decode(&trace, &options);
	count = ours.count;
	compare(&ours, &theirs, cut ? count_proven(&trace, program) : theirs.count, name);
	vec_free(&ours);
	vec_free(&theirs);
	return count;
}

static unsigned random_features(uint64_t *seed)
{
	unsigned features = (unsigned)random_below(seed, WITH_EVERYTHING + 1);

	return features & (WITH_MTC | WITH_CYC) ? features | WITH_TSC : features;
}

/* A ring's copy begins with zeros or in mid-packet. */
static void cut_start(struct trace *trace, uint64_t *seed)
{
	struct trace cut = { 0 };
	size_t size = trace->bytes.count, from = random_below(seed, size / 4);
	size_t zeros = random_below(seed, 2) ? random_below(seed, 5000) : 0;

	require(vec_extend(&cut.bytes, zeros));
	put_bytes(&cut, trace->bytes.items + from, size - from);
	vec_free(&trace->bytes);
	*trace = cut;
}

static void short_traces_with_any_features(void **state)
{
	size_t branches = 0;

	(void)state;
	for (uint64_t round = first_seed; round < first_seed + seed_count; round++) {
		uint64_t seed = round;
		struct program program =
			program_generate(&seed, 3 + random_below(&seed, 60), round % 2);

		program_save(&program, "program");
		for (int i = 0; i < 10; i++) {
			unsigned features = random_features(&seed);
			struct trace trace = { 0 };

			hardware_trace(&trace, &program, &seed, features, 6000,
				       64 << random_below(&seed, 6));
			if (i % 2)
				cut_start(&trace, &seed);
			branches += check(trace, i % 3 ? 0 : random_below(&seed, 1000), &program, 1,
					  text("seed %" PRIu64 ", trace %d, features %#x", round, i,
					       features));
			vec_free(&trace.bytes);
		}
		program_free(&program);
	}
	assert_true(branches > 1000 * seed_count);
}

static void long_traces_over_many_jobs_and_threads(void **state)
{
	static const size_t psb_periods[] = { 500, 16 << 10, 150 << 10 };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(psb_periods); i++) {
		uint64_t seed = first_seed + i;
		struct program program = program_generate(&seed, 2000, true);
		struct trace trace = { 0 };

		program_save(&program, "program");
		hardware_trace(&trace, &program, &seed, WITH_EVERYTHING, 1 << 20, psb_periods[i]);
		assert_true(check(trace, 0, &program, 2 + i, text("period %zu", psb_periods[i])) >
			    50000);
		vec_free(&trace.bytes);
		program_free(&program);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_traces_with_any_features),
		cmocka_unit_test(long_traces_over_many_jobs_and_threads),
	};

	if (argc == 3) {
		first_seed = strtoull(argv[1], NULL, 0);
		seed_count = strtoull(argv[2], NULL, 0);
	}
	return run_in_scratch(tests);
}
