#include "symbolize/values/types.h"

#include "support/text.h"

#include <dwarf.h>

uint64_t number_in(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) ? 0 : number;
}

bool flag_in(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool flag;

	return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) && flag;
}

bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) ||
	    dwarf_peel_type(type, type) != 0)
		return false;
	dwarf_formref_die(dwarf_attr(type, DW_AT_signature, &attribute), type);
	return true;
}

bool is_pointer(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);

	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type ||
	       tag == DW_TAG_unspecified_type; /* nullptr_t */
}

bool is_class(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);

	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool is_class_named(Dwarf_Die *type, const char *start)
{
	const char *name = is_class(type) ? dwarf_diename(type) : NULL;

	return name && starts_with(name, start);
}

uint64_t size_of(Dwarf_Die *type)
{
	Dwarf_Word size;

	if (is_pointer(type))
		return 8;
	return dwarf_aggregate_size(type, &size) ? 0 : size;
}

bool next_member(Dwarf_Die *type, Dwarf_Die *member)
{
	while (!(member->addr ? dwarf_siblingof(member, member) : dwarf_child(type, member)))
		if (dwarf_tag(member) == DW_TAG_inheritance ||
		    (dwarf_tag(member) == DW_TAG_member && !flag_in(member, DW_AT_declaration)))
			return true;
	return false;
}

int64_t member_offset(Dwarf_Die *member)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
		return (int64_t)(number_in(member, DW_AT_data_bit_offset) / 8);
	return dwarf_formudata(&attribute, &offset) || offset > INT32_MAX ? -1 : (int64_t)offset;
}
