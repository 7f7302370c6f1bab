#include "symbolize/elf/demangle.h"
#include "tests/symbolize/common.h"

#include <string.h>

static const char *shown(const char *symbol, enum pttrace_demangle style)
{
	char *name = demangle(symbol, style);
	const char *kept;

	require(name);
	kept = text("%s", name);
	free(name);
	return kept;
}

static void simple_names(void **state)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "_Zebra", "_Zebra" },
		{ "parse.isra.0", "parse" },
		{ "parse.constprop.0.isra.12", "parse" },
		{ "parse.part.0.lto_priv.0", "parse.part.0" },
		{ "main.(*T).isra.x", "main.(*T).isra.x" },
		{ "a<b>c", "a<b>c" },
		{ "_ZN4shop4ItemC2Ei", "shop::Item::Item" },
		{ "_Z5parsei.part.0", "parse.part.0" },
		{ "_ZN12_GLOBAL__N_14workEv.isra.0", "(anonymous namespace)::work" },
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back" },
		{ "_ZSt3maxIiERKT_S2_S2_", "std::max" },
		{ "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<" },
		{ "_ZltIiEbT_S0_", "operator<" },
		{ "_ZNK1AIiEptEv", "A::operator->" },
		{ "_ZN1AIiErsEi", "A::operator>>" },
		{ "_ZN1AclIiEEvT_", "A::operator()" },
		{ "_ZN1AclIN12_GLOBAL__N_11BEEEvv", "A::operator()" },
		{ "_Znam", "operator new[]" },
		{ "_Z4nameB5cxx11v", "name" },
		{ "_ZZNK1A3runEiENKUliE_clEi", "A::run::{lambda#1}::operator()" },
		{ "_ZN1AIFvvEE3runEv", "A::run" },
		{ "_ZN1AIXltLi1ELi2EEE3runEv", "A::run" },
		{ "_ZN1AIXgtLi1ELi2EEE3runEv", "A::run" },
		{ "_ZN1AIXadL_ZN1BltES0_EEE3runEv", "A::run" },
		{ "_ZThn8_N1A3runEv", "non-virtual thunk to A::run" },
		{ "_GLOBAL__sub_I_main", "_GLOBAL__sub_I_main" },
		{ "_GLOBAL__sub_I_cart.cpp", "_GLOBAL__sub_I_cart.cpp" },
		{ "_GLOBAL__sub_I__ZN4shop4ItemC2Ei", "_GLOBAL__sub_I_shop::Item::Item" },
		{ "_GLOBAL__sub_I.00101__Z5parsei", "_GLOBAL__sub_I.00101_parse" },
		{ "_ZN3std2rt10lang_start17h0123456789abcdefE.llvm.123", "std::rt::lang_start" },
		{ "_ZN70_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..ops..drop..Drop$GT$4drop17h0123456789abcdefE",
		  "<alloc::vec::Vec as core::ops::drop::Drop>::drop" },
		{ "_RINvCs1234_5crate4sizeFEmEB2_", "crate::size" },
		{ "_RINvCs1234_5crate4sizeFEuEB2_", "crate::size" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_string_equal(shown(cases[i][0], PTTRACE_DEMANGLE_SIMPLE), cases[i][1]);
		assert_string_equal(shown(cases[i][0], PTTRACE_DEMANGLE_NO), cases[i][0]);
	}
}

static void full_names_are_those_of_cxxfilt(void **state)
{
	char *symbols = (char *)run_ok(
		"nm -Dj --without-symbol-versions $(g++ -print-file-name=libstdc++.so) | tee symbols");
	char *names = (char *)run_ok("c++filt <symbols");
	const char *symbol;

	(void)state;
	assert_true(count_of(symbols, "\n") > 5000);
	while ((symbol = next_line(&symbols)))
		assert_string_equal(shown(symbol, PTTRACE_DEMANGLE_FULL), next_line(&names));
}

/* Each step names a template of two copies of the step before. */
static void a_name_that_explodes_stays_mangled(void **state)
{
	const char *symbol = "_Z1f1AIiiE";

	(void)state;
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		symbol = text("%sS_IS%c_S%c_E", symbol, *digit, *digit);
	assert_string_equal(
		shown(text("%.30s", symbol), PTTRACE_DEMANGLE_FULL),
		"f(A<int, int>, A<A<int, int>, A<int, int> >, A<A<A<int, int>, A<int, int> >, A<A<int, int>, A<int, int> > >)");
	assert_string_equal(shown(symbol, PTTRACE_DEMANGLE_FULL), symbol);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(simple_names),
		cmocka_unit_test(full_names_are_those_of_cxxfilt),
		cmocka_unit_test(a_name_that_explodes_stays_mangled),
	};

	return run_in_scratch(tests);
}
