#include "symbolize/elf/demangle.h"

#include "support/text.h"
#include "support/vec.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* The demangler's stack grows with a symbol's length, and its output can grow exponentially. */
#define MANGLED_MAX 8192
#define DEMANGLED_MAX (256 << 10)

typedef int demangler(const char *symbol, int options, demangle_callbackref write, void *context);

struct output {
	VEC(char) text;
	jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
	struct output *output = context;
	size_t total = output->text.count + size;

	if (total > DEMANGLED_MAX || !vec_reserve(&output->text, total + 1))
		longjmp(output->too_long, 1);
	if (size)
		memcpy(output->text.items + output->text.count, piece, size);
	output->text.items[total] = '\0';
	output->text.count = total;
}

static bool write_demangled(demangler *run, const char *symbol, int options, struct output *output)
{
	if (setjmp(output->too_long))
		return false;
	return run(symbol, options, append, output);
}

/* NULL if @symbol is not of that language. */
static char *demangle_with(demangler *run, const char *symbol, int options)
{
	struct output output = { 0 };

	if (strlen(symbol) > MANGLED_MAX || !write_demangled(run, symbol, options, &output))
		vec_free(&output.text);
	return output.text.items;
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of the C++ operator name at @at, such as "operator<<"; 0 if there is none. */
static size_t operator_length(const char *name, const char *at)
{
	static const char *const signs[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>",
					     "<=",  ">=",  "->",  "()",  "<",  ">" };
	size_t word = strlen("operator");

	if (!starts_with(at, "operator") || (at > name && is_word_character(at[-1])))
		return 0;
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (starts_with(at + word, signs[i]))
			return word + strlen(signs[i]);
	return 0;
}

/* The length of a sign at @at that is no bracket, as in "(a)<(b)" or Rust's "fn() -> T"; or 0.
 * The demangler puts a comparison by > in round brackets of its own. */
static size_t sign_length(const char *at)
{
	size_t length = strspn(at, "<>=");

	if (starts_with(at, "->"))
		return 2;
	return at[-1] == ')' && at[length] == '(' && (*at == '<' || length == 2) ? length : 0;
}

/* Past the bracket that closes the one at @at, or the end of @name. */
static const char *skip_brackets(const char *name, const char *at)
{
	size_t angles = *at == '<', others = !angles;
	bool after_operator = false;

	for (at++; *at && (angles || others);) {
		size_t length = operator_length(name, at);
		size_t skipped = length || after_operator ? length : sign_length(at);

		after_operator = length;
		if (skipped) {
			at += skipped;
			continue;
		}
		if (*at == '(' || *at == '[')
			others++;
		else if (others)
			others -= *at == ')' || *at == ']';
		else
			angles += (*at == '<') - (*at == '>');
		at++;
	}
	return at;
}

void simplify_cpp(char *simple, const char *name)
{
	static const char anonymous[] = "(anonymous namespace)";

	for (const char *at = name; *at;) {
		size_t kept =
			starts_with(at, anonymous) ? strlen(anonymous) : operator_length(name, at);

		if (kept) {
			simple = mempcpy(simple, at, kept);
			at += kept + starts_with(at + kept, " <");
		} else if (*at == '<' || *at == '(' || starts_with(at, "[abi:")) {
			at = skip_brackets(name, at);
			at += starts_with(at, " const::") ? strlen(" const") : 0;
		} else {
			*simple++ = *at++;
		}
	}
	*simple = '\0';
}

/* Drops generic arguments, but not the brackets of <Type as Trait>::method. */
static void simplify_rust(char *simple, const char *name)
{
	for (const char *at = name; *at;) {
		if (starts_with(at, "::<") && !starts_with(at, "::<impl "))
			at = skip_brackets(name, at + 2);
		else if (*at == '<' && at > name && is_word_character(at[-1]))
			at = skip_brackets(name, at);
		else
			*simple++ = *at++;
	}
	*simple = '\0';
}

/* Frees @name. */
static char *simplified(char *name, void (*simplify)(char *simple, const char *name))
{
	char *simple = malloc(strlen(name) + 1);

	if (simple)
		simplify(simple, name);
	free(name);
	return simple;
}

/* Removes the suffixes of whole copies of a function. Others, such as .part.0, mark code whose
 * calls are not calls of the function, and stay. */
static void drop_clone_suffixes(char *symbol)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".lto_priv.",
						".llvm.", ".__uniq.",    ".specialized." };

	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		char *suffix = symbol;

		while ((suffix = strstr(suffix, suffixes[i]))) {
			char *number = suffix + strlen(suffixes[i]);
			char *rest = number + strspn(number, "0123456789");

			if (suffix > symbol && rest > number && (!*rest || *rest == '.'))
				memmove(suffix, rest, strlen(rest) + 1);
			else
				suffix++;
		}
	}
}

static char *demangle_simply(char *symbol)
{
	const char *suffix;
	char *name, *whole;

	drop_clone_suffixes(symbol);
	name = demangle_with(rust_demangle_callback, symbol, 0);
	if (name)
		return simplified(name, simplify_rust);
	name = demangle_with(cplus_demangle_v3_callback, symbol, DMGL_NO_RECURSE_LIMIT);
	if (!name)
		return strdup(symbol);
	name = simplified(name, simplify_cpp);
	suffix = strchrnul(symbol, '.');
	whole = name ? malloc(strlen(name) + strlen(suffix) + 1) : NULL;
	if (whole)
		stpcpy(stpcpy(whole, name), suffix);
	free(name);
	return whole;
}

bool may_demangle(const char *symbol)
{
	return (symbol[0] == '_' && isupper((unsigned char)symbol[1])) || strchr(symbol, '.');
}

static char *demangle_plain(const char *symbol, enum pttrace_demangle style)
{
	int options = DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE;
	char *name, *copy;

	if (style == PTTRACE_DEMANGLE_FULL) {
		/* Rust's older symbols are valid C++ too. */
		name = demangle_with(rust_demangle_callback, symbol, options);
		if (!name)
			name = demangle_with(cplus_demangle_v3_callback, symbol,
					     options | DMGL_NO_RECURSE_LIMIT);
		if (name)
			return name;
	}
	copy = strdup(symbol);
	if (!copy || style != PTTRACE_DEMANGLE_SIMPLE)
		return copy;
	name = demangle_simply(copy);
	free(copy);
	return name;
}

/* GCC names the code that constructs a file's static objects after the file's first symbol. */
char *demangle(const char *symbol, enum pttrace_demangle style)
{
	const char *mangled = starts_with(symbol, "_GLOBAL__sub_") ? strstr(symbol, "__Z") : NULL;
	const char *rest = mangled ? mangled + 1 : symbol;
	char *name, *whole;

	name = demangle_plain(rest, style);
	if (!name || rest == symbol)
		return name;
	if (asprintf(&whole, "%.*s%s", (int)(rest - symbol), symbol, name) < 0)
		whole = NULL;
	free(name);
	return whole;
}
