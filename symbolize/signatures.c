#include "symbolize/signatures.h"

#include "support/glob.h"
#include "support/sorted.h"
#include "symbolize/internal.h"
#include "symbolize/values/signature.h"
#include "symbolize/values/template.h"

#include <dwarf.h>

struct builder {
	struct signature signature;
	struct signature_text out;
	size_t sizes[2];
};

void signature_free(struct signature *signature)
{
	free(signature->arguments);
	free(signature->result);
	*signature = (struct signature){ 0 };
}

static bool begin(struct builder *builder)
{
	*builder = (struct builder){ 0 };
	builder->out.arguments = open_memstream(&builder->signature.arguments, &builder->sizes[0]);
	builder->out.result = open_memstream(&builder->signature.result, &builder->sizes[1]);
	return builder->out.arguments && builder->out.result;
}

static struct signature finish(struct builder *builder, bool is_known)
{
	is_known &= builder->out.arguments && !fclose(builder->out.arguments);
	is_known &= builder->out.result && !fclose(builder->out.result);
	if (!is_known || builder->sizes[0] + builder->sizes[1] > SIGNATURE_MAX)
		signature_free(&builder->signature);
	return builder->signature;
}

static bool is_c_library(const struct module *module)
{
	static const char *const names[] = { "libc.so*",    "libc-2.*",   "ld-musl-*",
					     "libpthread*", "libdl.so.*", NULL };

	return glob_matches_any(names, module->name);
}

/* The first of the function's global names that is in the table, or NULL. */
static const char *libc_name(struct module_state *module, uint64_t entry)
{
	const struct symbol *ifunc = layout_ifunc_of(&module->layout, &module->file, entry);
	struct aliases aliases =
		ifunc ? (struct aliases){ ifunc, 1 } : symbols_at(&module->layout.symbols, entry);

	for (size_t i = 0; i < aliases.count; i++)
		if ((ifunc || !aliases.items[i].source) &&
		    is_known_libc_function(aliases.items[i].name))
			return aliases.items[i].name;
	return NULL;
}

static bool from_libc(struct module_state *module, uint64_t entry, struct signature_text out)
{
	static const char getter[] = "__errno_location", starter[] = "__libc_start_main";
	const struct symbol_link *found =
		layout_symbols_named(&module->layout, getter, strlen(getter));
	const char *name = libc_name(module, entry);
	struct region code = { 0 };

	/* A static program has the C library inside. */
	if (!name || !(is_c_library(&module->module) ||
		       layout_symbols_named(&module->layout, starter, strlen(starter))))
		return false;
	if (found)
		code = elf_file_code(&module->file, found->symbol->start, UINT64_MAX);
	signature_from_libc(out, name, errno_place_from(code, entry));
	return true;
}

static struct linkage linkage_of(const struct module_state *module, uint64_t entry)
{
	static const char *const clones[] = { "*.isra*",    "*.constprop*",
					      "*.part.*",   "*.specialized*",
					      "*.argelim*", "*.argprom*",
					      "*.retelim*", NULL };
	struct aliases aliases = symbols_at(&module->layout.symbols, entry);
	/* Without its symbol, a clone cannot be told from the original. */
	struct linkage linkage = { entry, true, !aliases.count };

	for (size_t i = 0; i < aliases.count; i++) {
		linkage.is_local &= (aliases.items[i].flags & SYMBOL_LOCAL) != 0;
		linkage.is_clone |= glob_matches_any(clones, aliases.items[i].name);
	}
	return linkage;
}

static bool from_dwarf(struct module_state *module, uint64_t entry, struct signature_text out)
{
	const struct scope *scope = module_function_scope(module, entry);
	Dwarf_Die die, unit;

	if (!scope)
		return false;
	die = scope->die;
	/* An assembler describes each function as one without parameters. */
	if (!dwarf_diecu(&die, &unit, NULL, NULL) || dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
		return false;
	signature_from_dwarf(out, &die, linkage_of(module, entry));
	return true;
}

struct signature module_signature(struct module *module, uint64_t entry, const char *by_hand)
{
	struct module_state *state = module_lock(module);
	struct builder builder;
	bool is_known = begin(&builder) && module_layout(state) && !state->file.is_32_bit;

	if (is_known && by_hand)
		is_known = signature_by_hand(builder.out, by_hand);
	else if (is_known)
		is_known = from_libc(state, entry, builder.out) ||
			   from_dwarf(state, entry, builder.out);
	module_unlock(state);
	return finish(&builder, is_known);
}

struct signature symbol_signature(const struct module *library, const char *symbol,
				  const char *by_hand)
{
	struct builder builder;
	bool is_known = begin(&builder) &&
			(by_hand ? signature_by_hand(builder.out, by_hand)
				 : is_c_library(library) && is_known_libc_function(symbol));

	if (is_known && !by_hand)
		signature_from_libc(builder.out, symbol, (struct errno_place){ "" });
	return finish(&builder, is_known);
}
