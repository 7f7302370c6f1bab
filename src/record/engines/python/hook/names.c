#include "src/record/engines/python/hook/names.h"

#include <stdlib.h>

/* Code that a program makes without end, as with eval(), must not be kept alive without end. */
#define NAMES_BETWEEN_SWEEPS 16384

#define CAN_YIELD (0x20 | 0x80 | 0x200) /* CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR */

static void name_free(struct name *name)
{
	Py_DecRef(name->bytecode);
	Py_DecRef(name->code);
	free(name->text);
	free(name->file);
	free(name);
}

/* Keeps only the names that have open frames. */
static bool sweep(struct python_names *names)
{
	struct map all = names->by_key;
	struct name *name;
	size_t position = 0;
	bool ok = true;

	names->by_key = (struct map){ 0 };
	while ((name = map_next(&all, &position))) {
		if (name->open_frames)
			ok &= map_put(&names->by_key, (uintptr_t)name->key, name);
		else
			name_free(name);
	}
	map_free(&all);
	names->sweep_at = 2 * names->by_key.count + NAMES_BETWEEN_SWEEPS;
	return ok;
}

static struct name *add(struct python_names *names, struct name *name)
{
	if (name->text && (names->by_key.count < names->sweep_at || sweep(names)) &&
	    map_put(&names->by_key, (uintptr_t)name->key, name))
		return name;
	name_free(name);
	return NULL;
}

static void keep_bytecode(struct name *name)
{
	name->bytecode = attribute(name->code, "co_code");
	if (name->bytecode)
		name->opcodes = (const uint8_t *)PyBytes_AsString(name->bytecode);
}

struct name *names_add_code(struct python_names *names, PyObject *code)
{
	struct name *name = calloc(1, sizeof(*name));

	if (!name)
		return NULL;
	Py_IncRef(code);
	name->key = name->code = code;
	name->text = text_attribute(code, interpreter.minor < 11 ? "co_name" : "co_qualname");
	name->file = text_attribute(code, "co_filename");
	name->line = number_attribute(code, "co_firstlineno");
	if (interpreter.minor < 12 && number_attribute(code, "co_flags") & CAN_YIELD)
		keep_bytecode(name);
	return add(names, name);
}

struct name *names_add_c(struct python_names *names, PyObject *callable,
			 const PyMethodDef *definition)
{
	struct name *name = calloc(1, sizeof(*name));

	if (!name)
		return NULL;
	name->key = definition;
	name->text = c_function_name(callable, definition);
	return add(names, name);
}

void names_forget_places(struct python_names *names)
{
	struct name *name;
	size_t position = 0;

	while ((name = map_next(&names->by_key, &position)))
		name->place = 0;
}
