# The seeds come from the builders of other tests, and from pttrace itself.
target_link_libraries(fuzz_shared PUBLIC input_shared pt_shared)
add_dependencies(fuzz_damaged pttrace)

option(PTTRACE_FUZZ "Build the libFuzzer program; needs clang" OFF)
if(PTTRACE_FUZZ)
	add_executable(fuzzer fuzz/libfuzzer/main.c fuzz/targets.c)
	target_link_libraries(fuzzer PRIVATE pttrace_core)
	target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
	target_compile_options(pttrace_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()
