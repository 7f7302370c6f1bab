# What is installed, and the .deb. Each plugin's own folder installs it.
include(CMakePackageConfigHelpers)

install(TARGETS pttrace)
install(TARGETS libpttrace EXPORT pttrace INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/pttrace TYPE INCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)

# These name other files only by relative paths, so the prefix can be moved.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pttrace)
set_target_properties(libpttrace PROPERTIES EXPORT_NAME pttrace)
install(EXPORT pttrace NAMESPACE pttrace:: FILE pttraceConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(pttraceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pttraceConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH includes_from_libraries
	${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(pttrace.pc.in pttrace.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pttrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

find_program(HELP2MAN help2man REQUIRED)
add_custom_command(OUTPUT man1/pttrace.1.gz
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual $<TARGET_FILE:pttrace> man1
	DEPENDS pttrace ${CMAKE_CURRENT_SOURCE_DIR}/manual pttrace.h2m)
add_custom_target(manual ALL DEPENDS man1/pttrace.1.gz)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 TYPE MAN)

install(FILES completion.bash
	DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME pttrace)
# Debian's zsh looks in one folder under /usr, and in another under /usr/local.
install(CODE [[
	set(zsh_folder site-functions)
	if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
		set(zsh_folder vendor-completions)
	endif()
]])
install(FILES completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder} RENAME _pttrace)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The pttrace project")
set(CPACK_PACKAGE_DESCRIPTION "Records with Intel PT, a code cache, uprobes, an emulator or a Python hook, and prints
a timed call tree, an exact profile or a flame graph. The program needs no
rebuild. The package also holds libpttrace and its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# dpkg-shlibdeps does not see the libraries that are loaded at first use.
string(REGEX MATCH "^[0-9]+" capstone_major ${CORE_capstone_VERSION})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS qemu-user)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libarchive13, libcapstone${capstone_major}, libjansson4, libncursesw6, libtracecmd1")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
