/* Types as the user gives them, in uftrace's syntax: arg1/s,arg2/x32,fparg1,retval/i64. */
#include "support/text.h"
#include "symbolize/values/field.h"
#include "symbolize/values/signature.h"

#define INTEGER_REGISTERS 6
#define SSE_REGISTERS 8
#define NUMBER_MAX 100

struct item {
	bool is_result, is_float;
	unsigned long number; /* from 1 */
	char format;
	unsigned long bits;
};

static bool take_word(const char **text, const char *word)
{
	bool is_there = starts_with(*text, word);

	*text += is_there ? strlen(word) : 0;
	return is_there;
}

static unsigned long take_count(const char **text)
{
	return isdigit((unsigned char)**text) ? strtoul(*text, (char **)text, 10) : 0;
}

static bool take_item(const char **text, struct item *item)
{
	*item = (struct item){ take_word(text, "retval"), .format = 'd' };
	if (!item->is_result) {
		item->is_float = take_word(text, "fp");
		item->number = take_word(text, "arg") ? take_count(text) : 0;
		if (!item->number || item->number > (item->is_float ? SSE_REGISTERS : NUMBER_MAX))
			return false;
	}
	if (take_word(text, "/")) {
		if (**text && strchr("diuxocfpsS", **text))
			item->format = *(*text)++;
		item->bits = take_count(text);
	}
	item->is_float |= item->format == 'f';
	if (item->is_float)
		item->format = 'f';
	if (!item->bits)
		item->bits = item->format == 'c' ? 8 : item->format == 'd' ? 32 : 64;
	if (item->is_float)
		return (item->bits == 32 || item->bits == 64) && item->number <= SSE_REGISTERS;
	return item->bits == 8 || item->bits == 16 || item->bits == 32 || item->bits == 64;
}

static void write_item(FILE *out, const struct item *item)
{
	static const char *const registers[] = { "rax", "rdi", "rsi", "rdx", "rcx", "r8", "r9" };
	char place[32];

	if (item->is_float)
		snprintf(place, sizeof(place), "xmm%lu", item->is_result ? 0 : item->number - 1);
	else if (item->number <= INTEGER_REGISTERS)
		snprintf(place, sizeof(place), "%s", registers[item->number]);
	else
		snprintf(place, sizeof(place), "rsp+%lu", 8 * (item->number - INTEGER_REGISTERS));
	fputs(ftell(out) ? ", " : "", out);
	if (item->format == 'S')
		fprintf(out, "<%c %s+0 %s+8>", FIELD_COUNTED, place, place);
	else if (item->format == 's')
		fprintf(out, "<%c %s>", FIELD_STRING, place);
	else
		fprintf(out, "<%c%lu %s>", item->format == 'd' ? FIELD_SIGNED : item->format,
			item->bits / 8, place);
}

bool signature_by_hand(struct signature_text out, const char *list)
{
	struct item item;

	do {
		if (!take_item(&list, &item))
			return false;
		if (out.arguments)
			write_item(item.is_result ? out.result : out.arguments, &item);
	} while (take_word(&list, ","));
	return !*list;
}
