cmake_minimum_required(VERSION 3.18)
project(pttrace VERSION 0.2.0 LANGUAGES C ASM
	DESCRIPTION "Shows every call and return that a Linux program made")

option(PTTRACE_WERROR "Treat warnings as errors" OFF)
option(PTTRACE_TESTS "Build the tests, if cmocka is installed" ON)
set(PTTRACE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE PTTRACE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
	-Wno-missing-field-initializers $<$<BOOL:${PTTRACE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# Targets that are not loaded into other programs link this.
add_library(sanitizers INTERFACE)
if(PTTRACE_SANITIZE)
	target_compile_options(sanitizers INTERFACE
		-fsanitize=${PTTRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
	target_link_options(sanitizers INTERFACE -fsanitize=${PTTRACE_SANITIZE})
endif()

include(cmake/core.cmake)

foreach(part src/record src/view src/cli examples bench packaging)
	add_subdirectory(${part})
endforeach()

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(PTTRACE_TESTS AND CMOCKA_FOUND)
	enable_testing()
	add_subdirectory(tests)
endif()
