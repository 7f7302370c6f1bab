/* Moves what rings hold into the file or, for snapshots, into memory until it is asked for. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/buffers/ring.h"

struct drain_setup {
	struct perf_writer *writer;
	uint64_t snapshot_size; /* 0 to write everything */

	void *context;
	uint64_t (*read_tsc)(void *context);
	/* Takes the place of MMAP2 records. */
	void (*on_mapping)(void *context, const struct perf_mapping *mapping,
			   const struct perf_trailer *who);
};

struct drain_totals {
	uint64_t trace_bytes;  /* taken from AUX rings */
	uint64_t lost_records; /* that the kernel had no room for */
};

struct drain;

/* NULL if memory ran out. */
struct drain *drain_new(const struct drain_setup *setup);
void drain_free(struct drain *drain);

/* Takes over @ring, also on failure. */
int drain_add(struct drain *drain, struct ring *ring, struct pttrace_error *error);

/* Drains @ring a last time and frees it. */
int drain_retire(struct drain *drain, struct ring *ring, struct pttrace_error *error);

/* Drains each ring once. */
int drain_all(struct drain *drain, struct pttrace_error *error);

/* Writes the latest history of every ring, retired ones too. Pause those that overwrite. */
int drain_snapshot(struct drain *drain, struct pttrace_error *error);

/* Marks the trace of every ring as lost from where the file has it, for a file that is full. */
void drain_mark_ends(struct drain *drain, uint64_t time);

struct drain_totals drain_totals(const struct drain *drain);
