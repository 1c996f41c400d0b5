#include "target/target.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "target/profile.h"

static pn_status read_profile(const char *path, pn_target *out) {
  pn_arena arena = {0};
  pn_bytes text;
  pn_status status = pn_read_file(&arena, path, &text);
  if (!status && strlen(text.data) != text.size)
    status = pn_fail(PN_INVALID_ARGUMENT, "%s:1:1: a profile must be UTF-8 text", path);
  if (!status) status = pn_parse_profile(text.data, path, out);
  pn_arena_release(&arena);
  return status;
}

pn_status pn_target_named(const char *name, pn_target *out) {
  if (strcmp(name, "host") == 0) {
    *out = pn_host_target();
    return NULL;
  }
  char names[256] = "";
  for (const pn_built_in_profile *profile = pn_built_in_profiles; profile->name; profile++) {
    if (strcasecmp(name, profile->name) == 0) return pn_parse_profile(profile->text, name, out);
    snprintf(names + strlen(names), sizeof names - strlen(names), "%s, ", profile->name);
  }
  if (strpbrk(name, "./") || access(name, F_OK) == 0) return read_profile(name, out);
  return pn_fail(PN_NOT_FOUND, "unknown device '%s'; choose %shost or the path of a profile", name,
                 names);
}
