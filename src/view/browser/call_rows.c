#include "src/view/browser/call_rows.h"

#define KNOWN_MAX 100000

static void forget_rows(struct call_rows *rows)
{
	map_free(&rows->known);
	arena_free(&rows->arena);
	rows->known = (struct map){ 0 };
	rows->arena = (struct arena){ 0 };
}

void call_rows_fold_all(struct call_rows *rows, bool is_open)
{
	map_free(&rows->opened);
	map_free(&rows->closed);
	rows->opened = rows->closed = (struct map){ 0 };
	rows->all_open = is_open;
	rows->revealed = rows->parent.last = 0;
}

void call_rows_free(struct call_rows *rows)
{
	forget_rows(rows);
	call_rows_fold_all(rows, false);
}

void call_rows_trim(struct call_rows *rows)
{
	if (rows->known.count > KNOWN_MAX)
		forget_rows(rows);
}

/* Waits outside all calls are mostly the system calls of start-up code, which is hidden. */
static bool begins_row(const struct pttrace_event *event)
{
	return event->kind != PTTRACE_LEAVE && (event->kind != PTTRACE_OFF_CPU || event->depth);
}

static enum progress event_at(struct call_rows *rows, uint64_t position,
			      const struct pttrace_event **event)
{
	return index_event(rows->index, (struct event_id){ position, rows->thread }, event);
}

static uint64_t events_so_far(const struct call_rows *rows)
{
	return rows->index->threads.items[rows->thread].events;
}

/* Fills in the end of a call that @row lacks. */
static enum progress find_other_end(struct call_rows *rows, struct call_row *row)
{
	struct event_id id = { row->first, rows->thread };
	bool has_enter = row->enter.kind == PTTRACE_ENTER;
	enum progress progress = index_find(rows->index, &id, has_enter ? 1 : -1, row->enter.depth);
	const struct pttrace_event *event;

	if (progress == NOT_FOUND && has_enter) {
		row->last = events_so_far(rows);
		row->leave.kind = PTTRACE_LEAVE;
		row->leave.time = rows->index->threads.items[rows->thread].time;
		row->is_unfinished = true;
		return DONE;
	}
	if (progress != DONE || (progress = event_at(rows, id.position, &event)) != DONE)
		return progress;
	*(has_enter ? &row->last : &row->first) = id.position;
	*(has_enter ? &row->leave : &row->enter) = *event;
	row->is_unfinished = false;
	return DONE;
}

static enum progress decode_row(struct call_rows *rows, uint64_t position, struct call_row *row)
{
	const struct pttrace_event *event;
	enum progress progress =
		index_is_late(rows->index) ? NOT_YET : event_at(rows, position, &event);

	if (progress != DONE)
		return progress;
	*row = (struct call_row){ position, position, *event, *event };
	return event->kind <= PTTRACE_LEAVE ? find_other_end(rows, row) : DONE;
}

enum progress call_rows_get(struct call_rows *rows, uint64_t position, struct call_row **row)
{
	struct call_row found, *kept = map_get(&rows->known, position);
	enum progress progress;

	if (kept && (!kept->is_unfinished || kept->last == events_so_far(rows))) {
		*row = kept;
		return DONE;
	}
	progress = kept ? find_other_end(rows, kept) : decode_row(rows, position, &found);
	if (progress != DONE)
		return progress;
	if (!kept && (kept = arena_alloc(&rows->arena, sizeof(*kept))))
		*kept = found;
	if (!view_got(rows->index->view,
		      kept && map_put(&rows->known, kept->first, kept) &&
			      (kept->is_unfinished || map_put(&rows->known, kept->last, kept))))
		return NOT_YET;
	*row = kept;
	return DONE;
}

enum progress call_rows_caller(struct call_rows *rows, struct call_row **row)
{
	struct event_id id = { (*row)->first, rows->thread };
	enum progress progress = DONE;

	if (!(*row)->enter.depth)
		return NOT_FOUND;
	if (!(*row)->caller &&
	    (progress = index_find(rows->index, &id, -1, (*row)->enter.depth - 1)) == DONE)
		progress = call_rows_get(rows, id.position, &(*row)->caller);
	if (progress == DONE)
		*row = (*row)->caller;
	return progress;
}

enum progress call_rows_sibling(struct call_rows *rows, struct call_row **row, int direction)
{
	struct call_row *next = *row;
	enum progress progress;

	do
		progress = call_rows_get(rows, direction > 0 ? next->last + 1 : next->first - 1,
					 &next);
	while (progress == DONE && !begins_row(&next->enter));
	if (progress != DONE)
		return progress;
	if (next->first < (*row)->first && next->last > (*row)->last)
		return NOT_FOUND;
	*row = next;
	return DONE;
}

static bool is_callee(const struct call_row *parent, const struct call_row *row)
{
	return parent->first < row->first && row->first < parent->last &&
	       row->enter.depth == parent->enter.depth + 1;
}

bool call_rows_is_open(const struct call_rows *rows, const struct call_row *row)
{
	if (!call_row_can_fold(row) || map_get(&rows->closed, row->first))
		return false;
	if (map_get(&rows->opened, row->first) ||
	    (row->first < rows->revealed && rows->revealed < row->last))
		return true;
	return is_callee(&rows->parent, row) ? rows->callees_open : rows->all_open;
}

void call_rows_fold(struct call_rows *rows, uint64_t position, bool is_open)
{
	map_remove(is_open ? &rows->closed : &rows->opened, position);
	view_got(rows->index->view,
		 map_put(is_open ? &rows->opened : &rows->closed, position, rows));
}

/* Removing an entry can move later ones, so the slot is looked at again. */
static void forget_choices_inside(struct map *choices, const struct call_row *row)
{
	for (size_t i = 0; i < choices->capacity; i++)
		while (choices->slots[i].value && choices->slots[i].key > row->first &&
		       choices->slots[i].key < row->last)
			map_remove(choices, choices->slots[i].key);
}

void call_rows_fold_callees(struct call_rows *rows, const struct call_row *row, bool is_open)
{
	forget_choices_inside(&rows->opened, row);
	forget_choices_inside(&rows->closed, row);
	call_rows_fold(rows, row->first, true);
	if (row->first < rows->revealed && rows->revealed < row->last)
		rows->revealed = row->first;
	rows->parent = *row;
	rows->callees_open = is_open;
}

void call_rows_reveal(struct call_rows *rows, uint64_t position)
{
	map_free(&rows->closed);
	rows->closed = (struct map){ 0 };
	rows->revealed = position;
}

/* The nearest event from @position on that begins a row. */
static enum progress find_row(struct call_rows *rows, row_id *row, uint64_t position, int direction)
{
	const struct pttrace_event *event;
	enum progress progress;

	while ((progress = event_at(rows, position, &event)) == DONE && !begins_row(event))
		position += direction;
	if (progress == DONE)
		*row = position;
	return progress;
}

static enum progress step_down(struct call_rows *rows, row_id *row)
{
	struct call_row *from, *next;
	enum progress progress = call_rows_get(rows, *row, &from);
	uint64_t position;

	if (progress != DONE)
		return progress;
	position = (call_rows_is_open(rows, from) ? from->first : from->last) + 1;
	/* Known rows spare the index, whose cache can hold less than a screen of long calls. */
	while ((next = map_get(&rows->known, position)) &&
	       (next->first != position || !begins_row(&next->enter)))
		position++;
	if (!next)
		return find_row(rows, row, position, 1);
	*row = position;
	return DONE;
}

static enum progress step_up(struct call_rows *rows, row_id *row, uint64_t position)
{
	struct call_row *before;
	enum progress progress;

	while ((progress = call_rows_get(rows, position, &before)) == DONE &&
	       (!begins_row(&before->enter) ||
		(before->first != position && call_rows_is_open(rows, before))))
		position--;
	if (progress == DONE)
		*row = before->first;
	return progress;
}

enum progress call_rows_step(struct call_rows *rows, row_id *row, int direction, bool into_folded)
{
	uint64_t position = *row + direction;

	if (*row == NO_ROW)
		position = direction > 0 ? 0 : events_so_far(rows) - 1;
	if (into_folded || (*row == NO_ROW && direction > 0) ||
	    (rows->all_open && !rows->closed.count && !rows->parent.last && direction < 0))
		return find_row(rows, row, position, direction);
	return direction > 0 ? step_down(rows, row) : step_up(rows, row, position);
}
