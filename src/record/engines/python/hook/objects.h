/* Looks inside CPython's objects. Nothing here runs Python code or leaves an exception set. */
#pragma once

#include "src/record/engines/python/hook/api.h"

struct interpreter {
	unsigned minor; /* as in 3.minor */
	/* Of what every object starts with, which ends with its type; free threading adds to it. */
	size_t header_size;
};

extern struct interpreter interpreter;

/* Fills in the header size. False if objects are not laid out as this file expects. */
bool objects_init(void);

/* The member of @object that lies @offset bytes after the header. */
#define member_of(object, type, offset)                                                            \
	(*(type *)((char *)(object) + interpreter.header_size + (offset)))

static inline PyObject *type_of(PyObject *object)
{
	return member_of(object, PyObject *, -8);
}

/* What defines a built-in function or method; NULL for any other object. */
static inline const PyMethodDef *c_definition(PyObject *callable)
{
	PyObject *type = type_of(callable);

	if (type == &PyCFunction_Type || type == &PyCMethod_Type)
		return member_of(callable, PyMethodDef *, 0);
	if (type == &PyMethodDescr_Type)
		return member_of(callable, PyMethodDef *, 24);
	return NULL;
}

static inline PyObject *code_of(PyObject *frame)
{
	PyObject *code = PyFrame_GetCode(frame);

	Py_DecRef(code); /* the frame holds it */
	return code;
}

/* Borrowed; its callee keeps it alive. */
static inline PyObject *caller_of(PyObject *frame)
{
	PyObject *caller = frame ? PyFrame_GetBack(frame) : NULL;

	Py_DecRef(caller);
	return caller;
}

/* A new reference, or NULL. @object may be NULL. */
PyObject *attribute(PyObject *object, const char *name);

/* -1 where there is none. */
long number_attribute(PyObject *object, const char *name);

/* Each gives a copy to free(), or NULL. */
char *text_of(PyObject *string);
char *text_attribute(PyObject *object, const char *name);

/* Such as len, time.sleep or list.append. A copy to free(), or NULL. */
char *c_function_name(PyObject *callable, const PyMethodDef *definition);
