pkg_check_modules(VIEW REQUIRED IMPORTED_TARGET jansson libprotobuf-c)
find_path(CURSES_HEADER curses.h REQUIRED) # the library is loaded at first use
find_program(PROTOC_C protoc-c REQUIRED)

add_custom_command(OUTPUT perfetto.pb-c.c perfetto.pb-c.h
	COMMAND ${PROTOC_C} --c_out=. -I${CMAKE_CURRENT_SOURCE_DIR} perfetto.proto
	DEPENDS perfetto.proto)

file(GLOB page_parts page/*)
add_custom_command(OUTPUT page_parts.h
	COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/page/embed.cmake
	DEPENDS ${page_parts})

file(GLOB sources CONFIGURE_DEPENDS *.c browser/*.c compare/*.c summary/*.c)
add_library(pttrace_view STATIC ${sources} perfetto.pb-c.c page_parts.h)
target_include_directories(pttrace_view SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Whoever links the views adds libpttrace, in either form.
target_link_libraries(pttrace_view PUBLIC pttrace_support PkgConfig::VIEW)
