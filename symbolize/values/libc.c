/* Common functions of the C library. Debug information would not have the names of their flags. */
#include "support/text.h"
#include "symbolize/values/field.h"
#include "symbolize/values/signature.h"
#include "symbolize/x86/encoding.h"

#include <inttypes.h>

/* Each type is a letter in the table of functions. The numbers are those of Linux on x86-64. */
static const struct {
	char letter;
	const char *kind, *names;
} types[] = {
	{ 'i', "i4", "" },
	{ 'l', "i8", "" },
	{ 'u', "u4", "" },
	{ 'z', "u8", "" },
	{ 'x', "x4", "" },
	{ 'p', "p8", "" },
	{ 's', "s", "" },
	{ 'c', "c1", "" },
	{ 'm', "o4", "" },
	{ 'D', "i4", " AT_FDCWD=-100" },
	{ 'O', "m4",
	  " O_RDONLY=0/3 O_WRONLY=1/3 O_RDWR=2/3 O_CREAT=0100 O_EXCL=0200 O_NOCTTY=0400 O_TRUNC=01000"
	  " O_APPEND=02000 O_NONBLOCK=04000 O_SYNC=04010000 O_DSYNC=010000 O_DIRECT=040000"
	  " O_TMPFILE=020200000 O_DIRECTORY=0200000 O_NOFOLLOW=0400000 O_NOATIME=01000000"
	  " O_CLOEXEC=02000000 O_PATH=010000000" },
	{ 'N', "m4", " O_NONBLOCK=04000 O_CLOEXEC=02000000" },
	{ 'A', "m4", " F_OK=0 R_OK=4 W_OK=2 X_OK=1" },
	{ 'T', "m4", " AT_SYMLINK_NOFOLLOW=0x100 AT_REMOVEDIR=0x200 AT_EMPTY_PATH=0x1000" },
	{ 'W', "i4", " SEEK_SET=0 SEEK_CUR=1 SEEK_END=2 SEEK_DATA=3 SEEK_HOLE=4" },
	{ 'P', "m4", " PROT_NONE=0 PROT_READ=1 PROT_WRITE=2 PROT_EXEC=4" },
	{ 'M', "m4",
	  " MAP_SHARED=1 MAP_PRIVATE=2 MAP_FIXED=0x10 MAP_ANONYMOUS=0x20 MAP_LOCKED=0x2000"
	  " MAP_NORESERVE=0x4000 MAP_POPULATE=0x8000 MAP_STACK=0x20000 MAP_HUGETLB=0x40000"
	  " MAP_FIXED_NOREPLACE=0x100000" },
	{ 'F', "i4",
	  " F_DUPFD=0 F_GETFD=1 F_SETFD=2 F_GETFL=3 F_SETFL=4 F_GETLK=5 F_SETLK=6 F_SETLKW=7"
	  " F_OFD_GETLK=36 F_OFD_SETLK=37 F_OFD_SETLKW=38 F_DUPFD_CLOEXEC=1030" },
	{ 'L', "m4", " LOCK_SH=1 LOCK_EX=2 LOCK_NB=4 LOCK_UN=8" },
	{ 'I', "i4", " AF_UNSPEC=0 AF_UNIX=1 AF_INET=2 AF_INET6=10 AF_NETLINK=16 AF_PACKET=17" },
	{ 'S', "m4",
	  " SOCK_STREAM=1/15 SOCK_DGRAM=2/15 SOCK_RAW=3/15 SOCK_SEQPACKET=5/15 SOCK_NONBLOCK=04000"
	  " SOCK_CLOEXEC=02000000" },
	{ 'G', "m4",
	  " MSG_OOB=1 MSG_PEEK=2 MSG_DONTWAIT=0x40 MSG_WAITALL=0x100 MSG_NOSIGNAL=0x4000" },
	{ 'C', "i4", " EPOLL_CTL_ADD=1 EPOLL_CTL_DEL=2 EPOLL_CTL_MOD=3" },
	{ 'K', "i4",
	  " SIGHUP=1 SIGINT=2 SIGQUIT=3 SIGILL=4 SIGTRAP=5 SIGABRT=6 SIGBUS=7 SIGFPE=8 SIGKILL=9"
	  " SIGUSR1=10 SIGSEGV=11 SIGUSR2=12 SIGPIPE=13 SIGALRM=14 SIGTERM=15 SIGCHLD=17 SIGCONT=18"
	  " SIGSTOP=19 SIGTSTP=20 SIGWINCH=28" },
	{ 'H', "m4", " WNOHANG=1 WUNTRACED=2 WCONTINUED=8" },
	{ 'R', "m4",
	  " RTLD_LAZY=1 RTLD_NOW=2 RTLD_NOLOAD=4 RTLD_GLOBAL=0x100 RTLD_NODELETE=0x1000" },
	{ 'Y', "i4",
	  " CLOCK_REALTIME=0 CLOCK_MONOTONIC=1 CLOCK_PROCESS_CPUTIME_ID=2 CLOCK_THREAD_CPUTIME_ID=3"
	  " CLOCK_MONOTONIC_RAW=4 CLOCK_BOOTTIME=7" },
};

/* Besides those letters: 'b' is a buffer whose length is the next argument, '?' has the mode that
 * follows shown only for a new file, and '.' stands for more arguments. In the result, '!' says
 * that -1 or NULL comes with an errno. */
static const struct libc_function {
	const char *names, *arguments, *result;
} functions[] = {
	{ "open __open_2 __open64_2", "sO?m", "i!" },
	{ "openat __openat_2 __openat64_2", "DsO?m", "i!" },
	{ "creat mkdir chmod mkfifo", "sm", "i!" },
	{ "close dup fsync fdatasync fchdir epoll_create", "i", "i!" },
	{ "dup2 listen shutdown", "ii", "i!" },
	{ "dup3", "iiN", "i!" },
	{ "read __read_chk getdents", "ipz", "l!" },
	{ "write", "ibz", "l!" },
	{ "pread", "ipzl", "l!" },
	{ "pwrite", "ibzl", "l!" },
	{ "readv writev", "ipi", "l!" },
	{ "lseek", "ilW", "l!" },
	{ "ftruncate", "il", "i!" },
	{ "truncate", "sl", "i!" },
	{ "stat lstat statfs statvfs", "sp", "i!" },
	{ "fstat fstatfs", "ip", "i!" },
	{ "fstatat", "DspT", "i!" },
	{ "statx", "DsTxp", "i!" },
	{ "access", "sA", "i!" },
	{ "faccessat", "DsAx", "i!" },
	{ "unlink remove rmdir chdir chroot unsetenv", "s", "i!" },
	{ "unlinkat", "DsT", "i!" },
	{ "rename link symlink", "ss", "i!" },
	{ "readlink", "spz", "l!" },
	{ "realpath", "sp", "s!" },
	{ "getcwd", "pz", "s!" },
	{ "fchmod", "im", "i!" },
	{ "fcntl", "iF.", "i!" },
	{ "ioctl", "ix.", "i!" },
	{ "flock", "iL", "i!" },
	{ "pipe", "p", "i!" },
	{ "pipe2", "pN", "i!" },
	{ "opendir", "s", "p!" },
	{ "readdir", "p", "p" },
	{ "closedir fclose fflush fileno pclose", "p", "i!" },
	{ "fopen popen", "ss", "p!" },
	{ "fdopen", "is", "p!" },
	{ "fread fwrite", "pzzp", "z" },
	{ "fgets", "pip", "s" },
	{ "fputs", "sp", "i" },
	{ "fputc putc", "cp", "i" },
	{ "putchar", "c", "i" },
	{ "fseek fseeko", "plW", "i!" },
	{ "ftell ftello", "p", "l!" },
	{ "puts atoi system", "s", "i" },
	{ "perror", "s", "" },
	{ "printf", "s.", "i" },
	{ "__printf_chk dprintf", "is.", "i" },
	{ "fprintf sprintf", "ps.", "i" },
	{ "__fprintf_chk", "pis.", "i" },
	{ "snprintf", "pzs.", "i" },
	{ "malloc", "z", "p!" },
	{ "calloc aligned_alloc", "zz", "p!" },
	{ "realloc", "pz", "p!" },
	{ "posix_memalign", "pzz", "i" },
	{ "free", "p", "" },
	{ "mmap", "pzPMil", "p!" },
	{ "munmap", "pz", "i!" },
	{ "mprotect", "pzP", "i!" },
	{ "madvise", "pzi", "i!" },
	{ "memcpy memmove", "ppz", "p" },
	{ "memset memchr", "piz", "p" },
	{ "memcmp", "ppz", "i" },
	{ "strlen", "s", "z" },
	{ "strcmp strcasecmp strcoll", "ss", "i" },
	{ "strncmp strncasecmp", "ssz", "i" },
	{ "strcpy", "ps", "s" },
	{ "strchr strrchr", "sc", "s" },
	{ "strstr", "ss", "s" },
	{ "strdup getenv secure_getenv", "s", "s" },
	{ "strtol strtoll", "spi", "l" },
	{ "strtoul strtoull", "spi", "z" },
	{ "strerror", "i", "s" },
	{ "setenv", "ssi", "i!" },
	{ "setlocale", "is", "s" },
	{ "qsort", "pzzp", "" },
	{ "socket", "ISi", "i!" },
	{ "connect bind", "ipu", "i!" },
	{ "accept", "ipp", "i!" },
	{ "accept4", "ippN", "i!" },
	{ "send", "ibzG", "l!" },
	{ "recv", "ipzG", "l!" },
	{ "sendto", "ibzGpu", "l!" },
	{ "recvfrom", "ipzGpp", "l!" },
	{ "sendmsg recvmsg", "ipG", "l!" },
	{ "setsockopt", "iiipu", "i!" },
	{ "getaddrinfo", "sspp", "i" },
	{ "poll", "pzi", "i!" },
	{ "select", "ipppp", "i!" },
	{ "epoll_create1", "N", "i!" },
	{ "epoll_ctl", "iCip", "i!" },
	{ "epoll_wait", "ipii", "i!" },
	{ "fork", "", "i!" },
	{ "getpid getppid gettid getuid geteuid sched_yield", "", "i" },
	{ "execve", "spp", "i!" },
	{ "execv execvp", "sp", "i!" },
	{ "waitpid", "ipH", "i!" },
	{ "exit _exit", "i", "" },
	{ "kill", "iK", "i!" },
	{ "raise", "K", "i" },
	{ "signal", "Kp", "p" },
	{ "sigaction", "Kpp", "i!" },
	{ "sleep", "u", "u" },
	{ "usleep", "u", "i!" },
	{ "nanosleep", "pp", "i!" },
	{ "clock_gettime", "Yp", "i!" },
	{ "dlopen", "sR", "p" },
	{ "dlsym", "ps", "p" },
	{ "pthread_create", "pppp", "i" },
	{ "pthread_join pthread_cond_wait", "pp", "i" },
	{ "pthread_cond_timedwait", "ppp", "i" },
	{ "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_cond_signal "
	  "pthread_cond_broadcast dlclose",
	  "p", "i" },
};

static bool has_name(const char *names, const char *name, size_t length)
{
	for (; *names; names += strspn(names, " ")) {
		size_t own = strcspn(names, " ");

		if (own == length && memcmp(names, name, length) == 0)
			return true;
		names += own;
	}
	return false;
}

/* open64 is open. */
static const struct libc_function *find_function(const char *symbol)
{
	size_t length = strcspn(symbol, "@");

	if (length > 2 && starts_with(symbol + length - 2, "64"))
		length -= 2;
	for (size_t i = 0; i < COUNT_OF(functions); i++)
		if (has_name(functions[i].names, symbol, length))
			return &functions[i];
	return NULL;
}

bool is_known_libc_function(const char *symbol)
{
	return find_function(symbol);
}

static void write_field(FILE *out, char letter, const char *place)
{
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (types[i].letter == letter)
			fprintf(out, "<%s %s%s>", types[i].kind, place, types[i].names);
}

void signature_from_libc(struct signature_text out, const char *symbol, struct errno_place place)
{
	static const char *const registers[] = { "rdi", "rsi", "rdx", "rcx", "r8", "r9", "" };
	const struct libc_function *function = find_function(symbol);
	const char *const *next = registers;

	for (const char *letter = function->arguments; *letter; letter++) {
		if (*letter == '?') {
			fprintf(out.arguments, "<%c O_CREAT=0100 O_TMPFILE=020200000>", FIELD_IF);
			continue;
		}
		fputs(next > registers ? ", " : "", out.arguments);
		if (*letter == '.')
			fputs("...", out.arguments);
		else if (*letter == 'b')
			fprintf(out.arguments, "<%c %s %s>", FIELD_COUNTED, next[0], next[1]);
		else
			write_field(out.arguments, *letter, *next);
		next++;
	}
	write_field(out.result, *function->result, "rax");
	if (strchr(function->result, '!') && *place.text)
		fprintf(out.result, "<%c4 %s>", FIELD_ERRNO, place.text);
}

/* That function adds two things: the thread pointer at %fs:0, and a constant or a GOT slot. */
struct errno_place errno_place_from(struct region code, uint64_t entry)
{
	struct errno_place place = { "" }, none = { "" };
	struct x86_instruction insn;
	unsigned thread_reads = 0, others = 0;

	for (size_t at = 0;
	     at < code.size && x86_parse(X86_64, code.bytes + at, code.size - at, &insn);
	     at += insn.size) {
		const uint8_t *bytes = code.bytes + at;
		int64_t number =
			x86_signed(bytes + insn.immediate_offset, insn.immediate_size) +
			x86_signed(bytes + insn.displacement_offset, insn.displacement_size);

		if (insn.flow != X86_NO_BRANCH)
			return insn.flow == X86_RETURN && thread_reads == 1 && others == 1 ? place
											   : none;
		thread_reads += insn.prefixes & X86_HAS_FS && !number;
		if (!number)
			continue;
		others++;
		if (insn.rip_relative)
			snprintf(place.text, sizeof(place.text), "tls%+" PRId32 "+0",
				 (int32_t)(code.address + at + insn.size + number - entry));
		else
			snprintf(place.text, sizeof(place.text), "fs%+" PRId32, (int32_t)number);
	}
	return none;
}
