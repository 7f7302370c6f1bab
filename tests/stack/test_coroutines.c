/* Coroutines that all wait at one place, most of them without a stack pointer to tell them apart.
 */
#include "support/text.h"
#include "tests/stack/rig.h"

#include <stdio.h>

#define SHAPE(name, script, tree)                                                                  \
	static void name(void **state)                                                             \
	{                                                                                          \
		(void)state;                                                                       \
		assert_contains(tree_of(script), tree);                                            \
	}

#define SWITCH(from, to) "call " from " swapcontext; ret " to ";"
#define WAIT_IN_LOOP(root) "call " root "+1 loop;" SWITCH("loop+1", "main+1")
#define A_AND_B_WAIT                                                                               \
	"exec; resume main;" SWITCH("main+1", "a") WAIT_IN_LOOP("a") SWITCH("main+1", "b")         \
		WAIT_IN_LOOP("b")
#define ONE_WORKS                                                                                  \
	SWITCH("main+1", "loop+1") "call loop+2 work; ret loop+2;" SWITCH("loop+1", "main+1")

SHAPE(a_return_tells_which_was_resumed, A_AND_B_WAIT SWITCH("main+1", "loop+1") "ret b+1",
      " b[resumed](loop[resumed](swapcontext[resumed]()))")

SHAPE(without_one_no_caller_is_claimed, A_AND_B_WAIT ONE_WORKS,
      "[suspended] loop[resumed][earlier](swapcontext[resumed][earlier]() work()")

SHAPE(a_return_after_that_still_tells,
      A_AND_B_WAIT ONE_WORKS ONE_WORKS SWITCH("main+1", "loop+1") "ret b+1",
      " b[resumed](loop[resumed](swapcontext[resumed]()))")

SHAPE(a_jump_to_a_caller_that_is_not_shown_unwinds,
      A_AND_B_WAIT SWITCH("main+1", "loop+1") "call loop+2 longjmp; goto longjmp+1 b+2",
      "longjmp()[unwound])[unwound] b[earlier]()")

/* Both run at one address, and are copied away while they wait. */
#define SHARED_WAIT(root)                                                                          \
	"call main+1 swapcontext @9000; ret " root " @5000; call " root                            \
	"+1 loop @4900; call loop+1 swapcontext @4800; ret main+1 @9000;"

SHAPE(returns_tell_apart_stacks_that_share_an_address,
      "exec; resume main;" SHARED_WAIT("a")
	      SHARED_WAIT("b") "call main+1 swapcontext @9000; ret loop+1 @4800; ret a+1 @4900",
      " a[resumed](loop[resumed](swapcontext[resumed]()))")

/* jump_fcontext stands for Go's mcall and morestack, which are known by their code. */
#define GO(to) "call runtime.schedule+1 gogo; goto gogo+1 " to ";"
#define PARK(root, sp)                                                                             \
	GO(root)                                                                                   \
	"call " root "+1 wait @" sp "8; call wait+1 jump_fcontext @" sp                            \
	"0; call jump_fcontext+1 runtime.schedule @90000;"
#define A_AND_B_PARK "exec; resume runtime.schedule;" PARK("a", "500") PARK("b", "600")

SHAPE(a_scheduler_runs_outside_the_stack_that_it_parks, A_AND_B_PARK,
      "jump_fcontext()[suspended])[suspended])[suspended] runtime.schedule()[open]")

SHAPE(the_stack_pointer_tells_which_is_resumed, A_AND_B_PARK GO("wait+1 @6008"),
      " b[resumed](wait[resumed](jump_fcontext[resumed]())[open])")

SHAPE(a_parked_stack_can_move, A_AND_B_PARK GO("wait+1 @13200") "ret a+1 @13200; call a+2 c",
      " a[resumed](wait[resumed](jump_fcontext[resumed]()) c()[open])")

/* A call log can have the stack pointers of outer calls alone. */
SHAPE(a_stack_can_move_by_an_unknown_distance,
      "exec; resume runtime.schedule; call runtime.schedule+1 gogo; goto gogo+1 r; call r+1 a @5200;"
      "call a+1 b @5100; call b+1 wait; call wait+1 jump_fcontext; call jump_fcontext+1 runtime.schedule @90000;"
      "call runtime.schedule+1 gogo; goto gogo+1 wait+1 @13008; ret b+1; ret a+1 @13100; call a+2 c",
      " r[resumed](a[resumed](b[resumed](wait[resumed](jump_fcontext[resumed]())) c()[open])")

SHAPE(a_stack_that_grows_is_not_suspended,
      "exec; resume a; call a+1 f @5008; call f+1 jump_fcontext @5000; call jump_fcontext+1 grow @90000;"
      "call grow+1 gogo @89000; goto gogo+1 f+1 @20008; ret a+1 @20008",
      "a(f(jump_fcontext(grow(gogo()[unwound])[unwound])))[open]")

/* OCaml's effects. A handler runs in place of caml_runstack's call, and continuing the fiber runs a
 * function on top of that. */
#define PERFORMS                                                                                   \
	"exec; resume main; call main+1 caml_runstack; call caml_runstack+1 body; call body+1 jump_fcontext; jump jump_fcontext+1 handler; ret main+1;"

SHAPE(a_fiber_is_suspended_without_the_frames_that_started_it, PERFORMS,
      "main(caml_runstack(body(jump_fcontext()[suspended])[suspended] handler[tail]()))")

SHAPE(a_fiber_ends_in_whoever_resumed_it,
      PERFORMS "call main+2 swapcontext; goto swapcontext+1 id; ret body+1; ret caml_runstack+1;"
	       "goto caml_runstack+2 done; ret main+2",
      " body[resumed](jump_fcontext[resumed](id[tail]())) caml_runstack[earlier]()[unwound] "
      "main[resumed](swapcontext[resumed](done[tail]()))")

SHAPE(a_call_can_return_on_a_copy_of_its_stack,
      "exec; resume a; call a+1 f @5008; call f+1 grow @5000; ret f+1 @20000; ret a+1 @20008",
      "a(f(grow()))[open]")

enum {
	COROUTINES = 4,
	LEVELS_MAX = 5,
	STEPS = 300,
};

/* A function is a letter. A coroutine's first one is a capital, and each calls from two sites. */
struct coroutine {
	char functions[LEVELS_MAX + 1];
	int sites[LEVELS_MAX];
	int top;
	bool has_begun;
};

static void write_switch(FILE *script, const struct coroutine *from, struct coroutine *to)
{
	fprintf(script, "call %c+3 yield; call yield+1 swapcontext;", from->functions[from->top]);
	if (to->has_begun)
		fprintf(script, "ret yield+1; ret %c+3;", to->functions[to->top]);
	else
		fprintf(script, "ret %c;", to->functions[0]);
	to->has_begun = true;
}

/* Writes the true callers of each call of `probe` to @truth, one word each. */
static void run_at_random(FILE *script, FILE *truth, uint64_t seed)
{
	struct coroutine all[COROUTINES] = {
		{ "A", .has_begun = true }, { "B" }, { "C" }, { "C" }
	};
	struct coroutine *now = all;

	fputs("exec; resume A;", script);
	for (int step = 0; step < STEPS; step++) {
		struct coroutine *other = &all[random_below(&seed, COROUTINES)];
		uint64_t action = random_below(&seed, 4);
		char function = now->functions[now->top];

		if (action == 0 && other != now) {
			write_switch(script, now, other);
			now = other;
		} else if (action == 1 && now->top + 1 < LEVELS_MAX) {
			now->sites[now->top] = 1 + (int)random_below(&seed, 2);
			now->functions[now->top + 1] = (char)('f' + random_below(&seed, 2));
			fprintf(script, "call %c+%d %c;", function, now->sites[now->top],
				now->functions[now->top + 1]);
			now->top++;
		} else if (action == 2 && now->top) {
			now->functions[now->top--] = '\0';
			fprintf(script, "ret %c+%d;", now->functions[now->top],
				now->sites[now->top]);
		} else {
			fprintf(script, "call %c+4 probe; ret %c+4;", function, function);
			fprintf(truth, "%s ", now->functions);
		}
	}
}

struct score {
	unsigned whole, partial;
};

static void check_callers(const char *tree, char *truth, struct score *score)
{
	char shown[LEVELS_MAX + 3];
	bool lacks_callers = false;
	size_t depth = 0;

	for (const char *at = tree; *at; at += *at == ')' ? 1 : strcspn(at, "(") + 1) {
		const char *callers;

		while (*at == ' ' || *at == '[')
			at += *at == ' ' ? 1 : strcspn(at, "]") + 1;
		if (!*at)
			break;
		if (*at == ')') {
			depth--;
			continue;
		}
		require(depth < sizeof(shown));
		if (!depth)
			lacks_callers =
				strstr(text("%.*s", (int)strcspn(at, "("), at), "[earlier]");
		shown[depth++] = *at;
		if (!starts_with(at, "probe"))
			continue;
		callers = strsep(&truth, " ");
		require(callers && depth - 1 <= strlen(callers));
		assert_string_equal(text("%.*s", (int)depth - 1, shown),
				    callers + (lacks_callers ? strlen(callers) - (depth - 1) : 0));
		score->whole += !lacks_callers;
		score->partial += lacks_callers;
	}
	assert_string_equal(truth, "");
}

static void the_callers_that_are_shown_are_true(void **state)
{
	struct score score = { 0 };

	(void)state;
	for (uint64_t seed = 1; seed <= 100; seed++) {
		char *script, *truth;
		size_t sizes[2];
		FILE *script_file = open_memstream(&script, &sizes[0]);
		FILE *truth_file = open_memstream(&truth, &sizes[1]);

		require(script_file && truth_file);
		run_at_random(script_file, truth_file, seed);
		require(!fclose(script_file) && !fclose(truth_file));
		check_callers(tree_of(script), truth, &score);
		free(script);
		free(truth);
	}
	assert_true(score.whole > 1000 && score.partial > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_return_tells_which_was_resumed),
		cmocka_unit_test(without_one_no_caller_is_claimed),
		cmocka_unit_test(a_return_after_that_still_tells),
		cmocka_unit_test(a_jump_to_a_caller_that_is_not_shown_unwinds),
		cmocka_unit_test(returns_tell_apart_stacks_that_share_an_address),
		cmocka_unit_test(a_scheduler_runs_outside_the_stack_that_it_parks),
		cmocka_unit_test(the_stack_pointer_tells_which_is_resumed),
		cmocka_unit_test(a_parked_stack_can_move),
		cmocka_unit_test(a_stack_can_move_by_an_unknown_distance),
		cmocka_unit_test(a_stack_that_grows_is_not_suspended),
		cmocka_unit_test(a_fiber_is_suspended_without_the_frames_that_started_it),
		cmocka_unit_test(a_fiber_ends_in_whoever_resumed_it),
		cmocka_unit_test(a_call_can_return_on_a_copy_of_its_stack),
		cmocka_unit_test(the_callers_that_are_shown_are_true),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
