/* The default scope. Each function has a role, and each frame gives its children a setting;
 * the two together decide whether a frame is shown. */
#include "decoder/filter/scope.h"

#include "decoder/filter/chosen.h"
#include "decoder/filter/python.h"
#include "decoder/model/kernel.h"
#include "support/text.h"

#include <fnmatch.h>
#include <string.h>

enum role {
	ROLE_UNKNOWN,
	ROLE_PROGRAM,
	ROLE_MAIN,      /* or a constructor or destructor: the program's, whoever calls it */
	ROLE_UNFOLDED,  /* in a library that --module names, or in the kernel */
	ROLE_OPEN_LIBC, /* the same for the C library, whose start-up stays hidden */
	ROLE_SYSTEM,
	ROLE_WATCHED, /* the same, but with values, so shown wherever it is called */
	ROLE_LOADER,
	ROLE_CRT,
	ROLE_MARKER, /* the writer in pttrace/marker.h */
	ROLE_ENTRY,  /* _start */
	/* In a static program, only names tell the C library's start-up from the program. */
	ROLE_START,  /* calls main, constructors and much of its own */
	ROLE_CLONE,  /* where a new thread begins */
	ROLE_RUNNER, /* calls functions that the program handed over */
	ROLE_HELPER, /* what else a runner calls */
	ROLE_COUNT
};

enum setting {
	OUTSIDE, /* no frame of the program is open */
	IN_PROGRAM,
	IN_SYSTEM,
	IN_LOADER,
	IN_START,
	IN_RUNNER,
	MUTED,
	SETTING_COUNT,

	SETTING_MASK = 0x7,
	SHOWN = 0x8,
	NO_TAIL_NOTE = 0x10, /* it was a tail call from a frame that is not shown */
};

#define PROGRAM (SHOWN | IN_PROGRAM)
#define FOLDED (SHOWN | IN_SYSTEM)

/* What becomes of a frame: the setting of its children, and whether it is shown. */
static const uint8_t verdicts[ROLE_COUNT][SETTING_COUNT] = {
	/* clang-format off */
	/*                   OUTSIDE    IN_PROGRAM IN_SYSTEM  IN_LOADER  IN_START   IN_RUNNER  MUTED */
	[ROLE_PROGRAM]   = { PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   IN_START,  PROGRAM,   MUTED },
	[ROLE_MAIN]      = { PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   MUTED },
	[ROLE_UNFOLDED]  = { PROGRAM,   PROGRAM,   PROGRAM,   IN_LOADER, PROGRAM,   PROGRAM,   MUTED },
	[ROLE_OPEN_LIBC] = { OUTSIDE,   PROGRAM,   PROGRAM,   IN_LOADER, OUTSIDE,   OUTSIDE,   MUTED },
	[ROLE_SYSTEM]    = { OUTSIDE,   FOLDED,    IN_SYSTEM, IN_LOADER, OUTSIDE,   OUTSIDE,   MUTED },
	[ROLE_WATCHED]   = { FOLDED,    FOLDED,    FOLDED,    FOLDED,    FOLDED,    FOLDED,    MUTED },
	[ROLE_LOADER]    = { IN_LOADER, FOLDED,    IN_SYSTEM, IN_LOADER, IN_LOADER, IN_LOADER, MUTED },
	[ROLE_CRT]       = { IN_LOADER, IN_LOADER, IN_LOADER, IN_LOADER, IN_START,  IN_START,  MUTED },
	[ROLE_MARKER]    = { MUTED,     MUTED,     MUTED,     MUTED,     MUTED,     MUTED,     MUTED },
	[ROLE_ENTRY]     = { OUTSIDE,   PROGRAM,   PROGRAM,   OUTSIDE,   IN_START,  PROGRAM,   MUTED },
	[ROLE_START]     = { IN_START,  PROGRAM,   PROGRAM,   IN_START,  IN_START,  IN_START,  MUTED },
	[ROLE_CLONE]     = { IN_RUNNER, PROGRAM,   PROGRAM,   PROGRAM,   IN_START,  PROGRAM,   MUTED },
	[ROLE_RUNNER]    = { PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   IN_RUNNER, IN_RUNNER, MUTED },
	[ROLE_HELPER]    = { PROGRAM,   PROGRAM,   PROGRAM,   PROGRAM,   IN_START,  IN_START,  MUTED },
	/* clang-format on */
};

static const struct {
	const char *name;
	enum role role;
} known_names[] = {
	{ "main", ROLE_MAIN },
	{ "_start_c", ROLE_START },
	{ "__libc_start_main", ROLE_START },
	{ "__libc_start_main_impl", ROLE_START },
	{ "clone", ROLE_CLONE },
	{ "clone3", ROLE_CLONE },
	{ "__clone", ROLE_CLONE },
	{ "__clone3", ROLE_CLONE },
	{ "start_thread", ROLE_RUNNER },
	{ "__libc_start_call_main", ROLE_RUNNER },
	{ "__run_exit_handlers", ROLE_RUNNER },
	{ "__call_tls_dtors", ROLE_RUNNER },
	{ "__nptl_deallocate_tsd", ROLE_RUNNER },
	{ "call_fini", ROLE_HELPER },
	{ "exit", ROLE_HELPER },
	{ "_exit", ROLE_HELPER },
	{ "_Exit", ROLE_HELPER },
	{ "_setjmp", ROLE_HELPER },
	{ "_IO_cleanup", ROLE_HELPER },
	{ "free", ROLE_HELPER },
	{ "getpagesize", ROLE_HELPER },
	{ "madvise", ROLE_HELPER },
};

struct scope {
	struct stage stage;
	struct patterns modules, only_modules;
	struct chosen chosen;
	function_table roles;
};

struct scope_thread {
	VEC(uint8_t) frames; /* the verdict of each open frame, above one for the outside */
	uint32_t depth;      /* how many of them are shown */
	/* The enter event of a hidden _start, until the next event tells what kind it is. */
	struct pttrace_event entry;
	bool has_entry;
};

static enum role role_by_name(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(known_names); i++)
		if (strcmp(name, known_names[i].name) == 0)
			return known_names[i].role;
	if (fnmatch("pttrace_marker_write*", name, 0) == 0)
		return ROLE_MARKER;
	return starts_with(name, "__") && !strstr(name, "::") ? ROLE_HELPER : ROLE_PROGRAM;
}

static const struct module *executable_of(const struct recording *recording, int32_t pid,
					  uint64_t time)
{
	struct space_view view =
		spaces_view(recording->spaces, pid, recording->timed ? time : TIME_UNKNOWN);

	return space_executable(&view);
}

static bool is_kernel(const struct module *module)
{
	return module->name[0] == '[' && strcmp(module->name, SECTION_MODULE) != 0;
}

static enum role unfolded_role(const struct function *function)
{
	if (fnmatch("lib@(c|pthread)[.-]*", function->module->name, FNM_EXTMATCH) == 0)
		return ROLE_OPEN_LIBC;
	if (function->flags & FUNCTION_CRT)
		return ROLE_CRT;
	return function->flags & FUNCTION_CONSTRUCTOR ? ROLE_MAIN : ROLE_UNFOLDED;
}

static enum role find_role(struct scope *scope, uint32_t id, int32_t pid, uint64_t time)
{
	const struct recording *recording = scope->stage.context->recording;
	const struct function *function = symbolizer_function(recording->symbolizer, id);
	const struct module *module = function->module;
	const struct module *program = executable_of(recording, pid, time);
	bool named = patterns_match_module(&scope->modules, recording->symbolizer, function);
	unsigned choices = 0;

	named |= patterns_match_module(&scope->only_modules, recording->symbolizer, function);
	/* Extension modules and their libraries are what --python is for, wherever they lie. */
	named |= recording->has_python_stubs && !is_c_runtime(module);
	/* Probes know the functions of system libraries only by name. Python's have a file. */
	if (function->flags & FUNCTION_NO_CODE &&
	    (!(module->flags & MODULE_SYSTEM) ||
	     symbolizer_describe(recording->symbolizer, id).file))
		return is_kernel(module) ? ROLE_UNFOLDED : ROLE_MAIN;
	if (module->flags & MODULE_SYSTEM && module != program)
		choices = chosen_for(&scope->chosen, function, program);
	if (choices & CHOICE_ONLY)
		return ROLE_MAIN;
	if (module->flags & MODULE_LOADER)
		return named ? ROLE_MAIN : ROLE_LOADER;
	if (module->flags & MODULE_SYSTEM && module != program)
		return named ? unfolded_role(function) : choices ? ROLE_WATCHED : ROLE_SYSTEM;
	if (function->flags & FUNCTION_CRT)
		return ROLE_CRT;
	if (function->flags & FUNCTION_PROGRAM_ENTRY)
		return ROLE_ENTRY;
	if (function->flags & FUNCTION_CONSTRUCTOR)
		return ROLE_MAIN;
	return role_by_name(symbolizer_describe(recording->symbolizer, id).name);
}

/* ROLE_UNKNOWN if memory ran out. */
static inline enum role role_of(struct scope *scope, const struct pttrace_event *event, int32_t pid)
{
	size_t id = event->function;

	if (id < scope->roles.count && scope->roles.items[id])
		return scope->roles.items[id];
	if (!vec_extend(&scope->roles, id + 1))
		return ROLE_UNKNOWN;
	return scope->roles.items[id] = find_role(scope, id, pid, event->time);
}

static uint8_t judge_noted(enum role role, uint8_t parent, uint16_t notes)
{
	enum setting setting = parent & SETTING_MASK;

	if (notes & PTTRACE_SIGNAL)
		return verdicts[role][IN_PROGRAM];
	/* A frame found after a gap may lack the callers that would have put it in scope. */
	if (setting == IN_START && notes & PTTRACE_NOT_A_CALL)
		setting = IN_RUNNER;

	uint8_t verdict = verdicts[role][setting];

	return parent & SHOWN ? verdict : verdict | NO_TAIL_NOTE;
}

static inline uint8_t judge(enum role role, uint8_t parent, uint16_t notes)
{
	return notes ? judge_noted(role, parent, notes) : verdicts[role][parent & SETTING_MASK];
}

static inline struct pttrace_event *
emit(struct pttrace_event *out, const struct pttrace_event *event, uint32_t depth, uint8_t verdict)
{
	*out = *event;
	out->depth = depth;
	if (verdict & NO_TAIL_NOTE)
		out->notes &= ~PTTRACE_TAIL_CALL;
	return out + 1;
}

/* Without a C library, _start is the program's own first function. */
static bool shows_entry(struct scope *scope, const struct pttrace_event *next, int32_t pid)
{
	if (next->kind != PTTRACE_ENTER)
		return next->kind == PTTRACE_LEAVE;
	return role_of(scope, next, pid) == ROLE_PROGRAM;
}

static bool scope_apply(struct stage *stage, void *state, const struct pttrace_batch *batch,
			event_list *list)
{
	struct scope *scope = (struct scope *)stage;
	struct scope_thread *thread = state;
	int32_t pid = batch->thread->pid;

	if (!vec_extend(&thread->frames, 1) ||
	    !vec_reserve(&thread->frames, thread->frames.count + batch->count) ||
	    !vec_reserve(list, batch->count + 1))
		return false;

	const struct pttrace_event *event = batch->events, *end = event + batch->count;
	struct pttrace_event *out = list->items;
	uint8_t *top = &thread->frames.items[thread->frames.count - 1];
	uint32_t depth = thread->depth;
	bool has_entry = thread->has_entry;

	for (; event < end; event++) {
		if (has_entry && shows_entry(scope, event, pid)) {
			*top = PROGRAM | NO_TAIL_NOTE;
			out = emit(out, &thread->entry, depth++, *top);
		}
		has_entry = false;
		if (event->kind == PTTRACE_ENTER) {
			enum role role = role_of(scope, event, pid);
			uint8_t verdict = judge(role, *top, event->notes);

			if (role == ROLE_UNKNOWN)
				return false;
			*++top = verdict;
			if (verdict & SHOWN) {
				out = emit(out, event, depth++, verdict);
			} else if (role == ROLE_ENTRY) {
				thread->entry = *event;
				has_entry = true;
			}
		} else if (event->kind == PTTRACE_LEAVE) {
			uint8_t verdict = *top--;

			if (verdict & SHOWN)
				out = emit(out, event, --depth, verdict);
		} else {
			out = emit(out, event, depth, 0);
		}
	}
	thread->frames.count = top - thread->frames.items + 1;
	thread->depth = depth;
	thread->has_entry = has_entry;
	list->count = out - list->items;
	return true;
}

static uint64_t scope_first_held(const struct stage *stage, const void *state)
{
	const struct scope_thread *thread = state;

	(void)stage;
	return thread->has_entry ? thread->entry.time : UINT64_MAX;
}

/* As if the next event were time off the CPU. */
static bool scope_catch_up(struct stage *stage, void *state, uint64_t now, event_list *out)
{
	struct scope_thread *thread = state;

	(void)stage, (void)out;
	thread->has_entry = thread->entry.time >= now;
	return true;
}

const function_table *scope_functions(const struct scope *scope)
{
	return &scope->roles;
}

bool scope_folds(const struct scope *scope, uint32_t function)
{
	return verdicts[scope->roles.items[function]][IN_PROGRAM] == FOLDED;
}

static enum stage_answer scope_position(const struct stage *stage, const void *state,
					uint64_t start, uint64_t end,
					struct stage_position *position)
{
	const struct scope_thread *thread = state;
	size_t count = thread->frames.count;

	(void)stage, (void)start, (void)end;
	*position = (struct stage_position){ thread->depth,
					     count ? thread->frames.items[count - 1] : 0 };
	return thread->has_entry ? STAGE_NEEDS_THEM : STAGE_JUDGES_THEM;
}

static bool scope_start_at(void *state, struct stage_position position)
{
	struct scope_thread *thread = state;

	thread->depth = position.depth;
	thread->frames.count = 0;
	return vec_push(&thread->frames, position.verdict);
}

static void scope_absorb(struct stage *stage, const struct stage *other)
{
	absorb_table(&((struct scope *)stage)->roles, &((const struct scope *)other)->roles);
}

static bool scope_wanted(const struct pttrace_options *options)
{
	return !options->all;
}

static int scope_start(struct stage *stage, struct pttrace_error *error)
{
	struct scope *scope = (struct scope *)stage;
	const struct pttrace_options *options = stage->context->options;

	if (!patterns_init(&scope->modules, "--module", options->modules) ||
	    !patterns_init(&scope->only_modules, "--only-module", options->only_modules) ||
	    !chosen_init(&scope->chosen, stage->context->recording))
		return error_nomem(error);
	return 0;
}

static bool has_fact(const struct recording *recording, const char *key)
{
	for (size_t i = 0; i < recording->facts.count; i++)
		if (!strcmp(recording->facts.items[i].key, key))
			return true;
	return false;
}

static bool was_chosen(const struct recording *recording, const struct module *module)
{
	for (size_t i = 0; i < recording->chosen.count; i++)
		if (!strcmp(recording->chosen.items[i].path, module->path))
			return true;
	return false;
}

/* Probes see only the calls into a system library, and `record --only` leaves out the rest. */
static void complain_of_insides(const struct scope *scope, const struct pattern *pattern,
				struct complaints *complaints)
{
	const struct recording *recording = scope->stage.context->recording;
	bool has_probes = has_fact(recording, "probes"), is_lacking = has_fact(recording, "only");

	for (uint32_t id = 0; id < scope->roles.count; id++) {
		struct module *module =
			scope->roles.items[id]
				? symbolizer_function(recording->symbolizer, id)->module
				: NULL;

		if (module && pattern_matches_module(pattern, module)) {
			if (!has_probes || !(module->flags & MODULE_SYSTEM) ||
			    was_chosen(recording, module))
				return;
			is_lacking = true;
		}
	}
	if (is_lacking)
		complain(
			complaints,
			"--module '%s': the calls inside it were not recorded; record again with --only '%s'",
			pattern->text, pattern->text);
}

static void scope_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	struct scope *scope = (struct scope *)stage;

	patterns_complain_of_modules(&scope->modules, stage->context->recording->symbolizer,
				     &scope->roles, complaints);
	for (size_t i = 0; i < scope->modules.count; i++)
		complain_of_insides(scope, &scope->modules.parsed.patterns.items[i], complaints);
	if (emptied)
		complain(complaints, "every call was made by system libraries or start-up code, "
				     "which are hidden; add --all");
}

static void scope_free(struct stage *stage)
{
	struct scope *scope = (struct scope *)stage;

	patterns_free(&scope->modules);
	patterns_free(&scope->only_modules);
	chosen_free(&scope->chosen);
	vec_free(&scope->roles);
}

const struct stage_type scope_stage = {
	.size = sizeof(struct scope),
	.thread_size = sizeof(struct scope_thread),
	.item_size = sizeof(uint8_t),
	.wanted = scope_wanted,
	.start = scope_start,
	.apply = scope_apply,
	.first_held = scope_first_held,
	.catch_up = scope_catch_up,
	.position = scope_position,
	.start_at = scope_start_at,
	.absorb = scope_absorb,
	.review = scope_review,
	.free = scope_free,
};
