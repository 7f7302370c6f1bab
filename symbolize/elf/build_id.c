#include "symbolize/elf/build_id.h"

#include "support/files.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct build_id build_id_from(const void *bytes, size_t size)
{
	struct build_id id = { .size = size < BUILD_ID_MAX ? size : BUILD_ID_MAX };

	memcpy(id.bytes, bytes, id.size);
	return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	struct build_id left = build_id_from(a->bytes, a->size);
	struct build_id right = build_id_from(b->bytes, b->size);

	return memcmp(left.bytes, right.bytes, BUILD_ID_MAX) == 0;
}

struct build_id_text build_id_text(const struct build_id *id)
{
	struct build_id_text text = { "" };

	for (size_t i = 0; i < id->size && i < BUILD_ID_MAX; i++)
		snprintf(text.hex + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}

bool build_id_cache_root(char root[PATH_MAX])
{
	const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");

	if (chosen && *chosen)
		return path_printf(root, "%s", chosen);
	return home && *home && path_printf(root, "%s/.debug", home);
}

bool build_id_sudo_cache_root(char root[PATH_MAX])
{
	const char *uid = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
	struct passwd entry, *user = NULL;
	char strings[4096];

	if (uid)
		getpwuid_r(strtoul(uid, NULL, 10), &entry, strings, sizeof(strings), &user);
	return user && path_printf(root, "%s/.debug", user->pw_dir);
}

bool build_id_path(char path[PATH_MAX], const char *root, const struct build_id *id,
		   const char *suffix)
{
	struct build_id_text text = build_id_text(id);

	return id->size &&
	       path_printf(path, "%s/.build-id/%.2s/%s%s", root, text.hex, text.hex + 2, suffix);
}
