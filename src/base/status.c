#include "base/status.h"

#include <stdio.h>

#include "base/memory.h"

struct pn_error {
  pn_code code;
  const char *message;
};

static struct pn_error out_of_memory = {PN_RESOURCE_EXHAUSTED, "out of host memory"};

pn_status pn_out_of_memory(void) { return &out_of_memory; }

pn_status pn_vfail(pn_code code, const char *format, va_list values) {
  va_list again;
  va_copy(again, values);
  size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
  va_end(again);
  pn_status status = pn_malloc(sizeof *status + size);
  if (!status) return &out_of_memory;
  char *message = (char *)(status + 1);
  vsnprintf(message, size, format, values);
  *status = (struct pn_error){code, message};
  return status;
}

pn_status pn_fail(pn_code code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(code, format, values);
  va_end(values);
  return status;
}

pn_status pn_status_copy(pn_status status) {
  return status ? pn_fail(status->code, "%s", status->message) : NULL;
}

pn_status pn_status_in(pn_status status, const char *format, ...) {
  if (!status) return NULL;
  va_list values;
  va_start(values, format);
  pn_status context = pn_vfail(status->code, format, values);
  va_end(values);
  pn_status joined = pn_fail(status->code, "%s: %s", context->message, status->message);
  pn_status_destroy(context);
  pn_status_destroy(status);
  return joined;
}

pn_status pn_first_error(pn_status first, pn_status second) {
  if (!first) return second;
  pn_status_destroy(second);
  return first;
}

pn_code pn_status_code(pn_status status) { return status ? status->code : PN_OK; }

const char *pn_status_message(pn_status status) { return status ? status->message : ""; }

void pn_status_destroy(pn_status status) {
  if (status != &out_of_memory) pn_free(status);
}
