/* What is special about a function. */
#pragma once

enum function_flag {
	FUNCTION_PLT = 1 << 0,            /* a whole PLT section; module_import() names its jumps */
	FUNCTION_THUNK = 1 << 1,          /* a retpoline or return thunk */
	FUNCTION_FRAGMENT = 1 << 2,       /* a split-off part whose function is not known */
	FUNCTION_UNBOUNDED = 1 << 3,      /* code with neither a symbol nor unwind information */
	FUNCTION_SETJMP = 1 << 4,         /* a later jump can return from it again */
	FUNCTION_SWITCHES_STACK = 1 << 5, /* loads the stack pointer of another context */
	FUNCTION_NO_CODE = 1 << 6,        /* made by symbolizer_named() */
	FUNCTION_PROGRAM_ENTRY = 1 << 7,  /* begins at the file's entry point */
	FUNCTION_CONSTRUCTOR = 1 << 8,    /* is in .preinit_array, .init_array or .fini_array */
	FUNCTION_CRT = 1 << 9,            /* the toolchain's glue: .init, .fini and crtbegin.o */
	FUNCTION_BORROWS_STACK = 1 << 11, /* makes a call on another stack, and comes back */
	FUNCTION_STARTS_FIBER = 1 << 12,  /* calls a function on a stack that is suspended apart */
	FUNCTION_UNWINDER = 1 << 13,      /* leaves by jumping to an exception's handler */
	FUNCTION_SCHEDULER = 1 << 14,     /* the coroutine that switched to it is now suspended */
};
