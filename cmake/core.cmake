# libpttrace. The program and the tests link pttrace_core, the same code with its insides visible.
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET libelf libdw capstone libzstd zlib libutf8proc
	libarchive libtracecmd)
find_library(IPT_LIBRARY ipt REQUIRED)
find_library(IBERTY_LIBRARY NAMES iberty_pic iberty REQUIRED)

# Debian keeps libiberty's headers in a folder of that name, and others do not. Red Hat ships only
# these three, so no others are to be used.
find_path(IBERTY_HEADERS demangle.h PATH_SUFFIXES libiberty REQUIRED)
foreach(header demangle.h hashtab.h libiberty.h)
	file(CONFIGURE OUTPUT system/libiberty/${header} CONTENT "#include \"${IBERTY_HEADERS}/${header}\"\n")
endforeach()
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/system)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(pttrace_support STATIC ${support_sources})
target_link_libraries(pttrace_support PUBLIC PkgConfig::CORE ${IBERTY_LIBRARY} sanitizers)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS symbolize/*.c decoder/*.c)
add_library(pttrace_objects OBJECT ${core_sources})
target_link_libraries(pttrace_objects PUBLIC
	pttrace_support ${IPT_LIBRARY} Threads::Threads)

add_library(pttrace_core STATIC)
target_link_libraries(pttrace_core PUBLIC pttrace_objects)

add_library(libpttrace SHARED)
target_link_libraries(libpttrace PRIVATE pttrace_objects)
target_link_options(libpttrace PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(libpttrace PROPERTIES
	OUTPUT_NAME pttrace VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Packing neighbouring fields into vectors costs these loops more than the stores that it saves.
set_source_files_properties(decoder/pt/walk.c decoder/stack/fast_path.c
	decoder/log/call_chunk.c PROPERTIES
	COMPILE_OPTIONS -fno-tree-slp-vectorize)
