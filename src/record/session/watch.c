/* The descriptors that wake the recorder. */
#include "src/record/session/session.h"

#include <errno.h>
#include <sys/epoll.h>

struct watch {
	int fd;
	watch_callback *ready;
	void *context;
};

int recorder_watch(struct recorder *recorder, int fd, watch_callback *ready, void *context,
		   struct pttrace_error *error)
{
	struct session *session = session_of(recorder);
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
	struct watch *watch;

	recorder_unwatch(recorder, fd);
	watch = malloc(sizeof(*watch));
	if (!watch || !map_put(&session->watches, fd, watch)) {
		free(watch);
		return error_nomem(error);
	}
	*watch = (struct watch){ fd, ready, context };
	if (epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &event))
		return error_os(error, errno, "cannot watch a descriptor");
	return 0;
}

void recorder_unwatch(struct recorder *recorder, int fd)
{
	struct session *session = session_of(recorder);
	struct watch *watch = map_remove(&session->watches, fd);

	if (watch)
		epoll_ctl(session->epoll, EPOLL_CTL_DEL, fd, NULL);
	free(watch);
}

void watch_wait(struct session *session, int milliseconds)
{
	struct epoll_event events[64];
	int count = epoll_wait(session->epoll, events, COUNT_OF(events), milliseconds);

	for (int i = 0; i < count; i++) {
		int fd = events[i].data.fd;
		/* An earlier callback may have removed it. */
		const struct watch *watch = map_get(&session->watches, fd);
		struct pttrace_error error;

		if (!watch)
			continue;
		if (!watch->ready) {
			if (events[i].events & (EPOLLHUP | EPOLLERR) ||
			    session->phase == PHASE_STOPPED)
				recorder_unwatch(&session->recorder, fd);
		} else if (watch->ready(watch->context, fd, &error)) {
			session_fail(session, &error);
			recorder_unwatch(&session->recorder, fd);
		}
	}
}

void watch_drop_all(struct session *session)
{
	size_t position = 0;

	for (struct watch *watch; (watch = map_next(&session->watches, &position));)
		free(watch);
	map_free(&session->watches);
	session->watches = (struct map){ 0 };
}
