#include "tests/stack/rig.h"

#include <stdio.h>
#include <string.h>

void rig_open(struct rig *rig)
{
	*rig = (struct rig){ .recording.engine = "pt" };
	rig->recording.symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 });
	rig->places = places_new(rig->recording.symbolizer);
	require(rig->recording.symbolizer && rig->places);
}

void rig_close(struct rig *rig)
{
	for (size_t i = 0; i < rig->list_count; i++) {
		vec_free(&rig->lists[i]->branches);
		vec_free(&rig->lists[i]->stack_pointers);
	}
	map_free(&rig->named);
	places_free(rig->places);
	symbolizer_free(rig->recording.symbolizer);
	arena_free(&rig->recording.arena);
}

const place_t *rig_place(struct rig *rig, const char *name)
{
	size_t length = strcspn(name, "+");
	uint64_t offset = strtoul(name + length, NULL, 10), key;
	const struct function *function;
	place_t *place;

	if (*name == '?')
		return NULL;
	function = symbolizer_named(rig->recording.symbolizer, text("%.*s", (int)length, name), "",
				    NULL, 0);
	require(function);
	if (!strncmp(name, "plt", strlen("plt")))
		((struct function *)function)->flags |= FUNCTION_PLT;
	if (!strncmp(name, "grow", strlen("grow")))
		((struct function *)function)->flags |= FUNCTION_BORROWS_STACK;
	key = (uint64_t)function->id << 16 | offset << 4;
	place = map_get(&rig->named, key);
	if (place)
		return place;
	place = arena_alloc(&rig->recording.arena, sizeof(*place));
	require(place && map_put(&rig->named, key, place));
	*place = (place_t){ function, key, function->id,
			    function->flags | (offset ? 0 : PLACE_ENTRY) };
	return place;
}

static int next_batch(struct source *source, struct branch_batch *batch,
		      struct pttrace_error *error)
{
	struct branch_list *list = (struct branch_list *)source;
	size_t left = list->branches.count - list->next;
	bool has_sp = false;

	(void)error;
	if (!left)
		return 0;
	for (size_t i = 0; i < list->stack_pointers.count && !has_sp; i++)
		has_sp = list->stack_pointers.items[i];
	*batch = (struct branch_batch){ list->tid, list->tid, list->branches.items + list->next,
					left < list->batch_size ? left : list->batch_size,
					has_sp ? list->stack_pointers.items + list->next : NULL };
	list->next += batch->count;
	return 1;
}

static void rewind_list(struct source *source)
{
	((struct branch_list *)source)->next = 0;
}

struct branch_list *rig_source(struct rig *rig, int32_t tid, size_t batch_size)
{
	struct branch_list *list = arena_alloc(&rig->recording.arena, sizeof(*list));

	require(list && rig->list_count < COUNT_OF(rig->lists));
	*list = (struct branch_list){ { next_batch, rewind_list }, tid, batch_size };
	return rig->lists[rig->list_count++] = list;
}

void rig_add(struct branch_list *list, struct branch branch, uint64_t sp)
{
	require(vec_push(&list->branches, branch) && vec_push(&list->stack_pointers, sp));
}

static void print_notes(FILE *out, unsigned notes)
{
	static const char *const names[] = { "tail",    "signal",    "resumed", "inherited",
					     "earlier", "inlined",   "unwound", "suspended",
					     "open",    "uncertain", "lost" };

	for (size_t bit = 0; bit < COUNT_OF(names); bit++)
		if (notes & 1U << bit)
			fprintf(out, "[%s]", names[bit]);
}

struct thread_check {
	VEC(struct pttrace_event) open;
	uint64_t time;
};

static void check_event(struct thread_check *check, const struct pttrace_event *event)
{
	assert_true(event->time >= check->time);
	check->time = event->time;
	if (event->kind == PTTRACE_LEAVE) {
		const struct pttrace_event *enter;

		require(check->open.count);
		enter = &check->open.items[--check->open.count];
		assert_int_equal(event->function, enter->function);
		assert_int_equal(event->duration, event->time - enter->time);
		assert_int_equal(event->notes & PTTRACE_HOW_BEGUN,
				 enter->notes & PTTRACE_HOW_BEGUN);
	}
	assert_int_equal(event->depth, check->open.count);
	if (event->kind == PTTRACE_ENTER)
		require(vec_push(&check->open, *event));
}

static void print_event(struct rig *rig, FILE *out, const struct pttrace_event *event,
			bool *is_first)
{
	if (event->kind == PTTRACE_LEAVE) {
		fputc(')', out);
		print_notes(out, event->notes & ~PTTRACE_HOW_BEGUN);
	} else if (event->kind == PTTRACE_ENTER) {
		fprintf(out, "%s%s", *is_first ? "" : " ",
			symbolizer_describe(rig->recording.symbolizer, event->function).name);
		print_notes(out, event->notes & PTTRACE_HOW_BEGUN);
		fputc('(', out);
	} else {
		fprintf(out, "%s%s", *is_first ? "" : " ",
			event->kind == PTTRACE_GAP ? "GAP" : "MARK");
	}
	*is_first = event->kind == PTTRACE_ENTER;
}

const char *rig_render(struct rig *rig)
{
	struct thread_check checks[256] = { 0 };
	source_list sources = { 0 };
	struct pttrace_error error;
	struct pttrace_batch batch;
	struct builder *builder;
	struct merge *merge;
	bool is_first = true;
	const char *result;
	char *buffer;
	size_t size;
	FILE *out = open_memstream(&buffer, &size);
	int status;

	for (size_t i = 0; i < rig->list_count; i++)
		require(vec_push(&sources, &rig->lists[i]->source));
	merge = merge_new(&sources, UINT64_MAX);
	builder = builder_new(&rig->recording, rig->places, merge);
	require(out && merge && builder);
	if (rig->has_no_fast_path)
		builder_disable_fast_path(builder);
	while ((status = builder_next(builder, &batch, &error)) > 0) {
		require(batch.thread->index < COUNT_OF(checks));
		for (size_t i = 0; i < batch.count; i++) {
			check_event(&checks[batch.thread->index], &batch.events[i]);
			print_event(rig, out, &batch.events[i], &is_first);
		}
	}
	assert_int_equal(status, 0);
	for (size_t i = 0; i < COUNT_OF(checks); i++) {
		assert_int_equal(checks[i].open.count, 0);
		vec_free(&checks[i].open);
	}
	builder_free(builder);
	merge_free(merge);
	fclose(out);
	result = text("%s", buffer);
	free(buffer);
	return result;
}

static void add_step(struct rig *rig, struct branch_list *list, char *step, uint64_t start)
{
	static const struct {
		const char *word;
		uint8_t kind, detail;
		bool is_from; /* a single place is where it came from */
	} words[] = {
		{ "call", BRANCH_CALL },
		{ "call-out", BRANCH_CALL, STOP_FILTERED },
		{ "ret", BRANCH_RETURN },
		{ "ret-out", BRANCH_RETURN, STOP_FILTERED },
		{ "jump", BRANCH_JUMP },
		{ "jump-out", BRANCH_JUMP, STOP_FILTERED },
		{ "goto", BRANCH_JUMP_INDIRECT },
		{ "interrupt", BRANCH_STOP, STOP_INTERRUPT, true },
		{ "syscall", BRANCH_STOP, STOP_SYSCALL, true },
		{ "untraced", BRANCH_STOP, STOP_FILTERED, true },
		{ "resume", BRANCH_RESUME },
		{ "lost", BRANCH_GAP, GAP_LOST },
		{ "no-code", BRANCH_GAP, GAP_NO_CODE },
		{ "xbegin", BRANCH_TRANSACTION },
		{ "abort", BRANCH_ABORT },
		{ "exec", BRANCH_EXEC },
		{ "kernel", BRANCH_OPEN, OPEN_KERNEL },
		{ "close", BRANCH_CLOSE },
	};
	struct branch branch = { .time = start + list->branches.count + 1 };
	const char *word = strtok_r(step, " ", &step);
	uint64_t sp = 0;
	size_t i = 0;

	while (strcmp(words[i].word, word) != 0)
		require(++i < COUNT_OF(words));
	while ((word = strtok_r(NULL, " ", &step))) {
		if (*word == '@') {
			sp = strtoul(word + 1, NULL, 10);
		} else {
			branch.from = branch.to;
			branch.to = rig_place(rig, word);
		}
	}
	branch.kind = words[i].kind;
	branch.detail = words[i].detail;
	if (words[i].is_from)
		branch.from = branch.to;
	if (branch.kind == BRANCH_GAP)
		branch.to = rig_place(rig, "reason");
	rig_add(list, branch, sp);
}

void rig_script(struct rig *rig, struct branch_list *list, const char *script, uint64_t start)
{
	char *rest = (char *)text("%s", script), *step;

	while ((step = strtok_r(rest, ";", &rest)))
		add_step(rig, list, step, start);
}

const char *tree_of(const char *script)
{
	struct branch_list *list;
	const char *tree;
	struct rig rig;

	rig_open(&rig);
	list = rig_source(&rig, 1, SIZE_MAX);
	rig_script(&rig, list, script, 0);
	tree = rig_render(&rig);
	for (list->batch_size = 1; list->batch_size <= 3; list->batch_size++)
		assert_string_equal(rig_render(&rig), tree);
	rig.has_no_fast_path = true;
	assert_string_equal(rig_render(&rig), tree);
	rig_close(&rig);
	return tree;
}
