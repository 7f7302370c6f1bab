foreach(program ${programs})
	add_dependencies(${program} pttrace)
endforeach()

# Every view, with nothing of libpttrace but what the shared library exports.
add_executable(on_shared_library views/shared/main.c)
target_link_libraries(on_shared_library PRIVATE
	-Wl,--whole-archive pttrace_view -Wl,--no-whole-archive libpttrace)
add_dependencies(views_library on_shared_library)
