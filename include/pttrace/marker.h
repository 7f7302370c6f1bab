/* Markers for `pttrace --markers`, in the forms of Android's atrace. There is nothing to link.
 *
 * Unless the program is being traced, each call is one load and one branch. All are safe in threads
 * and after fork(), and leave errno alone. A name is cut to about 1,000 bytes. */
#ifndef PTTRACE_MARKER_H
#define PTTRACE_MARKER_H

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define PTTRACE_MARKER_INLINE static __inline__ __attribute__((always_inline, unused))

/* Not for use. 0 until the first marker, -1 if nobody is tracing, and else the descriptor. */
extern int pttrace_marker_state;
__attribute__((weak, visibility("default"))) int pttrace_marker_state;

/* Not for use. pttrace sets PTTRACE_MARKERS; set it yourself to write to another tracer. */
PTTRACE_MARKER_INLINE int pttrace_marker_open(void)
{
	int fd = -1, state = -1, expected = 0;

	if (getenv("PTTRACE_MARKERS")) {
		fd = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
		if (fd < 0)
			fd = open("/sys/kernel/debug/tracing/trace_marker", O_WRONLY);
	}
	if (fd >= 0) {
		/* A high number leaves the program's own as they would be, and is unlikely to
		 * become another file's if the program closes all of its descriptors. */
		state = fcntl(fd, F_DUPFD, 900);
		close(fd);
	}
	if (state >= 0)
		fcntl(state, F_SETFD, FD_CLOEXEC);
	if (__atomic_compare_exchange_n(&pttrace_marker_state, &expected, state, 0,
					__ATOMIC_RELAXED, __ATOMIC_RELAXED))
		return state;
	if (state >= 0)
		close(state);
	return expected;
}

/* Not for use. */
static __attribute__((cold, noinline, unused)) void
pttrace_marker_write(char form, const char *name, long long value)
{
	int saved_errno = errno, size;
	int fd = __atomic_load_n(&pttrace_marker_state, __ATOMIC_RELAXED);
	char line[1024];

	if (!fd)
		fd = pttrace_marker_open();
	if (fd > 0) {
		if (form == 'C' || form == 'S' || form == 'F')
			size = snprintf(line, sizeof(line), "%c|%d|%.980s|%lld", form,
					(int)getpid(), name, value);
		else
			size = snprintf(line, sizeof(line), "%c|%d|%.980s", form, (int)getpid(),
					name);
		if (write(fd, line, (size_t)size) < 0 && errno == EBADF && fcntl(fd, F_GETFD) < 0)
			__atomic_store_n(&pttrace_marker_state, 0, __ATOMIC_RELAXED);
	}
	errno = saved_errno;
}

/* Not for use. */
PTTRACE_MARKER_INLINE void pttrace_marker_put(char form, const char *name, long long value)
{
	if (__builtin_expect(__atomic_load_n(&pttrace_marker_state, __ATOMIC_RELAXED) >= 0, 0))
		pttrace_marker_write(form, name, value);
}

/* Whether markers go anywhere; for a name that takes work to make. */
PTTRACE_MARKER_INLINE int pttrace_markers_on(void)
{
	int state = __atomic_load_n(&pttrace_marker_state, __ATOMIC_RELAXED);

	if (__builtin_expect(!state, 0)) {
		int saved_errno = errno;

		state = pttrace_marker_open();
		errno = saved_errno;
	}
	return state > 0;
}

/* Not for use. Once there are threads, a high descriptor takes the kernel milliseconds. */
static __attribute__((constructor)) void pttrace_marker_start(void)
{
	pttrace_markers_on();
}

/* A moment. */
PTTRACE_MARKER_INLINE void pttrace_mark(const char *text)
{
	pttrace_marker_put('I', text, 0);
}

/* A span of the calling thread. Spans nest. */
PTTRACE_MARKER_INLINE void pttrace_mark_begin(const char *name)
{
	pttrace_marker_put('B', name, 0);
}

PTTRACE_MARKER_INLINE void pttrace_mark_end(void)
{
	pttrace_marker_put('E', "", 0);
}

PTTRACE_MARKER_INLINE void pttrace_mark_counter(const char *name, long long value)
{
	pttrace_marker_put('C', name, value);
}

/* A span that may overlap others, or end in another thread. @cookie tells it from its namesakes. */
PTTRACE_MARKER_INLINE void pttrace_mark_async_begin(const char *name, long long cookie)
{
	pttrace_marker_put('S', name, cookie);
}

PTTRACE_MARKER_INLINE void pttrace_mark_async_end(const char *name, long long cookie)
{
	pttrace_marker_put('F', name, cookie);
}

/* PTTRACE_PTWRITE(value): puts a 64-bit integer into the Intel PT trace, where the pt engine shows
 * it as a counter named "ptwrite". It makes no system call, and does not need --markers. On a
 * processor without the PTWRITE instruction it does nothing; @value is evaluated once either way.
 */
#define PTTRACE_PTWRITE(value) pttrace_marker_ptwrite((long long)(value))

#ifdef __x86_64__
/* Not for use. CPUID is slow in a virtual machine, so it is asked once. */
PTTRACE_MARKER_INLINE int pttrace_marker_has_ptwrite(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(0x14, 0, &eax, &ebx, &ecx, &edx) && (ebx & 0x10);
}

/* Not for use. */
PTTRACE_MARKER_INLINE void pttrace_marker_ptwrite(long long value)
{
	static int known; /* 1 with the instruction, -1 without */
	int state = __atomic_load_n(&known, __ATOMIC_RELAXED);

	if (__builtin_expect(!state, 0)) {
		state = pttrace_marker_has_ptwrite() ? 1 : -1;
		__atomic_store_n(&known, state, __ATOMIC_RELAXED);
	}
	if (state > 0)
		__asm__ volatile("ptwrite %0" : : "r"(value));
}
#else
PTTRACE_MARKER_INLINE void pttrace_marker_ptwrite(long long value)
{
	(void)value;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
