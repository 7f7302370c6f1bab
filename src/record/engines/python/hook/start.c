/* The hook is preloaded into every process, and does nothing in those that are not CPython.
 * It starts from an audit hook, which works whatever the options and leaves sys.path alone. */
#include "src/record/engines/python/hook/events.h"
#include "src/record/engines/python/hook/tracer.h"
#include "support/text.h"

#include <fnmatch.h>

#define MINOR_MIN 9
#define MINOR_WITH_MONITORING 12

static bool started;

/* CPython frees the record of our audit hook with the allocator that it has at exit. With -X dev
 * that one rejects memory from before start-up, so the record is kept from it. */
static PyMemAllocatorEx usual_allocator;
static void *hook_record;

static void *allocate_record(void *context, size_t size)
{
	return hook_record = usual_allocator.malloc(context, size);
}

static void free_all_but_record(void *context, void *memory)
{
	if (memory != hook_record)
		usual_allocator.free(context, memory);
}

static void spare_record(void)
{
	PyMemAllocatorEx allocator;

	PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &usual_allocator);
	allocator = usual_allocator;
	allocator.free = free_all_but_record;
	PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &allocator);
}

/* A program can raise any audit event, with any arguments. */
static bool first_matches(PyObject *arguments, const char *glob)
{
	char *text = PyTuple_Size(arguments) > 0 ? text_of(PyTuple_GetItem(arguments, 0)) : NULL;
	bool matches = text && fnmatch(glob, text, 0) == 0;

	free(text);
	return matches;
}

/* Source from a file, from -c or from an embedding program begins with an exec in no frame. */
static bool begins_program(const char *event, PyObject *arguments)
{
	if (strcmp(event, "exec") == 0)
		return Py_IsInitialized() && !PyEval_GetFrame();
	if (strcmp(event, "cpython.run_file") == 0)
		return first_matches(arguments, "*.pyc");
	return strcmp(event, "cpython.run_module") == 0 || strcmp(event, "cpython.run_stdin") == 0;
}

static void start(void)
{
	if (!objects_init() || !tracers_init())
		return;
	if (interpreter.minor >= MINOR_WITH_MONITORING)
		monitoring_start();
	else
		profile_start();
}

static int on_audit(const char *event, PyObject *arguments, void *context)
{
	(void)context;
	if (Py_IsInitialized() && strcmp(event, "import") == 0 &&
	    first_matches(arguments, "greenlet*"))
		checks_stacks = true;
	if (strcmp(event, "cpython._PySys_ClearAuditHooks") == 0) {
		spare_record();
	} else if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
		return 0;
	} else if (started && interpreter.minor < MINOR_WITH_MONITORING) {
		profile_audit(event);
	} else if (!started && begins_program(event, arguments)) {
		started = true;
		start();
	}
	return 0;
}

__attribute__((constructor)) static void on_load(void)
{
	PyMemAllocatorEx allocator;

	if (!PySys_AddAuditHook || !Py_GetVersion || !starts_with(Py_GetVersion(), "3."))
		return;
	interpreter.minor = strtoul(Py_GetVersion() + 2, NULL, 10);
	if (interpreter.minor < MINOR_MIN || !sender_init())
		return;
	PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &usual_allocator);
	allocator = usual_allocator;
	allocator.malloc = allocate_record;
	PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &allocator);
	PySys_AddAuditHook(on_audit, NULL);
	PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &usual_allocator);
}
