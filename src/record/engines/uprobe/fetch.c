/* Strings are fetched as arrays of a fixed size, since a long string can overrun the kernel's
 * buffer before Linux 6.12. What cannot be read comes as zeros. */
#include "src/record/engines/uprobe/fetch.h"

#include <sys/param.h>

/* Older kernels drop an event of more than 2 KiB. */
#define WORDS_MAX 32
#define TEXTS_MAX 8

/* Where a capture's bytes are in a hit. */
struct slot {
	enum {
		SLOT_NONE,
		SLOT_WORD,
		SLOT_TEXT
	} kind;
	unsigned index;
};

const char *fetch_register_name(unsigned number)
{
	static const char *const names[] = { "ax", "cx", "dx",  "bx",  "sp",  "bp",  "si",  "di",
					     "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15" };

	return names[number];
}

/* A probe that had to move past an instruction no longer sees the registers as they were. */
static bool is_in_place(const struct probe *probe, const struct capture_list *list)
{
	return probe->address == (list == probe->arrival_values
					  ? probe->arrival_address
					  : probe->branch_end - probe->branch_size);
}

/* The kernel fetches neither vector registers nor a thread's variables. */
static struct slot take_slot(const struct probe *probe, const struct capture_list *list,
			     size_t index, struct fetch_fields *used)
{
	const struct capture *capture = &list->items[index];

	if (capture->base >= CAPTURE_XMM0 || !is_in_place(probe, list))
		return (struct slot){ SLOT_NONE };
	if (capture->size == CAPTURE_STRING || capture->size == CAPTURE_COUNTED)
		return used->texts < TEXTS_MAX ? (struct slot){ SLOT_TEXT, used->texts++ }
					       : (struct slot){ SLOT_NONE };
	return used->words < WORDS_MAX ? (struct slot){ SLOT_WORD, used->words++ }
				       : (struct slot){ SLOT_NONE };
}

static void write_place(FILE *text, const struct probe *probe, const struct capture_list *list,
			const struct capture *capture)
{
	/* At a call, the return address is still to be pushed. */
	bool is_early = capture->base == X86_SP && list == probe->departure_values &&
			probe->departure == DEPARTURE_CALL;

	for (unsigned load = capture->loads; load--;)
		fprintf(text, "%+d(", capture->offsets[load] - (!load && is_early ? 8 : 0));
	fprintf(text, "%%%s%.*s", fetch_register_name(capture->base), capture->loads, ")))");
}

/* Counts the fields that the probe uses, and writes those of @kind if @text is not NULL. */
static struct fetch_fields list_fields(const struct probe *probe, FILE *text, unsigned kind)
{
	const struct capture_list *lists[] = { probe->arrival_values, probe->departure_values };
	struct fetch_fields used = { 0 };

	for (size_t side = 0; side < COUNT_OF(lists); side++) {
		for (size_t i = 0; lists[side] && i < lists[side]->count; i++) {
			struct slot slot = take_slot(probe, lists[side], i, &used);

			if (!text || slot.kind != kind)
				continue;
			fprintf(text, " %c%u=", kind == SLOT_WORD ? 'w' : 't', slot.index);
			write_place(text, probe, lists[side], &lists[side]->items[i]);
			if (kind == SLOT_TEXT)
				fprintf(text, ":x64[%d]", CAPTURE_TEXT_MAX / 8);
		}
	}
	return used;
}

void fetch_share_fields(struct probe *const *probes, size_t count)
{
	struct fetch_fields shared = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct fetch_fields used = list_fields(probes[i], NULL, SLOT_NONE);

		shared.words = MAX(shared.words, used.words);
		shared.texts = MAX(shared.texts, used.texts);
	}
	for (size_t i = 0; i < count; i++)
		probes[i]->fields = shared;
}

void fetch_write_fields(FILE *text, const struct probe *probe)
{
	for (unsigned i = list_fields(probe, text, SLOT_WORD).words; i < probe->fields.words; i++)
		fprintf(text, " w%u=\\0", i);
	for (unsigned i = list_fields(probe, text, SLOT_TEXT).texts; i < probe->fields.texts; i++)
		fprintf(text, " t%u=+0(%%sp):x64[%d]", i, CAPTURE_TEXT_MAX / 8);
}

/* CAPTURE_UNREADABLE for text of nothing but zeros, which may as well be unreadable memory. */
static size_t text_length(const struct capture *capture, const uint8_t *text, uint64_t counted)
{
	static const uint8_t zeros[CAPTURE_TEXT_MAX];

	if (!memcmp(text, zeros, sizeof(zeros)))
		return CAPTURE_UNREADABLE;
	return capture->size == CAPTURE_COUNTED ? MIN(counted, CAPTURE_TEXT_MAX)
						: strnlen((const char *)text, CAPTURE_TEXT_MAX);
}

void fetch_read(const struct probe *probe, const struct capture_list *list, struct cursor fetched,
		uint8_t values[VALUES_SIZE_MAX])
{
	const uint8_t *words = cursor_take(&fetched, (size_t)probe->fields.words * 8);
	const uint8_t *texts =
		cursor_take(&fetched, (size_t)probe->fields.texts * CAPTURE_TEXT_MAX);
	uint8_t *at = mempcpy(values + 2, &list->tag, sizeof(list->tag));
	const struct capture_list *before =
		list == probe->arrival_values ? NULL : probe->arrival_values;
	struct fetch_fields used = { 0 };
	uint64_t last_word = 0;

	for (size_t i = 0; before && i < before->count; i++)
		take_slot(probe, before, i, &used);
	for (size_t i = 0; i < list->count; i++) {
		struct slot slot = take_slot(probe, list, i, &used);
		const uint8_t *bytes = NULL;
		size_t length = CAPTURE_UNREADABLE;

		if (slot.kind == SLOT_WORD && !fetched.failed) {
			bytes = words + (size_t)slot.index * 8;
			length = list->items[i].size;
			memcpy(&last_word, bytes, sizeof(last_word));
		} else if (slot.kind == SLOT_TEXT && !fetched.failed) {
			bytes = texts + (size_t)slot.index * CAPTURE_TEXT_MAX;
			length = text_length(&list->items[i], bytes, last_word);
		}
		*at++ = (uint8_t)length;
		if (bytes && length != CAPTURE_UNREADABLE)
			at = mempcpy(at, bytes, length);
	}
	memcpy(values, &(uint16_t){ at - values - 2 }, 2);
}
