#include "src/record/engines/python/hook/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct interpreter interpreter;

static PyObject *checked(PyObject *result)
{
	if (!result)
		PyErr_Clear();
	return result;
}

PyObject *attribute(PyObject *object, const char *name)
{
	/* The generic look-up goes past any __getattr__ of the program's. */
	PyObject *key = object ? checked(PyUnicode_InternFromString(name)) : NULL;
	PyObject *value = key ? checked(PyObject_GenericGetAttr(object, key)) : NULL;

	Py_DecRef(key);
	return value;
}

long number_attribute(PyObject *object, const char *name)
{
	PyObject *value = attribute(object, name);
	long number = value ? PyLong_AsLong(value) : -1;

	if (number == -1)
		PyErr_Clear();
	Py_DecRef(value);
	return number;
}

char *text_of(PyObject *string)
{
	/* The first gives a file name its own bytes back; the second cannot fail on a string. */
	PyObject *bytes = checked(PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape"));

	if (!bytes)
		bytes = checked(PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass"));

	char *text = bytes ? strdup(PyBytes_AsString(bytes)) : NULL;

	Py_DecRef(bytes);
	return text;
}

char *text_attribute(PyObject *object, const char *name)
{
	PyObject *value = attribute(object, name);
	char *text = value ? text_of(value) : NULL;

	Py_DecRef(value);
	return text;
}

bool objects_init(void)
{
	long size = number_attribute(&PyBaseObject_Type, "__basicsize__");
	PyObject *function = PySys_GetObject("getprofile");

	if (size < 16 || !function)
		return false;
	interpreter.header_size = size;
	return type_of(&PyBaseObject_Type) == &PyType_Type && c_definition(function) &&
	       strcmp(c_definition(function)->name, "getprofile") == 0;
}

/* The name of the method, if it is @class that defines it. */
static char *name_in_class(PyObject *class, const PyMethodDef *definition)
{
	PyObject *members = attribute(class, "__dict__");
	PyObject *found =
		members ? checked(PyMapping_GetItemString(members, definition->name)) : NULL;
	char *name = NULL;

	if (found &&
	    (type_of(found) == &PyMethodDescr_Type || type_of(found) == &PyClassMethodDescr_Type) &&
	    member_of(found, PyMethodDef *, 24) == definition)
		name = text_attribute(found, "__qualname__");
	Py_DecRef(found);
	Py_DecRef(members);
	return name;
}

static char *name_in_bases(PyObject *class, const PyMethodDef *definition)
{
	PyObject *bases = attribute(class, "__mro__");
	ssize_t count = bases && bases != &_Py_NoneStruct ? PyTuple_Size(bases) : 0;
	char *name = NULL;

	for (ssize_t i = 0; i < count && !name; i++)
		name = name_in_class(PyTuple_GetItem(bases, i), definition);
	Py_DecRef(bases);
	return name;
}

/* A bound method's own name is after the class of its object, which differs from call to call. */
static char *method_name(PyObject *callable, const PyMethodDef *definition)
{
	if (type_of(callable) == &PyMethodDescr_Type)
		return text_attribute(callable, "__qualname__");

	PyObject *self = member_of(callable, PyObject *, 8);
	char *name = self ? name_in_bases(type_of(self), definition) : NULL;

	if (self && !name && PyType_IsSubtype(type_of(self), &PyType_Type))
		name = name_in_bases(self, definition);
	return name;
}

char *c_function_name(PyObject *callable, const PyMethodDef *definition)
{
	char *name = method_name(callable, definition);

	if (name)
		return name;

	char *module = text_attribute(callable, "__module__");

	if (!module || strcmp(module, "builtins") == 0)
		name = strdup(definition->name);
	else if (asprintf(&name, "%s.%s", module, definition->name) < 0)
		name = NULL;
	free(module);
	return name;
}
