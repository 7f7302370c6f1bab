file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(pttrace_record PRIVATE ${sources})

# Every emulated process loads the plugin, so it takes only the few files that it needs.
pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET capstone)
file(GLOB plugin_sources CONFIGURE_DEPENDS plugin/*.c)
add_library(pttrace-qemu MODULE ${plugin_sources} image.c ${PROJECT_SOURCE_DIR}/symbolize/x86.c
	${PROJECT_SOURCE_DIR}/support/map.c ${PROJECT_SOURCE_DIR}/support/vec.c)
target_link_libraries(pttrace-qemu PRIVATE PkgConfig::CAPSTONE Threads::Threads)
set_target_properties(pttrace-qemu PROPERTIES PREFIX "")
add_dependencies(pttrace_record pttrace-qemu)
install(TARGETS pttrace-qemu LIBRARY DESTINATION ${PTTRACE_PLUGIN_DIR})
