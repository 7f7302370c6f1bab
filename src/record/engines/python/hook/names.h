/* The functions that one log has met, by code object or by C definition. */
#pragma once

#include "src/record/engines/python/hook/objects.h"
#include "support/map.h"

struct name {
	const void *key;
	uint64_t place; /* in the log; 0 until it is defined there */
	char *text, *file;
	uint32_t line;
	uint32_t open_frames;
	/* A reference, so that no other code gets this address. NULL for a C function. */
	PyObject *code;

	/* For generators and coroutines before 3.12, whose events do not say that they yield. */
	PyObject *bytecode;
	const uint8_t *opcodes;
};

struct python_names {
	struct map by_key;
	size_t sweep_at;
};

/* Each returns NULL if memory ran out. A name lasts while it has open frames. */
struct name *names_add_code(struct python_names *names, PyObject *code);
struct name *names_add_c(struct python_names *names, PyObject *callable,
			 const PyMethodDef *definition);

static inline struct name *name_of_code(struct python_names *names, PyObject *code)
{
	struct name *name = map_get(&names->by_key, (uintptr_t)code);

	return name ? name : names_add_code(names, code);
}

static inline struct name *name_of_c(struct python_names *names, PyObject *callable,
				     const PyMethodDef *definition)
{
	struct name *name = map_get(&names->by_key, (uintptr_t)definition);

	return name ? name : names_add_c(names, callable, definition);
}

/* For a new log. */
void names_forget_places(struct python_names *names);
