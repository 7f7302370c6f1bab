/* What the symbolizer's tests share. */
#pragma once

#include "symbolize/inventory.h"
#include "tests/lib/harness.h"

#define SOURCES FIXTURES "/symbolize"
#define SHAPES SOURCES "/first.c " SOURCES "/second.c"
#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"

extern struct symbolizer *symbolizer;

/* Replaces the symbolizer, which ends all its modules. */
void restart(struct symbolizer_options options);
int end_symbolizer(void **state);

#define symbolizer_test(function) cmocka_unit_test_teardown(function, end_symbolizer)

/* A module in a new symbolizer with the default options; it must have code. */
struct module *load(const char *path);

void need_program(const char *name);
const char *absolute(const char *path);

/* As nm gives it; of the first symbol, if there are several. */
uint64_t address_of(const char *path, const char *symbol);

/* As readelf gives it, in hex. */
const char *build_id_of(const char *path);
struct build_id parse_build_id(const char *hex);

const char *name_of(const struct function *function);
const struct function *function_at(struct module *module, uint64_t address);

/* The address of each call instruction, in order. */
address_list call_sites_of(struct module *module);

/* Cuts the next line off @text; NULL at the end. */
char *next_line(char **text);

/* The engines that trace native calls and can run here; NULL after the last. */
const char *engine_at(size_t index);

#define for_each_engine(engine) for (size_t index = 0; ((engine) = engine_at(index)); index++)

/* A line for each path of calls in pttrace.data, such as "main;parse 3". */
const char *call_paths(const char *options);
