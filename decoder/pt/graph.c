#include "decoder/pt/graph.h"

#include "support/arena.h"
#include "support/lock.h"
#include "support/map.h"
#include "symbolize/elf/flags.h"

#include <stddef.h>

enum {
	CHUNK_SIZE = 64 << 10,
	CACHE_LINE = 64
};

/* More jumps in a row than this, with no other branch, are taken for an endless loop. */
enum {
	JUMP_CHAIN_MAX = 1024
};

/* One module's code, read in one mode. */
struct module_graph {
	struct module *module;
	enum x86_mode mode;
	struct code code; /* the segment last read */
	struct map nodes; /* see enum key_kind */
};

/* What lies at the address in a key. */
enum key_kind {
	KEY_INSTRUCTION,
	KEY_FALL_OUT,
	KEY_JUMP_OUT,
	KEY_STUCK
};

/* What is needed to read the code after a node; kept apart, since the walk has no use for it. */
struct unread {
	struct node *node;
	struct module_graph *owner;
	const struct extent *extent; /* that holds the instruction */
	uint64_t after;
	int32_t displacement;
	uint8_t size;
	bool leaves; /* the node is a call or tail call, so its target is in another function */
};

/* Hands out pieces aligned to 16 bytes, side by side in the order that the trace met them. */
struct slab {
	char *at, *end;
};

struct graph {
	pthread_mutex_t lock;
	struct places *places;
	struct arena arena;
	struct slab hot, cold;
	VEC(struct module_graph *) modules; /* by module id and mode */
};

/* A position while reading code, and the instruction that led to it. */
struct reader {
	struct graph *graph;
	struct module_graph *owner;
	const struct extent *extent;
	uint64_t address;
	uint64_t after; /* the end of that instruction */
	uint8_t size;
	bool is_parsed; /* the one at @address is in @insn */
	struct x86_instruction insn;
};

struct graph *graph_new(struct places *places)
{
	struct graph *graph = calloc(1, sizeof(*graph));

	if (!graph)
		return NULL;
	pthread_mutex_init(&graph->lock, NULL);
	graph->places = places;
	return graph;
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	for (size_t i = 0; i < graph->modules.count; i++)
		if (graph->modules.items[i])
			map_free(&graph->modules.items[i]->nodes);
	vec_free(&graph->modules);
	arena_free(&graph->arena);
	pthread_mutex_destroy(&graph->lock);
	free(graph);
}

static void *take(struct graph *graph, struct slab *slab, size_t size)
{
	size = (size + LINK_MASK) & ~(size_t)LINK_MASK;
	if ((size_t)(slab->end - slab->at) < size) {
		char *chunk = arena_alloc(&graph->arena, CHUNK_SIZE + CACHE_LINE);

		if (!chunk)
			return NULL;
		slab->at = chunk + (-(uintptr_t)chunk & (CACHE_LINE - 1));
		slab->end = slab->at + CHUNK_SIZE;
	}
	slab->at += size;
	return slab->at - size;
}

static uint64_t key_of(uint64_t address, enum key_kind kind)
{
	return address << 2 | kind;
}

static link_t known(const struct reader *reader, uint64_t key)
{
	return (link_t)map_get(&reader->owner->nodes, key);
}

static link_t keep(const struct reader *reader, uint64_t key, const void *node, enum link_kind kind)
{
	link_t link = (link_t)node | kind;

	return map_put(&reader->owner->nodes, key, (void *)link) ? link : 0;
}

/* Marks both successors of the instruction just passed as not yet disassembled. */
static bool leave_unread(const struct reader *reader, struct node *node, int64_t displacement,
			 bool leaves)
{
	struct unread *unread = take(reader->graph, &reader->graph->cold, sizeof(*unread));

	if (!unread)
		return false;
	*unread = (struct unread){ node,          reader->owner,         reader->extent,
				   reader->after, (int32_t)displacement, reader->size,
				   leaves };
	atomic_init(&node->next[0], (link_t)unread | LINK_UNREAD);
	atomic_init(&node->next[1], (link_t)unread | (LINK_UNREAD + 1));
	return true;
}

/* A node for the instruction just passed. */
static struct node *node_after(const struct reader *reader, size_t size, int64_t displacement)
{
	struct node *node = take(reader->graph, &reader->graph->hot, size);

	if (!node || !leave_unread(reader, node, displacement, true))
		return NULL;
	node->from = place_after(reader->graph->places, reader->owner->module,
				 reader->after - reader->size, reader->size);
	return node->from ? node : NULL;
}

static link_t stuck(const struct reader *reader, uint64_t address, const char *problem)
{
	uint64_t key = key_of(address, KEY_STUCK);
	link_t link = known(reader, key);
	struct node *node;

	if (link)
		return link;
	node = take(reader->graph, &reader->graph->cold, sizeof(*node));
	if (!node)
		return 0;
	node->to = place_printf(reader->graph->places, "%s at %s+%#lx", problem,
				reader->owner->module->name, address);
	return node->to ? keep(reader, key, node, LINK_STUCK) : 0;
}

static bool has_code(struct module_graph *owner, uint64_t address)
{
	struct code code;

	if (address >= owner->code.start && address < owner->code.end)
		return true;
	if (!module_code(owner->module, address, &code))
		return false;
	owner->code = code;
	return true;
}

/* The node for a direct call, or for a jump or fall-through into another function. */
static link_t transfer(const struct reader *reader, uint64_t key, uint64_t target, bool is_call)
{
	struct module *module = reader->owner->module;
	bool in_module = has_code(reader->owner, target);
	struct node *node = node_after(
		reader, in_module ? sizeof(struct node) : sizeof(struct cross_module_branch),
		(int64_t)(target - reader->after));
	struct cross_module_branch *branch = (struct cross_module_branch *)node;

	if (!node)
		return 0;
	if (in_module) {
		node->to = place_at(reader->graph->places, module, target);
		return node->to ? keep(reader, key, node, is_call ? LINK_CALL : LINK_JUMP) : 0;
	}
	branch->module = module;
	branch->address = reader->after - reader->size;
	branch->target = target;
	branch->is_call = is_call;
	return keep(reader, key, node, LINK_CROSS_MODULE);
}

static enum link_kind indirect_kind(const struct reader *reader, const struct x86_instruction *insn)
{
	bool imports = insn->through_slot &&
		       module_import(reader->owner->module, reader->after + insn->displacement);

	switch (insn->flow) {
	case X86_CALL_INDIRECT:
		return imports ? LINK_CALL_IMPORT : LINK_CALL_INDIRECT;
	case X86_JUMP_INDIRECT:
		return imports ? LINK_JUMP_IMPORT : LINK_JUMP_INDIRECT;
	case X86_FAR:
		return LINK_FAR;
	default:
		return LINK_SYSCALL;
	}
}

/* A jump within a PLT shows that binding is lazy. One in code with no symbols, or just after the
 * stack pointer is loaded, can be an exception. No switch statement jumps through a slot. */
static bool matters_within_function(const struct reader *reader, const struct x86_instruction *insn)
{
	const struct code *code = &reader->owner->code;
	uint32_t flags = reader->extent->function->flags;
	struct region before = { code->bytes, code->start,
				 reader->after - insn->size - code->start };

	if (flags & (FUNCTION_PLT | FUNCTION_UNBOUNDED) || insn->through_slot)
		return true;
	return insn->flow == X86_JUMP_INDIRECT && !(flags & FUNCTION_SWITCHES_STACK) &&
	       ends_with_stack_load(before, reader->owner->mode != X86_64);
}

/* The node for the instruction just passed. */
static link_t branch_node(const struct reader *reader, const struct x86_instruction *insn)
{
	uint64_t key = key_of(reader->after - insn->size, KEY_INSTRUCTION);
	link_t link = known(reader, key);
	struct node *node;

	if (link)
		return link;
	switch (insn->flow) {
	case X86_CALL:
		return transfer(reader, key, reader->after + insn->displacement, true);
	case X86_RETURN:
		/* Never read: its address only tells it from other returns. */
		node = take(reader->graph, &reader->graph->cold, 1);
		return node ? keep(reader, key, node, LINK_RETURN) : 0;
	case X86_BRANCH:
		node = take(reader->graph, &reader->graph->hot, offsetof(struct node, from));
		if (!node || !leave_unread(reader, node, insn->displacement, false))
			return 0;
		return keep(reader, key, node, LINK_BRANCH);
	default:
		node = node_after(reader, sizeof(*node), 0);
		if (!node)
			return 0;
		node->within =
			matters_within_function(reader, insn) ? NULL : reader->extent->function;
		return keep(reader, key, node, indirect_kind(reader, insn));
	}
}

static bool holds(const struct extent *extent, uint64_t address)
{
	return extent && address >= extent->start && address < extent->end;
}

static bool find_extent(struct reader *reader)
{
	struct extent *extent = take(reader->graph, &reader->graph->cold, sizeof(*extent));

	if (!extent)
		return false;
	*extent = module_function_at(reader->owner->module, reader->address);
	reader->extent = extent;
	return extent->function;
}

static link_t leave_function(const struct reader *reader)
{
	uint64_t key = key_of(reader->after,
			      reader->address == reader->after ? KEY_FALL_OUT : KEY_JUMP_OUT);
	link_t link = known(reader, key);

	return link ? link : transfer(reader, key, reader->address, false);
}

/* Disassembles up to the next node. Without an extent, it starts in whatever function is there. */
static link_t read_on(struct reader *reader)
{
	struct module_graph *owner = reader->owner;
	uint64_t loop_start = UINT64_MAX;
	struct x86_instruction insn = reader->insn;

	for (unsigned jumps = 0; jumps < JUMP_CHAIN_MAX;) {
		const struct extent *left = reader->extent;
		uint64_t address = reader->address;

		if (!has_code(owner, address))
			return left ? leave_function(reader) : stuck(reader, address, "no code");
		if (!holds(left, address)) {
			if (!find_extent(reader))
				return 0;
			if (left && left->function != reader->extent->function)
				return leave_function(reader);
		}
		if (!reader->is_parsed &&
		    !x86_parse(owner->mode, owner->code.bytes + (address - owner->code.start),
			       owner->code.end - address, &insn))
			return stuck(reader, address, "unknown instruction");
		reader->is_parsed = false;
		reader->size = insn.size;
		reader->address = reader->after = address + insn.size;
		if (insn.flow == X86_JUMP) {
			reader->address += insn.displacement;
			/* Name the loop by its lowest address, wherever it was entered. */
			if (++jumps > JUMP_CHAIN_MAX / 2 && reader->address < loop_start)
				loop_start = reader->address;
		} else if (insn.flow != X86_NO_BRANCH &&
			   (insn.flow != X86_CALL || insn.displacement)) {
			/* A call to the next instruction only reads its own address. */
			return branch_node(reader, &insn);
		}
	}
	return stuck(reader, loop_start, "trace goes on past an endless loop");
}

/* Does the part of read_on() that needs no lock: up to the first branch within the extent. */
static void skip_to_branch(struct reader *reader)
{
	const struct module_graph *owner = reader->owner;
	struct x86_instruction *insn = &reader->insn;
	struct code code;

	if (!reader->extent || !module_code(owner->module, reader->address, &code))
		return;
	while (holds(reader->extent, reader->address) && reader->address < code.end &&
	       x86_parse(owner->mode, code.bytes + (reader->address - code.start),
			 code.end - reader->address, insn)) {
		reader->is_parsed = insn->flow != X86_NO_BRANCH;
		if (reader->is_parsed)
			return;
		reader->size = insn->size;
		reader->address = reader->after = reader->address + insn->size;
	}
}

static struct module_graph *module_graph_of(struct graph *graph, struct module *module,
					    enum x86_mode mode)
{
	size_t index = (size_t)module->id * X86_MODE_COUNT + mode;
	struct module_graph **owner;

	if (!vec_extend(&graph->modules, index + 1))
		return NULL;
	owner = &graph->modules.items[index];
	if (!*owner && (*owner = arena_alloc(&graph->arena, sizeof(**owner))))
		**owner = (struct module_graph){ .module = module, .mode = mode };
	return *owner;
}

link_t graph_at(struct graph *graph, struct module *module, uint64_t address, enum x86_mode mode)
{
	struct reader reader = { .graph = graph, .address = address };
	uint64_t key = key_of(address, KEY_INSTRUCTION);
	link_t link = 0;

	lock_briefly(&graph->lock);
	reader.owner = module_graph_of(graph, module, mode);
	if (reader.owner)
		link = known(&reader, key);
	if (reader.owner && !link && (link = read_on(&reader)))
		link = keep(&reader, key, link_node(link), link_kind(link));
	pthread_mutex_unlock(&graph->lock);
	return link;
}

link_t graph_read(struct graph *graph, link_t link)
{
	const struct unread *unread = (const struct unread *)link_node(link);
	unsigned taken = link & 1;
	struct reader reader = {
		.graph = graph,
		.owner = unread->owner,
		.extent = taken && unread->leaves ? NULL : unread->extent,
		.address = unread->after + (taken ? unread->displacement : 0),
		.after = unread->after,
		.size = unread->size,
	};

	skip_to_branch(&reader);
	lock_briefly(&graph->lock);
	link = read_on(&reader);
	if (link)
		atomic_store_explicit(&unread->node->next[taken], link, memory_order_release);
	pthread_mutex_unlock(&graph->lock);
	return link;
}
