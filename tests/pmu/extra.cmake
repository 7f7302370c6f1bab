# pttrace itself, linked so that its system calls reach a simulated kernel and PMU. It lies beside
# the real one, to find the same plugins.
file(GLOB simulator CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/sim/*.c)
add_executable(pttrace-simulated ${simulator} $<TARGET_OBJECTS:pttrace>)
get_target_property(libraries pttrace LINK_LIBRARIES)
target_link_libraries(pttrace-simulated PRIVATE ${libraries})
foreach(call open close syscall mmap munmap ioctl epoll_wait waitpid geteuid tsc_now)
	target_link_options(pttrace-simulated PRIVATE LINKER:--wrap=${call})
endforeach()
set_target_properties(pttrace-simulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(program ${programs})
	add_dependencies(${program} pttrace pttrace-simulated)
endforeach()
