#include "tests/views/script.h"

#include "decoder/log/writer.h"
#include "decoder/perfdata/writer.h"

#include <ctype.h>
#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/map.h"

struct script {
	int fd;
	struct perf_writer *file;
	struct perf_layout layout;
	struct log_writer log;
	struct log_page page;
	struct map places; /* by a hash of the name and the module */
	const char *module;
	uint64_t time;
	bool has_probes;
};

static bool save(struct log_writer *log, const void *bytes, size_t size)
{
	struct script *script = log->context;

	perf_writer_note(script->file, NOTE_LOG, log->id, bytes, size);
	return true;
}

struct script *script_new(const char *path)
{
	struct script *script = calloc(1, sizeof(*script));

	require(script);
	script->fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	script->file = perf_writer_new(script->fd);
	require(script->fd >= 0 && script->file);
	script->log = (struct log_writer){ 1, 0, &script->page, save, script };

	script->module = "prog";
	script->time = SCRIPT_START;
	perf_writer_begin(script->file, &script->layout);
	script_fact(script, "engine", "ftrace");
	script_thread(script, 4242, 4242, "prog");
	return script;
}

void script_end(struct script *script)
{
	assert_true(log_flush(&script->log));
	assert_int_equal(perf_writer_finish(script->file), 0);
	perf_writer_free(script->file);
	close(script->fd);
	map_free(&script->places);
	free(script);
}

void script_thread(struct script *script, int pid, int tid, const char *name)
{
	if (name)
		perf_writer_comm(script->file, name, false,
				 &(struct perf_trailer){ pid, tid, script->time });
	log_thread(&script->log, pid, tid);
}

void script_module(struct script *script, const char *module)
{
	script->module = module;
}

void script_fact(struct script *script, const char *key, const char *value)
{
	perf_writer_fact(script->file, key, "%s", value);
}

void script_probe_cost(struct script *script, unsigned nanoseconds)
{
	perf_writer_fact(script->file, FACT_PROBE_COST, "%u", nanoseconds);
	script->has_probes = true;
}

void script_wait(struct script *script, uint64_t nanoseconds)
{
	script->time += nanoseconds;
}

static uint64_t place(struct script *script, const char *name, const char *module)
{
	uint64_t key = (uint64_t)iterative_hash(name, strlen(name), 0) << 32 |
		       (htab_hash_string(name) ^ htab_hash_string(module));
	uint64_t known = (uintptr_t)map_get(&script->places, key);

	if (!known) {
		known = log_name(&script->log, name, module, NULL, 0);
		require(map_put(&script->places, key, (void *)(uintptr_t)known));
	}
	return known;
}

static void add(struct script *script, struct log_branch branch)
{
	branch.time = script->time;
	/* Probes are told from other branches by their stack pointers. */
	branch.stack_pointer = script->has_probes ? 0x1000 : 0;
	log_branch(&script->log, &branch);
}

void script_enter(struct script *script, const char *name, unsigned notes)
{
	add(script, (struct log_branch){ .kind = BRANCH_OPEN,
					 .to = place(script, name, script->module),
					 .notes = notes });
}

void script_leave(struct script *script, unsigned notes)
{
	add(script, (struct log_branch){ .kind = BRANCH_CLOSE, .notes = notes });
}

void script_call(struct script *script, const char *name, uint64_t duration)
{
	script_enter(script, name, 0);
	script_wait(script, duration);
	script_leave(script, 0);
}

void script_marker(struct script *script, enum pttrace_marker_kind kind, const char *name,
		   int64_t value)
{
	add(script, (struct log_branch){ .kind = BRANCH_MARKER,
					 .detail = kind,
					 .to = place(script, name, ""),
					 .value = value });
}

void script_gap(struct script *script, const char *reason, uint64_t duration)
{
	add(script, (struct log_branch){ .kind = BRANCH_GAP, .to = place(script, reason, "") });
	script_wait(script, duration);
}

void script_off_cpu(struct script *script, uint64_t duration)
{
	struct perf_trailer who = { script->log.pid, script->log.tid, script->time };

	/* Only the kernel's own records tell a reader that a recording has switches. */
	perf_writer_event(script->file, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, "", 0,
			  &who);
	script_wait(script, duration);
	add(script, (struct log_branch){ .kind = BRANCH_OFF_CPU, .value = duration });
}

void script_preempted(struct script *script, uint64_t duration)
{
	struct perf_trailer who = { script->log.pid, script->log.tid, script->time + 1 };

	perf_writer_event(script->file, PERF_RECORD_SWITCH,
			  PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, "", 0,
			  &who);
	who.time += duration;
	perf_writer_event(script->file, PERF_RECORD_SWITCH, 0, "", 0, &who);
	script_wait(script, duration + 2);
}

void script_crash(struct script *script, int signal, int code, uint64_t address)
{
	script_wait(script, 1);
	perf_writer_crash(script->file, &(struct crash){ script->time, 0, address, script->log.pid,
							 script->log.tid, signal, code });
}

void script_section(struct script *script, const char *name, const char *stack, uint64_t duration)
{
	add(script, (struct log_branch){ .kind = BRANCH_MARKER,
					 .detail = PTTRACE_MARKER_END,
					 .to = log_name(&script->log, name, "[section]", stack, 0),
					 .value = duration });
}

void script_play(struct script *script, const char *words)
{
	char *copy = strdup(words), *rest = copy;

	require(copy);
	for (char *word; (word = strtok_r(rest, " ", &rest));) {
		if (isdigit((unsigned char)*word)) {
			script_wait(script, strtoull(word, NULL, 10));
		} else if (*word == '}') {
			script_leave(script, 0);
		} else {
			word[strlen(word) - 1] = '\0';
			script_enter(script, word, 0);
		}
	}
	free(copy);
}

const char *random_words(uint64_t seed, size_t calls, bool timed)
{
	char *words = NULL;
	size_t size = 0, depth = 0;
	FILE *out = open_memstream(&words, &size);
	const char *kept;

	require(out);
	fputs("main{ ", out);
	while (calls || depth) {
		bool enters = calls && (!depth || random_below(&seed, depth + 2) == 0);

		if (enters)
			fprintf(out, "%c{ ", (char)('a' + random_below(&seed, 3)));
		else
			fputs("} ", out);
		depth += enters ? 1 : -1;
		calls -= enters;
		if (timed || !random_below(&seed, 50))
			fprintf(out, "%d ", 1 + (int)random_below(&seed, 9));
	}
	fputs("}", out);
	fclose(out);
	kept = text("%s", words);
	free(words);
	return kept;
}

void record_words(const char *path, const char *words)
{
	struct script *script = script_new(path);

	script_play(script, words);
	script_end(script);
}
