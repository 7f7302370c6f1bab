/* What pttrace adds to perf.data. Notes travel in record type 65, which perf has retired and
 * skips in every version, so the file stays one that perf reads. */
#pragma once

#include <stdint.h>

#define NOTE_RECORD_TYPE 65
#define NOTE_MAGIC "PTTRACE"
#define NOTE_VERSION 1

/* The most payload that fits one record. */
#define NOTE_PAYLOAD_MAX 65496

/* With any value: the tracer does work of its own on the program's threads. */
#define FACT_TRACER_WORK "tracer work"

/* With any value: there are no records of switches, and time in system calls stands in. */
#define FACT_SYSCALL_TIME "off-CPU time"

/* What a probe adds to the time before each branch of an event log, in nanoseconds. */
#define FACT_PROBE_COST "probe cost"

/* The TIME of record -t: a number, and then its unit, which is ns, us, ms or s. */
#define FACT_MIN_DURATION "shortest call stored"

/* With any value: the logs say what tracing cost each branch. */
#define FACT_COSTS "costs"

/* Between the items of a fact that is a list. */
#define FACT_LIST_SEPARATOR ", "

enum note_kind {
	/* A key and a value, each ending in NUL. A later value replaces an earlier one. The keys
	 * "engine", "slowed", "cpuid" (as in perf's header) and "warning" (which may repeat) have
	 * a meaning to the reader; `info` prints the others. */
	NOTE_FACT = 1,
	NOTE_LOG = 2, /* a chunk of the event log number @id */
	/* Two times, between which tracing was switched on or off, one CPU after another. */
	NOTE_TOGGLE = 3,
	NOTE_CRASH = 4,    /* a struct crash_note */
	NOTE_SNAPSHOT = 5, /* no payload; @id is an enum snapshot_edge */
	NOTE_FILE = 6,     /* a name as in an archive, a NUL, and the next bytes of that file */
	/* An offset and a size in a file, and its path, which is empty if it is the last note's. */
	NOTE_CHOSEN_CODE = 7,
	NOTE_LATE_FILTER = 8, /* a struct late_filter_note */
	NOTE_SIGNATURE =
		9, /* number @id: a function's entry, and its two templates with their NULs */
	/* These four are in decoder/log/call_format.h. */
	NOTE_CALLS = 16,
	NOTE_EDGES = 17,
	NOTE_TSC = 18, /* a struct tsc_reading */
	NOTE_COSTS = 19,
};

/* A file that is still being written is whole up to the end of its last snapshot. */
enum snapshot_edge {
	SNAPSHOT_BEGINS,
	SNAPSHOT_ENDS,
};

/* For that time, the address filters missed chosen code in the process, except in thread @tid. */
struct late_filter_note {
	uint64_t from, until;
	int32_t pid, tid;
};

struct crash_note {
	uint64_t time, ip, address;
	int32_t pid, tid, signal, code;
	uint64_t has_ip;
};

/* Follows the record header. The payload follows it, padded to 8 bytes. */
struct note_header {
	char magic[7];
	uint8_t version;
	uint16_t kind;
	uint16_t size; /* of the payload */
	uint32_t id;
};

#define FACT_STOPPED_EARLY "stopped early"
