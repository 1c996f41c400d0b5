// MPICH asks its launcher for a store and a barrier in PMI-1: lines of name=value words on the
// socket that PMI_FD names. A thread serves the other end of a socket pair.
#include "cluster/launcher.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads.h"

enum { LONGEST_NAME = 64, LONGEST_VALUE = 1024, LONGEST_LINE = 2 * LONGEST_VALUE };

// Left alone, MPI_Isend would try for ever to reach a dead process. MPICH's libfabric back end can
// give up; this lets it try for a good part of the timeout, in which a live process responds.
static const double TRIES_PER_SECOND = 1e5;

typedef struct {
  pn_job *job;
  FILE *requests;
  bool was_asked;
} launcher;

// The rest of the line's word that starts with `name`.
static void read_word(const char *line, const char *name, char *out, size_t capacity) {
  const char *word = strstr(line, name);
  word = word ? word + strlen(name) : "";
  snprintf(out, capacity, "%.*s", (int)strcspn(word, " \n"), word);
}

// Each process is said to have a machine to itself. Shared memory would outlive a killed one.
static pn_status look_up(pn_job *job, const char *key, char *reply) {
  char value[LONGEST_VALUE + 1] = "";
  pn_status status = NULL;
  if (strcmp(key, "pmi/PMI_process_mapping") == 0) {
    snprintf(value, sizeof value, "(vector,(0,%d,1))", pn_job_describe(job)->processes);
  } else {
    status = pn_job_get(job, key, value, &(size_t){LONGEST_VALUE});
  }
  snprintf(reply, LONGEST_LINE, status ? "get_result rc=-1" : "get_result rc=0 value=%s", value);
  if (!status || pn_status_code(status) != PN_NOT_FOUND) return status;
  pn_status_destroy(status);
  return NULL;
}

static pn_status answer(pn_job *job, const char *line, char *reply) {
  char command[LONGEST_NAME], key[PN_LONGEST_KEY] = "pmi/", value[LONGEST_VALUE + 1];
  read_word(line, "cmd=", command, sizeof command);
  read_word(line, " key=", key + strlen(key), LONGEST_NAME + 1);
  read_word(line, " value=", value, sizeof value);
  if (strcmp(command, "get") == 0) return look_up(job, key, reply);
  if (strcmp(command, "put") == 0) {
    snprintf(reply, LONGEST_LINE, "put_result rc=0");
    return pn_job_put(job, key, pn_string_bytes(value));
  }
  if (strcmp(command, "barrier_in") == 0) {
    snprintf(reply, LONGEST_LINE, "barrier_out");
    return pn_job_barrier(job);
  }
  if (strcmp(command, "init") == 0) {
    snprintf(reply, LONGEST_LINE, "response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  } else if (strcmp(command, "get_maxes") == 0) {
    snprintf(reply, LONGEST_LINE, "maxes kvsname_max=%d keylen_max=%d vallen_max=%d", LONGEST_NAME,
             LONGEST_NAME, LONGEST_VALUE);
  } else if (strcmp(command, "get_appnum") == 0) {
    snprintf(reply, LONGEST_LINE, "appnum appnum=0");
  } else if (strcmp(command, "get_my_kvsname") == 0) {
    PN_TRY(pn_job_await(job, "pmi", false, value, &(size_t){LONGEST_NAME}));
    snprintf(reply, LONGEST_LINE, "my_kvsname kvsname=%s", value);
  } else {
    return pn_fail(PN_UNIMPLEMENTED, "MPI asked its launcher for %s", command);
  }
  return NULL;
}

// After an error this shuts its end, so that MPICH does not wait for a reply.
static void *serve(void *context) {
  launcher *self = context;
  char line[LONGEST_LINE], reply[LONGEST_LINE];
  pn_status status = NULL;
  while (!status && fgets(line, sizeof line, self->requests)) {
    self->was_asked = true;
    status = answer(self->job, line, reply);
    if (!status) dprintf(fileno(self->requests), "cmd=%s\n", reply);
  }
  pn_job_fail(self->job, status);
  shutdown(fileno(self->requests), SHUT_WR);
  return NULL;
}

// MPICH names a file of shared memory after this, so no two jobs may have the same.
static pn_status name_job(pn_job *job) {
  char name[LONGEST_NAME];
  int length = snprintf(name, sizeof name, "pinion-%d-%.6f", getpid(), pn_monotonic_seconds());
  return pn_job_put(job, "pmi", (pn_bytes){name, (size_t)length + 1});
}

// MPICH would remove that file when it is finalized, which a job with a dead process never is.
static void unlink_shared_memory(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  char line[LONGEST_LINE];
  while (maps && fgets(line, sizeof line, maps)) {
    char *path = strstr(line, "/dev/shm/mpich_shm_");
    if (path) unlink(strsep(&path, "\n"));
  }
  if (maps) fclose(maps);
}

// MPICH and the libraries that it loads take these two signals, on which schedulers rely.
static pn_status start_with(pn_job *job, int socket, pn_status (*start)(pn_job *)) {
  static const int signals[] = {SIGHUP, SIGUSR1};
  struct {
    const char *name;
    char value[16];
    const char *before;
  } settings[] = {{.name = "PMI_FD"},
                  {.name = "PMI_RANK"},
                  {.name = "PMI_SIZE"},
                  {.name = "MPIR_CVAR_CH4_OFI_MAX_EAGAIN_RETRY"},
                  {"MPIR_CVAR_CH4_NETMOD", .value = "ofi"}};
  const pn_job_options *about = pn_job_describe(job);
  int tries = about->timeout ? (int)fmin(about->timeout * TRIES_PER_SECOND, INT_MAX) : -1;
  int numbers[] = {socket, about->process, about->processes, tries};
  for (int i = 0; i < PN_COUNT_OF(settings); i++) {
    if (i < PN_COUNT_OF(numbers))
      snprintf(settings[i].value, sizeof settings[i].value, "%d", numbers[i]);
    settings[i].before = getenv(settings[i].name);
    setenv(settings[i].name, settings[i].value, true);
  }
  struct sigaction handlers[PN_COUNT_OF(signals)];
  for (int i = 0; i < PN_COUNT_OF(signals); i++) sigaction(signals[i], NULL, &handlers[i]);
  pn_status status = start(job);
  for (int i = 0; i < PN_COUNT_OF(signals); i++) sigaction(signals[i], &handlers[i], NULL);
  for (int i = 0; i < PN_COUNT_OF(settings); i++) {
    const char *name = settings[i].name, *before = settings[i].before;
    if (before) {
      setenv(name, before, true);
    } else {
      unsetenv(name);
    }
  }
  return status;
}

pn_status pn_as_if_launched(pn_job *job, pn_status (*start)(pn_job *job)) {
  if (!pn_job_describe(job)->process) PN_TRY(name_job(job));
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return pn_fail(PN_RESOURCE_EXHAUSTED, "cannot make a socket for MPI: %m");
  launcher self = {job, fdopen(ends[0], "r"), false};
  pthread_t thread;
  pn_status status = self.requests ? pn_thread_start(&thread, serve, &self) : pn_out_of_memory();
  if (!status) {
    status = start_with(job, ends[1], start);
    shutdown(ends[0], SHUT_RD);
    pthread_join(thread, NULL);
  }
  if (self.was_asked) unlink_shared_memory();
  if (self.requests) {
    fclose(self.requests);
  } else {
    close(ends[0]);
  }
  if (!self.was_asked) close(ends[1]); // Otherwise it is MPICH's.
  return status;
}
