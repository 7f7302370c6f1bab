#include "src/record/host/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool parse_id(const char *text, uid_t *id)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	*id = value;
	return *text >= '0' && *text <= '9' && !*end && value < (uid_t)-1;
}

int user_choose(struct record_user *user, const char *wanted, struct arena *arena,
		struct pttrace_error *error)
{
	const char *who = wanted || geteuid() ? wanted : getenv("SUDO_UID");
	const char *sudo_group = wanted ? NULL : getenv("SUDO_GID");
	const struct passwd *entry;
	uid_t uid;

	*user = (struct record_user){ .uid = geteuid(), .gid = getegid(), .home = getenv("HOME") };
	if (!who)
		return 0;
	if (parse_id(who, &uid))
		entry = getpwuid(uid);
	else if ((entry = getpwnam(who)))
		uid = entry->pw_uid;
	else
		return error_set(error, PTTRACE_EINVAL, "there is no user '%s'", who);
	if (uid == user->uid)
		return 0;
	if (user->uid)
		return error_set(error, PTTRACE_EINVAL, "only root can run a program as '%s'", who);

	*user = (struct record_user){ .differs = true,
				      .uid = uid,
				      .gid = entry ? entry->pw_gid : uid };
	if (sudo_group && parse_id(sudo_group, &uid))
		user->gid = uid;
	if (!entry)
		return 0;
	user->name = arena_printf(arena, "%s", entry->pw_name);
	user->home = arena_printf(arena, "%s", entry->pw_dir);
	return user->name && user->home ? 0 : error_nomem(error);
}

int user_become(const struct record_user *user, struct pttrace_error *error)
{
	if (!user->differs)
		return 0;
	if ((user->name ? initgroups(user->name, user->gid) : setgroups(0, NULL)) ||
	    setgid(user->gid) || setuid(user->uid))
		return error_os(error, errno, "cannot become user %u", user->uid);
	return 0;
}

void user_borrow_rights(const struct record_user *user)
{
	if (!user->differs)
		return;
	/* For this thread alone, unlike setgroups(); root does not need them back. */
	syscall(SYS_setgroups, 0, NULL);
	setfsgid(user->gid);
	setfsuid(user->uid);
}

void user_return_rights(const struct record_user *user)
{
	if (!user->differs)
		return;
	setfsuid(geteuid());
	setfsgid(getegid());
}
