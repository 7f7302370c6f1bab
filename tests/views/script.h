/* Writes recordings whose every time is known, so that tests can expect exact output. */
#pragma once

#include "tests/lib/harness.h"

#include <pttrace/pttrace.h>

/* The clock of each script starts here. */
#define SCRIPT_START UINT64_C(5000000000)

struct script;

/* It begins in thread 4242 of process 4242, named prog, and in the module prog. */
struct script *script_new(const char *path);
void script_end(struct script *script);

void script_thread(struct script *script, int pid, int tid, const char *name);
void script_module(struct script *script, const char *module);
void script_fact(struct script *script, const char *key, const char *value);
void script_probe_cost(struct script *script, unsigned nanoseconds);
void script_wait(struct script *script, uint64_t nanoseconds);
void script_enter(struct script *script, const char *name, unsigned notes);
void script_leave(struct script *script, unsigned notes);
void script_marker(struct script *script, enum pttrace_marker_kind kind, const char *name,
		   int64_t value);

/* A call that makes no others. */
void script_call(struct script *script, const char *name, uint64_t duration);

/* These also let the time pass. */
void script_gap(struct script *script, const char *reason, uint64_t duration);
void script_off_cpu(struct script *script, uint64_t duration);

void script_preempted(struct script *script, uint64_t duration);

/* The current thread's process is killed, at an instruction that is not known. */
void script_crash(struct script *script, int signal, int code, uint64_t address);

/* The end of an interval that the kernel reported. */
void script_section(struct script *script, const char *name, const char *stack, uint64_t duration);

/* Plays words: "name{" enters, "}" leaves, and a number is nanoseconds that pass. */
void script_play(struct script *script, const char *words);

/* Seeded words for about @calls calls of a few functions, with many repeats. With @timed, times
 * pass between events; otherwise nearly all events share theirs. */
const char *random_words(uint64_t seed, size_t calls, bool timed);

/* A whole recording from such words. */
void record_words(const char *path, const char *words);
