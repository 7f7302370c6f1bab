# Programs that link the installed library need the same compiler and sanitizers.
if(PTTRACE_SANITIZE)
	set(flags -fsanitize=${PTTRACE_SANITIZE})
endif()
target_compile_definitions(install_prefix PRIVATE CMAKE="${CMAKE_COMMAND}"
	COMPILER="${CMAKE_C_COMPILER}" FLAGS="${flags}" LIBDIR="${CMAKE_INSTALL_LIBDIR}")
add_dependencies(install_prefix pttrace libpttrace manual)

# A sanitizer's runtime needs more than glibc.
add_dependencies(install_dist pttrace libpttrace manual)
if(PTTRACE_SANITIZE)
	set_tests_properties(install_dist PROPERTIES DISABLED ON)
endif()
