#include "symbolize/values/field.h"

#include "support/text.h"
#include "support/vec.h"

static const char base_names[][8] = {
	"rax",  "rcx",  "rdx",  "rbx",  "rsp",  "rbp",  "rsi", "rdi",  "r8",
	"r9",   "r10",  "r11",  "r12",  "r13",  "r14",  "r15", "xmm0", "xmm1",
	"xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "fs",  "tls",
};

const char *capture_base_name(unsigned base)
{
	return base_names[base];
}

static int32_t take_signed(const char **text)
{
	return (int32_t)strtol(*text, (char **)text, 10);
}

static bool add_load(struct capture *capture, int32_t offset)
{
	if (capture->loads == CAPTURE_LOADS_MAX ||
	    (capture->base >= CAPTURE_XMM0 && capture->base < CAPTURE_THREAD))
		return false;
	capture->offsets[capture->loads++] = offset;
	return true;
}

/* A base, and then ".BYTES" into that register, or a signed offset for each load. */
static bool take_place(const char **text, struct field *field, uint8_t size)
{
	struct capture capture = { .size = size };
	const char *at = *text + (**text == ' ');
	char name[sizeof(*base_names)] = "";

	for (size_t i = 0; i < sizeof(name) && isalnum((unsigned char)*at); i++)
		name[i] = *at++;
	while (capture.base < COUNT_OF(base_names) &&
	       memcmp(name, base_names[capture.base], sizeof(name)) != 0)
		capture.base++;
	if (capture.base == COUNT_OF(base_names))
		return false;
	if (capture.base == CAPTURE_THREAD_SLOT)
		capture.slot = take_signed(&at);
	if (at[0] == '.' && at[1] >= '0' && at[1] < '8') {
		field->shift = at[1] - '0';
		capture.size += field->shift;
		at += 2;
	}
	while ((*at == '+' || *at == '-') && isdigit((unsigned char)at[1]))
		if (!add_load(&capture, take_signed(&at)))
			return false;
	field->captures[field->capture_count++] = capture;
	*text = at;
	return capture.size && capture.size <= 8;
}

static bool add_text(struct field *field, enum capture_size size)
{
	struct capture *text = &field->captures[field->capture_count++];

	*text = field->captures[0];
	text->size = size;
	return add_load(text, 0);
}

static bool take_places(const char **text, struct field *field)
{
	switch (field->kind) {
	case FIELD_IF:
		return true;
	case FIELD_STRING:
		return take_place(text, field, 8) && add_text(field, CAPTURE_STRING);
	case FIELD_COUNTED:
		if (!take_place(text, field, sizeof(void *)))
			return false;
		return take_place(text, field, sizeof(size_t)) && add_text(field, CAPTURE_COUNTED);
	default:
		if (**text < '1' || **text > '8')
			return false;
		field->size = *(*text)++ - '0';
		return take_place(text, field, field->size);
	}
}

struct field field_parse(const char *text, unsigned used)
{
	const char *close = strchrnul(text, '>'), *at = text + 2;
	struct field field = { text[1], .end = close + !!*close };

	if (!*close || close < at || !take_places(&at, &field) ||
	    used + field.capture_count > CAPTURES_MAX)
		return (struct field){ .end = field.end };
	field.rest = at;
	return field;
}

void template_captures(const char *template, struct capture_list *list)
{
	list->count = 0;
	while ((template = strchr(template, '<'))) {
		struct field field = field_parse(template, list->count);

		for (unsigned i = 0; i < field.capture_count; i++)
			list->items[list->count++] = field.captures[i];
		template = field.end;
	}
}
