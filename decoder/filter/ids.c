#include "decoder/filter/ids.h"

#include <ctype.h>

static bool parse_id(const char **at, int32_t *id)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;

	unsigned long long number = strtoull(*at, &end, 10);

	*at = end;
	*id = (int32_t)number;
	return number <= INT32_MAX;
}

static bool parse_range(const char **at, struct id_range *range)
{
	if (!parse_id(at, &range->first))
		return false;
	range->last = range->first;
	if (**at != '-')
		return true;
	++*at;
	return parse_id(at, &range->last) && range->last >= range->first;
}

int ids_parse(struct ids *ids, const char *noun, const char *list, struct pttrace_error *error)
{
	ids->noun = noun;
	for (const char *at = list; at; at = *at ? at + 1 : NULL) {
		struct id_range range = { 0 };

		if (!parse_range(&at, &range) || (*at && *at != ','))
			return error_set(error, PTTRACE_EINVAL,
					 "'%s' is not a list of %s ids, such as 7,10-12", list,
					 noun);
		if (!vec_push(&ids->ranges, range))
			return error_nomem(error);
	}
	return 0;
}

void ids_free(struct ids *ids)
{
	vec_free(&ids->ranges);
}

static bool range_has(const struct id_range *range, int32_t id)
{
	return range->first <= id && id <= range->last;
}

bool ids_have(const struct ids *ids, int32_t id)
{
	for (size_t i = 0; i < ids->ranges.count; i++)
		if (range_has(&ids->ranges.items[i], id))
			return true;
	return !ids->ranges.count;
}

void ids_note_seen(struct ids *ids, int32_t id)
{
	for (size_t i = 0; i < ids->ranges.count; i++)
		ids->ranges.items[i].seen |= range_has(&ids->ranges.items[i], id);
}

void ids_complain(const struct ids *ids, struct complaints *complaints)
{
	static const char remedy[] = "`pttrace report --by thread` lists the threads";

	for (size_t i = 0; i < ids->ranges.count; i++) {
		const struct id_range *range = &ids->ranges.items[i];

		if (range->seen)
			continue;
		if (range->first == range->last)
			complain(complaints, "no %s matches %d; %s", ids->noun, range->first,
				 remedy);
		else
			complain(complaints, "no %s matches %d-%d; %s", ids->noun, range->first,
				 range->last, remedy);
	}
}
