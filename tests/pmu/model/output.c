/* Trace output, to a single range or through a table of physical addresses (ToPA). */
#include <linux/io.h>

#include "model.h"

#define ENTRY_END BIT(0)
#define ENTRY_INT BIT(2)
#define ENTRY_STOP BIT(4)
#define ENTRY_SIZE(entry) (4096U << ((entry) >> 6 & 15))
#define ENTRY_BASE(entry) (GENMASK_ULL(51, 12) & (entry))

/* A processor with one region to a table interrupts this far before the region is full. */
#define EARLY_INTERRUPT 256

static u64 current_entry(const struct tracer *tracer)
{
	return ((const u64 *)phys_to_virt(tracer->output_base))[tracer->table_offset >> 7];
}

static void next_region(struct tracer *tracer)
{
	u64 entry;

	tracer->output_offset = 0;
	tracer->table_offset += 1 << 7;
	entry = current_entry(tracer);
	if (entry & ENTRY_END) {
		tracer->output_base = ENTRY_BASE(entry);
		tracer->table_offset = 0x7f;
	}
}

static void output_to_table(struct tracer *tracer, u8 byte)
{
	u32 margin = pt_processor->outputs & OUTPUT_MANY_REGIONS ? 0 : EARLY_INTERRUPT;
	u64 entry = current_entry(tracer);

	/* Either is an operational error, which only a wrong model or driver could cause. */
	BUG_ON(entry & ENTRY_END || tracer->output_offset >= ENTRY_SIZE(entry));
	((u8 *)phys_to_virt(ENTRY_BASE(entry)))[tracer->output_offset++] = byte;
	if (entry & ENTRY_INT && tracer->output_offset + margin >= ENTRY_SIZE(entry))
		tracer->wants_interrupt = true;
	if (tracer->output_offset < ENTRY_SIZE(entry))
		return;
	if (entry & ENTRY_STOP)
		tracer->stopped = true;
	else
		next_region(tracer);
}

/* A stop can come in the middle of a packet. */
void output_byte(struct tracer *tracer, u8 byte)
{
	if (tracer->stopped)
		return;
	tracer->byte_count++;
	if (tracer->ctl & CTL_TOPA) {
		output_to_table(tracer, byte);
		return;
	}
	((u8 *)phys_to_virt(tracer->output_base))[tracer->output_offset] = byte;
	tracer->output_offset = (tracer->output_offset + 1) & tracer->table_offset;
}
