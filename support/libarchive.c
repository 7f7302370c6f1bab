#include "support/libarchive.h"

struct lazy_library libarchive = { "libarchive.so.13", "handle archives and compressed files" };
