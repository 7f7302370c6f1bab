/* Section 3.2.3 of the System V ABI for x86-64, and the C++ ABI's "non-trivial for the purposes of
 * calls". */
#include "support/text.h"
#include "symbolize/values/types.h"

#include <dwarf.h>
#include <sys/param.h>

/* Types in damaged DWARF can hold themselves. */
#define STEPS_MAX 4096

struct classifier {
	struct abi_class result;
	unsigned steps;
	bool is_unknown, is_unaligned, has_x87, is_not_trivial;
};

static void add_scalar(struct classifier *classifier, uint64_t offset, uint64_t size,
		       uint64_t alignment, enum register_class class)
{
	struct abi_class *result = &classifier->result;

	classifier->is_unknown |= !alignment;
	classifier->is_unaligned |= alignment && offset % alignment;
	result->alignment = MAX(result->alignment, alignment);
	for (uint64_t word = offset / 8; word < 2 && word * 8 < offset + size; word++)
		result->classes[word] = MAX(result->classes[word], class);
}

static void add_base_type(struct classifier *classifier, Dwarf_Die *type, uint64_t offset)
{
	uint64_t encoding = number_in(type, DW_AT_encoding), size = size_of(type);
	uint64_t part = encoding == DW_ATE_complex_float ? size / 2 : size;
	const char *name = dwarf_diename(type);

	if (encoding != DW_ATE_float && encoding != DW_ATE_complex_float &&
	    encoding != DW_ATE_decimal_float)
		add_scalar(classifier, offset, size, size, CLASS_INTEGER);
	else if (part < 16)
		add_scalar(classifier, offset, size, part, CLASS_SSE);
	else if (name && strcmp(name, "long double") == 0)
		classifier->has_x87 = true;
	else
		classifier->is_unknown = true;
	classifier->result.alignment = MAX(classifier->result.alignment, part);
}

static bool takes_own_class(Dwarf_Die *constructor, Dwarf_Die *class)
{
	Dwarf_Die parameter, type, referred;
	unsigned count = 0;
	bool does = false;

	for (int end = dwarf_child(constructor, &parameter); !end;
	     end = dwarf_siblingof(&parameter, &parameter))
		if (dwarf_tag(&parameter) == DW_TAG_formal_parameter &&
		    !flag_in(&parameter, DW_AT_artificial) && !count++)
			does = type_of(&parameter, &type) && is_pointer(&type) &&
			       dwarf_tag(&type) != DW_TAG_pointer_type &&
			       type_of(&type, &referred) && referred.addr == class->addr;
	return does && count == 1;
}

/* Clang says this outright. For GCC it follows from the member functions. */
static bool has_own_copying(Dwarf_Die *class)
{
	const char *class_name = dwarf_diename(class);
	size_t length = class_name ? strcspn(class_name, "<") : 0;
	bool has_deleted = false, has_defaulted = false;
	Dwarf_Die method;

	if (dwarf_hasattr(class, DW_AT_calling_convention))
		return number_in(class, DW_AT_calling_convention) == DW_CC_pass_by_reference;
	for (int end = dwarf_child(class, &method); !end; end = dwarf_siblingof(&method, &method)) {
		const char *name = dwarf_diename(&method);
		bool copies;

		if (number_in(&method, DW_AT_virtuality))
			return true;
		if (dwarf_tag(&method) != DW_TAG_subprogram || !name ||
		    flag_in(&method, DW_AT_artificial))
			continue;
		copies = length && strlen(name) == length && starts_with(class_name, name) &&
			 takes_own_class(&method, class);
		if (flag_in(&method, DW_AT_deleted))
			has_deleted |= copies;
		else if (number_in(&method, DW_AT_defaulted) == DW_DEFAULTED_in_class)
			has_defaulted |= copies;
		else if (copies || *name == '~')
			return true;
	}
	return has_deleted && !has_defaulted;
}

static void add_type(struct classifier *classifier, Dwarf_Die *type, uint64_t offset);

static void add_class(struct classifier *classifier, Dwarf_Die *class, uint64_t offset)
{
	Dwarf_Die member = { 0 }, type;

	/* Compilers leave out the members of classes that their library defines. */
	if (flag_in(class, DW_AT_declaration)) {
		classifier->is_not_trivial |= is_class_named(class, "basic_string<");
		classifier->is_unknown = true;
		return;
	}
	classifier->is_not_trivial |= has_own_copying(class);
	/* GCC leaves out those of a transparent union. */
	classifier->is_unknown |= size_of(class) > 1 && !next_member(class, &(Dwarf_Die){ 0 });
	while (!classifier->is_not_trivial && classifier->steps < STEPS_MAX &&
	       next_member(class, &member)) {
		int64_t into = member_offset(&member);
		uint64_t bits = number_in(&member, DW_AT_bit_size);

		classifier->result.alignment =
			MAX(classifier->result.alignment, number_in(&member, DW_AT_alignment));
		if (into < 0 || !type_of(&member, &type))
			classifier->is_unknown = true;
		else if (bits)
			add_scalar(classifier, offset + into, (bits + 7) / 8, 1, CLASS_INTEGER);
		else
			add_type(classifier, &type, offset + into);
	}
}

static void add_array(struct classifier *classifier, Dwarf_Die *array, uint64_t offset)
{
	uint64_t size = size_of(array), step;
	Dwarf_Die element;

	/* How a vector is passed depends on the compiler's options. */
	if (flag_in(array, DW_AT_GNU_vector) || !type_of(array, &element)) {
		classifier->is_unknown = true;
		return;
	}
	step = MAX(size_of(&element), 1);
	for (uint64_t at = 0; at < MIN(size, 16); at += step)
		add_type(classifier, &element, offset + at);
}

static void add_type(struct classifier *classifier, Dwarf_Die *type, uint64_t offset)
{
	int tag = dwarf_tag(type);

	classifier->result.alignment =
		MAX(classifier->result.alignment, number_in(type, DW_AT_alignment));
	if (++classifier->steps >= STEPS_MAX) {
		classifier->is_unknown = true;
		return;
	}
	if (is_pointer(type) || tag == DW_TAG_enumeration_type)
		add_scalar(classifier, offset, size_of(type), size_of(type), CLASS_INTEGER);
	else if (tag == DW_TAG_base_type)
		add_base_type(classifier, type, offset);
	else if (tag == DW_TAG_array_type)
		add_array(classifier, type, offset);
	else if (is_class(type))
		add_class(classifier, type, offset);
	else
		classifier->is_unknown = true;
}

struct abi_class type_classify(Dwarf_Die *type)
{
	struct classifier classifier = { { .size = size_of(type), .alignment = 8 } };
	struct abi_class *result = &classifier.result;

	add_type(&classifier, type, 0);
	if (classifier.is_not_trivial)
		result->passing = PASS_BY_REFERENCE;
	else if (classifier.is_unknown || result->size > INT32_MAX || result->alignment > 4096)
		result->passing = PASS_UNKNOWN;
	else if (result->size > 16 || classifier.is_unaligned)
		result->passing = PASS_IN_MEMORY;
	else if (classifier.has_x87)
		result->passing =
			result->classes[0] || result->classes[1] ? PASS_UNKNOWN : PASS_X87;
	else
		result->passing = PASS_IN_REGISTERS;
	return *result;
}
