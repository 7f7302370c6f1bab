file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(pttrace_record PRIVATE ${sources})

# The runtime is a flat image that pttrace carries and copies into each traced process. It has no
# libc, and leaves the program's vector registers and TLS alone.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.c)
add_executable(translate_runtime runtime/entry.S ${runtime_sources}
	${PROJECT_SOURCE_DIR}/symbolize/x86/encoding.c)
target_compile_options(translate_runtime PRIVATE -O2 -ffreestanding -mgeneral-regs-only
	-fno-stack-protector -fcf-protection=none -fno-jump-tables -U_FORTIFY_SOURCE)
target_link_options(translate_runtime PRIVATE -nostdlib -static-pie -fuse-ld=bfd
	-T ${CMAKE_CURRENT_SOURCE_DIR}/runtime/runtime.ld LINKER:--entry=0,--build-id=none)
set_target_properties(translate_runtime PROPERTIES
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/runtime.ld)

add_custom_command(OUTPUT runtime.bin
	COMMAND ${CMAKE_OBJCOPY} -O binary -j .text $<TARGET_FILE:translate_runtime> runtime.bin
	DEPENDS translate_runtime)
add_library(translate_image STATIC image.S runtime.bin)
set_source_files_properties(image.S PROPERTIES
	OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/runtime.bin
	COMPILE_DEFINITIONS RUNTIME_IMAGE="${CMAKE_CURRENT_BINARY_DIR}/runtime.bin")
target_link_libraries(pttrace_record PRIVATE translate_image)
