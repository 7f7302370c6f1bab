file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(pttrace_record PRIVATE ${sources})

# Every emulated process loads the plugin, so it takes only the few files that it needs.
file(GLOB plugin_sources CONFIGURE_DEPENDS plugin/*.c)
set(borrowed
	support/maps.c support/map.c support/vec.c symbolize/x86/encoding.c
	src/record/buffers/channel_client.c)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(pttrace-qemu MODULE ${plugin_sources} program.c ${borrowed})
target_link_libraries(pttrace-qemu PRIVATE Threads::Threads)
set_target_properties(pttrace-qemu PROPERTIES PREFIX "")
add_dependencies(pttrace_record pttrace-qemu)
install(TARGETS pttrace-qemu LIBRARY DESTINATION ${PTTRACE_PLUGIN_DIR})
