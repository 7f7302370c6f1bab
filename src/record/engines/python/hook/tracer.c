#include "src/record/engines/python/hook/tracer.h"

#include <pthread.h>

#define C_MODULE "[built-in]"

__thread struct tracer *ready_tracer;
_Atomic bool checks_stacks;

/* Set once the thread has ended or could not be recorded. */
static __thread bool given_up;

static struct {
	pthread_mutex_t lock;
	pthread_key_t key; /* each thread's tracer */
	struct tracer *all;
	bool has_begun;
} tracers = { PTHREAD_MUTEX_INITIALIZER };

static void log_open(struct tracer *tracer, struct name *name, uint16_t notes)
{
	if (!name->place)
		name->place = log_name(&tracer->sender.writer, name->text,
				       name->code ? name->file : C_MODULE, name->file, name->line);
	sender_log(&tracer->sender,
		   (struct log_branch){ .to = name->place, .notes = notes, .kind = BRANCH_OPEN });
}

static void pop(struct tracer *tracer)
{
	tracer->frames.items[--tracer->frames.count].name->open_frames--;
}

static void close_frame(struct tracer *tracer, uint16_t notes)
{
	sender_log(&tracer->sender, (struct log_branch){ .notes = notes, .kind = BRANCH_CLOSE });
	pop(tracer);
}

void tracer_lose_track(const char *reason)
{
	struct tracer *tracer = ready_tracer;

	if (!tracer)
		return;

	struct log_writer *writer = &tracer->sender.writer;

	sender_log(&tracer->sender,
		   (struct log_branch){ .to = log_name(writer, reason, NULL, NULL, 0),
					.kind = BRANCH_GAP,
					.detail = GAP_EVENTS_LOST });
	while (tracer->frames.count)
		close_frame(tracer, PTTRACE_LOST_IN_GAP);
	ready_tracer = NULL;
}

void tracer_enter(struct tracer *tracer, struct name *name, uint16_t notes)
{
	if (!name || !vec_push(&tracer->frames, (struct python_frame){ name, tracer->running })) {
		tracer_lose_track("out of memory");
		return;
	}
	name->open_frames++;
	log_open(tracer, name, notes);
	if (tracer->sender.writer.failed) {
		ready_tracer = NULL;
		given_up = true;
	}
}

static bool is_innermost(const struct tracer *tracer, const void *key)
{
	const struct name *name = tracer_innermost(tracer);

	return name && name->key == key;
}

void tracer_leave_code(struct tracer *tracer, PyObject *code, uint16_t notes)
{
	if (is_innermost(tracer, code))
		close_frame(tracer, notes);
	else
		tracer_lose_track("Python left out a call or a return");
}

void tracer_leave_c(struct tracer *tracer, const PyMethodDef *definition, uint16_t notes)
{
	/* The call is not known if it was made before the thread's frames were found. */
	if (is_innermost(tracer, definition))
		close_frame(tracer, notes);
}

/* Opens @innermost, which may be NULL, below all its callers. */
static void open_stack(struct tracer *tracer, PyObject *innermost, uint16_t notes)
{
	VEC(PyObject *) stack = { 0 };
	PyObject *frame = innermost;

	while (frame && vec_push(&stack, frame))
		frame = caller_of(frame);
	while (stack.count && ready_tracer) {
		frame = stack.items[--stack.count];
		tracer->running = frame;
		tracer_enter(tracer, name_of_code(&tracer->names, code_of(frame)), notes);
	}
	tracer->running = NULL;
	vec_free(&stack);
}

bool tracer_is_in(const struct tracer *tracer, PyObject *frame)
{
	if (!tracer->frames.count || !frame)
		return !tracer->frames.count && !frame;

	const struct python_frame *top = &tracer->frames.items[tracer->frames.count - 1];

	if (top->object)
		return top->object == frame;
	/* It began before stacks were checked. */
	if (!top->name->code && tracer->frames.count > 1)
		top--;
	return top->name->code == code_of(frame);
}

/* Makes the logged frames those of the stack that is running; new ones get @notes. */
static void follow_stack(struct tracer *tracer, bool entering_code, uint16_t notes)
{
	PyObject *running = PyEval_GetFrame();
	PyObject *innermost = entering_code ? caller_of(running) : running;

	if (!tracer_is_in(tracer, innermost)) {
		while (tracer->frames.count)
			close_frame(tracer, PTTRACE_SUSPENDED);
		open_stack(tracer, innermost, notes);
	}
	tracer->running = checks_stacks ? running : NULL;
}

static struct tracer *take_tracer(bool *is_first)
{
	pthread_mutex_lock(&tracers.lock);

	struct tracer *tracer = tracers.all;

	*is_first = !tracers.has_begun;
	tracers.has_begun = true;
	while (tracer && tracer->taken)
		tracer = tracer->next;
	if (!tracer) {
		tracer = calloc(1, sizeof(*tracer));
		if (tracer) {
			tracer->next = tracers.all;
			tracers.all = tracer;
		}
	}
	if (tracer)
		tracer->taken = true;
	pthread_mutex_unlock(&tracers.lock);
	return tracer;
}

static struct tracer *begin_thread(void)
{
	bool is_first;
	struct tracer *tracer = take_tracer(&is_first);

	if (!tracer || pthread_setspecific(tracers.key, tracer) != 0 ||
	    !sender_begin_thread(&tracer->sender))
		return NULL;
	/* The process may have run another Python program until now. */
	if (is_first)
		sender_log(&tracer->sender, (struct log_branch){ .kind = BRANCH_EXEC });
	return tracer;
}

static struct tracer *begin_child(struct tracer *tracer)
{
	tracer->forked = false;
	if (!sender_begin_thread(&tracer->sender))
		return NULL;
	names_forget_places(&tracer->names);
	for (size_t i = 0; i < tracer->frames.count; i++)
		log_open(tracer, tracer->frames.items[i].name, PTTRACE_INHERITED);
	return tracer;
}

struct tracer *tracer_prepare(bool entering_code)
{
	if (given_up)
		return NULL;

	uint16_t notes = ready_tracer ? PTTRACE_RESUMED : PTTRACE_ENTERED_EARLIER;
	struct tracer *tracer = pthread_getspecific(tracers.key);

	if (!tracer)
		tracer = begin_thread();
	else if (tracer->forked)
		tracer = begin_child(tracer);
	ready_tracer = tracer;
	given_up = !tracer;
	if (tracer)
		follow_stack(tracer, entering_code, notes);
	return ready_tracer;
}

/* Runs without the GIL, so it leaves the names and their references to the next thread. */
static void end_thread(void *own)
{
	struct tracer *tracer = own;

	ready_tracer = NULL;
	given_up = true;
	while (tracer->frames.count)
		pop(tracer);
	if (tracer->forked)
		return;
	if (tracer->sender.slot)
		sender_end_thread(&tracer->sender);
	pthread_mutex_lock(&tracers.lock);
	tracer->taken = false;
	pthread_mutex_unlock(&tracers.lock);
}

static void before_fork(void)
{
	pthread_mutex_lock(&tracers.lock);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&tracers.lock);
}

/* Most children only exec, so the new log waits for the first event. The tracers of other threads
 * may have been half-way through a change, and are never used again. */
static void in_child(void)
{
	struct tracer *own = pthread_getspecific(tracers.key);

	for (struct tracer *tracer = tracers.all; tracer; tracer = tracer->next)
		sender_forget_slot(&tracer->sender);
	sender_forget_channel();
	if (own) {
		own->forked = true;
		own->next = NULL;
	}
	tracers.all = own;
	ready_tracer = NULL;
	pthread_mutex_unlock(&tracers.lock);
}

bool tracers_init(void)
{
	return pthread_key_create(&tracers.key, end_thread) == 0 &&
	       pthread_atfork(before_fork, in_parent, in_child) == 0;
}
