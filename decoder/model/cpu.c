#include "decoder/model/cpu.h"

#include "support/text.h"

#include <ctype.h>
#include <string.h>

static bool parse_model(struct pt_setup *pt, const char *text, char separator)
{
	unsigned long numbers[3] = { 0 };
	size_t count = 0;
	char *end;

	do {
		if (count == COUNT_OF(numbers) || !isdigit((unsigned char)*text))
			return false;
		numbers[count++] = strtoul(text, &end, 0);
		text = end + 1;
	} while (*end == separator);
	if (*end || count < 2 || numbers[0] > UINT16_MAX || numbers[1] > UINT8_MAX ||
	    numbers[2] > UINT8_MAX)
		return false;
	pt->is_intel = true;
	pt->family = (uint16_t)numbers[0];
	pt->model = (uint8_t)numbers[1];
	pt->stepping = (uint8_t)numbers[2];
	return true;
}

bool cpu_from_perf(struct pt_setup *pt, const char *text)
{
	static const char vendor[] = "GenuineIntel,";

	return starts_with(text, vendor) && parse_model(pt, text + strlen(vendor), ',');
}

bool cpu_from_option(struct pt_setup *pt, const char *text)
{
	return strcmp(text, "none") == 0 || parse_model(pt, text, '/');
}

bool cpu_describe(struct recording *recording)
{
	const struct pt_setup *pt = &recording->pt;

	return !pt->is_intel || recording_set_fact(recording, "cpu", "Intel %u/%u/%u", pt->family,
						   pt->model, pt->stepping);
}
