// The floor: the least that an echo server on epoll can do. One recv and one send a request.
//
// It keeps nothing for a connection, so its send blocks if a client does not read.
#include "epoll-server.h"

#include <errno.h>
#include <unistd.h>

static char buffer[64 * 1024];

// A short read has emptied the socket, unless the end of input lies behind it.
static int echo(int fd, int is_ending) {
    ssize_t count;
    while ((count = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT)) > 0) {
        if (send(fd, buffer, count, MSG_NOSIGNAL) != count) break;
        if (count < (ssize_t)sizeof buffer && !is_ending) return 1;
    }
    if (count < 0 && errno == EAGAIN) return 1;
    close(fd);
    return 0;
}

int main(void) {
    run(echo, 0);
}
