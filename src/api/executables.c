#include "api/executables.h"

#include <string.h>

#include "base/process.h"
#include "compile/cached.h"
#include "compile/compile.h"
#include "executable/serialize.h"
#include "pinion/pinion.h"

pn_status pn_make_executable(const pn_target *target, pn_bytes source, const char *name,
                             pn_executable **out) {
  PN_TRY(pn_check_attached());
  return pn_compile_cached(target, source, name, pn_version(), out);
}

pn_status pn_store_executable(pn_arena *arena, const pn_executable *executable, pn_bytes *out) {
  return pn_executable_serialize(arena, executable, pn_version(), out);
}

// NVIDIA's machine code also runs on the later chips of its generation, but for the embedded ones.
static bool runs_instructions_of(const pn_target *present, const pn_target *planned) {
  if (strcmp(present->architecture, planned->architecture) == 0) return true;
  int have = present->compute_capability, need = planned->compute_capability;
  bool embedded = have == 72 || have == 87 || have == 101;
  return need && have / 10 == need / 10 && have > need && !embedded && !pn_has_teams(planned);
}

// A target decides the order of collectives, which must be that of peers who compile afresh.
static bool fits_transport(const pn_target *present, const pn_target *planned) {
  if (present->has_peers)
    return memcmp((const char *)present, (const char *)planned, sizeof *present) == 0;
  return planned->only_copies || !present->only_copies;
}

// A chip's other numbers only steer choices, since no kernel needs its blocks to run at once.
static bool can_run(const pn_target *present, const pn_executable *executable) {
  const pn_target *planned = &executable->target;
  PN_EACH (kernel, executable->kernels) {
    if (kernel->shared_bytes > present->block_shared_bytes) return false;
    if (kernel->block_threads > present->block_threads) return false;
  }
  if (pn_device_count(executable) > 1 && !fits_transport(present, planned)) return false;
  return present->code == planned->code && present->libraries == planned->libraries &&
         present->wave_size == planned->wave_size && runs_instructions_of(present, planned);
}

pn_status pn_restore_executable(const pn_target *target, pn_bytes file, pn_executable **out,
                                bool *recompiled) {
  pn_envelope envelope;
  bool deterministic, usable = false;
  PN_TRY(pn_executable_read_envelope(file, &envelope));
  PN_TRY(pn_wants_determinism(&deterministic));
  if (pn_envelope_is_from(&envelope, pn_version())) {
    pn_executable *stored = NULL;
    PN_TRY(pn_executable_deserialize(file, &stored));
    usable = stored->target.deterministic == deterministic && can_run(target, stored);
    if (!usable) pn_executable_destroy(stored);
    *out = usable ? stored : NULL;
  }
  if (recompiled) *recompiled = !usable;
  if (usable) return NULL;
  pn_bytes build = envelope.build, chip = envelope.target_name;
  return pn_status_in(pn_make_executable(target, envelope.source, "stored program", out),
                      "Pinion %.*s stored this for %.*s, so Pinion %s must compile it again for %s",
                      (int)build.size, (const char *)build.data, (int)chip.size,
                      (const char *)chip.data, pn_version(), target->name);
}
