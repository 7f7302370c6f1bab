/* What no program can be made to do under the emulator or probes: lose trace, abort a transaction,
 * leave a filter range. tests/trees covers the rest with programs that report their own trees. */
#include "tests/stack/rig.h"

#define SHAPE(name, script, tree)                                                                  \
	static void name(void **state)                                                             \
	{                                                                                          \
		(void)state;                                                                       \
		assert_string_equal(tree_of(script), tree);                                        \
	}

#define MAIN "exec; resume main; "

SHAPE(later_returns_name_the_callers,
      "resume c+1; call c+2 d; ret c+2; ret b+1; ret a+1; call a+2 e; ret a+2",
      "a[earlier](b[earlier](c[earlier](d())) e())[open]")

SHAPE(a_trace_can_begin_at_an_entry, "resume c; ret b+1; ret a+1",
      "a[earlier](b[earlier](c[earlier]()))[open]")

SHAPE(frames_that_agree_stay_open_over_a_gap,
      MAIN "call main+1 a; call a+1 b; lost; resume c+1; ret a+2; ret main+1",
      "main(a(b(GAP)[lost] c[earlier]()))[open]")

SHAPE(a_second_call_from_another_site_is_another_frame,
      MAIN "call main+1 a; lost; resume a+1; ret main+2", "main(a(GAP)[lost] a[earlier]())[open]")

SHAPE(recursion_over_a_gap_finds_its_depth,
      MAIN "call main+1 r; call r+1 r; call r+1 r; lost; resume r+2; ret r+1; ret main+1",
      "main(r(r(r(GAP)[lost])))[open]")

SHAPE(nothing_is_claimed_where_no_return_tells,
      MAIN "call main+1 a; lost; resume b+1; call b+2 c; ret b+2",
      "main(a(GAP)[uncertain][lost])[uncertain][lost] b[earlier](c())[open]")

SHAPE(frames_open_at_a_last_gap_may_have_returned, MAIN "call main+1 a; lost",
      "main(a(GAP)[uncertain][lost])[uncertain][lost]")

SHAPE(a_thread_that_resumes_elsewhere_ran_unseen,
      MAIN "call main+1 a; interrupt a+1; resume b+2; ret main+2; syscall main+3; resume main+9",
      "main(a(GAP)[lost] b[earlier]() GAP)[open]")

SHAPE(missing_code_keeps_its_callers,
      MAIN
      "call main+1 ?; no-code; resume back; ret ?; no-code; resume main+1; call main+2 a; ret main+2",
      "main(GAP back() GAP a())[open]")

SHAPE(probes_find_their_depth_after_a_gap,
      "exec; call ? main @900; call main+1 a @800; call a+1 b @700; lost; call c+1 d @600; ret d+1 c+1 @600;"
      "ret c+2 a+2 @700; ret a+3 main+1 @800",
      "main(a(b(GAP)[lost] c[earlier](d())))[open]")

SHAPE(an_abort_undoes_calls, MAIN "call main+1 a; xbegin; call a+1 b; abort a+2; ret main+1",
      "main(a(b()[unwound]))[open]")

SHAPE(an_abort_undoes_returns,
      MAIN "call main+1 lock; xbegin; ret main+1; call main+2 b; abort lock+2; ret main+1",
      "main(lock() b()[unwound] lock[resumed]())[open]")

SHAPE(a_filter_range_is_entered_and_left,
      "exec; resume f; call-out f+1 lib; untraced lib; resume back; ret-out lib+1; untraced lib+1; resume f+1;"
      "ret-out main+1; untraced main+1; resume f; jump-out f+2 lib; untraced lib; resume f; ret-out main+1",
      "f(lib(back())) f(lib[tail]()[uncertain])[uncertain] f()")

SHAPE(an_interrupt_at_an_entry_is_no_signal,
      MAIN "call main+1 a; interrupt a; resume a; ret main+1", "main(a())[open]")

SHAPE(two_signals_can_be_delivered_at_once,
      MAIN
      "interrupt main+1; resume second; ret restore; syscall restore+1; resume first; ret restore;"
      "interrupt restore; resume restore; syscall restore+1; resume main+1; call main+2 a; ret main+2",
      "main(second[signal]() first[signal]() a())[open]")

SHAPE(a_signal_can_arrive_at_the_restorer,
      MAIN
      "interrupt main+1; resume first; ret restore; interrupt restore; resume second; ret restore;"
      "syscall restore+1; resume restore; syscall restore+1; resume main+1; call main+2 a; ret main+2",
      "main(first[signal]() second[signal]() a())[open]")

#define NESTED_SETJMPS                                                                             \
	MAIN "call main+1 r; call r+1 setjmp; ret r+1; call r+2 r; call r+1 setjmp; ret r+1;"      \
	     "call r+3 longjmp; goto longjmp+1 r+1;"

SHAPE(returns_tell_which_recursive_frame_was_meant, NESTED_SETJMPS "ret main+1",
      "main(r(setjmp() r(setjmp() longjmp()[unwound])[unwound]))[open]")

SHAPE(without_returns_that_frame_is_uncertain, NESTED_SETJMPS "call r+4 exit",
      "main(r(setjmp() r(setjmp() longjmp()[unwound][uncertain] exit()[open])[open])[open])[open]")

SHAPE(kernel_frames_end_with_their_system_call,
      MAIN "call main+1 read; syscall read+1; kernel sys_read; resume read+1; close; ret main+1",
      "main(read(sys_read()))[open]")

SHAPE(a_return_into_missing_code_ends_a_function_that_can_switch,
      MAIN "call main+1 ?; no-code; resume swapcontext; ret ?; no-code; resume a; ret ?; no-code;"
	   "resume main+1",
      "main(GAP swapcontext() GAP a() GAP)[open]")

SHAPE(missing_code_can_pass_a_call_on, MAIN "call main+1 ?; no-code; resume a; ret main+1",
      "main(GAP a())[open]")

#define RAISE MAIN "call main+1 vm; call vm+1 f; call f+1 _Unwind_Resume; goto _Unwind_Resume+1 pad"

SHAPE(a_return_tells_where_an_exception_lands_in_another_symbol,
      RAISE "; call pad+1 g; ret pad+1; ret main+1",
      "main(vm(f(_Unwind_Resume()[unwound])[unwound] pad[tail](g())))[open]")

SHAPE(so_does_the_stack_pointer,
      MAIN "call main+1 vm @900; call vm+1 f @800; call f+1 _Unwind_Resume @700;"
	   "goto _Unwind_Resume+1 pad @808",
      "main(vm(f(_Unwind_Resume()[unwound])[unwound] pad[tail]()[open])[open])[open]")

SHAPE(a_jump_back_into_missing_code_ends_what_that_code_called,
      MAIN "call main+1 ?; no-code; resume a; goto a+1 ?; no-code; resume a; goto a+1 ?; no-code;"
	   "resume main+1",
      "main(GAP a()[uncertain] GAP a()[uncertain] GAP)[open]")

SHAPE(a_small_stack_can_move_a_short_way,
      MAIN "call main+1 f @900; call f+1 f @880; call f+2 grow @860; ret f+2 @1460;"
	   "call f+3 g @1460; ret f+3 @1460; ret f+1 @1480; call f+2 grow @1480; ret f+2 @1000;"
	   "ret main+1 @1020",
      "main(f(f(grow() g()) grow()))[open]")

SHAPE(a_load_of_the_stack_pointer_can_be_a_throw,
      MAIN "call main+1 vm; call vm+1 f @800; call f+1 setcontext @700;"
	   "goto setcontext+1 handler @808; ret main+1 @900",
      "main(vm(f(setcontext()[unwound])[unwound] handler[tail]()))[open]")

/* The parent calls fork, and is in @function by the time that the record of the fork has. */
static const char *trees_of_fork(const char *function)
{
	struct branch_list *parent, *child;
	const char *trees;
	struct rig rig;

	rig_open(&rig);
	parent = rig_source(&rig, 1, SIZE_MAX);
	rig_script(&rig, parent, text(MAIN "call main+1 %s; syscall %s+1", function, function), 0);
	rig_add(parent, (struct branch){ 10, .value = 2, .kind = BRANCH_FORK }, 0);
	child = rig_source(&rig, 2, SIZE_MAX);
	rig_script(&rig, child, "resume fork+1; ret main+2", 20);
	trees = rig_render(&rig);
	rig_close(&rig);
	return trees;
}

static void a_child_inherits_frames_only_from_the_place_of_its_fork(void **state)
{
	(void)state;
	assert_contains(trees_of_fork("fork"), "main[inherited](fork[inherited]()");
	assert_contains(trees_of_fork("wait"), "main[earlier](fork[earlier]()");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(later_returns_name_the_callers),
		cmocka_unit_test(a_trace_can_begin_at_an_entry),
		cmocka_unit_test(frames_that_agree_stay_open_over_a_gap),
		cmocka_unit_test(a_second_call_from_another_site_is_another_frame),
		cmocka_unit_test(recursion_over_a_gap_finds_its_depth),
		cmocka_unit_test(nothing_is_claimed_where_no_return_tells),
		cmocka_unit_test(frames_open_at_a_last_gap_may_have_returned),
		cmocka_unit_test(a_thread_that_resumes_elsewhere_ran_unseen),
		cmocka_unit_test(a_child_inherits_frames_only_from_the_place_of_its_fork),
		cmocka_unit_test(missing_code_keeps_its_callers),
		cmocka_unit_test(probes_find_their_depth_after_a_gap),
		cmocka_unit_test(a_return_into_missing_code_ends_a_function_that_can_switch),
		cmocka_unit_test(missing_code_can_pass_a_call_on),
		cmocka_unit_test(a_return_tells_where_an_exception_lands_in_another_symbol),
		cmocka_unit_test(so_does_the_stack_pointer),
		cmocka_unit_test(a_jump_back_into_missing_code_ends_what_that_code_called),
		cmocka_unit_test(a_small_stack_can_move_a_short_way),
		cmocka_unit_test(a_load_of_the_stack_pointer_can_be_a_throw),
		cmocka_unit_test(an_abort_undoes_calls),
		cmocka_unit_test(an_abort_undoes_returns),
		cmocka_unit_test(a_filter_range_is_entered_and_left),
		cmocka_unit_test(an_interrupt_at_an_entry_is_no_signal),
		cmocka_unit_test(two_signals_can_be_delivered_at_once),
		cmocka_unit_test(a_signal_can_arrive_at_the_restorer),
		cmocka_unit_test(returns_tell_which_recursive_frame_was_meant),
		cmocka_unit_test(without_returns_that_frame_is_uncertain),
		cmocka_unit_test(kernel_frames_end_with_their_system_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
