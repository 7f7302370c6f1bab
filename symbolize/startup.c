/* Recognizes the code that runs before and after main(). */
#include "support/sorted.h"
#include "symbolize/internal.h"

/* crtbegin.o has four small functions in a row, without unwind information. The third is a
 * destructor, and the last a constructor that only jumps. These are their greatest sizes. */
#define GLUE_FIRST_TWO 0xc0
#define GLUE_DESTRUCTOR 0x80
#define GLUE_CONSTRUCTOR 0x10

/* The most that lies between two functions. */
#define PADDING 15

static bool add_array(struct module_state *module, const GElf_Shdr *array)
{
	struct region bytes = elf_file_region_at(&module->file, array->sh_addr);
	size_t word = module->file.is_32_bit ? 4 : 8;

	for (uint64_t at = 0; at < array->sh_size && at < bytes.size; at += word) {
		uint64_t slot = array->sh_addr + at, entry = module_word_at(module, slot);

		/* Some linkers leave the address to the relocation alone. */
		if (!entry)
			entry = module_slot_target(module, slot);
		if (entry && !vec_push(&module->startup.constructors, entry))
			return false;
	}
	return true;
}

static void find_glue(struct module_state *module)
{
	struct startup *startup = &module->startup;

	for (size_t i = 1; i < startup->constructors.count; i++) {
		uint64_t destructor = startup->constructors.items[i - 1];
		uint64_t constructor = startup->constructors.items[i];

		if (constructor > destructor && constructor - destructor <= GLUE_DESTRUCTOR &&
		    !unwind_range_at(&module->layout.unwind, destructor) &&
		    !unwind_range_at(&module->layout.unwind, constructor)) {
			startup->glue_destructor = destructor;
			startup->glue_constructor = constructor;
			return;
		}
	}
}

bool startup_read(struct module_state *module)
{
	struct startup *startup = &module->startup;
	struct section section = { 0 };

	startup->init = elf_file_region_named(&module->file, ".init");
	startup->fini = elf_file_region_named(&module->file, ".fini");
	while (elf_file_next_section(&module->file, &section))
		if ((section.header.sh_type == SHT_PREINIT_ARRAY ||
		     section.header.sh_type == SHT_INIT_ARRAY ||
		     section.header.sh_type == SHT_FINI_ARRAY) &&
		    !add_array(module, &section.header))
			return false;
	if (!vec_sort_by_key(&startup->constructors))
		return false;
	find_glue(module);
	return true;
}

static bool overlaps(struct region region, uint64_t start, uint64_t end)
{
	return region.size && start < region.address + region.size && region.address < end;
}

static bool is_init_or_fini(const struct startup *startup, uint64_t start, uint64_t end)
{
	return (overlaps(startup->init, start, end) || overlaps(startup->fini, start, end)) &&
	       end - start <= startup->init.size + startup->fini.size + 3 * PADDING;
}

uint32_t startup_flags(const struct module_state *module, uint64_t entry)
{
	const struct startup *startup = &module->startup;
	size_t count = vec_count_up_to(&startup->constructors, entry);

	return (entry && entry == module->file.entry ? FUNCTION_PROGRAM_ENTRY : 0) |
	       (count && startup->constructors.items[count - 1] == entry ? FUNCTION_CONSTRUCTOR
									 : 0) |
	       (is_init_or_fini(startup, entry, entry + 1) ? FUNCTION_CRT : 0);
}

static bool is_crtbegin(const struct startup *startup, uint64_t start, uint64_t end)
{
	return startup->glue_constructor && start <= startup->glue_constructor &&
	       start + GLUE_FIRST_TWO + PADDING >= startup->glue_destructor &&
	       end + GLUE_FIRST_TWO > startup->glue_destructor &&
	       end <= startup->glue_constructor + GLUE_CONSTRUCTOR;
}

uint32_t startup_flags_in_hole(const struct module_state *module, uint64_t start, uint64_t end)
{
	const struct startup *startup = &module->startup;

	return is_crtbegin(startup, start, end) || is_init_or_fini(startup, start, end)
		       ? FUNCTION_CRT
		       : 0;
}
