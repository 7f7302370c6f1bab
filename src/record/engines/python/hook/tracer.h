/* Follows the frames of one thread, and logs them. Threads share nothing, so none takes a lock. */
#pragma once

#include "src/record/engines/python/hook/names.h"
#include "src/record/engines/python/hook/sender.h"
#include "support/vec.h"

struct python_frame {
	struct name *name;
	/* CPython's frame, or for a C function its caller's. NULL unless stacks are checked. */
	const PyObject *object;
};

struct tracer {
	VEC(struct python_frame) frames;
	const PyObject *running; /* the .object for a frame that begins now */
	struct python_names names;
	struct sender sender;
	struct tracer *next;
	bool taken;  /* by a thread; when that ends, the next new one gets it */
	bool forked; /* its frames are the parent's, and not in this process's log yet */
};

/* NULL unless the thread's frames are known and logged. */
extern __thread struct tracer *ready_tracer __attribute__((tls_model("initial-exec")));

/* Set once the program can switch stacks unseen. Each event is then checked against the real one.
 */
extern _Atomic bool checks_stacks;

bool tracers_init(void);

struct tracer *tracer_prepare(bool entering_code);

/* The calling thread's tracer, or NULL if it is not recorded. @entering_code says that the event
 * at hand is the start of the thread's innermost frame. */
static inline struct tracer *tracer_get(bool entering_code)
{
	return ready_tracer && !checks_stacks ? ready_tracer : tracer_prepare(entering_code);
}

/* NULL if the thread has no frames. */
static inline struct name *tracer_innermost(const struct tracer *tracer)
{
	return tracer->frames.count ? tracer->frames.items[tracer->frames.count - 1].name : NULL;
}

/* Whether @frame, which may be NULL, is the innermost Python frame that was logged. */
bool tracer_is_in(const struct tracer *tracer, PyObject *frame);

/* @name is NULL if memory ran out. */
void tracer_enter(struct tracer *tracer, struct name *name, uint16_t notes);
void tracer_leave_code(struct tracer *tracer, PyObject *code, uint16_t notes);
void tracer_leave_c(struct tracer *tracer, const PyMethodDef *definition, uint16_t notes);

/* Logs a gap, and ends every frame there. The thread's next event finds its frames anew. */
void tracer_lose_track(const char *reason);
