# The recorder. Each engine's folder adds its own sources, libraries and plugins.
pkg_check_modules(TRACEFS REQUIRED IMPORTED_TARGET GLOBAL libtracefs>=1.2 libtraceevent)
file(GLOB sources CONFIGURE_DEPENDS *.c host/*.c files/*.c buffers/*.c session/*.c engines/*.c)
add_library(pttrace_record STATIC ${sources})
target_link_libraries(pttrace_record PUBLIC pttrace_core PkgConfig::TRACEFS)

# Plugins are built beside the program, and installed here.
set(PTTRACE_PLUGIN_DIR lib/pttrace CACHE INTERNAL "")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
file(RELATIVE_PATH plugins_from_program /${CMAKE_INSTALL_BINDIR} /${PTTRACE_PLUGIN_DIR})
target_compile_definitions(pttrace_record PRIVATE PLUGINS_FROM_PROGRAM="${plugins_from_program}")

foreach(folder engines/pt engines/translate engines/uprobe engines/emulate engines/python kernel selftest)
	add_subdirectory(${folder})
endforeach()
