/* .eh_frame and .gcc_except_table, read from plain bytes that need not be valid. */
#pragma once

#include "support/cursor.h"
#include "symbolize/elf/elf_file.h"

/* The code that one FDE describes. */
struct unwind_range {
	uint64_t start;
	uint32_t size;
	uint32_t offset; /* of the FDE in .eh_frame */
};

struct unwind_table {
	struct region eh_frame;
	bool is_32_bit;
	VEC(struct unwind_range) ranges; /* sorted */
};

/* The state in which a range's code begins. */
enum unwind_start {
	UNWIND_CALLED,    /* with only a return address on the stack */
	UNWIND_NO_CALLER, /* the first frame of a thread, or a signal's restorer */
	UNWIND_FROM_PLT,  /* with the two words that lazy binding pushes */
	UNWIND_IN_FRAME,  /* inside a frame that other code has set up */
};

struct unwind_details {
	enum unwind_start start;
	uint64_t exception_table; /* its address; 0 if there is none */
};

/* The address of .eh_frame, given .eh_frame_hdr; 0 if that is damaged. */
uint64_t unwind_find_eh_frame(struct region header, bool is_32_bit);

/* Fills @table with the ranges in @eh_frame, as far as that is sound. False if memory ran out;
 * free the table either way. */
bool unwind_table_read(struct unwind_table *table, struct region eh_frame, bool is_32_bit);
void unwind_table_free(struct unwind_table *table);

/* The range that holds @address, or NULL. */
const struct unwind_range *unwind_range_at(const struct unwind_table *table, uint64_t address);

struct unwind_details unwind_details(const struct unwind_table *table,
				     const struct unwind_range *range);

/* An exception that passes a call in start <= address < end lands at @landing_pad, if not 0. */
struct call_site {
	uint64_t start, end, landing_pad;
};

struct call_sites {
	struct cursor cursor;
	uint64_t function, pad_base;
	uint8_t encoding;
	bool is_32_bit;
};

/* Starts on the exception table of the code that begins at @function. */
struct call_sites call_sites_begin(struct region table, uint64_t function, bool is_32_bit);

/* False after the last, or where the table is damaged. */
bool call_sites_next(struct call_sites *sites, struct call_site *site);
