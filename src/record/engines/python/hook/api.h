/* The part of CPython that the hook uses. It is declared here, and not taken from one version's
 * headers, so that one build serves them all. Each symbol is NULL where the process lacks it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define WEAK __attribute__((weak, visibility("default")))

/* Also stands for frames, code objects and types. */
typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;
typedef struct PyInterpreterState PyInterpreterState;

typedef struct {
	const char *name;
	PyObject *(*function)(PyObject *self, PyObject *const *arguments, ssize_t count);
	int flags;
	const char *doc;
} PyMethodDef;

#define METH_FASTCALL 0x80

typedef struct {
	void *context;
	void *(*malloc)(void *context, size_t size);
	void *(*calloc)(void *context, size_t count, size_t size);
	void *(*realloc)(void *context, void *memory, size_t size);
	void (*free)(void *context, void *memory);
} PyMemAllocatorEx;

#define PYMEM_DOMAIN_RAW 0

typedef int profile_function(PyObject *self, PyObject *frame, int what, PyObject *argument);
typedef int audit_function(const char *event, PyObject *arguments, void *context);

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CPython's. */
extern PyObject _Py_NoneStruct WEAK;
int _PyEval_SetProfile(PyThreadState *thread, profile_function *function, PyObject *self) WEAK;
/* NOLINTEND(bugprone-reserved-identifier) */

extern PyObject PyBaseObject_Type WEAK, PyCFunction_Type WEAK, PyCMethod_Type WEAK;
extern PyObject PyMethodDescr_Type WEAK, PyClassMethodDescr_Type WEAK, PyMethod_Type WEAK;
extern PyObject PyType_Type WEAK;

const char *Py_GetVersion(void) WEAK;
int Py_IsInitialized(void) WEAK;
void Py_IncRef(PyObject *object) WEAK;
void Py_DecRef(PyObject *object) WEAK; /* accepts NULL */
void PyErr_Clear(void) WEAK;
void PyMem_GetAllocator(int domain, PyMemAllocatorEx *allocator) WEAK;
void PyMem_SetAllocator(int domain, PyMemAllocatorEx *allocator) WEAK;
int PySys_AddAuditHook(audit_function *hook, void *context) WEAK;
PyObject *PySys_GetObject(const char *name) WEAK; /* borrowed */

PyObject *PyObject_GetAttrString(PyObject *object, const char *name) WEAK;
PyObject *PyObject_GenericGetAttr(PyObject *object, PyObject *name) WEAK;
PyObject *PyObject_CallNoArgs(PyObject *callable) WEAK;
PyObject *PyObject_CallMethod(PyObject *object, const char *name, const char *format, ...) WEAK;
PyObject *PyMapping_GetItemString(PyObject *mapping, const char *key) WEAK;
ssize_t PyTuple_Size(PyObject *tuple) WEAK;
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index) WEAK; /* borrowed */
long PyLong_AsLong(PyObject *number) WEAK;
char *PyBytes_AsString(PyObject *bytes) WEAK;
ssize_t PyBytes_Size(PyObject *bytes) WEAK;
PyObject *PyUnicode_InternFromString(const char *text) WEAK;
PyObject *PyUnicode_AsEncodedString(PyObject *text, const char *encoding, const char *errors) WEAK;
int PyType_IsSubtype(PyObject *type, PyObject *base) WEAK;
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module) WEAK;
PyObject *PyMethod_Function(PyObject *method) WEAK; /* borrowed */

PyObject *PyEval_GetFrame(void) WEAK; /* borrowed */
PyObject *PyFrame_GetBack(PyObject *frame) WEAK;
PyObject *PyFrame_GetCode(PyObject *frame) WEAK;
int PyFrame_GetLasti(PyObject *frame) WEAK; /* from 3.11 on */

PyThreadState *PyThreadState_Get(void) WEAK;
PyThreadState *PyThreadState_Next(PyThreadState *thread) WEAK;
uint64_t PyThreadState_GetID(PyThreadState *thread) WEAK;
PyInterpreterState *PyInterpreterState_Get(void) WEAK;
PyInterpreterState *PyInterpreterState_Main(void) WEAK;
PyThreadState *PyInterpreterState_ThreadHead(PyInterpreterState *interpreter) WEAK;
