// Vendor libraries, opened on first need and never closed.
//
// A library is declared by a list of X(field, "symbol", return type, (parameters)). Expanded with
// PN_SYMBOL_FIELD it gives a table of function pointers, and with PN_SYMBOL_NAME the symbols that
// fill that table from its start, in the same order.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/numbers.h"
#include "base/text.h"

#define PN_SYMBOL_FIELD(field, symbol, result, parameters) result(*field) parameters;
#define PN_SYMBOL_NAME(field, symbol, result, parameters) symbol,

typedef struct {
  const char *title;  // For messages, such as "cuBLASLt".
  const char *remedy; // What to do when it is missing.
  void *table;
  const char *const *symbols;
  int symbol_count;
  const char *const *files; // File names in order of preference, ending in NULL.
  bool in_rocm;             // Look under ROCM_PATH, or /opt/rocm, before the system's folders.
  _Atomic(void *) handle;   // Set once the table is filled.
} pn_dylib;

// Initialisers. `names` is an array of symbols, and the last arguments are file names.
#define PN_DYLIB(name, advice, functions, names, ...) \
  { PN_DYLIB_MEMBERS(name, advice, functions, names, __VA_ARGS__) }
#define PN_ROCM_DYLIB(name, ...) \
  { PN_DYLIB_MEMBERS(name, PN_ROCM_REMEDY, __VA_ARGS__), .in_rocm = true }

#define PN_DYLIB_MEMBERS(name, advice, functions, names, ...)                         \
  .title = name, .remedy = advice, .files = (const char *const[]){__VA_ARGS__, NULL}, \
  .table = functions, .symbols = names, .symbol_count = PN_COUNT_OF(names)

#define PN_ROCM_REMEDY "install ROCm 6.2 or later, and set ROCM_PATH unless it is in /opt/rocm"
#define PN_CUDA_REMEDY(oldest) \
  "install version " oldest " or later, as `pip install 'jax-pinion[cuda13]'` does"

// Fills the library's table unless that is done. Thread-safe, and cheap once it has succeeded.
pn_status pn_dylib_open(pn_dylib *library);
bool pn_dylib_opens(pn_dylib *library); // The same, where the reason does not matter.

void pn_dylib_describe(pn_text *out, pn_dylib *library); // Opens it or raises, and prints its path.

// Of an open library: its path, and a number that changes with that file. The second is for those
// whose version leaves out the patch level.
const char *pn_dylib_path(const pn_dylib *library);
unsigned long long pn_dylib_stamp(const pn_dylib *library);

// Adds a folder to search before the system's, such as that of a Python wheel.
pn_status pn_dylib_add_folder(const char *folder);
