/* libarchive, which brings in ten more libraries. See lazy.h. */
#pragma once

#include "support/lazy.h"

#include <archive.h>
#include <archive_entry.h>

extern struct lazy_library libarchive;

#define ARCHIVE(function) LAZY(&libarchive, function)
