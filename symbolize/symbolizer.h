/* Modules and their functions. Files are opened, and tables read, only when first needed.
 * Every call is safe from any thread, and results last until symbolizer_free().
 * An address is one of the module's own: as in its symbol table, or a file offset if not ELF. */
#pragma once

#include "symbolize/elf/build_id.h"
#include "symbolize/elf/function_flag.h"

#include <pttrace/pttrace.h>

enum module_flag {
	MODULE_SYSTEM = 1 << 0,    /* the vdso, or under /lib, /lib64, /usr/lib or /usr/lib64 */
	MODULE_LOADER = 1 << 1,    /* the dynamic loader */
	MODULE_ANONYMOUS = 1 << 2, /* memory with no file, as for JIT code */
};

/* The part of a module that others may read. */
struct module {
	uint32_t id; /* dense */
	uint32_t flags;
	const char *path; /* as recorded */
	const char *name; /* without folders */
	struct build_id build_id;
};

struct function {
	uint32_t id;    /* dense; what events carry */
	uint32_t flags; /* enum function_flag */
	struct module *module;
	uint64_t entry;
};

/* A contiguous part of a function. A .cold part is a further extent of its function. */
struct extent {
	const struct function *function;
	uint64_t start, end;
};

struct source_frame {
	const struct function *function; /* the inlined function; NULL for the outermost frame */
	const char *file;                /* NULL where not known */
	uint32_t line;
};

struct symbolizer_options {
	const char *symfs;
	enum pttrace_demangle demangle;
	bool reads_locations; /* of variables, and types; names and lines need neither */
};

struct symbolizer;

/* Here and below, a NULL result with no other stated meaning says that memory ran out. */
struct symbolizer *symbolizer_new(const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

/* Adds the member @name of an archive, before any module is used. The symbolizer closes @fd, also
 * if memory ran out, which gives false. Such files are searched before those of this machine. */
bool symbolizer_add_file(struct symbolizer *symbolizer, const char *name, int fd);

/* The one module with this path and build-id (which may be NULL). Its code comes from the path or
 * from a build-id cache, and never from a file with another build-id. */
struct module *symbolizer_module(struct symbolizer *symbolizer, const char *path,
				 const struct build_id *build_id);

/* A new module of @size bytes from @offset of a file, taken as plain code. */
struct module *symbolizer_raw_module(struct symbolizer *symbolizer, const char *path,
				     uint64_t offset, uint64_t size);

/* The one function with this name that has no code: a Python or kernel function, a marker's text,
 * a gap's reason. @module is a path, "" for none; @file may be NULL.
 * The name is demangled only if there is a module and no file. */
const struct function *symbolizer_named(struct symbolizer *symbolizer, const char *name,
					const char *module, const char *file, uint32_t line);

/* @function under the name that it was imported by, such as strlen for __strlen_avx2.
 * Returns @function itself where that is its name already. */
const struct function *symbolizer_alias(struct symbolizer *symbolizer,
					const struct function *function, const char *import);

const struct function *symbolizer_function(struct symbolizer *symbolizer, uint32_t id);

/* Demangles on first use. */
struct pttrace_function symbolizer_describe(struct symbolizer *symbolizer, uint32_t id);

/* Not demangled; NULL if it has none. */
const char *function_mangled_name(const struct function *function);

/* Why the module has no code, such as "no such file"; NULL if it has. */
const char *module_problem(struct module *module);

/* Turns a file offset into an address. False if the module has no code there. */
bool module_address(struct module *module, uint64_t offset, uint64_t *address);

/* The reverse. */
bool module_offset(struct module *module, uint64_t address, uint64_t *offset);

struct code {
	const uint8_t *bytes;
	uint64_t start, end; /* the addresses of the first byte and past the last */
};

/* The whole executable segment that holds @address. False if there is none. */
bool module_code(struct module *module, uint64_t address, struct code *code);

/* The function around @address; its .function is NULL only if memory ran out. Code between known
 * functions is one FUNCTION_UNBOUNDED function for each hole. */
struct extent module_function_at(struct module *module, uint64_t address);

/* A function that begins at @address in such a hole, named module+0xOFFSET. */
const struct function *module_function_from(struct module *module, uint64_t address);

/* The symbol whose address the loader stores in the GOT slot at @slot; NULL if none. */
const char *module_import(struct module *module, uint64_t slot);

/* The same, for the slot that the PLT stub at @stub jumps through. */
const char *module_stub_import(struct module *module, uint64_t stub);

/* Where an exception lands that passes the call which returns to @return_address; 0 if nowhere. */
uint64_t module_landing_pad(struct module *module, uint64_t return_address);

/* The source of the instruction at @address, innermost inlined function first, the function that
 * holds it last. Returns how many frames it wrote, at most @capacity; 0 without debug information.
 */
size_t module_source(struct module *module, uint64_t address, struct source_frame *frames,
		     size_t capacity);

/* Only the innermost file and line, which takes far less reading. False if they are not known. */
bool module_line(struct module *module, uint64_t address, struct source_frame *frame);
