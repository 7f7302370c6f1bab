target_sources(pttrace_record PRIVATE engine.c hint.c receiver.c)

# Loaded into the traced program, so it needs only libc. It is built without Python's headers.
file(GLOB hook_sources CONFIGURE_DEPENDS hook/*.c)
add_library(pttrace-python MODULE ${hook_sources}
	${PROJECT_SOURCE_DIR}/decoder/log/writer.c
	${PROJECT_SOURCE_DIR}/src/record/buffers/channel_client.c
	${PROJECT_SOURCE_DIR}/support/map.c ${PROJECT_SOURCE_DIR}/support/vec.c)
target_link_libraries(pttrace-python PRIVATE Threads::Threads)
set_target_properties(pttrace-python PROPERTIES PREFIX "")
add_dependencies(pttrace_record pttrace-python)
install(TARGETS pttrace-python LIBRARY DESTINATION ${PTTRACE_PLUGIN_DIR})
