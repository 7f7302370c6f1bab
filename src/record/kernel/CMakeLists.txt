file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(pttrace_record PRIVATE ${sources})

# The names of the system calls, from the kernel's headers.
foreach(bits 64 32)
	find_file(SYSCALL_HEADER_${bits} asm/unistd_${bits}.h REQUIRED)
	file(STRINGS ${SYSCALL_HEADER_${bits}} syscalls REGEX "^#define __NR_")
	list(TRANSFORM syscalls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",\n")
	string(JOIN "" syscalls ${syscalls})
	file(CONFIGURE OUTPUT syscall_names_${bits}.inc CONTENT "${syscalls}")
endforeach()
target_include_directories(pttrace_record PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
