#include "tests/pmu/flow.h"

#include "decoder/model/recording.h"
#include "decoder/open.h"
#include "support/sorted.h"
#include "symbolize/elf/elf_file.h"
#include "tests/lib/harness.h"

#include <intel-pt.h>
#include <stdio.h>

static enum step_kind kind_of(const struct pt_insn *instruction)
{
	const uint8_t *opcode = instruction->raw;

	while (*opcode == 0x66 || *opcode == 0x67 || *opcode == 0xf2 || *opcode == 0x3e ||
	       (*opcode & 0xf0) == 0x40)
		opcode++;
	switch (instruction->iclass) {
	case ptic_cond_jump:
		return STEP_CONDITIONAL;
	case ptic_jump:
		return *opcode == 0xff ? STEP_INDIRECT_JUMP : STEP_JUMP;
	case ptic_call:
		return *opcode == 0xff ? STEP_INDIRECT_CALL : STEP_CALL;
	case ptic_return:
		return STEP_RETURN;
	case ptic_far_call:
		return STEP_SYSCALL;
	default:
		return STEP_PLAIN;
	}
}

static uint32_t write_steps(FILE *file, const struct flow *flow, uint8_t *trace, size_t size)
{
	struct pt_config config = { .size = sizeof(config), .begin = trace, .end = trace + size };
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	uint32_t count = 0;
	int status;

	require(decoder && !pt_image_add_file(pt_insn_get_image(decoder), flow->program,
					      flow->offset, flow->size, NULL, flow->start));
	for (status = pt_insn_sync_forward(decoder); status >= 0;) {
		struct pt_insn instruction = { 0 };
		struct pt_event event;
		struct step step = { 0 };

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		status = pt_insn_next(decoder, &instruction, sizeof(instruction));
		if (!instruction.size)
			continue;
		step = (struct step){ instruction.ip, instruction.size, kind_of(&instruction) };
		count += fwrite(&step, sizeof(step), 1, file);
	}
	assert_int_equal(status, -pte_eos);
	pt_insn_free_decoder(decoder);
	return count;
}

static void describe_program(struct flow *flow, const char *program)
{
	struct elf_file file = { 0 };

	require(!elf_file_open(&file, program));
	snprintf(flow->program, sizeof(flow->program), "%s", program);
	for (size_t i = 0; i < file.segments.count; i++) {
		if (!file.segments.items[i].executable)
			continue;
		flow->start = file.segments.items[i].address;
		flow->offset = file.segments.items[i].offset;
		flow->size = file.segments.items[i].size;
	}
	elf_file_close(&file);
	flow->join_address = strtoull(run_ok("nm '%s' | grep ' join_all$'", program), NULL, 16);
}

static void add_thread(FILE *file, struct flow *flow, const struct recording *recording,
		       const struct aux_stream *stream)
{
	uint8_t *trace = malloc(stream->size);
	struct pttrace_error error;

	require(trace && flow->thread_count < FLOW_THREADS_MAX);
	require(!recording_read_aux(recording, stream, 0, trace, stream->size, &error));
	flow->step_counts[flow->thread_count++] = write_steps(file, flow, trace, stream->size);
	free(trace);
}

/* Ids rise from the process's own, and may wrap. */
static int compare_births(const void *left, const void *right)
{
	const struct aux_stream *a = left, *b = right;
	uint32_t first = a->tid - a->pid, second = b->tid - b->pid;

	return COMPARE(first, second);
}

void flow_make(const char *path, const char *program, const char *arguments)
{
	struct pttrace_options options = { .size = sizeof(options) };
	FILE *file = fopen(path, "wb");
	struct pttrace_error error;
	struct recording *recording;
	struct flow flow = { 0 };

	describe_program(&flow, program);
	/* The C library reads the environment, so more of it would shift the whole schedule. */
	run_ok("env -i HOME=$HOME " PTTRACE
	       " record --engine emulate --timing coarse -o flow.data -- '%s' %s",
	       program, arguments);
	recording = recording_open("flow.data", &options, &error);
	require(file && recording && !fseek(file, sizeof(flow), SEEK_SET));
	qsort(recording->streams.items, recording->streams.count, sizeof(struct aux_stream),
	      compare_births);
	for (size_t i = 0; i < recording->streams.count; i++)
		add_thread(file, &flow, recording, &recording->streams.items[i]);
	recording_close(recording);
	rewind(file);
	require(fwrite(&flow, sizeof(flow), 1, file) == 1 && !fclose(file));
}
