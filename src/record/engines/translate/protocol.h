/* What the recorder and the runtime in a traced process share: the channel's header and slots, and
 * the start of the runtime's image. */
#pragma once

#include "decoder/log/call_format.h"
#include "src/record/buffers/channel.h"
#include "symbolize/values/capture.h"

#include <stddef.h>

/* In the order of their numbers in instructions. */
enum reg {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15,
	REG_COUNT
};

#define SYSCALL_SIZE 2

struct regs {
	uint64_t r[REG_COUNT];
	uint64_t rip, rflags;
};

/* Why a process or thread runs on untraced. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_MEMORY,
	OBSTACLE_CHANNEL,
	OBSTACLE_INSTRUCTION,
	OBSTACLE_GS,
	OBSTACLE_SECCOMP,
	OBSTACLE_RSEQ,
	OBSTACLE_SHADOW_STACK,
	OBSTACLE_RESTRICTION,
	OBSTACLE_DEBUGGED,
	OBSTACLE_UNREADABLE,
	OBSTACLE_OVERLAP,
	OBSTACLE_PRIVILEGED,
	OBSTACLE_PTRACE,
	OBSTACLE_32_BIT,
	OBSTACLE_COUNT
};

/* A call that has not returned yet. Translated code keeps a stack of these for each thread. */
struct open_call {
	uint64_t return_address; /* a nonzero top byte keeps it from matching */
	uint64_t sp;
	uint64_t continuation; /* the return address's translation */
	uint8_t status;        /* enum call_status */
	uint8_t padding[7];
};

enum call_status {
	CALL_UNLOGGED,
	CALL_IN_EARLIER_CHUNK,
	CALL_SP_LOGGED,
	CALL_LOGGED, /* or more: translated code stores the first byte of the edge's number */
};

/* The cursor holds two positions, so that one store commits an event to both. Each runs out when
 * one of its bytes becomes 0, which jrcxz can test without changing the flags. */
enum {
	CURSOR_LOG_SHIFT = 16,
	LOG_FULL = 1 << 24,
	LOG_START = LOG_FULL - (40 << 10), /* returns may go on past LOG_FULL */
	LOG_SIZE = 60 << 10,
	CALLS_EMPTY = (CALL_DEPTH_MAX - 1) * sizeof(struct open_call), /* it grows down */
	CURSOR_START_LOW = CALLS_EMPTY,
	INTERCEPTS = 512,
};

#define CURSOR_START ((uint64_t)LOG_START << CURSOR_LOG_SHIFT | CURSOR_START_LOW)

static inline uint32_t cursor_log_size(uint64_t cursor)
{
	return (uint32_t)(cursor >> CURSOR_LOG_SHIFT) - LOG_START;
}

/* A thread's part of the channel. %gs points to it while the thread is traced. */
struct thread_slot {
	/* For translated code and entry.S. */
	_Atomic uint64_t cursor;
	uint64_t not_last_stamp;
	uint64_t scratch[8]; /* by register: the program's values while a code sequence runs */
	uint64_t saved[7];   /* the registers that a system call uses, around the runtime */
	uint64_t target, enter, thread, self;
	uint64_t mask;       /* the program's blocked signals, while the runtime blocks all */
	uint64_t entered_at; /* the TSC when the thread last entered the runtime */
	uint64_t pause_end;  /* where to store the TSC on leaving it */
	uint32_t exit;       /* the link that led there */
	_Atomic uint8_t in_syscall;
	uint8_t intercepts[INTERCEPTS]; /* by number: the system calls that the runtime must see */

	/* The chunk in @log. The number changes after it has been put in the ring and emptied. */
	_Atomic uint32_t sequence;
	uint64_t chunk_ticks;
	/* The chunk in which a call began that may prove too slow, or 0. A snapshot needs it. */
	_Atomic uint32_t keep_from;

	_Alignas(64) _Atomic uint64_t head; /* of the ring of packets */
	_Alignas(64) _Atomic uint64_t tail;

	_Alignas(64) struct open_call calls[CALL_DEPTH_MAX];
	uint8_t log[LOG_SIZE];
	_Alignas(CHANNEL_PAGE) uint8_t ring[];
};

enum packet_kind {
	PACKET_CHUNK,
	PACKET_START, /* a struct packet_start follows */
	PACKET_NAME,  /* 16 bytes follow */
	PACKET_END,
	PACKET_UNTRACED, /* @value is an enum obstacle; the name of a program may follow */
	PACKET_CRASH,    /* a struct packet_crash follows */
	PACKET_FORK,     /* the thread has stopped to make a process, which inherits its calls */
};

/* In the ring, each is padded to a multiple of its own size. */
struct packet {
	uint64_t ticks;
	uint32_t value; /* of a chunk: its sequence number */
	uint16_t size;  /* of what follows */
	uint16_t kind;
};

static inline uint64_t packet_span(const struct packet *packet)
{
	return (packet->size + 2 * sizeof(*packet) - 1) / sizeof(*packet) * sizeof(*packet);
}

/* Ids are as the recorder sees them. */
struct task_ids {
	int32_t pid, tid;
};

struct packet_start {
	struct task_ids ids, parent; /* no parent where the recorder put the runtime in */
	char name[16];
};

struct packet_crash {
	uint64_t instruction, address;
	int32_t signal, code;
};

enum request_kind {
	REQUEST_REGION,   /* describe the mapping at @address */
	REQUEST_IDENTIFY, /* find the recorder's ids for the thread that calls itself @own_id */
	REQUEST_SEIZE,    /* @ids is about to call exec */
	REQUEST_RELEASE,  /* that failed */
	REQUEST_WATCH,    /* give the watch whose number is in @address: its function is reached */
	REQUEST_TRIGGER,
	REQUEST_LEAVE, /* the process runs on untraced, because of @obstacle */
};

enum region_flag {
	REGION_EXECUTABLE = 1 << 0,
	REGION_READABLE = 1 << 1,
	REGION_WRITABLE = 1 << 2,
	REGION_SHARED = 1 << 3,
	REGION_GENERATED = 1 << 4, /* no file says where its functions are */
};

enum function_mark {
	FUNCTION_IS_PLT = 1 << 0,
	FUNCTION_LEFT_OUT = 1 << 1,   /* by --only or --skip */
	FUNCTION_SKIPPED = 1 << 2,    /* so calls to it are left out too */
	FUNCTION_IS_WATCHED = 1 << 3, /* the low bits of its id are the number of its watch */
};

/* From here to the next one, the code belongs to one function. */
struct boundary {
	uint32_t offset; /* in the region */
	uint32_t function : 28;
	uint32_t marks : 4;
};

struct runtime_request {
	uint32_t kind;
	struct task_ids ids; /* of the thread that asks, or of its parent */
	int32_t own_id;
	uint32_t obstacle;
	uint64_t address;
	uint64_t ticks; /* since when the mapping can have been there */
};

enum adoption_state {
	ADOPTION_FREE,
	ADOPTION_CLAIMED,
	ADOPTION_ASKED,
};

/* A forked child asks the recorder to take its new channel, through its parent's. It holds no lock
 * for that, since it may be killed at any moment. The answer is in its file. */
struct adoption {
	_Atomic uint32_t state;
	_Atomic uint32_t answers; /* counts them */
	struct task_ids parent;
	int32_t own_pid, fd;
	uint32_t edge_count;
	uint64_t ticks; /* of the fork */
};

struct recorder_reply {
	uint32_t obstacle; /* if it could not be done */
	struct task_ids ids;
	uint32_t flags, boundary_count; /* of a region, which is empty if nothing is mapped */
	uint64_t start, end;
};

/* What to do at each call of a function. */
struct function_watch {
	uint64_t trigger_ticks; /* one that takes longer is the trigger; or 0 */
	struct function_captures captures;
};

/* A thread that the recorder has stopped, to take it out of the cache. */
struct stopped_thread {
	struct regs regs;
	uint64_t gs_base;
};

enum {
	ADOPTIONS = 32,
	WATCHES_MAX = 1 << 16,
	WATCHED_IDS = (1 << 28) - WATCHES_MAX,
	EDGE_RING = 8192,
	BOUNDARIES_MAX = 1 << 20,
};

struct shared {
	struct channel_header channel;
	uint64_t token[2]; /* a child proves with its parent's that it is one */
	_Atomic uint64_t exit_ticks;
	/* Children that have yet to ask for adoption: the channel must outlast their parent. */
	_Atomic int32_t forks;
	struct adoption adoptions[ADOPTIONS];
	int32_t pid; /* as the recorder sees it */

	_Atomic uint32_t asked, answered;
	struct runtime_request request;
	struct recorder_reply reply;

	_Alignas(64) _Atomic uint32_t edges_made;
	_Alignas(64) _Atomic uint32_t edges_saved;
	struct call_edge edges[EDGE_RING];

	_Alignas(CHANNEL_PAGE) union {
		struct boundary boundaries[BOUNDARIES_MAX];
		struct function_watch watch;
		struct stopped_thread stopped[CHANNEL_SLOTS_MAX];
	};
};

static inline struct channel_layout shared_layout(uint64_t ring_size)
{
	return (struct channel_layout){ sizeof(struct shared),
					sizeof(struct thread_slot) + ring_size };
}

struct runtime_settings {
	uint64_t base, size; /* of the image and the threads' memory after it */
	uint64_t ring_size;
	uint64_t executable; /* the address of the program's own file */
	int32_t pid, fd;
	uint32_t byte_cost; /* of logging, in 256ths of a tick */
	bool coarse, stamps_all;
	bool filtered;      /* by --only or --skip */
	bool follows_setid; /* the recorder can trace set-user-ID programs */
};

/* The start of the runtime's image. The first four are offsets in it. */
struct runtime_header {
	uint32_t start;   /* where a thread begins, with its struct injected_thread in %rdi */
	uint32_t evict;   /* takes the number of stopped threads in %rdi, and unmaps the runtime */
	uint32_t evicted; /* after the system call that does so */
	uint32_t end;     /* of its zeroed data */
	struct runtime_settings settings;
};

/* For the runtime's state of a thread, and its stack. */
#define THREAD_MEMORY (32 << 10)

/* What the recorder puts at the start of that. */
struct injected_thread {
	struct regs regs;
	uint64_t mask;
	int32_t tid;
	/* The system call that the recorder interrupted is set to run again. These pending signals
	 * must end it with EINTR instead. */
	enum {
		INTERRUPTED_BY_NONE,
		INTERRUPTED_WITHOUT_RESTART,
		INTERRUPTED_BY_ANY
	} interruption;
};
