// Custom calls that go to a handler written against XLA's FFI.
#pragma once

#include "read/import/import.h"

// Whether the call is in the FFI's form, and to a target that the passes do not lower.
bool pn_is_foreign_call(const pn_import *import, const char *target);

pn_values pn_import_foreign_call(pn_import *import, const char *target);
