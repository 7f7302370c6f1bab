# In each folder, every test_*.c is a cmocka program, and the other .c files are shared by them.
# A folder's extra.cmake can add to that; it sees the folder's programs in ${programs}.
file(GLOB harness_sources CONFIGURE_DEPENDS lib/*.c)
add_library(harness STATIC ${harness_sources})
target_compile_definitions(harness PUBLIC
	SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(harness PUBLIC
	$<TARGET_NAME_IF_EXISTS:pttrace_view> $<TARGET_NAME_IF_EXISTS:pttrace_record>
	pttrace_core PkgConfig::CMOCKA m)

file(GLOB areas CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(area ${areas})
	file(GLOB tests CONFIGURE_DEPENDS ${area}/test_*.c)
	file(GLOB shared CONFIGURE_DEPENDS ${area}/*.c)
	file(GLOB extra CONFIGURE_DEPENDS ${area}/extra.cmake)
	list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
	if(tests AND shared)
		add_library(${area}_shared STATIC ${shared})
		target_link_libraries(${area}_shared PUBLIC harness)
	endif()
	set(programs)
	foreach(source ${tests})
		get_filename_component(name ${source} NAME_WE)
		string(REPLACE test_ ${area}_ name ${name})
		add_executable(${name} ${source})
		target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${area}_shared> harness)
		add_test(NAME ${name} COMMAND ${name})
		set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS ${area})
		list(APPEND programs ${name})
	endforeach()
	if(extra)
		include(${extra})
	endif()
endforeach()
