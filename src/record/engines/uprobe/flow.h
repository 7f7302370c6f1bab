/* Follows the branches of a file's functions, to learn where instructions begin and where control
 * leaves each function. */
#pragma once

#include "src/record/engines/uprobe/binary.h"
#include "src/record/engines/uprobe/insn.h"
#include "support/arena.h"
#include "support/map.h"
#include "support/vec.h"

enum mark {
	MARK_START = 1 << 0,  /* of an instruction */
	MARK_INSIDE = 1 << 1, /* one of its later bytes */
	MARK_JOIN = 1 << 2,   /* reached other than from the instruction before */
	MARK_OPEN = 1 << 3,   /* and not only by the function's own direct branches */
	MARK_PAD = 1 << 4,
	MARK_SURE = 1 << 5, /* a branch leads here from the entry or a landing pad */
};

struct branch_target {
	enum {
		TARGET_DIRECT,
		TARGET_IMPORT,
		TARGET_IFUNC, /* one of the file's own functions, chosen at run time */
		TARGET_INDIRECT,
	} kind;
	uint64_t address;
	const char *import;
	struct operand operand;
};

/* A branch. One that goes through a PLT stub or a retpoline has its final target. */
struct transfer {
	enum {
		TRANSFER_RETURN,
		TRANSFER_CALL,
		TRANSFER_JUMP,  /* to the entry of a function, even the same one, or indirect */
		TRANSFER_INNER, /* to any other place */
	} kind;
	struct insn insn;
	struct branch_target target;
};

struct routine {
	const struct function *function;
	VEC(struct transfer) transfers;
	extent_list extents;
	const char *problem; /* why no probe is safe in it, or NULL */
	bool has_table;      /* any instruction may be the target of an indirect jump */
	bool falls_through;  /* into the next function */
	bool invisible;      /* a thunk, a signal restorer or padding */

	/* For the survey to fill in. */
	struct callee *callee;
	bool probed; /* its exits and calls; its entry too, if @callee says so */
};

struct flow {
	const struct binary *binary;
	struct insn_reader *reader;
	extent_list extents; /* all, also those that belong to no routine */
	VEC(struct routine *) routines;
	struct map by_function;
	struct arena arena;
	uint8_t *marks; /* enum mark, for each address from @start up to @end */
	uint64_t start, end;
};

/* Lists the functions, which is quick. Returns NULL if memory ran out. */
struct flow *flow_new(const struct binary *binary);
void flow_free(struct flow *flow);

/* Follows all their branches. False if memory ran out. */
bool flow_follow(struct flow *flow);

/* NULL where no known function lies. */
struct routine *flow_routine_at(const struct flow *flow, uint64_t address);

static inline uint8_t flow_marks(const struct flow *flow, uint64_t address)
{
	return address >= flow->start && address < flow->end ? flow->marks[address - flow->start]
							     : 0;
}

bool flow_read(const struct flow *flow, uint64_t address, struct insn *insn);

/* The instruction that runs on into @address, if there is one. */
bool flow_read_before(const struct flow *flow, uint64_t address, struct insn *insn);

/* Where the PLT stub at @address leads. False if there is none. */
bool flow_stub(const struct flow *flow, uint64_t address, struct branch_target *target);
