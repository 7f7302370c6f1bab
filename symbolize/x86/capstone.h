/* Capstone, whose tables take longer to relocate than a short trace takes to print. See lazy.h. */
#pragma once

#include "support/lazy.h"

#include <capstone/capstone.h>

extern struct lazy_library libcapstone;

#define CAPSTONE(function) LAZY(&libcapstone, function)
