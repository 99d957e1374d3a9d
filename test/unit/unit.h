// cmocka, after the headers that it expects to follow.
#ifndef FUSEC_TEST_UNIT_UNIT_H
#define FUSEC_TEST_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { IS_SANITIZED = sizeof FUSEC_SANITIZE > 1 };

#endif
