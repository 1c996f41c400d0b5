// Whole files.
#pragma once

#include "base/bytes.h"

// The bytes belong to `arena` and are followed by a NUL.
pn_status pn_read_file(pn_arena *arena, const char *path, pn_bytes *out);

// Readers see the old contents or the new, never a part. `mode` is as for open(2).
pn_status pn_write_file(const char *path, pn_bytes contents, int mode);

// The same for a file that a user named: it is on the disk before it replaces the old one, whose
// permissions it keeps, and a link or a device is written through.
pn_status pn_save_file(const char *path, pn_bytes contents);

// Makes the folder and its missing parents.
pn_status pn_make_folder(const char *path, int mode);
