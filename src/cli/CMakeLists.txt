file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(pttrace ${sources})
target_link_libraries(pttrace PRIVATE pttrace_view pttrace_record pttrace_core)
set_target_properties(pttrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
