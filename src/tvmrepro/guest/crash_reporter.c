/* Loaded into an RPC server's session process. See crash_reporter.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "packet.h"

typedef struct { const char *data; size_t size; } Bytes;
typedef const Bytes *(*Backtrace)(const char *, int, const char *, int);

enum { MAX_FD = 1024 };
static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static struct sigaction previous[NSIG];
static Backtrace tvm_backtrace;
static int client = -1, is_child, watching, stop[2];
static pthread_t watcher;

/* The local port of a TCP socket that is connected (or is not), or 0. */
static int port_of(int fd, int connected) {
  struct sockaddr_storage address;
  socklen_t size = sizeof address;
  if ((getpeername(fd, (struct sockaddr *)&address, &size) == 0) != connected) return 0;
  size = sizeof address;
  if (getsockname(fd, (struct sockaddr *)&address, &size) != 0) return 0;
  if (address.ss_family == AF_INET) return ((struct sockaddr_in *)&address)->sin_port;
  if (address.ss_family == AF_INET6) return ((struct sockaddr_in6 *)&address)->sin6_port;
  return 0;
}

/* A forked session also holds the tracker's connection. Ours came in on the listening port. */
static int find_client(void) {
  int last = -1;
  for (int fd = 3; fd < MAX_FD; fd++) {
    int port = port_of(fd, 1);
    if (!port) continue;
    for (int other = 3; other < MAX_FD; other++)
      if (port_of(other, 0) == port) return fd;
    last = fd;
  }
  return last;
}

static void report(int number) {
  char *text = (char *)packet + TEXT_AT;
  sigaction(number, &previous[number], NULL);
  const Bytes *stack = tvm_backtrace ? tvm_backtrace(NULL, 0, NULL, 1) : NULL;
  int used = snprintf(text, TEXT_SIZE, "RPC server died by signal %d\n%s%.*s", number,
                      number == SIGSEGV ? "!!!!!!! Segfault encountered !!!!!!!\n" : "",
                      stack ? (int)stack->size : 0, stack ? stack->data : "");
  int end = used < TEXT_SIZE ? used : TEXT_SIZE - 1;
  memset(text + end, ' ', TEXT_SIZE - end);
  send(client, packet, sizeof packet, 0);
  if (is_child) _exit(0);
  raise(number);
}

/* Whether this process was forked for the session, so that ending it does not end the server. */
static int was_forked(void) {
  enum { FORKED_WITHOUT_EXEC = 0x40 };
  char line[512];
  unsigned flags = 0;
  FILE *file = fopen("/proc/self/stat", "r");
  if (!file) return 0;
  const char *rest = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
  if (rest) sscanf(rest, ") %*c %*d %*d %*d %*d %*d %u", &flags);
  fclose(file);
  return (flags & FORKED_WITHOUT_EXEC) != 0;
}

/* A hung kernel never notices that its client was killed. */
static void *await_hang_up(void *unused) {
#ifdef POLLRDHUP
  struct pollfd events[] = {{client, POLLRDHUP, 0}, {stop[0], POLLIN, 0}};
  while (poll(events, 2, -1) < 0) continue;
  if (!events[1].revents) _exit(0);
#endif
  return unused;
}

static void copy_into(FILE *note, const char *library, const char *relative) {
  char text[4096];
  const char *slash = strrchr(library, '/');
  snprintf(text, sizeof text, "%.*s/%s", slash ? (int)(slash - library) : 0, library, relative);
  FILE *file = fopen(text, "r");
  if (!file) return;
  while (fgets(text, sizeof text, file))
    if (strstr(text, "__version__ =") || strstr(text, "__commit_id__ =")) fputs(text, note);
  fclose(file);
}

static sigjmp_buf before_division;

static void leave_division(int number) { siglongjmp(before_division, number); }

static int division_traps(void) {
  static volatile int dividend = 7, zero;
  struct sigaction action = {.sa_handler = leave_division}, before;
  volatile int traps = 1;
  sigaction(SIGFPE, &action, &before);
  if (!sigsetjmp(before_division, 1)) {
    dividend = dividend / zero;
    traps = 0;
  }
  sigaction(SIGFPE, &before, NULL);
  return traps;
}

/* TVM's runtime has no call that tells its version, but its Python package lies near it. */
static void leave_note(void) {
  static const char *const near[] = {
      "../_version.py",           "../../python/tvm/_version.py", "../../python/tvm/libinfo.py",
      "../python/tvm/libinfo.py", "../python/tvm/_ffi/libinfo.py", "_ffi/libinfo.py"};
  char path[4096];
  Dl_info self, tvm;
  struct utsname system;
  if (!dladdr(packet, &self)) return;
  snprintf(path, sizeof path, "%s.txt", self.dli_fname);
  FILE *note = fopen(path, "w");
  if (!note) return;
  if (uname(&system) == 0)
    fprintf(note, "os %s %s, %s\n", system.sysname, system.release, system.machine);
  fprintf(note, "traps %s\n", division_traps() ? "yes" : "no");
  void *symbol = dlsym(RTLD_DEFAULT, "TVMBackendAllocWorkspace");
  if (symbol && dladdr(symbol, &tvm))
    for (size_t i = 0; i < sizeof near / sizeof *near; i++) copy_into(note, tvm.dli_fname, near[i]);
  fclose(note);
}

__attribute__((constructor)) static void arm(void) {
  struct sigaction action = {.sa_handler = report};
  client = find_client();
  is_child = was_forked();
  tvm_backtrace = (Backtrace)dlsym(RTLD_DEFAULT, "TVMFFIBacktrace");
  leave_note();
  if (client < 0) return;
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
    sigaction(fatal[i], &action, &previous[fatal[i]]);
  watching = is_child && pipe(stop) == 0 && !pthread_create(&watcher, NULL, await_hang_up, NULL);
}

__attribute__((destructor)) static void disarm(void) {
  if (watching && write(stop[1], "", 1) == 1) pthread_join(watcher, NULL);
  for (size_t i = 0; client >= 0 && i < sizeof fatal / sizeof *fatal; i++)
    sigaction(fatal[i], &previous[fatal[i]], NULL);
}
