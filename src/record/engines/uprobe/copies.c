#include "src/record/engines/uprobe/copies.h"

#include "src/record/engines/uprobe/memory.h"
#include "src/record/engines/uprobe/remap.h"
#include "support/maps.h"

#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#define BREAKPOINT 0xcc

/* So many bytes around a breakpoint must be those around a probe, or else all of its function. */
#define CONTEXT 16

/* A part of a file's mapping that other memory has replaced. */
struct copy {
	const struct code_mapping *mapping;
	uint64_t start, end;
	bool is_writable;
};

typedef VEC(struct copy) copy_list;

static void find_copies(const struct tracee *tracee, copy_list *copies)
{
	const mapping_list *mappings = &tracee->process->mappings;
	char line[PATH_MAX + 128];
	struct maps_line area;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", tracee->tid);
	maps = fopen(line, "re");
	while (maps && fgets(line, sizeof(line), maps)) {
		bool is_writable = line[strcspn(line, " ") + 2] == 'w';

		if (!maps_parse_line(line, &area))
			continue;
		for (size_t i = 0; i < mappings->count; i++) {
			const struct code_mapping *mapping = &mappings->items[i];
			struct copy copy = { mapping, MAX(area.start, mapping->start),
					     MIN(area.end, mapping->end), is_writable };

			if (copy.start < copy.end && area.inode != mapping->inode &&
			    !vec_push(copies, copy))
				break;
		}
	}
	if (maps)
		fclose(maps);
}

/* What the file has at one of its own addresses, or NULL. */
static const uint8_t *original(const struct probed_file *file, uint64_t address, struct code *code)
{
	return module_code(file->binary.module, address, code)
		       ? code->bytes + (address - code->start)
		       : NULL;
}

/* How many bytes from @from on, in the direction @step, are the file's or could be breakpoints. */
static int count_same(const uint8_t *copied, const uint8_t *from, int step, int limit)
{
	int count = 0;

	while (count < limit && (copied[step * (count + 1)] == from[step * (count + 1)] ||
				 copied[step * (count + 1)] == BREAKPOINT))
		count++;
	return count;
}

typedef bool probe_visitor(const struct code_mapping *mapping, uint64_t address, void *context);

/* Hooks count too. Returns whether @visit returned true, which ends the walk. */
static bool for_each_probe(const struct code_mapping *mapping, probe_visitor *visit, void *context)
{
	for (enum role role = 0; role < ROLE_COUNT; role++) {
		const struct uprobe_event *event = &mapping->file->events[role];

		for (size_t i = 0; i < event->addresses.count; i++)
			if (visit(mapping, event->addresses.items[i], context))
				return true;
	}
	return false;
}

struct cleaning {
	const struct copy *copy;
	uint8_t *bytes; /* of the copy */
	pid_t tid;      /* whose memory to change too, or 0 */
};

static bool clean_probe(const struct code_mapping *mapping, uint64_t address, void *context)
{
	const struct cleaning *cleaning = context;
	uint64_t at = address + mapping->bias, start = cleaning->copy->start;
	const uint8_t *byte;
	struct code code;

	if (at < start || at >= cleaning->copy->end || cleaning->bytes[at - start] != BREAKPOINT ||
	    !(byte = original(mapping->file, address, &code)))
		return false;
	cleaning->bytes[at - start] = *byte;
	if (cleaning->tid)
		write_memory(cleaning->tid, at, byte, 1);
	return false;
}

/* Returns the copy's bytes without the breakpoints, or NULL. The caller frees them. */
static uint8_t *clean(const struct tracee *tracee, const struct copy *copy, bool in_memory)
{
	struct cleaning cleaning = { copy, malloc(copy->end - copy->start),
				     in_memory ? tracee->tid : 0 };

	if (!cleaning.bytes ||
	    !read_memory(tracee->tid, copy->start, cleaning.bytes, copy->end - copy->start)) {
		free(cleaning.bytes);
		return NULL;
	}
	for_each_probe(copy->mapping, clean_probe, &cleaning);
	return cleaning.bytes;
}

void copies_clean(const struct tracee *tracee)
{
	copy_list copies = { 0 };

	find_copies(tracee, &copies);
	for (size_t i = 0; i < copies.count; i++)
		free(clean(tracee, &copies.items[i], true));
	vec_free(&copies);
}

static bool equals_file(const struct tracee *tracee, const struct copy *copy)
{
	const struct code_mapping *mapping = copy->mapping;
	size_t size = copy->end - copy->start;
	uint8_t *copied = clean(tracee, copy, false), *file = calloc(1, size);
	bool equal = copied && file &&
		     pread(mapping->file->binary.fd, file, size,
			   mapping->offset + copy->start - mapping->start) > 0 &&
		     !memcmp(copied, file, size);

	free(file);
	free(copied);
	return equal;
}

/* For a breakpoint at a probe's own address. */
static enum copy_outcome repair_in_place(const struct tracee *tracee, uint64_t address,
					 bool may_remap)
{
	enum copy_outcome outcome = COPY_REPAIRED; /* by another thread, a moment ago */
	copy_list copies = { 0 };

	find_copies(tracee, &copies);
	for (size_t i = 0; outcome == COPY_REPAIRED && i < copies.count; i++) {
		const struct copy *copy = &copies.items[i];
		uint8_t byte = BREAKPOINT;

		if (address < copy->start || address >= copy->end)
			continue;
		if (may_remap && !copy->is_writable && equals_file(tracee, copy) &&
		    remap_file(tracee, copy->mapping, copy->start, copy->end)) {
			outcome = COPY_REMAPPED;
			continue;
		}
		free(clean(tracee, copy, true));
		read_memory(tracee->tid, address, &byte, 1);
		outcome = byte == BREAKPOINT ? COPY_NONE : COPY_UNPROBED;
	}
	vec_free(&copies);
	return outcome;
}

static bool is_at(const struct code_mapping *mapping, uint64_t address, void *wanted)
{
	return address + mapping->bias == *(uint64_t *)wanted;
}

struct source_search {
	uint8_t around[2 * CONTEXT + 1];
	int best; /* the count of bytes that are the same */
	uint8_t byte;
};

static bool compare_probe(const struct code_mapping *mapping, uint64_t address, void *context)
{
	struct source_search *search = context;
	const uint8_t *copied = search->around + CONTEXT, *byte;
	struct extent function;
	int before, after, same = 0;
	struct code code;

	if (!(byte = original(mapping->file, address, &code)))
		return false;
	before = count_same(copied, byte, -1, MIN(CONTEXT, address - code.start));
	after = count_same(copied, byte, 1, MIN(CONTEXT, code.end - address - 1));
	for (int i = -before; i <= after; i++)
		same += copied[i] != BREAKPOINT;
	if (same <= search->best)
		return false;
	function = module_function_at(mapping->file->binary.module, address);
	if (same >= CONTEXT ||
	    (address - before <= function.start && address + after + 1 >= function.end)) {
		search->best = same;
		search->byte = *byte;
	}
	return false;
}

/* For a breakpoint at any other address: looks for a probe with the same code around it. */
static enum copy_outcome repair_elsewhere(const struct tracee *tracee, uint64_t address)
{
	const mapping_list *mappings = &tracee->process->mappings;
	struct source_search search = { .best = 1 };

	/* Either side may be unmapped. */
	read_memory(tracee->tid, address - CONTEXT, search.around, CONTEXT);
	read_memory(tracee->tid, address, search.around + CONTEXT, CONTEXT + 1);
	for (size_t i = 0; i < mappings->count; i++)
		for_each_probe(&mappings->items[i], compare_probe, &search);
	return search.best > 1 && search.around[CONTEXT] == BREAKPOINT &&
			       write_memory(tracee->tid, address, &search.byte, 1)
		       ? COPY_REPAIRED
		       : COPY_NONE;
}

static enum copy_outcome repair(const struct tracee *tracee, uint64_t address, bool may_remap)
{
	const mapping_list *mappings = &tracee->process->mappings;
	bool in_file = false;

	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_mapping *mapping = &mappings->items[i];

		if (address < mapping->start || address >= mapping->end)
			continue;
		if (for_each_probe(mapping, is_at, &address))
			return repair_in_place(tracee, address, may_remap);
		in_file = true;
	}
	return in_file ? COPY_NONE : repair_elsewhere(tracee, address);
}

enum copy_outcome copies_take_trap(const struct tracee *tracee, bool may_remap)
{
	struct user_regs_struct registers;
	enum copy_outcome outcome;
	siginfo_t info;

	if (!tracee->process || tracee->status >> 8 != SIGTRAP ||
	    ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) || info.si_code != SI_KERNEL ||
	    ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers))
		return COPY_NONE;
	outcome = repair(tracee, --registers.rip, may_remap);
	if (outcome != COPY_NONE)
		ptrace(PTRACE_SETREGS, tracee->tid, NULL, &registers);
	return outcome;
}
