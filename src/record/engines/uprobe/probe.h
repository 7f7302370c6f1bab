/* Where the probes of one file go, and what a hit of each one means. */
#pragma once

#include "src/record/engines/uprobe/insn.h"
#include "support/arena.h"
#include "support/map.h"
#include "support/vec.h"
#include "symbolize/values/capture.h"

/* What a call or a tail jump leads to. */
struct callee {
	enum {
		CALLEE_PROBED, /* its entry has a probe, which tells the rest */
		CALLEE_HIDDEN, /* left out by --only or --skip */
		CALLEE_LEAF,   /* seen only from outside */
	} kind;
	const char *name, *shown_name, *library; /* of an import */
	uint64_t address;                        /* of any other leaf */
	bool never_returns, returns_twice, ends_thread;
	bool calls_back;                          /* may call the program */
	bool ends_unseen;                         /* may return from code without probes */
	const struct function_captures *captures; /* for -A and -R, or NULL */
};

/* How control may have come here. */
enum arrival {
	ARRIVAL_ENTRY = 1 << 0,
	ARRIVAL_START = 1 << 1,       /* an entry with no return address */
	ARRIVAL_FALLS = 1 << 2,       /* an entry whose function runs on into the next one */
	ARRIVAL_PAD = 1 << 3,         /* by an exception */
	ARRIVAL_RETURN = 1 << 4,      /* from a call, or else by a jump that means nothing */
	ARRIVAL_ONLY_RETURN = 1 << 5, /* from a call, even if none was seen */
	ARRIVAL_UNWIND = 1 << 7, /* of a longjmp or an exception, at the place that @operand has */
};

enum departure {
	DEPARTURE_NONE,
	DEPARTURE_RETURN,
	DEPARTURE_CALL,
	DEPARTURE_JUMP,
	DEPARTURE_LOOP, /* to the function's own entry */
};

/* How many fields an event has for values. */
struct fetch_fields {
	uint8_t words, texts;
};

/* A probe can stand some instructions after the arrival and before the departure that it reports.
 * Each shift turns the stack pointer at the probe into the one there. */
struct probe {
	uint64_t address;
	const struct function *function;
	const char *import; /* if the probe is there only for a call of that; as it is shown */
	uint64_t hits;
	bool stepped;

	uint8_t arrival; /* enum arrival */
	int32_t arrival_shift;
	uint64_t arrival_address;
	const struct callee *returning; /* the import that a return comes from, if known */

	uint8_t departure; /* enum departure */
	uint8_t condition;
	uint8_t branch_size;
	int32_t departure_shift;
	uint64_t branch_end;
	const struct callee *callee; /* NULL where @operand has the target */
	struct operand operand;

	const struct capture_list *arrival_values, *departure_values; /* each may be NULL */
	struct fetch_fields fields;
};

struct probe_plan {
	struct arena arena;
	VEC(struct probe *) probes; /* by address */
	struct map callees;         /* by the address of a function or a PLT stub */
	struct map watched;         /* probes, by the return address that they report */
};

/* A file's code in a process. */
struct placement {
	uint64_t start, end;
	uint64_t bias; /* run-time address minus the file's own */
	const struct probe_plan *plan;
};

typedef VEC(struct placement) placement_list;
