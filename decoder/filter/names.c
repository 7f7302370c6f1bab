/* -F, -N, -H, --only-module and -D: the filters that can judge a frame when it begins. */
#include "decoder/filter/scope.h"

/* What the options say of a function, and what holds for a frame. */
enum {
	JUDGED = 1 << 0,
	KEPT = 1 << 1,
	DROPPED = 1 << 2,
	HIDDEN = 1 << 3,
	PASSED_DOWN = KEPT | DROPPED,
};

struct names {
	struct stage stage;
	struct patterns keep, drop, hide, only_modules;
	function_table verdicts;
	uint32_t max_depth;
};

struct names_thread {
	VEC(uint8_t) frames; /* the verdict of each open frame, above one for the outside */
	uint32_t depth;      /* how many of them are shown */
};

static uint8_t judge(struct names *names, const struct pttrace_event *event)
{
	struct symbolizer *symbolizer = names->stage.context->recording->symbolizer;
	const char *name = symbolizer_describe(symbolizer, event->function).name;
	const struct function *function = symbolizer_function(symbolizer, event->function);
	uint8_t verdict = JUDGED;

	if (patterns_match_name(&names->keep, name) || !names->keep.count)
		verdict |= KEPT;
	if (patterns_match_name(&names->drop, name))
		verdict |= DROPPED;
	if (patterns_match_name(&names->hide, name))
		verdict |= HIDDEN;
	if (names->only_modules.count &&
	    !patterns_match_module(&names->only_modules, symbolizer, function))
		verdict |= HIDDEN;
	return verdict;
}

/* 0 if memory ran out. */
static inline uint8_t verdict_of(struct names *names, const struct pttrace_event *event)
{
	size_t id = event->function;

	if (id < names->verdicts.count && names->verdicts.items[id])
		return names->verdicts.items[id];
	if (!vec_extend(&names->verdicts, id + 1))
		return 0;
	return names->verdicts.items[id] = judge(names, event);
}

static inline bool is_shown(uint8_t verdict)
{
	return (verdict & (KEPT | DROPPED | HIDDEN)) == KEPT;
}

static bool names_apply(struct stage *stage, void *state, const struct pttrace_batch *batch,
			event_list *list)
{
	struct names *names = (struct names *)stage;
	struct names_thread *thread = state;

	if (!vec_extend(&thread->frames, 1) ||
	    !vec_reserve(&thread->frames, thread->frames.count + batch->count))
		return false;

	struct pttrace_event *out = list->items;
	uint8_t *top = &thread->frames.items[thread->frames.count - 1];
	uint32_t depth = thread->depth;

	for (size_t i = 0; i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];
		uint32_t own_depth = depth;
		bool shown;

		if (event->kind == PTTRACE_LEAVE) {
			shown = is_shown(*top--);
			own_depth = depth -= shown;
		} else if (event->kind == PTTRACE_MARKER && event->marker == PTTRACE_MARKER_CRASH) {
			shown = true;
		} else if (event->kind == PTTRACE_ENTER || event->kind == PTTRACE_MARKER) {
			uint8_t verdict = verdict_of(names, event);

			if (!verdict)
				return false;
			verdict |= (*top & PASSED_DOWN) | (depth >= names->max_depth ? HIDDEN : 0);
			shown = is_shown(verdict);
			if (event->kind == PTTRACE_ENTER) {
				*++top = verdict;
				depth += shown;
			}
		} else {
			/* What a gap hides might have matched. Time off the CPU belongs to a frame.
			 */
			shown = event->kind == PTTRACE_GAP || depth || !names->keep.count;
		}
		if (shown) {
			*out = *event;
			out++->depth = own_depth;
		}
	}
	thread->frames.count = top - thread->frames.items + 1;
	thread->depth = depth;
	list->count = out - list->items;
	return true;
}

static enum stage_answer names_position(const struct stage *stage, const void *state,
					uint64_t start, uint64_t end,
					struct stage_position *position)
{
	const struct names_thread *thread = state;
	size_t count = thread->frames.count;

	(void)stage, (void)start, (void)end;
	*position = (struct stage_position){ thread->depth,
					     count ? thread->frames.items[count - 1] : 0 };
	return STAGE_JUDGES_THEM;
}

static bool names_start_at(void *state, struct stage_position position)
{
	struct names_thread *thread = state;

	thread->depth = position.depth;
	thread->frames.count = 0;
	return vec_push(&thread->frames, position.verdict);
}

static void names_absorb(struct stage *stage, const struct stage *other)
{
	absorb_table(&((struct names *)stage)->verdicts, &((const struct names *)other)->verdicts);
}

static bool names_wanted(const struct pttrace_options *options)
{
	return any_given(options->keep) || any_given(options->drop) || any_given(options->hide) ||
	       any_given(options->only_modules) || options->max_depth;
}

static int names_start(struct stage *stage, struct pttrace_error *error)
{
	struct names *names = (struct names *)stage;
	const struct pttrace_options *options = stage->context->options;

	names->max_depth = options->max_depth ? options->max_depth : UINT32_MAX;
	if (!patterns_init(&names->keep, "-F", options->keep) ||
	    !patterns_init(&names->drop, "-N", options->drop) ||
	    !patterns_init(&names->hide, "-H", options->hide) ||
	    !patterns_init(&names->only_modules, "--only-module", options->only_modules))
		return error_nomem(error);
	return 0;
}

static void names_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	struct names *names = (struct names *)stage;
	struct symbolizer *symbolizer = stage->context->recording->symbolizer;
	const struct scope *scope = stage->context->scope;
	const function_table *seen = &names->verdicts;
	const function_table *recorded = scope ? scope_functions(scope) : seen;
	size_t before = complaints->messages.count;

	patterns_complain_of_names(&names->keep, symbolizer, seen, recorded, complaints);
	patterns_complain_of_names(&names->drop, symbolizer, seen, recorded, complaints);
	patterns_complain_of_names(&names->hide, symbolizer, seen, recorded, complaints);
	patterns_complain_of_modules(&names->only_modules, symbolizer, recorded, complaints);
	if (emptied && complaints->messages.count == before)
		complain(complaints, "the filters on names leave no call to show");
}

static void names_free(struct stage *stage)
{
	struct names *names = (struct names *)stage;

	patterns_free(&names->keep);
	patterns_free(&names->drop);
	patterns_free(&names->hide);
	patterns_free(&names->only_modules);
	vec_free(&names->verdicts);
}

const struct stage_type name_stage = {
	.size = sizeof(struct names),
	.thread_size = sizeof(struct names_thread),
	.item_size = sizeof(uint8_t),
	.wanted = names_wanted,
	.start = names_start,
	.apply = names_apply,
	.position = names_position,
	.start_at = names_start_at,
	.absorb = names_absorb,
	.review = names_review,
	.free = names_free,
};
