/* These versions are finished, so their bytecode and frames can be relied on. All of this runs
 * under the GIL. */
#include "src/record/engines/python/hook/events.h"
#include "src/record/engines/python/hook/tracer.h"

#include <sched.h>

enum what {
	WHAT_CALL = 0,
	WHAT_RETURN = 3,
	WHAT_C_CALL = 4,
	WHAT_C_EXCEPTION = 5,
	WHAT_C_RETURN = 6,
};

#define OPCODE_RETURN_VALUE 83

static PyInterpreterState *main_interpreter;
static uint64_t newest_thread;
static __thread bool installing, displaced;

static profile_function on_event;

static void install(PyThreadState *thread)
{
	installing = true;
	if (_PyEval_SetProfile(thread, on_event, NULL) < 0)
		PyErr_Clear();
	installing = false;
}

/* 3.11 lists a state before filling it in, which a thread made in C does without the GIL. */
static bool is_filled_in(PyThreadState *thread)
{
	return interpreter.minor != 11 || atomic_load((_Atomic int *)((char *)thread + 24));
}

/* start_new_thread() makes the state, and returns before the thread can take the GIL.
 * The newest state comes first. */
static void install_in_new_threads(void)
{
	PyThreadState *thread = PyInterpreterState_ThreadHead(main_interpreter);
	uint64_t known = newest_thread;

	while (!is_filled_in(thread))
		sched_yield();
	for (; thread && PyThreadState_GetID(thread) > known; thread = PyThreadState_Next(thread)) {
		if (PyThreadState_GetID(thread) > newest_thread)
			newest_thread = PyThreadState_GetID(thread);
		install(thread);
	}
}

/* The offset in the bytecode of the last instruction run; negative before the first. */
static int last_instruction(PyObject *frame)
{
	if (interpreter.minor == 9)
		return member_of(frame, int, 88);
	if (interpreter.minor == 10)
		return member_of(frame, int, 80) * 2;
	return PyFrame_GetLasti(frame);
}

static void enter_code(struct tracer *tracer, PyObject *frame)
{
	tracer_enter(tracer, name_of_code(&tracer->names, code_of(frame)), 0);
}

/* When a generator catches what was thrown through `yield from` or `await`, and returns, 3.11
 * resumes the one that waited for it with no event. */
static void resume_unreported(struct tracer *tracer, PyObject *frame)
{
	if (frame && !tracer_is_in(tracer, frame))
		enter_code(tracer, frame);
}

static void leave_code(struct tracer *tracer, PyObject *frame, PyObject *result)
{
	const struct name *name = tracer_innermost(tracer);
	PyObject *code = code_of(frame);

	if (!result || !name || name->code != code || !name->opcodes) {
		tracer_leave_code(tracer, code, result ? 0 : PTTRACE_UNWOUND);
	} else if (name->opcodes[last_instruction(frame)] != OPCODE_RETURN_VALUE) {
		tracer_leave_code(tracer, code, PTTRACE_SUSPENDED);
	} else {
		tracer_leave_code(tracer, code, 0);
		if (interpreter.minor == 11 && !checks_stacks)
			resume_unreported(tracer, caller_of(frame));
	}
}

static void on_c_event(struct tracer *tracer, int what, PyObject *callable)
{
	const PyMethodDef *definition = c_definition(callable);

	if (!definition)
		return;
	if (what == WHAT_C_CALL)
		tracer_enter(tracer, name_of_c(&tracer->names, callable, definition), 0);
	else
		tracer_leave_c(tracer, definition, what == WHAT_C_RETURN ? 0 : PTTRACE_UNWOUND);
}

static int on_event(PyObject *self, PyObject *frame, int what, PyObject *argument)
{
	struct tracer *tracer = tracer_get(what == WHAT_CALL);

	(void)self;
	if (tracer && what == WHAT_CALL)
		enter_code(tracer, frame);
	else if (tracer && what == WHAT_RETURN)
		leave_code(tracer, frame, argument);
	else if (tracer)
		on_c_event(tracer, what, argument);
	if (what == WHAT_C_RETURN)
		install_in_new_threads();
	return 0;
}

void profile_start(void)
{
	main_interpreter = PyInterpreterState_Main();
	install_in_new_threads();
}

static bool has_profile_function(void)
{
	PyObject *getter = PySys_GetObject("getprofile");
	PyObject *function = getter && c_definition(getter) ? PyObject_CallNoArgs(getter) : NULL;

	Py_DecRef(function);
	return function != &_Py_NoneStruct;
}

void profile_audit(const char *event)
{
	if (installing)
		return;
	if (strcmp(event, "sys.setprofile") == 0) {
		tracer_lose_track("the program set its own profile function");
		displaced = true;
	} else if (displaced && !has_profile_function()) {
		displaced = false;
		install(PyThreadState_Get());
	}
}
