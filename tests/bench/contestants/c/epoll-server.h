// What the floors on epoll share: a listener on a free port of loopback, and the loop around it.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>

static void watch(int poller, int fd) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP | EPOLLET, .data.fd = fd};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event)) err(1, "epoll_ctl");
}

// Calls `serve` for each event on a connection, and never returns. If `serves_at_once`, a new
// connection is served before it is watched. `serve` returns whether the connection stays open.
static void run(int (*serve)(int fd, int is_ending), int serves_at_once) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), poller = epoll_create1(0);
    // Accepted sockets inherit TCP_NODELAY.
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        bind(listener, &address, size) || listen(listener, 4096) ||
        getsockname(listener, &address, &size))
        err(1, "listen");
    watch(poller, listener);
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);

    for (struct epoll_event events[1024];;) {
        int ready = epoll_wait(poller, events, 1024, -1);
        for (int index = 0; index < ready; index++) {
            int fd = events[index].data.fd;
            if (fd != listener) serve(fd, events[index].events & EPOLLRDHUP);
            else while ((fd = accept(listener, NULL, NULL)) >= 0)
                if (!serves_at_once || serve(fd, 0)) watch(poller, fd);
        }
    }
}
