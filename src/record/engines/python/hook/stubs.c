#include "src/record/engines/python/hook/stubs.h"

#include "decoder/model/python.h"

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define TABLE_SIZE TEXT_OF(PYTHON_STUBS)

#define DIGIT_MASK ((1 << PYTHON_DIGIT_BITS) - 1)

__asm__(".pushsection .text.stubs, \"ax\"\n"
	".balign " TABLE_SIZE "\n"
	".Lpython_stubs: .fill " TABLE_SIZE ", 1, 0xc3\n"
	".popsection");

static inline void call_stub(uint64_t number)
{
	uintptr_t table;

	__asm__("lea .Lpython_stubs(%%rip), %0" : "=r"(table));
	((void (*)(void))(table + number))();
	__asm__ volatile(""); /* no tail call: a jump to a place with no symbol begins no frame */
}

static void report_name(uint64_t number, enum python_stub last)
{
	int shift = (63 - __builtin_clzll(number | 1)) / PYTHON_DIGIT_BITS * PYTHON_DIGIT_BITS;

	for (; shift; shift -= PYTHON_DIGIT_BITS)
		call_stub(STUB_DIGIT + (number >> shift & DIGIT_MASK));
	call_stub(last + (number & DIGIT_MASK));
}

void stubs_report(uint32_t log_id, const struct log_branch *branch)
{
	uint64_t name = branch->to - LOG_FIRST_NAME;
	/* No name has the highest number, so those past the limit show as not known. */
	uint64_t highest = (1 << PYTHON_NAME_BITS) - 1;
	uint64_t number = (uint64_t)log_id << PYTHON_NAME_BITS | (name < highest ? name : highest);

	for (unsigned notes = branch->notes; notes; notes &= notes - 1)
		call_stub(STUB_NOTE + __builtin_ctz(notes));
	if (branch->kind == BRANCH_CLOSE)
		call_stub(STUB_LEAVE);
	else if (branch->kind == BRANCH_OPEN || branch->kind == BRANCH_GAP)
		report_name(number, branch->kind == BRANCH_OPEN ? STUB_ENTER : STUB_GAP);
}
