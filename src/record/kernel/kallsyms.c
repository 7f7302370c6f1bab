#include "src/record/kernel/kallsyms.h"

#include "support/sorted.h"
#include "support/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* An address further than this from a symbol is in code that has none, such as a trampoline. */
#define FUNCTION_SIZE_MAX (256 << 10)

/* Takes note of a symbol that marks a part of the kernel, and returns whether it is one. Such a
 * symbol shares its address with a function, whose name is the better. */
static bool note_boundary(struct kallsyms *kallsyms, const char *name, uint64_t address)
{
	const struct {
		const char *name;
		uint64_t *address;
	} wanted[] = {
		{ "_stext", &kallsyms->text },
		{ "__sched_text_start", &kallsyms->waiting[0].start },
		{ "__sched_text_end", &kallsyms->waiting[0].end },
		{ "__lock_text_start", &kallsyms->waiting[1].start },
		{ "__lock_text_end", &kallsyms->waiting[1].end },
	};

	if (*name != '_' || !strstr(name, "text"))
		return false;
	for (size_t i = 0; i < COUNT_OF(wanted); i++)
		if (strcmp(name, wanted[i].name) == 0)
			*wanted[i].address = address;
	return strcmp(name, "_stext") == 0 || strstr(name, "_text_start") ||
	       strstr(name, "_text_end");
}

/* ADDRESS TYPE NAME, then a tab and [MODULE] where there is one. */
static bool add_line(struct kallsyms *kallsyms, char *line)
{
	struct kernel_symbol symbol = { strtoull(line, &line, 16) };
	const char *name;

	if (!symbol.address || strlen(line) < 4 || !strchr("tTwW", line[1]))
		return true;
	line += 3;
	name = strsep(&line, "\t\n");
	if (starts_with(name, "__pfx_") || note_boundary(kallsyms, name, symbol.address))
		return true;
	symbol.name = arena_strndup(&kallsyms->arena, name, SIZE_MAX);
	if (line && *line == '[') {
		symbol.module = arena_strndup(&kallsyms->arena, line, strcspn(line, "\n"));
		if (!symbol.module)
			return false;
	}
	return symbol.name && vec_push(&kallsyms->symbols, symbol);
}

/* Of several names for one address the kernel prints the first, and so do we. */
static bool sort_symbols(struct kallsyms *kallsyms)
{
	struct kernel_symbol *symbols = kallsyms->symbols.items;
	size_t kept = 0;

	if (!vec_sort_by_key(&kallsyms->symbols))
		return false;
	for (size_t i = 0; i < kallsyms->symbols.count; i++)
		if (!kept || symbols[i].address != symbols[kept - 1].address)
			symbols[kept++] = symbols[i];
	kallsyms->symbols.count = kept;
	return true;
}

bool kallsyms_load(struct kallsyms *kallsyms)
{
	FILE *file = fopen(kallsyms->path, "re");
	char line[1024];
	bool fits = true;

	if (!file)
		return false;
	kallsyms_free(kallsyms);
	while (fits && fgets(line, sizeof(line), file))
		fits = add_line(kallsyms, line);
	fclose(file);
	fits = sort_symbols(kallsyms) && fits;
	errno = ENOMEM;
	return fits;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	vec_free(&kallsyms->symbols);
	arena_free(&kallsyms->arena);
	*kallsyms = (struct kallsyms){ kallsyms->path };
}

const struct kernel_symbol *kallsyms_at(const struct kallsyms *kallsyms, uint64_t address)
{
	size_t count = vec_count_up_to(&kallsyms->symbols, address);
	const struct kernel_symbol *symbol = count ? &kallsyms->symbols.items[count - 1] : NULL;

	return symbol && address - symbol->address < FUNCTION_SIZE_MAX ? symbol : NULL;
}

const struct kernel_symbol *kallsyms_named(const struct kallsyms *kallsyms, const char *name)
{
	for (size_t i = 0; i < kallsyms->symbols.count; i++)
		if (strcmp(kallsyms->symbols.items[i].name, name) == 0)
			return &kallsyms->symbols.items[i];
	return NULL;
}

bool kallsyms_is_waiting(const struct kallsyms *kallsyms, uint64_t address)
{
	for (size_t i = 0; i < COUNT_OF(kallsyms->waiting); i++)
		if (address >= kallsyms->waiting[i].start && address < kallsyms->waiting[i].end)
			return true;
	return false;
}
