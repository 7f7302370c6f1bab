# Builds as part of pttrace, or alone against an installed libpttrace.
cmake_minimum_required(VERSION 3.18)
project(pttrace_examples C)

if(TARGET libpttrace)
	set(libraries libpttrace sanitizers)
else()
	find_package(pttrace REQUIRED)
	set(libraries pttrace::pttrace)
endif()

foreach(example count_calls slow_calls)
	add_executable(${example} ${example}.c)
	target_link_libraries(${example} PRIVATE ${libraries})
endforeach()
