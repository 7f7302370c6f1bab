# Each .c file here is a program that scripts/bench runs.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
	get_filename_component(name ${source} NAME_WE)
	add_executable(bench_${name} ${source})
	target_link_libraries(bench_${name} PRIVATE pttrace_view pttrace_record pttrace_core)
endforeach()
