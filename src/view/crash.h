/* Crashes as text. */
#pragma once

#include "src/view/view.h"

/* "SIGSEGV at address 0x0, in parse+0x1c (main.c:12)". @site may be NULL. */
char *put_crash(struct view *view, char *at, const char *description,
		const struct pttrace_site *site);
