#include "base/threads.h"

#include <string.h>

enum { STACK_BYTES = 16 << 20 };

pn_status pn_thread_start(pthread_t *thread, void *(*body)(void *), void *context) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int error = pthread_create(thread, &attributes, body, context);
  pthread_attr_destroy(&attributes);
  if (error) return pn_fail(PN_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error));
  return NULL;
}

void pn_spin_briefly(void) {
  for (int i = 0; i < 4; i++) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
  }
}
