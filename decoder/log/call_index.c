#include "decoder/log/call_index.h"

#include "decoder/perfdata/note.h"
#include "support/error.h"
#include "support/lock.h"
#include "symbolize/x86/encoding.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static int damaged(const struct call_index *index, const struct call_note *note,
		   struct pttrace_error *error)
{
	return error_set(error, PTTRACE_EFORMAT, "%s: the note at offset %" PRIu64 " is damaged",
			 index->recording->path, note->file_offset);
}

static int read_start(const struct call_index *index, const struct call_note *note, void *bytes,
		      size_t size, struct pttrace_error *error)
{
	if (note->size < size)
		return damaged(index, note, error);
	return recording_read(index->recording, note->file_offset, bytes, size, error);
}

static struct process_edges *image_for(struct call_index *index, uint32_t image)
{
	struct process_edges *edges = map_get(&index->images, image);

	if (edges || !(edges = calloc(1, sizeof(*edges))) || map_put(&index->images, image, edges))
		return edges;
	free(edges);
	return NULL;
}

static uint32_t edges_in(const struct call_note *note)
{
	return (note->size - sizeof(struct call_edges)) / sizeof(struct call_edge);
}

static int add_edges(struct call_index *index, const struct call_note *note,
		     struct pttrace_error *error)
{
	struct process_edges *edges = image_for(index, note->id);
	struct call_edges header = { 0 };

	if (!edges || !vec_push(&edges->notes, note))
		return error_nomem(error);
	if (read_start(index, note, &header, sizeof(header), error))
		return -1;
	if (edges->notes.count == 1) {
		edges->pid = header.pid;
		edges->parent =
			header.parent == note->id ? NULL : map_get(&index->images, header.parent);
		edges->first = edges->count = header.first;
		if (edges->parent)
			edges->parent->has_children = true;
	}
	if (header.first != edges->count || header.first > CALL_EDGES_MAX ||
	    edges->first > (edges->parent ? edges->parent->count : 0))
		return damaged(index, note, error);
	edges->count += edges_in(note);
	return 0;
}

static int add_reading(struct call_index *index, const struct call_note *note,
		       struct pttrace_error *error)
{
	size_t count = index->readings.count;
	struct tsc_reading reading = { 0 };

	if (read_start(index, note, &reading, sizeof(reading), error))
		return -1;
	if (reading.time >> 62 ||
	    (count && (reading.ticks <= index->readings.items[count - 1].ticks ||
		       reading.time < index->readings.items[count - 1].time)))
		return damaged(index, note, error);
	return vec_push(&index->readings, reading) ? 0 : error_nomem(error);
}

struct call_index *call_index_new(const struct recording *recording, struct places *places,
				  struct pttrace_error *error)
{
	struct call_index *index = calloc(1, sizeof(*index));
	int result = 0;

	if (!index) {
		error_nomem(error);
		return NULL;
	}
	*index = (struct call_index){ recording, places, PTHREAD_MUTEX_INITIALIZER };
	for (size_t i = 0; i < recording->call_notes.count && !result; i++) {
		const struct call_note *note = &recording->call_notes.items[i];

		if (note->kind == NOTE_EDGES)
			result = add_edges(index, note, error);
		else if (note->kind == NOTE_TSC)
			result = add_reading(index, note, error);
		else if (note->kind == NOTE_COSTS)
			result =
				read_start(index, note, &index->costs, sizeof(index->costs), error);
	}
	if (!result && !index->readings.count)
		result = damaged(index, recording->call_notes.items, error);
	if (!result)
		return index;
	call_index_free(index);
	return NULL;
}

void call_index_free(struct call_index *index)
{
	struct process_edges *edges;

	if (!index)
		return;
	for (size_t at = 0; (edges = map_next(&index->images, &at)); free(edges)) {
		vec_free(&edges->notes);
		free(edges->own);
		free(edges->known);
	}
	map_free(&index->images);
	vec_free(&index->readings);
	arena_free(&index->aliases);
	free(index);
}

static int load_own(struct call_index *index, struct process_edges *edges,
		    struct pttrace_error *error)
{
	struct call_edge *own = calloc(edges->count - edges->first + 1, sizeof(*own)), *at = own;

	if (!own)
		return error_nomem(error);
	for (size_t i = 0; i < edges->notes.count; at += edges_in(edges->notes.items[i++])) {
		const struct call_note *note = edges->notes.items[i];

		if (recording_read(index->recording, note->file_offset + sizeof(struct call_edges),
				   at, edges_in(note) * sizeof(*at), error)) {
			free(own);
			return -1;
		}
	}
	edges->own = own;
	return 0;
}

static int load(struct call_index *index, struct process_edges *edges, struct pttrace_error *error)
{
	for (struct process_edges *image = edges; image; image = image->parent)
		if (!image->own && load_own(index, image, error))
			return -1;
	if (!edges->known && !(edges->known = calloc(edges->count + 1, sizeof(*edges->known))))
		return error_nomem(error);
	edges->users++;
	return 0;
}

struct process_edges *edges_acquire(struct call_index *index, uint32_t image,
				    struct pttrace_error *error)
{
	struct process_edges *edges;
	int result;

	pthread_mutex_lock(&index->lock);
	edges = image_for(index, image);
	result = edges ? load(index, edges, error) : error_nomem(error);
	pthread_mutex_unlock(&index->lock);
	return result ? NULL : edges;
}

/* A build has thousands of images, and few at a time. */
void edges_release(struct call_index *index, struct process_edges *edges)
{
	if (!edges)
		return;
	pthread_mutex_lock(&index->lock);
	if (!--edges->users) {
		free(edges->known);
		edges->known = NULL;
	}
	if (!edges->users && !edges->has_children) {
		free(edges->own);
		edges->own = NULL;
	}
	pthread_mutex_unlock(&index->lock);
}

static const place_t *bare_place(uint64_t address, uint64_t size)
{
	address = bare_address((const place_t *)address);
	return (const place_t *)(address ? address | size << BARE_ADDRESS_BITS : 0);
}

/* The log needs no code to be read, so generated code and missing files have places too. */
const place_t *call_place(const struct call_index *index, int32_t pid, uint64_t time,
			  uint64_t address, uint8_t size, bool *out_of_memory)
{
	struct space_view view;
	struct module *module;
	const place_t *place;
	uint64_t own;

	if (!index->recording)
		return bare_place(address, size);
	view = spaces_view(index->recording->spaces, pid, time);
	space_locate(&view, address - size, &module, &own);
	if (!module)
		return NULL;
	place = place_after(index->places, module, own, size);
	*out_of_memory |= !place;
	return place;
}

/* The branch instruction that ends at @after. False if its code is missing. */
static bool parse_branch(const place_t *after, uint8_t size, struct x86_instruction *insn)
{
	uint64_t address = after->address - size;
	struct code code;

	return module_code(after->function->module, address, &code) &&
	       x86_parse(X86_64, code.bytes + (address - code.start), code.end - address, insn);
}

static bool is_import(const place_t *after, uint8_t size)
{
	struct x86_instruction insn;

	return parse_branch(after, size, &insn) && insn.through_slot &&
	       module_import(after->function->module, after->address + insn.displacement);
}

/* The target of a call through a PLT stub, under the name of that import. */
static const place_t *imported(struct call_index *index, const struct known_edge *known,
			       uint8_t size, bool *out_of_memory)
{
	struct module *module = known->from->function->module;
	const struct function *alias;
	struct x86_instruction insn;
	const char *name = NULL;
	place_t *place;

	if (parse_branch(known->from, size, &insn))
		name = module_stub_import(module, known->from->address + insn.displacement);
	if (!name)
		return known->to;
	alias = symbolizer_alias(index->recording->symbolizer, known->to->function, name);
	if (alias == known->to->function)
		return known->to;
	lock_briefly(&index->lock);
	place = alias ? arena_alloc(&index->aliases, sizeof(*place)) : NULL;
	pthread_mutex_unlock(&index->lock);
	if (place)
		*place = (place_t){ known->to->function, known->to->address, alias->id,
				    known->to->flags | alias->flags };
	*out_of_memory |= !place;
	return place;
}

/* @start is the place of the instruction itself: the one after it can be in the next function. */
static uint8_t kind_of(const struct call_edge *edge, const struct known_edge *known,
		       const place_t *start)
{
	const place_t *from = known->from, *to = known->to;
	bool imports = edge->flags & EDGE_THROUGH_SLOT && from && is_import(from, edge->size);

	if (edge->kind == EDGE_SYSCALL)
		return BRANCH_STOP;
	if (edge->kind == EDGE_CALL)
		return imports ? BRANCH_CALL_IMPORT : BRANCH_CALL;
	/* A jump within a PLT shows that binding is lazy, and a stack pointer can show that frames
	 * were left. Generated code logs one with each dispatch, so only its unnamed parts count.
	 */
	if (start && to && start->function == to->function && !(to->flags & FUNCTION_PLT) &&
	    !(edge->flags & EDGE_HAS_STACK && (to->flags & FUNCTION_UNBOUNDED ||
					       !(to->function->module->flags & MODULE_ANONYMOUS))))
		return EDGE_DROPPED;
	if (edge->kind == EDGE_JUMP)
		return BRANCH_JUMP;
	return imports ? BRANCH_JUMP_IMPORT : BRANCH_JUMP_INDIRECT;
}

static enum edge_form form_of(const struct known_edge *edge)
{
	bool is_call = edge->kind == BRANCH_CALL || edge->kind == BRANCH_CALL_IMPORT;

	if (edge->kind > BRANCH_JUMP_IMPORT || edge->flags & (EDGE_HAS_STACK | EDGE_ENTERS))
		return FORM_OTHER;
	return (is_call ? FORM_CALL : FORM_JUMP) + !!(edge->flags & EDGE_STAMPED);
}

/* Another worker may have been quicker. */
static void publish(struct call_index *index, struct known_edge *shared,
		    const struct known_edge *known)
{
	lock_briefly(&index->lock);
	if (!shared->form) {
		memcpy(shared, known, offsetof(struct known_edge, form));
		shared->form = form_of(known);
	}
	pthread_mutex_unlock(&index->lock);
}

static uint8_t detail_of(const struct call_edge *edge)
{
	if (edge->kind == EDGE_SYSCALL)
		return STOP_SYSCALL;
	if (edge->flags & EDGE_SKIPPED)
		return STOP_SKIPPED;
	return edge->flags & EDGE_FILTERED ? STOP_FILTERED : 0;
}

/* The stack builder takes a slot that is no import's for a plain pointer. */
void edge_make_bare(struct known_edge *known, struct call_edge edge)
{
	bool imports = edge.flags & (EDGE_THROUGH_SLOT | EDGE_THROUGH_STUB) &&
		       !(edge.flags & EDGE_HAS_STACK);

	known->from = bare_place(edge.from, MAX(MIN(edge.size, X86_LONGEST), 1));
	known->to = bare_place(edge.to, 0);
	if (edge.kind == EDGE_SYSCALL)
		known->kind = BRANCH_STOP;
	else if (edge.kind == EDGE_CALL)
		known->kind = imports ? BRANCH_CALL_IMPORT : BRANCH_CALL;
	else if (edge.kind == EDGE_JUMP)
		known->kind = BRANCH_JUMP;
	else
		known->kind = imports ? BRANCH_JUMP_IMPORT : BRANCH_JUMP_INDIRECT;
	known->detail = detail_of(&edge);
	known->flags = (uint8_t)edge.flags;
	known->form = form_of(known);
}

bool edges_resolve(struct call_index *index, struct process_edges *edges, uint32_t number,
		   uint64_t time)
{
	const struct process_edges *owner = edges;
	struct known_edge *known = &(struct known_edge){ 0 };
	bool out_of_memory = false;
	struct call_edge edge;

	while (number < owner->first)
		owner = owner->parent;
	edge = owner->own[number - owner->first];
	edge.size = MAX(MIN(edge.size, X86_LONGEST), 1);
	known->from = call_place(index, edges->pid, time, edge.from, edge.size, &out_of_memory);
	if (edge.kind != EDGE_SYSCALL)
		known->to = call_place(index, edges->pid, time, edge.to, 0, &out_of_memory);
	if (edge.flags & EDGE_THROUGH_STUB && known->from && known->to)
		known->to = imported(index, known, edge.size, &out_of_memory);
	known->kind = kind_of(&edge, known,
			      edge.kind == EDGE_CALL
				      ? NULL
				      : call_place(index, edges->pid, time, edge.from - edge.size,
						   0, &out_of_memory));
	known->detail = detail_of(&edge);
	known->flags = (uint8_t)edge.flags;
	if (!out_of_memory)
		publish(index, &edges->known[number], known);
	return !out_of_memory;
}
