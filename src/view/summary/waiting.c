#include "src/view/summary/waiting.h"

#include "support/glob.h"

/* Not read() and its like, which work as often as they wait. */
static const char *const waiters[] = {
	"sleep",
	"usleep",
	"nanosleep",
	"clock_nanosleep",
	"pause",
	"sigsuspend",
	"sigwait",
	"sigtimedwait",
	"poll",
	"ppoll",
	"select",
	"pselect",
	"epoll_wait",
	"epoll_pwait",
	"wait",
	"wait4",
	"waitid",
	"waitpid",
	"sem_wait",
	"sem_timedwait",
	"pthread_join",
	"pthread_barrier_wait",
	"pthread_cond_*wait",
	"std::thread::join",
	"std::condition_variable::wait",
	NULL,
};

/* Go's and Python's. */
static const char *const runtime_waiters[] = {
	"runtime.futex.abi0", "runtime.usleep.abi0", "runtime.epollwait.abi0", "time.sleep",
	"lock.acquire",       "RLock.acquire",       "SimpleQueue.get",        "select.select",
	"poll.poll",          "epoll.poll",          "posix.waitpid",          NULL,
};

static bool only_waits(const struct symbol *symbol)
{
	const struct pttrace_function *function = &symbol->function;

	if (symbol->kind == PTTRACE_FUNCTION_KERNEL)
		return !strcmp(function->name, "schedule") || !strcmp(function->name, "__schedule");
	/* A program's own poll() or wait() may be anything. */
	if (!strncmp(function->module, "lib", strlen("lib")) ||
	    !strncmp(function->module, "ld-musl", strlen("ld-musl")))
		return glob_matches_any(waiters, function->name);
	return glob_matches_any(runtime_waiters, function->name);
}

void waiting_find(struct waiting *waiting, const struct analysis *analysis)
{
	const struct path *all = analysis->paths.all.items;
	struct view *view = analysis->view;
	bool has_switches = pttrace_info(view->trace)->has_switches;
	bool *waits = calloc(view->symbols.count + 1, sizeof(*waits));

	*waiting = (struct waiting){ 0 };
	if (view_got(view, waits && vec_extend(&waiting->by_symbol, view->symbols.count)) &&
	    view->timed && waiting->by_symbol.items) {
		for (size_t i = 0; !has_switches && i < view->symbols.count; i++)
			waits[i] = only_waits(view->symbols.items[i]);
		for (uint32_t i = 1; i < analysis->paths.all.count; i++) {
			const struct off_cpu *known = map_get(&analysis->off_cpu, i);
			struct off_cpu off = { i, waits[all[i].symbol] ? all[i].self : 0 };

			if (known) {
				off.waited =
					known->waited < all[i].self ? known->waited : all[i].self;
				off.preempted = known->preempted < all[i].self - off.waited
							? known->preempted
							: all[i].self - off.waited;
			}
			waiting->by_symbol.items[all[i].symbol] += off.waited + off.preempted;
			if (off.waited || off.preempted)
				view_got(view, vec_push(&waiting->paths, off));
		}
	}
	free(waits);
}

void waiting_free(struct waiting *waiting)
{
	vec_free(&waiting->paths);
	vec_free(&waiting->by_symbol);
}
