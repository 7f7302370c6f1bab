# Variants of the actor; see guest.h. They are never sanitized, as the model steps each instruction.
set(folder ${PROJECT_BINARY_DIR}/fixtures/pmu)
set(source ${PROJECT_SOURCE_DIR}/fixtures/pmu)
function(add_pmu_fixture name)
	add_custom_command(OUTPUT ${folder}/${name}
		COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
		COMMAND ${CMAKE_C_COMPILER} -O1 -D_GNU_SOURCE -Wall -Wextra
			-I${PROJECT_SOURCE_DIR}/include -o ${folder}/${name} ${ARGN}
		DEPENDS ${source}/actor.c ${source}/round.c ${source}/round.h
			${PROJECT_SOURCE_DIR}/include/pttrace/marker.h)
	set(fixtures ${fixtures} ${folder}/${name} PARENT_SCOPE)
endfunction()
set(fixtures)
add_pmu_fixture(actor -static -DSTATIC ${source}/actor.c ${source}/round.c)
add_pmu_fixture(moving -fpie -pie ${source}/actor.c ${source}/round.c)
add_pmu_fixture(moving-lld -fpie -pie -fuse-ld=lld ${source}/round.c ${source}/actor.c)
add_pmu_fixture(loader -fpie -pie -DWITHOUT_ROUND ${source}/actor.c)
add_pmu_fixture(libround.so -fpic -shared ${source}/round.c)
add_custom_target(pmu_fixtures DEPENDS ${fixtures})
add_dependencies(pmu_shared pmu_fixtures pttrace pttrace-self-test)
set_tests_properties(pmu_guest_only pmu_guest_rings pmu_guest_trees PROPERTIES LABELS guest)

# pttrace itself, linked so that it sees a made-up machine. It lies beside the real one, to find the
# same plugins.
add_executable(pttrace-mocked ${CMAKE_CURRENT_LIST_DIR}/mock/machine.c $<TARGET_OBJECTS:pttrace>)
get_target_property(libraries pttrace LINK_LIBRARIES)
target_link_libraries(pttrace-mocked PRIVATE ${libraries})
foreach(call open syscall mmap)
	target_link_options(pttrace-mocked PRIVATE LINKER:--wrap=${call})
endforeach()
set_target_properties(pttrace-mocked PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(pmu_refusals pttrace-mocked)
