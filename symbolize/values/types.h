/* DWARF's types: how the System V ABI passes them, and the fields that show them. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdio.h>

#define PIECES_MAX 8

/* Part of a value, in the low bytes of a register. */
struct piece {
	uint8_t base;          /* as in struct capture */
	uint32_t offset, size; /* within the value */
};

/* Where a value lies. All zeros says that this is not known. */
struct location {
	struct piece pieces[PIECES_MAX];
	unsigned piece_count;
	/* Or it is in memory, at the pointer in this place of a template plus @offset. */
	char pointer[64];
	int64_t offset;
};

/* The type of a parameter, member or function, without typedefs and qualifiers. False for void. */
bool type_of(Dwarf_Die *die, Dwarf_Die *type);

/* For each eight bytes of a value. */
enum register_class {
	CLASS_NONE,
	CLASS_SSE,
	CLASS_INTEGER, /* wins over those above */
};

enum passing {
	PASS_UNKNOWN,
	PASS_IN_REGISTERS,
	PASS_IN_MEMORY,    /* on the stack; as a result, through a hidden pointer */
	PASS_BY_REFERENCE, /* a C++ class that cannot be copied as bytes */
	PASS_X87,          /* on the stack; as a result, in st0 */
};

struct abi_class {
	enum passing passing;
	enum register_class classes[2];
	uint64_t size, alignment;
};

struct abi_class type_classify(Dwarf_Die *type);

/* Writes the part of a template that shows a value of @type. */
void type_write(FILE *out, Dwarf_Die *type, const struct location *location);

/* Writes a name from the program, so that it cannot be taken for a field. */
void write_name(FILE *out, const char *name);

/* Smaller questions. */

/* Steps to the next member or base class that is stored in @type's objects; start with all zeros.
 */
bool next_member(Dwarf_Die *type, Dwarf_Die *member);

/* In bytes; -1 if it is not fixed, as for a virtual base. */
int64_t member_offset(Dwarf_Die *member);

/* Also a reference. */
bool is_pointer(Dwarf_Die *type);
bool is_class(Dwarf_Die *type);
bool is_class_named(Dwarf_Die *type, const char *start);

/* 0 where it is not known. */
uint64_t size_of(Dwarf_Die *type);
uint64_t number_in(Dwarf_Die *die, unsigned attribute);
bool flag_in(Dwarf_Die *die, unsigned attribute);
