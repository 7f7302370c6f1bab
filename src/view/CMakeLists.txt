pkg_check_modules(VIEW REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(pttrace_view STATIC ${sources})
target_link_libraries(pttrace_view PUBLIC pttrace_core PkgConfig::VIEW)
