file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(pttrace_record PRIVATE ${sources})
