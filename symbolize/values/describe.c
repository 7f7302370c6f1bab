/* The fields of a template for a value of a given type. */
#include "support/text.h"
#include "symbolize/values/field.h"
#include "symbolize/values/types.h"

#include <dwarf.h>
#include <inttypes.h>

/* A larger struct is shown as {...}. */
#define STRUCT_SIZE_MAX 64
#define STRUCT_FIELDS_MAX 8
#define NESTING_MAX 8
#define ENUMERATORS_MAX 400
#define NAME_LENGTH_MAX 80

struct place {
	char text[80];
};

/* A value, or a member of it. */
struct part {
	const struct location *location;
	uint64_t offset;
	unsigned depth; /* of members and references */
};

void write_name(FILE *out, const char *name)
{
	for (size_t i = 0; name[i] && i < NAME_LENGTH_MAX; i++)
		fputc(strchr("<>= ", name[i]) ? '_' : name[i], out);
}

/* False if it is not known where those bytes are. */
static bool place_of(struct part part, uint64_t size, struct place *place)
{
	const struct location *location = part.location;

	if (*location->pointer)
		return snprintf(place->text, sizeof(place->text), "%s%+" PRId64, location->pointer,
				location->offset + (int64_t)part.offset) < (int)sizeof(place->text);
	for (unsigned i = 0; i < location->piece_count; i++) {
		const struct piece *piece = &location->pieces[i];
		uint64_t shift = part.offset - piece->offset;

		if (part.offset >= piece->offset && shift + size <= piece->size &&
		    shift + size <= 8)
			return snprintf(place->text, sizeof(place->text),
					shift ? "%s.%" PRIu64 : "%s",
					capture_base_name(piece->base), shift);
	}
	return false;
}

static struct part member_part(struct part part, uint64_t offset)
{
	return (struct part){ part.location, part.offset + offset, part.depth + 1 };
}

/* Leaves the field open. False if it wrote "?" instead. */
static bool begin_scalar(FILE *out, char kind, uint64_t size, struct part part)
{
	struct place place;

	if (!kind || !size || size > 8 || !place_of(part, size, &place)) {
		fputc('?', out);
		return false;
	}
	fprintf(out, "<%c%" PRIu64 " %s", kind, size, place.text);
	return true;
}

static void write_scalar(FILE *out, char kind, uint64_t size, struct part part)
{
	if (begin_scalar(out, kind, size, part))
		fputc('>', out);
}

static bool is_plain_char(Dwarf_Die *type)
{
	const char *name = dwarf_tag(type) == DW_TAG_base_type ? dwarf_diename(type) : NULL;

	return name && strcmp(name, "char") == 0 && size_of(type) == 1;
}

/* 0 for one that cannot be shown. */
static char kind_of_base_type(Dwarf_Die *type)
{
	if (is_plain_char(type))
		return FIELD_CHARACTER;
	switch (number_in(type, DW_AT_encoding)) {
	case DW_ATE_boolean:
		return FIELD_BOOL;
	case DW_ATE_float:
		return size_of(type) >= sizeof(float) ? FIELD_FLOAT : 0;
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return FIELD_SIGNED;
	case DW_ATE_unsigned:
	case DW_ATE_unsigned_char:
	case DW_ATE_UTF:
		return FIELD_UNSIGNED;
	default:
		return 0;
	}
}

/* An enum is taken for flags if its values are single bits that no count from 0 or 1 would give. */
static char kind_of_enum(Dwarf_Die *type)
{
	Dwarf_Die item, underlying;
	uint64_t all = 0;
	bool has_single_bits = true;

	for (int end = dwarf_child(type, &item); !end; end = dwarf_siblingof(&item, &item)) {
		uint64_t value = number_in(&item, DW_AT_const_value);

		has_single_bits &= !(value & (value - 1));
		all |= value;
	}
	if (has_single_bits && all > 3)
		return FIELD_FLAGS;
	return type_of(type, &underlying) && kind_of_base_type(&underlying) == FIELD_UNSIGNED
		       ? FIELD_UNSIGNED
		       : FIELD_SIGNED;
}

static void write_enum(FILE *out, Dwarf_Die *type, struct part part)
{
	unsigned count = 0;
	Dwarf_Die item;

	if (!begin_scalar(out, kind_of_enum(type), size_of(type), part))
		return;
	for (int end = dwarf_child(type, &item); !end && count++ < ENUMERATORS_MAX;
	     end = dwarf_siblingof(&item, &item)) {
		if (dwarf_tag(&item) != DW_TAG_enumerator || !dwarf_diename(&item))
			continue;
		fputc(' ', out);
		write_name(out, dwarf_diename(&item));
		fprintf(out, "=%" PRId64, (int64_t)number_in(&item, DW_AT_const_value));
	}
	fputc('>', out);
}

static bool is_in_namespace(Dwarf_Die *type, const char *wanted)
{
	Dwarf_Die *scopes = NULL;
	const char *name =
		dwarf_getscopes_die(type, &scopes) > 1 ? dwarf_diename(&scopes[1]) : NULL;

	free(scopes);
	return name && strcmp(name, wanted) == 0;
}

/* Finds where a string class has its characters and their number. libc++'s std::string keeps short
 * ones elsewhere, which a field cannot say. */
static bool is_string_class(Dwarf_Die *class, uint64_t *pointer, uint64_t *length)
{
	Dwarf_Die first = { 0 }, type;

	*pointer = 0;
	*length = 8;
	if (is_class_named(class, "basic_string<char,"))
		return is_in_namespace(class, "__cxx11");
	if (!is_class_named(class, "basic_string_view<char,") || size_of(class) != 16 ||
	    !next_member(class, &first) || !type_of(&first, &type))
		return false;
	if (!is_pointer(&type)) {
		*pointer = 8;
		*length = 0;
	}
	return true;
}

/* Stops counting soon after the limit. */
static uint64_t count_fields(Dwarf_Die *type, unsigned depth)
{
	Dwarf_Die member = { 0 }, inner;
	uint64_t count = 0;

	if (depth > NESTING_MAX || size_of(type) > STRUCT_SIZE_MAX)
		return STRUCT_FIELDS_MAX + 1;
	if (dwarf_tag(type) == DW_TAG_array_type && type_of(type, &inner) && size_of(&inner))
		return size_of(type) / size_of(&inner) * count_fields(&inner, depth + 1);
	if (!is_class(type) || is_class_named(type, "basic_string"))
		return 1;
	while (count <= STRUCT_FIELDS_MAX && next_member(type, &member))
		count += type_of(&member, &inner) ? count_fields(&inner, depth + 1) : 1;
	return count ? count : 1;
}

static void write_part(FILE *out, Dwarf_Die *type, struct part part);

static void write_members(FILE *out, Dwarf_Die *class, struct part part)
{
	Dwarf_Die member = { 0 }, type;
	const char *separator = "";

	fputc('{', out);
	for (; next_member(class, &member); separator = ", ") {
		const char *name = dwarf_diename(&member);
		int64_t offset = member_offset(&member);

		fputs(separator, out);
		if (name) {
			write_name(out, name);
			fputc('=', out);
		}
		if (offset < 0 || number_in(&member, DW_AT_bit_size) || !type_of(&member, &type))
			fputc('?', out);
		else
			write_part(out, &type, member_part(part, offset));
	}
	fputc('}', out);
}

static void write_class(FILE *out, Dwarf_Die *class, struct part part)
{
	struct place characters, count;
	uint64_t pointer, length;

	if (is_string_class(class, &pointer, &length)) {
		if (place_of(member_part(part, pointer), 8, &characters) &&
		    place_of(member_part(part, length), 8, &count))
			fprintf(out, "<%c %s %s>", FIELD_COUNTED, characters.text, count.text);
		else
			fputc('?', out);
	} else if (dwarf_tag(class) == DW_TAG_union_type || flag_in(class, DW_AT_declaration) ||
		   is_class_named(class, "basic_string") ||
		   count_fields(class, part.depth) > STRUCT_FIELDS_MAX) {
		fputs("{...}", out);
	} else {
		write_members(out, class, part);
	}
}

static void write_array(FILE *out, Dwarf_Die *array, struct part part)
{
	Dwarf_Die element;
	uint64_t step = type_of(array, &element) ? size_of(&element) : 0;

	if (!step || count_fields(array, part.depth) > STRUCT_FIELDS_MAX) {
		fputs("{...}", out);
		return;
	}
	fputc('{', out);
	for (uint64_t at = 0; at < size_of(array); at += step) {
		fputs(at ? ", " : "", out);
		write_part(out, &element, member_part(part, at));
	}
	fputc('}', out);
}

/* A reference to a scalar or a string stands for that; anything else shows as its address. */
static void write_pointer(FILE *out, Dwarf_Die *type, struct part part)
{
	struct location referred = { 0 };
	uint64_t pointer, length;
	struct place place;
	Dwarf_Die target;
	bool has_target = type_of(type, &target) && place_of(part, 8, &place) &&
			  strlen(place.text) < sizeof(referred.pointer);

	if (has_target && dwarf_tag(type) == DW_TAG_pointer_type && is_plain_char(&target)) {
		fprintf(out, "<%c %s>", FIELD_STRING, place.text);
	} else if (has_target && dwarf_tag(type) != DW_TAG_pointer_type && !part.depth &&
		   (is_class(&target)
			    ? is_string_class(&target, &pointer, &length)
			    : dwarf_tag(&target) != DW_TAG_array_type && size_of(&target))) {
		memcpy(referred.pointer, place.text, strlen(place.text) + 1);
		write_part(out, &target, (struct part){ &referred, 0, 1 });
	} else {
		write_scalar(out, FIELD_POINTER, 8, part);
	}
}

static void write_part(FILE *out, Dwarf_Die *type, struct part part)
{
	int tag = dwarf_tag(type);

	if (is_pointer(type))
		write_pointer(out, type, part);
	else if (tag == DW_TAG_enumeration_type)
		write_enum(out, type, part);
	else if (tag == DW_TAG_array_type)
		write_array(out, type, part);
	else if (is_class(type))
		write_class(out, type, part);
	else
		write_scalar(out, tag == DW_TAG_base_type ? kind_of_base_type(type) : 0,
			     size_of(type), part);
}

void type_write(FILE *out, Dwarf_Die *type, const struct location *location)
{
	if (location->piece_count || *location->pointer)
		write_part(out, type, (struct part){ location });
	else
		fputc('?', out);
}
