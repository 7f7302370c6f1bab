/* Builds perf.data files record by record, apart from the product's writer and with the
 * liberties that versions of perf take. */
#pragma once

#include "decoder/model/recording.h"

#include <linux/perf_event.h>

#define CONFIG_DEFAULT 0x300e601 /* branches, TSC and MTC with period 3 */

enum {
	MISC_OUT = PERF_RECORD_MISC_SWITCH_OUT,
	MISC_EXEC = PERF_RECORD_MISC_COMM_EXEC,
};

typedef VEC(uint8_t) byte_list;

/* Zeros give a finished file from perf 6.1, with a buffer for each thread. One TSC tick is 1 ns. */
struct perf_file {
	bool is_pipe, is_unfinished, per_cpu, snapshot, untimed;
	uint64_t config;
	uint32_t attr_size;
	const char *filter;
	byte_list records, build_ids;
};

/* Where and when a record was written. */
struct who {
	int32_t pid, tid;
	uint64_t time;
	int32_t cpu;
};

void add_bytes(byte_list *list, const void *bytes, size_t size);

/* A record of perf's own, which has no trailer. */
void add_plain(struct perf_file *file, uint32_t type, const void *body, size_t size);

void add_kernel(struct perf_file *file, uint32_t type, uint16_t misc, const void *body, size_t size,
		struct who who);
void add_comm(struct perf_file *file, const char *name, uint16_t misc, struct who who);
void add_fork(struct perf_file *file, int32_t parent, struct who who);
void add_exit(struct perf_file *file, struct who who);
void add_switch(struct perf_file *file, uint16_t misc, struct who who);
void add_lost(struct perf_file *file, struct who who);
void add_aux_stop(struct perf_file *file, uint64_t offset, uint64_t size, uint64_t flags,
		  struct who who);

/* A page of @path. @build_id is NULL, or a text whose bytes are the id. */
void add_mmap(struct perf_file *file, uint64_t address, const char *path, const char *build_id,
	      struct who who);
void add_build_id(struct perf_file *file, const char *path, const char *build_id);

/* An AUXTRACE record; @who gives its buffer and its reference time. */
void add_trace(struct perf_file *file, uint64_t offset, const void *bytes, size_t size,
	       struct who who);
#define add_trace_text(file, offset, text, ...)                                                    \
	add_trace(file, offset, text, strlen(text), __VA_ARGS__)

void add_fact(struct perf_file *file, const char *key, const char *value);

/* Turns the records so far into compressed ones of @type, with @piece bytes in each. */
void compress_records(struct perf_file *file, uint32_t type, size_t piece);

/* Frees the records. */
void save_perf_file(struct perf_file *file, const char *path);
