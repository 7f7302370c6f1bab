file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(pttrace ${sources})
target_link_libraries(pttrace PRIVATE
	$<TARGET_NAME_IF_EXISTS:pttrace_view> $<TARGET_NAME_IF_EXISTS:pttrace_record> pttrace_core)
set_target_properties(pttrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
