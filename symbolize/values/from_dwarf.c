/* The ABI says where a function finds its arguments, unless the compiler has changed that. DWARF
 * says so too, but often only for the time after the prologue. So the ABI is used where nothing
 * speaks against it, and otherwise only what DWARF says of the very first instruction. */
#include "support/text.h"
#include "symbolize/values/capture.h"
#include "symbolize/values/signature.h"
#include "symbolize/values/template.h"
#include "symbolize/values/types.h"
#include "symbolize/x86/encoding.h"

#include <dwarf.h>
#include <sys/param.h>

#define PARAMETERS_MAX 32
#define SSE_ARGUMENTS 8
#define DWARF_XMM0 17
#define NO_BASE UINT8_MAX

static const uint8_t integer_arguments[] = { X86_DI, X86_SI, X86_DX, X86_CX, 8, 9 };
static const uint8_t integer_results[] = { X86_AX, X86_DX };

struct parameter {
	Dwarf_Die die, type;
	bool has_type, has_location;
	struct location by_abi, by_dwarf;
};

struct function_entry {
	Dwarf_Die *die;
	struct linkage linkage;
	struct parameter parameters[PARAMETERS_MAX];
	size_t count;
	bool is_variadic, has_location_lists;
};

/* The registers and the stack that are still free. */
struct allocator {
	const uint8_t *integers;
	size_t integers_left, next_sse, sse_count;
	uint64_t stack;
	bool is_lost; /* after a type that is not understood */
};

static struct location at_pointer_in(unsigned base, int64_t offset)
{
	struct location location = { .offset = offset };

	snprintf(location.pointer, sizeof(location.pointer), "%s", capture_base_name(base));
	return location;
}

static bool take_registers(struct allocator *allocator, const struct abi_class *class,
			   struct location *location)
{
	struct allocator after = *allocator;

	for (uint32_t i = 0; i < 2; i++) {
		struct piece piece = { .offset = 8 * i, .size = 8 };

		if (class->classes[i] == CLASS_NONE)
			continue;
		if (class->classes[i] == CLASS_SSE ? after.next_sse == after.sse_count
						   : !after.integers_left--)
			return false;
		piece.base = class->classes[i] == CLASS_SSE ? CAPTURE_XMM0 + after.next_sse++
							    : *after.integers++;
		location->pieces[location->piece_count++] = piece;
	}
	*allocator = after;
	return true;
}

static struct location take_stack(struct allocator *allocator, const struct abi_class *class)
{
	uint64_t offset = roundup(allocator->stack, class->alignment);

	allocator->stack = offset + roundup(class->size, 8);
	return at_pointer_in(X86_SP, (int64_t)offset + 8);
}

static struct location take_reference(struct allocator *allocator)
{
	static const struct abi_class pointer = { PASS_IN_REGISTERS, { CLASS_INTEGER }, 8, 8 };
	struct location location = { 0 };

	if (take_registers(allocator, &pointer, &location))
		return at_pointer_in(location.pieces[0].base, 0);
	snprintf(location.pointer, sizeof(location.pointer), "rsp+%d",
		 (int)take_stack(allocator, &pointer).offset);
	return location;
}

static struct location allocate(struct allocator *allocator, Dwarf_Die *type)
{
	struct abi_class class = type_classify(type);
	struct location location = { 0 };

	allocator->is_lost |= class.passing == PASS_UNKNOWN || allocator->stack > INT32_MAX / 2;
	if (allocator->is_lost)
		return location;
	if (class.passing == PASS_BY_REFERENCE)
		return take_reference(allocator);
	if (class.passing == PASS_IN_REGISTERS && take_registers(allocator, &class, &location))
		return location;
	/* Compilers disagree on where an __int128 goes then. */
	allocator->is_lost = class.passing == PASS_IN_REGISTERS && class.alignment > 8;
	return allocator->is_lost ? (struct location){ 0 } : take_stack(allocator, &class);
}

/* Takes a register from the @arguments' allocator if the result comes through a hidden pointer. */
static struct location allocate_result(struct allocator *arguments, Dwarf_Die *type)
{
	struct allocator allocator = { integer_results, COUNT_OF(integer_results), .sse_count = 2 };
	struct abi_class class = type_classify(type);
	struct location location = { 0 };

	arguments->is_lost |= class.passing == PASS_UNKNOWN;
	if (class.passing == PASS_IN_REGISTERS)
		take_registers(&allocator, &class, &location);
	if (class.passing != PASS_IN_MEMORY && class.passing != PASS_BY_REFERENCE)
		return location;
	take_reference(arguments);
	return at_pointer_in(X86_AX, 0);
}

static uint8_t base_of_register(uint64_t number)
{
	static const uint8_t first[] = { X86_AX, X86_DX, X86_CX, X86_BX,
					 X86_SI, X86_DI, X86_BP, X86_SP };

	if (number < 16)
		return number < COUNT_OF(first) ? first[number] : number;
	return number - DWARF_XMM0 < SSE_ARGUMENTS ? CAPTURE_XMM0 + (number - DWARF_XMM0) : NO_BASE;
}

static uint8_t register_in(const Dwarf_Op *operation)
{
	if (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31)
		return base_of_register(operation->atom - DW_OP_reg0);
	return operation->atom == DW_OP_regx ? base_of_register(operation->number) : NO_BASE;
}

static bool is_argument_register(uint8_t base)
{
	return (base >= CAPTURE_XMM0 && base != NO_BASE) ||
	       memchr(integer_arguments, base, sizeof(integer_arguments));
}

static bool counts_from_caller(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	size_t count;

	return !dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &operations,
				  &count) &&
	       count == 1 && operations->atom == DW_OP_call_frame_cfa;
}

/* Only argument registers count, and the caller's part of the stack. An expression that is not in a
 * list may name others that hold the value only after the prologue. */
static struct location read_expression(const struct function_entry *function, bool is_in_list,
				       const Dwarf_Op *operations, size_t count)
{
	struct location location = { 0 };
	uint32_t offset = 0;

	if (count == 1 && operations->atom == DW_OP_fbreg && (int64_t)operations->number >= 0 &&
	    counts_from_caller(function->die))
		return at_pointer_in(X86_SP, (int64_t)operations->number + 8);
	for (size_t i = 0, first = 0; i < count && location.piece_count < PIECES_MAX; i++) {
		bool is_piece = operations[i].atom == DW_OP_piece;
		uint8_t base = i - first == is_piece ? register_in(&operations[first]) : NO_BASE;
		uint32_t size = is_piece ? (uint32_t)operations[i].number : 8;

		if (operations[i].atom == DW_OP_bit_piece)
			break;
		if (!is_piece && count > 1)
			continue;
		if (is_argument_register(base) || (is_in_list && base != NO_BASE))
			location.pieces[location.piece_count++] =
				(struct piece){ base, offset, size };
		offset += size;
		first = i + 1;
	}
	return location;
}

static void read_location(struct function_entry *function, struct parameter *parameter,
			  Dwarf_Die *instance)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	bool is_list;
	size_t count;

	if (!dwarf_attr(instance, DW_AT_location, &attribute))
		return;
	parameter->has_location = true;
	is_list = attribute.form == DW_FORM_sec_offset || attribute.form == DW_FORM_loclistx ||
		  attribute.form == DW_FORM_data4 || attribute.form == DW_FORM_data8;
	function->has_location_lists |= is_list;
	if (dwarf_getlocation_addr(&attribute, function->linkage.entry, &operations, &count, 1) > 0)
		parameter->by_dwarf = read_expression(function, is_list, operations, count);
}

static bool origin_of(Dwarf_Die *die, Dwarf_Die *origin)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), origin);
}

/* The first declaration, which has all parameters in their order. */
static Dwarf_Die first_origin(Dwarf_Die die)
{
	for (int i = 0; i < 8 && origin_of(&die, &die); i++)
		continue;
	return die;
}

/* Finds the entry for the parameter @declared among the children of @parent. */
static bool find_instance(Dwarf_Die *parent, const Dwarf_Die *declared, Dwarf_Die *instance)
{
	Dwarf_Die child;

	for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
		*instance = child;
		if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack
			    ? dwarf_tag(parent) == DW_TAG_subprogram &&
				      find_instance(&child, declared, instance)
			    : first_origin(child).addr == declared->addr)
			return true;
	}
	return false;
}

static void add_parameters(struct function_entry *function, Dwarf_Die *parent)
{
	Dwarf_Die child, instance;

	for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
		struct parameter *parameter = &function->parameters[function->count];
		int tag = dwarf_tag(&child);
		bool has_instance;

		function->is_variadic |=
			tag == DW_TAG_unspecified_parameters ||
			(tag == DW_TAG_formal_parameter && function->count == PARAMETERS_MAX);
		if (tag == DW_TAG_GNU_formal_parameter_pack &&
		    dwarf_tag(parent) == DW_TAG_subprogram)
			add_parameters(function, &child);
		if (tag != DW_TAG_formal_parameter || function->count == PARAMETERS_MAX)
			continue;
		has_instance = find_instance(function->die, &child, &instance);
		/* GCC declares the hidden parameters of all variants of a constructor together. */
		if (!has_instance && function->count && flag_in(&child, DW_AT_artificial))
			continue;
		parameter->die = child;
		parameter->has_type = type_of(&child, &parameter->type);
		if (has_instance)
			read_location(function, parameter, &instance);
		function->count++;
	}
}

static bool contradicts(const struct location *dwarf, const struct location *abi)
{
	if (*dwarf->pointer)
		return abi->piece_count;
	for (unsigned i = 0; i < dwarf->piece_count && abi->piece_count; i++) {
		bool is_found = !is_argument_register(dwarf->pieces[i].base);

		for (unsigned j = 0; j < abi->piece_count; j++)
			is_found |= abi->pieces[j].base == dwarf->pieces[i].base;
		if (!is_found)
			return true;
	}
	return false;
}

static bool is_c_or_cpp(Dwarf_Die *unit)
{
	enum {
		CPP_17 = 0x2a,
		C_17 = 0x2c
	};
	int language = dwarf_srclang(unit);

	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11 || language == DW_LANG_C_plus_plus ||
	       language == DW_LANG_C_plus_plus_03 || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14 || (language >= CPP_17 && language <= C_17);
}

/* GCC renames a function whose parameters or result it changes. LLVM does not, so none of its
 * local functions can be trusted once it has optimized them. */
static bool follows_abi(const struct function_entry *function)
{
	Dwarf_Die origin = first_origin(*function->die), unit;
	bool is_optimized = function->has_location_lists ||
			    flag_in(function->die, DW_AT_call_all_calls) ||
			    flag_in(function->die, DW_AT_GNU_all_call_sites);
	Dwarf_Attribute attribute;
	const char *producer;

	if (function->linkage.is_clone || !dwarf_diecu(&origin, &unit, NULL, NULL) ||
	    number_in(function->die, DW_AT_calling_convention) > DW_CC_program)
		return false;
	/* A unit that dwz has made for shared entries names no language. */
	if (!dwarf_hasattr(&unit, DW_AT_language) && !dwarf_diecu(function->die, &unit, NULL, NULL))
		return false;
	producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
	if (!is_c_or_cpp(&unit) || (function->linkage.is_local && is_optimized &&
				    !(producer && starts_with(producer, "GNU "))))
		return false;
	for (size_t i = 0; i < function->count; i++)
		if (contradicts(&function->parameters[i].by_dwarf, &function->parameters[i].by_abi))
			return false;
	return true;
}

static void write_parameters(FILE *out, struct function_entry *function, bool uses_abi)
{
	for (size_t i = 0; i < function->count; i++) {
		struct parameter *parameter = &function->parameters[i];
		const char *name = dwarf_diename(&parameter->die);
		bool has_abi =
			uses_abi && (parameter->by_abi.piece_count || *parameter->by_abi.pointer);

		fputs(i ? ", " : "", out);
		if (name) {
			write_name(out, name);
			fputc('=', out);
		}
		/* Callers need not pass a parameter that is not used. DWARF can give the address of
		 * a class in place of the class. */
		if (!parameter->has_type || !parameter->has_location ||
		    (!has_abi && type_classify(&parameter->type).passing == PASS_BY_REFERENCE))
			fputc('?', out);
		else
			type_write(out, &parameter->type,
				   has_abi ? &parameter->by_abi : &parameter->by_dwarf);
	}
	if (function->is_variadic)
		fputs(function->count ? ", ..." : "...", out);
}

/* Without a prototype, a float arrives as a double. */
static bool is_promoted(Dwarf_Die *function, Dwarf_Die *type)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(function, &unit, NULL, NULL) ? dwarf_srclang(&unit) : 0;

	return (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11) &&
	       !flag_in(function, DW_AT_prototyped) && size_of(type) == sizeof(float) &&
	       number_in(type, DW_AT_encoding) == DW_ATE_float;
}

void signature_from_dwarf(struct signature_text out, Dwarf_Die *die, struct linkage linkage)
{
	struct allocator allocator = { integer_arguments, COUNT_OF(integer_arguments),
				       .sse_count = SSE_ARGUMENTS };
	struct function_entry function = { die, linkage };
	Dwarf_Die origin = first_origin(*die), type;
	bool has_result = type_of(die, &type), uses_abi;
	struct location result =
		has_result ? allocate_result(&allocator, &type) : (struct location){ 0 };

	add_parameters(&function, &origin);
	for (size_t i = 0; i < function.count; i++) {
		struct parameter *parameter = &function.parameters[i];

		allocator.is_lost |= !parameter->has_type || is_promoted(die, &parameter->type);
		if (!allocator.is_lost)
			parameter->by_abi = allocate(&allocator, &parameter->type);
	}
	uses_abi = follows_abi(&function);
	write_parameters(out.arguments, &function, uses_abi);
	if (has_result)
		type_write(out.result, &type, uses_abi ? &result : &(struct location){ 0 });
}
