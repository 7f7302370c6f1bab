foreach(name marks reads contend)
	add_executable(kernel_fixture_${name} ${PROJECT_SOURCE_DIR}/fixtures/kernel/${name}.c)
	set_target_properties(kernel_fixture_${name} PROPERTIES
		OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures/kernel)
	target_compile_options(kernel_fixture_${name} PRIVATE -O1)
	target_link_libraries(kernel_fixture_${name} PRIVATE Threads::Threads)
	add_dependencies(kernel_shared kernel_fixture_${name})
endforeach()
set_tests_properties(kernel_guest PROPERTIES LABELS guest)
