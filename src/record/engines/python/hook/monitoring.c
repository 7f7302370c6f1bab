#include "src/record/engines/python/hook/events.h"
#include "src/record/engines/python/hook/tracer.h"

/* Neither is set aside for a debugger, a coverage tool, a profiler or an optimizer. */
static const int tool_ids[] = { 4, 3 };

/* The arguments of a call event are the code, an offset, the callable and its first argument. */
static PyObject *callable_in(PyObject *const *arguments)
{
	PyObject *callable = arguments[2];

	return type_of(callable) == &PyMethod_Type ? PyMethod_Function(callable) : callable;
}

static inline void enter_code(PyObject *const *arguments, uint16_t notes)
{
	struct tracer *tracer = tracer_get(true);

	if (tracer)
		tracer_enter(tracer, name_of_code(&tracer->names, arguments[0]), notes);
}

static inline void leave_code(PyObject *const *arguments, uint16_t notes)
{
	struct tracer *tracer = tracer_get(false);

	if (tracer)
		tracer_leave_code(tracer, arguments[0], notes);
}

static inline void enter_c(PyObject *const *arguments, uint16_t notes)
{
	PyObject *callable = callable_in(arguments);
	const PyMethodDef *definition = c_definition(callable);
	struct tracer *tracer = definition ? tracer_get(false) : NULL;

	if (tracer)
		tracer_enter(tracer, name_of_c(&tracer->names, callable, definition), notes);
}

static inline void leave_c(PyObject *const *arguments, uint16_t notes)
{
	const PyMethodDef *definition = c_definition(callable_in(arguments));
	struct tracer *tracer = definition ? tracer_get(false) : NULL;

	if (tracer)
		tracer_leave_c(tracer, definition, notes);
}

#define EVENTS(X)                                                                                  \
	X(PY_START, enter_code, 0)                                                                 \
	X(PY_RESUME, enter_code, 0)                                                                \
	X(PY_THROW, enter_code, 0)                                                                 \
	X(PY_RETURN, leave_code, 0)                                                                \
	X(PY_YIELD, leave_code, PTTRACE_SUSPENDED)                                                 \
	X(PY_UNWIND, leave_code, PTTRACE_UNWOUND)                                                  \
	X(CALL, enter_c, 0)                                                                        \
	X(C_RETURN, leave_c, 0)                                                                    \
	X(C_RAISE, leave_c, PTTRACE_UNWOUND)

/* None is immortal in these versions, so it needs no new reference. */
#define DEFINE_CALLBACK(event, action, notes)                                                      \
	static PyObject *on_##event(PyObject *self, PyObject *const *arguments, ssize_t count)     \
	{                                                                                          \
		(void)self;                                                                        \
		(void)count;                                                                       \
		action(arguments, notes);                                                          \
		return &_Py_NoneStruct;                                                            \
	}
EVENTS(DEFINE_CALLBACK)

#define LIST_CALLBACK(event, action, notes) { #event, on_##event, METH_FASTCALL },
static PyMethodDef callbacks[] = { EVENTS(LIST_CALLBACK) };

static bool succeeded(PyObject *result)
{
	if (!result)
		PyErr_Clear();
	Py_DecRef(result);
	return result;
}

static void subscribe(PyObject *monitoring, int tool)
{
	PyObject *events = attribute(monitoring, "events");
	long all = 0;
	bool ok = true;

	for (size_t i = 0; ok && i < COUNT_OF(callbacks); i++) {
		long event = number_attribute(events, callbacks[i].name);

		all |= event;
		ok = succeeded(PyObject_CallMethod(monitoring, "register_callback", "ilN", tool,
						   event,
						   PyCFunction_NewEx(&callbacks[i], NULL, NULL)));
	}
	if (ok)
		succeeded(PyObject_CallMethod(monitoring, "set_events", "il", tool, all));
	Py_DecRef(events);
}

void monitoring_start(void)
{
	PyObject *monitoring = PySys_GetObject("monitoring");

	for (size_t i = 0; monitoring && i < COUNT_OF(tool_ids); i++) {
		if (succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", tool_ids[i],
						  "pttrace"))) {
			subscribe(monitoring, tool_ids[i]);
			return;
		}
	}
}
