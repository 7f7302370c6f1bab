/* A view also answers with the mappings that are made later where it has nothing. So a new view
 * starts only when a mapping contradicts an earlier one, and loading a library keeps the
 * decoder's caches valid. */
#include "symbolize/spaces.h"

#include "support/sorted.h"
#include "support/text.h"
#include "symbolize/internal.h"
#include "symbolize/jitdump.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

/* Each fork copies its parent's pieces, so a small file could otherwise take any memory. */
#define PIECES_MAX (1 << 22)

/* The part of a mapping that no later one hides. */
struct piece {
	struct mapping mapping; /* no module where a trace without timing cannot tell */
	uint32_t since;         /* views with a lower id have something else in it */
};

struct hidden_piece {
	uint64_t until; /* the id of the first view that does not have it */
	struct mapping mapping;
};

/* The mappings as they were made. A child shares its parent's. */
struct history {
	struct mapping mapping;
	const struct history *earlier;
	size_t index;
};

/* A process's memory from one exec to the next. */
struct address_space {
	struct address_space *next;
	struct spaces *spaces;
	int32_t pid;
	void *pieces; /* a tsearch() tree */
	VEC(struct hidden_piece) hidden;
	struct map last_of_module; /* module id to struct mapping */
	const struct module *executable;
};

struct space {
	uint64_t from;
	uint32_t id;
	struct address_space *memory;
	const struct history *history;
};

struct process {
	VEC(struct space) spaces; /* in time order */
	struct space timeless;
	struct jit *jit; /* NULL if it has no generated code */
};

struct spaces {
	struct arena arena;
	struct map processes;
	struct address_space *all;
	uint32_t last_id;
	size_t piece_count;
};

#define EMPTY_VIEW_ID 1

struct spaces *spaces_new(void)
{
	struct spaces *spaces = calloc(1, sizeof(*spaces));

	if (spaces)
		spaces->last_id = EMPTY_VIEW_ID;
	return spaces;
}

void spaces_free(struct spaces *spaces)
{
	struct process *process;
	size_t position = 0;

	if (!spaces)
		return;
	for (struct address_space *memory = spaces->all; memory; memory = memory->next) {
		tdestroy(memory->pieces, free);
		vec_free(&memory->hidden);
		map_free(&memory->last_of_module);
	}
	while ((process = map_next(&spaces->processes, &position)))
		vec_free(&process->spaces);
	map_free(&spaces->processes);
	arena_free(&spaces->arena);
	free(spaces);
}

/* Pieces that overlap are equal. */
static int compare_pieces(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

static struct piece *any_piece_in(const struct address_space *memory, uint64_t start, uint64_t end)
{
	struct piece **node =
		tfind(&(struct mapping){ start, end }, &memory->pieces, compare_pieces);

	return node ? *node : NULL;
}

static struct piece *first_piece_in(const struct address_space *memory, uint64_t start,
				    uint64_t end)
{
	struct piece *first = NULL, *piece;

	while (start < end && (piece = any_piece_in(memory, start, end))) {
		first = piece;
		end = piece->mapping.start;
	}
	return first;
}

static struct mapping part_of(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	start = MAX(start, mapping->start);
	return (struct mapping){ start, MIN(end, mapping->end),
				 mapping->offset + (start - mapping->start), mapping->module };
}

static bool agree(const struct mapping *a, const struct mapping *b)
{
	return a->module == b->module && a->start - a->offset == b->start - b->offset;
}

/* Its addresses must be free. Nothing is added for an empty mapping. */
static bool add_piece(struct address_space *memory, struct mapping mapping, uint32_t since)
{
	struct piece *piece;

	if (mapping.start >= mapping.end)
		return true;
	piece = memory->spaces->piece_count < PIECES_MAX ? malloc(sizeof(*piece)) : NULL;
	if (!piece)
		return false;
	*piece = (struct piece){ mapping, since };
	if (!tsearch(piece, &memory->pieces, compare_pieces)) {
		free(piece);
		return false;
	}
	memory->spaces->piece_count++;
	return true;
}

/* Removes what @piece has of the addresses of @over. */
static bool cut_piece(struct address_space *memory, struct piece *piece, const struct mapping *over)
{
	struct piece old = *piece;

	tdelete(piece, &memory->pieces, compare_pieces);
	free(piece);
	memory->spaces->piece_count--;
	return add_piece(memory, part_of(&old.mapping, 0, over->start), old.since) &&
	       add_piece(memory, part_of(&old.mapping, over->end, UINT64_MAX), old.since);
}

static bool hide(struct address_space *memory, struct mapping mapping, uint32_t until)
{
	return mapping.start >= mapping.end ||
	       vec_push(&memory->hidden, (struct hidden_piece){ until, mapping });
}

/* Puts @mapping over the pieces at its addresses, as of the view @id. */
static bool overlay(struct address_space *memory, const struct mapping *mapping, uint32_t id)
{
	uint64_t done = mapping->start;
	struct piece *piece;

	if (!any_piece_in(memory, mapping->start, mapping->end))
		return add_piece(memory, *mapping, 0);
	while ((piece = first_piece_in(memory, done, mapping->end))) {
		struct mapping covered = part_of(&piece->mapping, done, mapping->end);

		if (!hide(memory, part_of(mapping, done, covered.start), id) ||
		    !hide(memory, covered, id) || !cut_piece(memory, piece, mapping))
			return false;
		done = covered.end;
	}
	return hide(memory, part_of(mapping, done, UINT64_MAX), id) &&
	       add_piece(memory, *mapping, id);
}

/* Fills the free addresses of @mapping, and makes those that held something else unknown. */
static bool overlay_timeless(struct address_space *memory, const struct mapping *mapping)
{
	uint64_t done = mapping->start;
	struct piece *piece;

	while ((piece = first_piece_in(memory, done, mapping->end))) {
		struct mapping unknown = part_of(&piece->mapping, done, mapping->end);

		unknown.module = NULL;
		if (!add_piece(memory, part_of(mapping, done, unknown.start), 0))
			return false;
		if (piece->mapping.module && !agree(&piece->mapping, mapping) &&
		    !(cut_piece(memory, piece, mapping) && add_piece(memory, unknown, 0)))
			return false;
		done = unknown.end;
	}
	return add_piece(memory, part_of(mapping, done, UINT64_MAX), 0);
}

static bool contradicts(const struct address_space *memory, const struct mapping *mapping)
{
	const struct mapping *last = map_get(&memory->last_of_module, mapping->module->id);
	const struct piece *piece;

	if (last && !agree(last, mapping))
		return true;
	for (uint64_t at = mapping->start; (piece = first_piece_in(memory, at, mapping->end));
	     at = piece->mapping.end)
		if (!agree(&piece->mapping, mapping))
			return true;
	return false;
}

static bool start_memory(struct spaces *spaces, int32_t pid, uint64_t time, struct space *space)
{
	struct address_space *memory = arena_alloc(&spaces->arena, sizeof(*memory));

	if (!memory)
		return false;
	*memory = (struct address_space){ spaces->all, spaces, pid };
	spaces->all = memory;
	*space = (struct space){ time, ++spaces->last_id, memory };
	return true;
}

static struct space *current_space(const struct process *process)
{
	return &process->spaces.items[process->spaces.count - 1];
}

/* Keeps the list in order even if the records were not. */
static bool push_space(struct process *process, struct space space)
{
	space.from = process->spaces.count ? MAX(space.from, current_space(process)->from) : 0;
	return vec_push(&process->spaces, space);
}

/* Gives the process empty memory from @time on. */
static struct process *restart(struct spaces *spaces, int32_t pid, uint64_t time)
{
	struct process *process = map_get(&spaces->processes, (uint32_t)pid);
	struct space space;

	if (!process) {
		process = arena_alloc(&spaces->arena, sizeof(*process));
		if (!process || !start_memory(spaces, pid, 0, &process->timeless) ||
		    !map_put(&spaces->processes, (uint32_t)pid, process))
			return NULL;
	}
	if (!start_memory(spaces, pid, time, &space) || !push_space(process, space))
		return NULL;
	return process;
}

static struct process *find_process(const struct spaces *spaces, int32_t pid)
{
	struct process *process = map_get(&spaces->processes, (uint32_t)pid);

	return process && process->spaces.count ? process : NULL;
}

static bool remember(struct spaces *spaces, struct space *space, const struct mapping *mapping)
{
	struct history *entry = arena_alloc(&spaces->arena, sizeof(*entry));

	if (!entry)
		return false;
	*entry = (struct history){ *mapping, space->history,
				   space->history ? space->history->index + 1 : 0 };
	space->history = entry;
	return map_put(&space->memory->last_of_module, mapping->module->id, &entry->mapping);
}

/* Engines report mappings in different orders, so the first is not always the program. */
static int program_rank(const struct module *module)
{
	const char *so = module ? strstr(module->name, ".so") : NULL;

	if (!module || module->flags & (MODULE_ANONYMOUS | MODULE_LOADER) || *module->path == '[')
		return 0;
	return so && (!so[3] || so[3] == '.') ? 1 : 2;
}

/* Programs copy their code to other memory at the same address, to have it in huge pages. A library
 * may have been unloaded instead, which no record shows, so the recorder checks those. */
static bool is_copy_of_program(const struct address_space *memory, const struct mapping *mapping)
{
	const struct module_state *module = state_of(mapping->module);
	const struct piece *piece = first_piece_in(memory, mapping->start, mapping->end);

	if (!(module->module.flags & MODULE_ANONYMOUS) &&
	    !(module->origin.is_deleted && !module->module.build_id.size))
		return false;
	return piece && piece->mapping.module == memory->executable &&
	       program_rank(memory->executable) == 2 && piece->mapping.start <= mapping->start;
}

static bool take_generated_code(struct process *process, int32_t pid, struct mapping *mapping)
{
	const struct module_state *module = state_of(mapping->module);

	mapping->offset = mapping->start;
	if (starts_with(module->module.path, "[stack") ||
	    starts_with(module->module.path, "[uprobes"))
		return true;
	process->jit = jit_of(module->symbolizer, pid);
	if (!process->jit)
		return false;
	if (is_jitdump_path(module->origin.path))
		jit_note_dump(process->jit, module->origin.path);
	mapping->module = jit_module(process->jit);
	return true;
}

bool spaces_map(struct spaces *spaces, int32_t pid, uint64_t time, const struct mapping *mapping)
{
	struct process *process = find_process(spaces, pid);
	struct mapping made = *mapping;
	struct space *space;
	struct address_space *memory;

	if (made.start >= made.end)
		return true;
	process = process ? process : restart(spaces, pid, time);
	if (!process)
		return false;
	space = current_space(process);
	memory = space->memory;
	if (is_copy_of_program(memory, &made))
		return true;
	if (made.module->flags & MODULE_ANONYMOUS && !take_generated_code(process, pid, &made))
		return false;
	if (contradicts(memory, &made) &&
	    !push_space(process, (struct space){ time, ++spaces->last_id, memory, space->history }))
		return false;
	space = current_space(process);
	if (program_rank(made.module) > program_rank(memory->executable))
		process->timeless.memory->executable = memory->executable = made.module;
	return overlay(memory, &made, space->id) && remember(spaces, space, &made) &&
	       overlay_timeless(process->timeless.memory, &made) &&
	       remember(spaces, &process->timeless, &made);
}

struct inheritance {
	struct process *child;
	bool failed;
};

static void inherit_piece(const void *node, VISIT visit, void *context)
{
	struct mapping mapping = (*(struct piece *const *)node)->mapping;
	struct inheritance *inheritance = context;
	struct process *child = inheritance->child;

	if (module_jit(mapping.module))
		mapping.module = jit_module(child->jit);
	if ((visit == postorder || visit == leaf) && !inheritance->failed)
		inheritance->failed = !add_piece(current_space(child)->memory, mapping, 0) ||
				      !overlay_timeless(child->timeless.memory, &mapping);
}

bool spaces_fork(struct spaces *spaces, int32_t parent, int32_t child, uint64_t time)
{
	const struct process *source = find_process(spaces, parent);
	struct inheritance inheritance = { 0 };
	const struct space *from;
	struct space *to;

	if (parent == child)
		return true;
	inheritance.child = restart(spaces, child, time);
	if (!inheritance.child || !source)
		return inheritance.child;
	if (source->jit && !(inheritance.child->jit = jit_after_fork(source->jit, child)))
		return false;
	from = current_space(source);
	to = current_space(inheritance.child);
	to->history = inheritance.child->timeless.history = from->history;
	to->memory->executable = inheritance.child->timeless.memory->executable =
		from->memory->executable;
	twalk_r(from->memory->pieces, inherit_piece, &inheritance);
	return !inheritance.failed;
}

bool spaces_exec(struct spaces *spaces, int32_t pid, uint64_t time)
{
	return restart(spaces, pid, time);
}

bool spaces_read_jitdumps(struct spaces *spaces, const struct jit_clock *clock)
{
	const struct process *process;

	for (size_t position = 0; (process = map_next(&spaces->processes, &position));)
		if (process->jit && !jit_read_dump(process->jit, clock))
			return false;
	return true;
}

bool spaces_next_process(const struct spaces *spaces, size_t *position, int32_t *pid)
{
	const struct process *process = map_next(&spaces->processes, position);

	if (process)
		*pid = process->timeless.memory->pid;
	return process;
}

/* Each period of a jitdump gets views of its own, as far as there are ids for them. */
static struct space_view within_jit_period(const struct spaces *spaces, const struct jit *jit,
					   struct space_view view, uint64_t time)
{
	struct jit_period period = jit_period_at(jit, time);
	uint64_t id = view.id + (period.number + 1ULL) * spaces->last_id;

	view.from = MAX(view.from, period.from);
	view.until = MIN(view.until, period.until);
	if (id <= UINT32_MAX) {
		view.id = id;
		view.jit_period = period.number;
	}
	return view;
}

struct space_view spaces_view(const struct spaces *spaces, int32_t pid, uint64_t time)
{
	const struct process *process = find_process(spaces, pid);
	struct space_view view = { EMPTY_VIEW_ID, 0, UINT64_MAX, NULL, JIT_PERIOD_UNKNOWN };

	if (!process)
		return view;
	view.space = time == TIME_UNKNOWN
			     ? &process->timeless
			     : &process->spaces.items[vec_count_up_to(&process->spaces, time) - 1];
	view.id = view.space->id;
	if (time == TIME_UNKNOWN)
		return view;
	view.from = view.space->from;
	if (view.space != current_space(process))
		view.until = view.space[1].from;
	return process->jit ? within_jit_period(spaces, process->jit, view, time) : view;
}

const struct mapping *space_find(const struct space_view *view, uint64_t address)
{
	const struct address_space *memory = view->space ? view->space->memory : NULL;
	const struct piece *piece =
		memory && address < UINT64_MAX ? any_piece_in(memory, address, address + 1) : NULL;

	if (!piece || !piece->mapping.module)
		return NULL;
	if (piece->since <= view->space->id)
		return &piece->mapping;
	for (size_t i = vec_count_up_to(&memory->hidden, view->space->id); i < memory->hidden.count;
	     i++) {
		const struct mapping *mapping = &memory->hidden.items[i].mapping;

		if (mapping->start <= address && address < mapping->end)
			return mapping;
	}
	return NULL;
}

const struct mapping *space_find_offset(const struct space_view *view, const struct module *module,
					uint64_t offset)
{
	const struct history *entry = view->space ? view->space->history : NULL;

	for (; entry; entry = entry->earlier) {
		const struct mapping *made = &entry->mapping, *found;

		if (made->module != module || offset - made->offset >= made->end - made->start)
			continue;
		found = space_find(view, made->start + (offset - made->offset));
		if (found && agree(found, made))
			return found;
	}
	return NULL;
}

const struct mapping *space_mapping(const struct space_view *view, size_t index)
{
	const struct history *entry = view->space ? view->space->history : NULL;

	while (entry && entry->index != index)
		entry = entry->earlier;
	return entry ? &entry->mapping : NULL;
}

const struct module *space_executable(const struct space_view *view)
{
	return view->space ? view->space->memory->executable : NULL;
}

bool space_locate(const struct space_view *view, uint64_t address, struct module **module,
		  uint64_t *own)
{
	const struct mapping *mapping = space_find(view, address);
	struct jit *jit = mapping ? module_jit(mapping->module) : NULL;
	struct module *logged =
		jit ? jit_code_at(jit, view->space->memory->pid, view->jit_period, address) : NULL;

	*module = logged ? logged : mapping ? mapping->module : NULL;
	*own = mapping ? address - mapping->start + mapping->offset : address;
	return logged || (mapping && module_address(mapping->module, *own, own));
}
