# What `pttrace doctor --self-test` traces. Its names are exported, so that they outlast strip.
add_executable(pttrace-self-test program.c)
target_link_libraries(pttrace-self-test PRIVATE Threads::Threads)
set_target_properties(pttrace-self-test PROPERTIES
	ENABLE_EXPORTS ON C_VISIBILITY_PRESET default RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS pttrace-self-test DESTINATION ${PTTRACE_PLUGIN_DIR})
add_dependencies(pttrace_record pttrace-self-test)
