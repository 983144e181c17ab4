/* For each name, prints how many addresses the C library finds, and the lowest. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int count, char** names) {
  for (int at = 1; at < count; ++at) {
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo* found = NULL;
    struct in_addr lowest = {INADDR_NONE};
    int addresses = 0;
    if (getaddrinfo(names[at], NULL, &hints, &found) != 0) found = NULL;
    for (; found != NULL; found = found->ai_next, ++addresses) {
      const struct in_addr next = ((struct sockaddr_in*)found->ai_addr)->sin_addr;
      if (ntohl(next.s_addr) < ntohl(lowest.s_addr)) lowest = next;
    }
    printf("%d %s\n", addresses, addresses > 0 ? inet_ntoa(lowest) : "-");
  }
  return 0;
}
