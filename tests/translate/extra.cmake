foreach(program ${programs})
	add_dependencies(${program} pttrace)
endforeach()
