/* Loaded into an RPC server's session process. See crash_reporter.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "packet.h"

typedef struct { const char *data; size_t size; } Bytes;
typedef const Bytes *(*Backtrace)(const char *, int, const char *, int);

enum { MAX_FD = 1024 };
static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static struct sigaction previous[NSIG];
static Backtrace tvm_backtrace;
static int client = -1;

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
  raise(number);
}

__attribute__((constructor)) static void arm(void) {
  struct sigaction action = {.sa_handler = report};
  client = find_client();
  tvm_backtrace = (Backtrace)dlsym(RTLD_DEFAULT, "TVMFFIBacktrace");
  for (size_t i = 0; client >= 0 && i < sizeof fatal / sizeof *fatal; i++)
    sigaction(fatal[i], &action, &previous[fatal[i]]);
}

__attribute__((destructor)) static void disarm(void) {
  for (size_t i = 0; client >= 0 && i < sizeof fatal / sizeof *fatal; i++)
    sigaction(fatal[i], &previous[fatal[i]], NULL);
}
