#include "decoder/log/call_chunk.h"

#include "decoder/model/values.h"
#include "support/cursor.h"
#include "support/inline.h"

#include <string.h>
#include <sys/param.h>

enum {
	COST_SHIFT = 8, /* costs are summed in fractions of a nanosecond */
	/* The TSC moves in steps of up to 10 ns, so an interval can seem shorter than its cost. The
	 * next ones make up for so much. */
	DEBT_MAX = 24 << COST_SHIFT,
	/* A longer pause may hold time off the CPU, which is not the program's. */
	LONG_PAUSE_NS = 50000,
};

/* A call that a CALL_RETURN can end. */
struct open_call {
	const place_t *from;
	const struct branch *branch;
};

/* What changes with every record, for the compiler to keep in registers. */
struct position {
	const uint8_t *at;
	struct branch *branch;
	struct open_call *top;
	uint64_t ticks; /* since the clock's base */
	uint64_t now;   /* the time of the last branch */
	uint64_t debt;  /* cost that no branch has taken yet */
	uint64_t costs; /* that branches have taken */
};

struct decoding {
	struct call_index *index;
	struct process_edges *edges;
	uint32_t edge_count;
	const struct chunk_options *options;
	struct branch *branches;
	uint64_t *stack_pointers;
	const uint8_t *records, *end;
	uint64_t end_offset; /* in the file */
	int error;
	bool is_coarse;

	struct tsc_segment segment;
	struct tsc_reading base; /* the last whole TSC, and its time */
	uint64_t event_cost, stamp_cost;
	uint64_t pauses;         /* the part of the costs that was measured, not estimated */
	struct branch *unspread; /* with coarse timing: the first since the clock was last read */

	const place_t *stopped_at;
	uint64_t stop_time;
	uint64_t calls, returns;
	const struct open_call *floor;             /* the calls above it have no stack pointer */
	struct open_call open[CALL_DEPTH_MAX + 1]; /* the first is none */
};

static inline uint64_t read_64(const uint8_t *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

HOT uint64_t clock_now(const struct decoding *decoding, const struct position *at)
{
	return decoding->base.time + (at->ticks * decoding->segment.rate >> 32);
}

/* Appends a branch. One without a stamp came a few instructions after the last: a nanosecond. */
HOT struct branch *add_at(const struct decoding *decoding, struct position *at, uint64_t clock,
			  bool is_stamped, uint16_t kind_and_detail, const place_t *from,
			  const place_t *to)
{
	struct branch *branch = at->branch++;
	uint64_t earliest = at->now + !is_stamped, time = MAX(clock, earliest);
	uint64_t debt = at->debt + decoding->event_cost + (is_stamped ? decoding->stamp_cost : 0);
	uint64_t cost = MIN(debt >> COST_SHIFT, time - earliest);

	debt -= cost << COST_SHIFT;
	at->debt = is_stamped ? MIN(debt, DEBT_MAX) : debt;
	at->now = time;
	at->costs += cost;
	branch->time = time;
	branch->from = from;
	branch->to = to;
	/* The kind, the detail, the notes and the cost in one store. */
	memcpy(&branch->kind, &(uint64_t){ kind_and_detail | cost << 32 }, sizeof(uint64_t));
	return branch;
}

static struct branch *add(const struct decoding *decoding, struct position *at, bool is_stamped,
			  enum branch_kind kind, const place_t *from, const place_t *to)
{
	return add_at(decoding, at, clock_now(decoding, at), is_stamped, kind, from, to);
}

/* With coarse timing, the branches between two readings of the clock share the time evenly. */
static void spread(struct decoding *decoding, struct position *at)
{
	struct branch *first = decoding->unspread;
	uint64_t count = at->branch - first, start = count ? first->time : 0;
	uint64_t end = MAX(clock_now(decoding, at), at->now), last = start;
	uint64_t step = count ? ((end - start) << COST_SHIFT) / count : 0;
	uint64_t cost_step = MIN(decoding->event_cost, step - MIN(step, 1 << COST_SHIFT));
	uint64_t costs = 0;

	for (uint64_t i = 1; i < count; i++) {
		uint64_t time = start + (i * step >> COST_SHIFT);
		uint64_t cost = MIN((i * cost_step >> COST_SHIFT) - costs, time - last);

		first[i].time = at->now = last = time;
		at->costs += cost - first[i].cost;
		first[i].cost = (uint32_t)cost;
		costs += cost;
	}
	decoding->unspread = at->branch;
	at->debt = count ? 0 : at->debt;
}

HOT void read_stamp(struct decoding *decoding, struct position *at)
{
	uint8_t low = (uint8_t)((decoding->base.ticks + at->ticks) >> CALL_STAMP_SHIFT);

	at->ticks += (uint64_t)(uint8_t)(*at->at++ - low) << CALL_STAMP_SHIFT;
}

static void set_clock(struct decoding *decoding, struct position *at, uint64_t ticks)
{
	const struct call_index *index = decoding->index;
	struct tsc_segment *segment = &decoding->segment;

	if (ticks < segment->base.ticks || ticks >= segment->end)
		*segment = tsc_segment(index->readings.items, index->readings.count, ticks);
	decoding->base =
		(struct tsc_reading){ ticks, MIN(tsc_time(segment->base, segment->rate, ticks),
						 UINT64_C(1) << 62) };
	at->ticks = 0;
	if (decoding->is_coarse)
		spread(decoding, at);
}

static void on_pause(struct decoding *decoding, struct position *at, uint64_t ticks)
{
	uint64_t start = MAX(clock_now(decoding, at), at->now), length;

	if (decoding->is_coarse)
		spread(decoding, at);
	set_clock(decoding, at, ticks);
	length = decoding->base.time - MIN(decoding->base.time, start);
	if (length >= LONG_PAUSE_NS) {
		struct tsc_reading end = decoding->base;

		decoding->base.time = start;
		add(decoding, at, false, BRANCH_PAUSE, NULL, NULL)->value = (int64_t)end.time;
		decoding->base = end;
		decoding->unspread = at->branch;
	}
	if (decoding->options->counts_cost) {
		at->debt += MIN(length, UINT32_MAX / 2) << COST_SHIFT;
		decoding->pauses += MIN(length, UINT32_MAX / 2);
	}
}

static const place_t *place_now(struct decoding *decoding, const struct position *at,
				uint64_t address, uint8_t size)
{
	bool out_of_memory = false;
	const place_t *place = call_place(decoding->index, decoding->edges->pid,
					  clock_now(decoding, at), address, size, &out_of_memory);

	if (out_of_memory)
		decoding->error = PTTRACE_ENOMEM;
	return place;
}

static void add_gap(struct decoding *decoding, struct position *at, const char *reason)
{
	const place_t *place = place_printf(decoding->index->places, "%s", reason);

	if (place)
		add(decoding, at, true, BRANCH_GAP, NULL, place)->detail = GAP_LOST;
	else
		decoding->error = PTTRACE_ENOMEM;
}

static void on_stop(struct decoding *decoding, struct position *at, const place_t *after)
{
	decoding->stop_time = add(decoding, at, true, BRANCH_STOP, after, NULL)->time;
	decoding->stopped_at = after;
	at->branch[-1].detail = STOP_SYSCALL;
	decoding->unspread = at->branch;
}

static void on_resume(struct decoding *decoding, struct position *at, const place_t *to)
{
	uint64_t stop_time = decoding->stop_time;

	if (decoding->options->syscalls_are_off_cpu && stop_time) {
		struct branch *branch = add(decoding, at, true, BRANCH_OFF_CPU, NULL, NULL);

		branch->value = (int64_t)(branch->time - stop_time - branch->cost);
	}
	if (to)
		add(decoding, at, true, BRANCH_RESUME, NULL, to);
	decoding->stop_time = 0;
	decoding->unspread = at->branch;
}

static void set_stack_pointer(struct decoding *decoding, const struct branch *branch, uint64_t sp)
{
	decoding->stack_pointers[branch - decoding->branches] = sp;
}

static void read_branch(struct decoding *decoding, struct position *at)
{
	static const uint8_t kinds[] = { BRANCH_RETURN, BRANCH_JUMP_INDIRECT, BRANCH_SIGNAL };
	uint8_t kind = at->at[0];
	uint64_t address = read_64(at->at + 1), sp = read_64(at->at + 9);
	/* The place after a system call belongs to the function that made it. */
	const place_t *place = place_now(decoding, at, address, kind == CALL_BRANCH_STOP ? 2 : 0);

	at->at += 17;
	if (kind == CALL_BRANCH_STOP)
		on_stop(decoding, at, place);
	else if (kind == CALL_BRANCH_RESUME)
		on_resume(decoding, at, place);
	else if (kind >= COUNT_OF(kinds))
		decoding->error = PTTRACE_EFORMAT;
	else if (place || kind != CALL_BRANCH_SIGNAL)
		set_stack_pointer(decoding, add(decoding, at, true, kinds[kind], NULL, place), sp);
	decoding->returns += kind == CALL_BRANCH_RETURN;
}

/* Reads a count of open calls. */
static size_t read_count(struct decoding *decoding, struct position *at)
{
	size_t count = at->at[0] | at->at[1] << 8;

	at->at += 2;
	if (count <= (size_t)(at->top - decoding->open))
		return count;
	decoding->error = PTTRACE_EFORMAT;
	return 0;
}

static void read_stack_pointers(struct decoding *decoding, struct position *at)
{
	size_t count = read_count(decoding, at);

	for (size_t i = 0; i < count && at->at < decoding->end; i++, at->at += 8)
		set_stack_pointer(decoding, (at->top - i)->branch, read_64(at->at));
	decoding->floor = at->top;
}

static void read_gap(struct decoding *decoding, struct position *at)
{
	const uint8_t *end = memchr(at->at, 0, MAX(decoding->end - at->at, 0));

	if (end)
		add_gap(decoding, at, (const char *)at->at);
	at->at = (end ? end : decoding->end) + 1;
}

/* The call or jump that arguments logged now belong to; NULL if there is none, as when a function
 * loops back to its entry. Translating the function may have come in between. */
static struct branch *call_before(const struct decoding *decoding, struct branch *end)
{
	struct branch *first = decoding->branches, *call;

	while (end > first && end[-1].kind == BRANCH_PAUSE)
		end--;
	if (end == first)
		return NULL;
	call = end - 1;
	if (call->kind == BRANCH_RETURN ||
	    (call->kind > BRANCH_JUMP_IMPORT && call->kind != BRANCH_SIGNAL))
		return NULL;
	return call > first && call[-1].kind == BRANCH_VALUES ? NULL : call;
}

/* Arguments are logged after their call, but the builder needs them first. */
static void insert_arguments(struct decoding *decoding, struct position *at, struct branch values)
{
	struct branch *call = call_before(decoding, at->branch);
	uint64_t *stack_pointer;
	size_t count;

	if (!call)
		return;
	count = at->branch++ - call;
	stack_pointer = &decoding->stack_pointers[call - decoding->branches];
	values.time = call->time;
	values.cost = call->cost;
	call->cost = 0;
	memmove(call + 1, call, count * sizeof(*call));
	memmove(stack_pointer + 1, stack_pointer, count * sizeof(*stack_pointer));
	*call = values;
	*stack_pointer = 0;
	if (at->top != decoding->open && at->top->branch == call)
		at->top->branch++;
	decoding->unspread += decoding->unspread > call;
}

static void read_values(struct decoding *decoding, struct position *at)
{
	struct cursor rest = cursor_over(at->at, MAX(decoding->end - at->at, 0));
	uint64_t offset = decoding->end_offset - cursor_left(&rest);
	struct cursor values = cursor_part(&rest, cursor_u16(&rest));
	uint32_t tag = cursor_u32(&values);
	struct branch branch = { at->now, .value = values_reference(offset, tag),
				 .kind = BRANCH_VALUES };

	at->at = values.failed ? decoding->end + 1 : rest.at;
	if (!values.failed && tag & 1)
		*at->branch++ = branch;
	else if (!values.failed)
		insert_arguments(decoding, at, branch);
}

static void read_rare(struct decoding *decoding, struct position *at, uint8_t tag)
{
	switch (tag) {
	case CALL_RESUME:
		read_stamp(decoding, at);
		on_resume(decoding, at, decoding->stopped_at);
		break;
	case CALL_TIME:
	case CALL_PAUSE:
		(tag == CALL_TIME ? set_clock : on_pause)(decoding, at, read_64(at->at));
		at->at += 8;
		break;
	case CALL_DROP:
		at->top -= read_count(decoding, at);
		break;
	case CALL_STACK:
		read_stack_pointers(decoding, at);
		break;
	case CALL_BRANCH:
		read_branch(decoding, at);
		break;
	case CALL_VALUES:
		read_values(decoding, at);
		break;
	case CALL_GAP:
		read_gap(decoding, at);
		break;
	default:
		decoding->error = PTTRACE_EFORMAT;
	}
}

static void push_call(struct decoding *decoding, struct position *at, const struct branch *call)
{
	if (at->top == &decoding->open[CALL_DEPTH_MAX]) {
		decoding->error = PTTRACE_EFORMAT;
		return;
	}
	*++at->top = (struct open_call){ call->from, call };
	decoding->calls++;
}

/* Its stamp has been read. */
static void take_edge(struct decoding *decoding, struct position *at, const struct known_edge *edge)
{
	uint64_t sp = edge->flags & EDGE_HAS_STACK ? read_64(at->at) : 0;
	const uint8_t *open_call = at->at += edge->flags & EDGE_HAS_STACK ? 8 : 0;
	bool is_stamped = edge->flags & EDGE_STAMPED;
	struct branch *branch;

	at->at += edge->flags & EDGE_ENTERS ? 9 : 0;
	if (edge->kind == BRANCH_STOP) {
		if (decoding->is_coarse)
			spread(decoding, at);
		on_stop(decoding, at, edge->from);
	} else if (edge->flags & EDGE_ENTERS && !open_call[8]) {
		uint64_t return_address = read_64(open_call) << 8 >> 8;

		branch = add(decoding, at, is_stamped, BRANCH_CALL,
			     place_now(decoding, at, return_address, 0), edge->to);
		if (return_address)
			push_call(decoding, at, branch);
	} else if (edge->kind != EDGE_DROPPED) {
		branch = add(decoding, at, is_stamped, edge->kind, edge->from, edge->to);
		branch->detail = edge->detail;
		set_stack_pointer(decoding, branch, sp);
		if (edge->form == FORM_CALL || edge->form == FORM_STAMPED_CALL)
			push_call(decoding, at, branch);
	}
}

/* Reads the number of the edge whose record begins at *@at. */
HOT uint32_t read_edge_number(const uint8_t **at)
{
	uint32_t tag = **at, rest = (uint32_t)read_64(*at + 1);

	if (likely(tag < CALL_EDGE_3)) {
		*at += 2;
		return (tag - CALL_EDGE_2) << 8 | (rest & 0xff);
	}
	if (tag < CALL_EDGE_4) {
		*at += 3;
		return (tag - CALL_EDGE_3) << 16 | (rest & 0xffff);
	}
	*at += 4;
	return (tag - CALL_EDGE_4) << 24 | (rest & 0xffffff);
}

static void read_edge(struct decoding *decoding, struct position *at)
{
	struct process_edges *edges = decoding->edges;
	uint32_t number = read_edge_number(&at->at);

	if (number >= edges->count) {
		decoding->error = PTTRACE_EFORMAT;
	} else if (edges->known[number].form ||
		   edges_resolve(decoding->index, edges, number, clock_now(decoding, at))) {
		if (edges->known[number].flags & EDGE_STAMPED)
			read_stamp(decoding, at);
		take_edge(decoding, at, &edges->known[number]);
	} else {
		decoding->error = PTTRACE_ENOMEM;
	}
}

static void read_record(struct decoding *decoding, struct position *at)
{
	uint8_t tag = *at->at;

	if (tag >= CALL_EDGE_2) {
		read_edge(decoding, at);
		return;
	}
	at->at++;
	if (tag <= CALL_RETURN_STAMPED && at->top != decoding->open) {
		const struct open_call *call = at->top--;

		if (tag == CALL_RETURN_STAMPED)
			read_stamp(decoding, at);
		set_stack_pointer(decoding, add(decoding, at, tag, BRANCH_RETURN, NULL, call->from),
				  decoding->stack_pointers[call->branch - decoding->branches]);
		decoding->returns++;
	} else {
		read_rare(decoding, at, tag);
	}
	decoding->floor = MIN(decoding->floor, at->top);
}

/* In the fast path the clock is never ahead of the last branch, until a stamp moves it. */
HOT struct branch *add_fast(struct decoding *decoding, struct position *at, bool is_stamped,
			    uint16_t kind_and_detail, const place_t *from, const place_t *to)
{
	if (!is_stamped)
		return add_at(decoding, at, 0, false, kind_and_detail, from, to);
	read_stamp(decoding, at);
	return add_at(decoding, at, clock_now(decoding, at), true, kind_and_detail, from, to);
}

HOT bool take_fast_edge(struct decoding *decoding, struct position *at,
			const struct known_edge *known)
{
	const uint8_t *next = at->at;
	uint32_t number = read_edge_number(&next);
	const struct known_edge *edge;
	uint16_t kind_and_detail;
	struct branch *branch;
	unsigned form;

	if (unlikely(number >= decoding->edge_count))
		return false;
	edge = &known[number];
	form = atomic_load_explicit(&edge->form, memory_order_acquire);
	if (unlikely(form < FORM_CALL || at->top == &decoding->open[CALL_DEPTH_MAX]))
		return false;
	at->at = next;
	memcpy(&kind_and_detail, &edge->kind, sizeof(kind_and_detail));
	branch = add_fast(decoding, at, form & 1, kind_and_detail, edge->from, edge->to);
	if (form < FORM_JUMP) {
		*++at->top = (struct open_call){ branch->from, branch };
		decoding->calls++;
	}
	return true;
}

/* Does what read_record() would for ordinary calls, jumps and returns, and stops at any other
 * record. It calls nothing, so that the position stays in registers. */
NEVER_INLINE void read_fast(struct decoding *decoding, struct position *position,
			    const uint8_t *until)
{
	const struct known_edge *known = decoding->edges->known;
	struct position at = *position;
	uint64_t calls = decoding->calls;

	while (at.at < until) {
		unsigned tag = *at.at;

		if (tag >= CALL_EDGE_2) {
			if (!take_fast_edge(decoding, &at, known))
				break;
		} else if (likely(tag <= CALL_RETURN_STAMPED && at.top > decoding->floor)) {
			at.at++;
			add_fast(decoding, &at, tag, BRANCH_RETURN, NULL, at.top--->from);
		} else {
			break;
		}
	}
	decoding->returns += decoding->calls - calls - (at.top - position->top);
	*position = at;
}

static void read_records(struct decoding *decoding, struct position *at, const uint8_t *until)
{
	while (at->at < until && !decoding->error) {
		if (clock_now(decoding, at) <= at->now)
			read_fast(decoding, at, until);
		if (at->at < until)
			read_record(decoding, at);
	}
}

static void read_all(struct decoding *decoding, struct position *at, const uint8_t *samples)
{
	for (; samples < decoding->records && !decoding->error;
	     samples += sizeof(struct call_sample)) {
		struct call_sample sample;
		uint64_t stamp_base;

		memcpy(&sample, samples, sizeof(sample));
		if (sample.offset > decoding->end - decoding->records)
			break;
		read_records(decoding, at, decoding->records + sample.offset);
		/* A stamp after it is so close to the last that the sample adds nothing. */
		stamp_base = decoding->base.ticks + at->ticks;
		if (sample.ticks > stamp_base + (256 << CALL_STAMP_SHIFT) &&
		    at->at < decoding->end && *at->at != CALL_TIME && *at->at != CALL_PAUSE)
			set_clock(decoding, at, sample.ticks);
	}
	if (!decoding->error)
		read_records(decoding, at, decoding->end);
}

static uint64_t scaled_cost(const struct chunk_options *options, uint32_t picoseconds)
{
	return options->counts_cost ? ((uint64_t)MIN(picoseconds, 100000) << COST_SHIFT) / 1000 : 0;
}

int chunk_decode(struct call_index *index, struct process_edges *edges,
		 const struct chunk_options *options, const uint8_t *bytes, size_t size,
		 uint64_t file_offset, struct job_output *out, struct source_totals *totals)
{
	struct decoding decoding;
	struct call_chunk header;
	struct position at = { .top = decoding.open };

	memcpy(&header, bytes, sizeof(header));
	if (header.sample_count > (size - sizeof(header)) / sizeof(struct call_sample))
		return PTTRACE_EFORMAT;
	/* No record gives more branches than it has bytes. */
	if (!vec_reserve(&out->branches, size) || !vec_reserve(&out->stack_pointers, size))
		return PTTRACE_ENOMEM;
	memset(out->stack_pointers.items, 0, size * sizeof(uint64_t));
	memset(&decoding, 0, offsetof(struct decoding, open));
	decoding.floor = decoding.open;
	decoding.index = index;
	decoding.edges = edges;
	decoding.edge_count = edges->count;
	decoding.options = options;
	decoding.branches = decoding.unspread = at.branch = out->branches.items;
	decoding.stack_pointers = out->stack_pointers.items;
	decoding.records = at.at =
		bytes + sizeof(header) + header.sample_count * sizeof(struct call_sample);
	decoding.end = bytes + size;
	decoding.end_offset = file_offset + size;
	decoding.is_coarse = header.flags & CALL_CHUNK_COARSE;
	decoding.event_cost = scaled_cost(options, index->costs.event);
	decoding.stamp_cost = scaled_cost(options, index->costs.stamp);
	set_clock(&decoding, &at, header.ticks);
	at.now = decoding.base.time;
	read_all(&decoding, &at, bytes + sizeof(header));
	out->branches.count = out->stack_pointers.count = at.branch - decoding.branches;
	*totals = (struct source_totals){ size, decoding.calls, decoding.returns,
					  at.costs - MIN(at.costs, decoding.pauses) };
	return decoding.error ? decoding.error : at.at > decoding.end ? PTTRACE_EFORMAT : 0;
}
