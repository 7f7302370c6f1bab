# The seeds come from the builders of other tests, and from pttrace itself.
target_link_libraries(fuzz_shared PUBLIC input_shared pt_shared)
add_dependencies(fuzz_damaged pttrace)

# Always compiled, so that the checkers see it.
add_library(fuzz_entry OBJECT fuzz/libfuzzer/main.c)

option(PTTRACE_FUZZ "Build the libFuzzer program; needs clang" OFF)
if(PTTRACE_FUZZ)
	add_executable(fuzzer fuzz/targets.c)
	target_link_libraries(fuzzer PRIVATE fuzz_entry pttrace_core)
	target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
	target_compile_options(pttrace_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()
