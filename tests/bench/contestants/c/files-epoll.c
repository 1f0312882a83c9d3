// The floor for a small static file: the least that a server on epoll can do, if it opens the file
// for each request. It serves the folder that its argument names.
//
// It expects each request in one piece, sends one header, and blocks if a client does not read.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

static char request[8 * 1024], reply[64 * 1024];

static void watch(int poller, int fd) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event)) err(1, "epoll_ctl");
}

// Answers a request if one has arrived, and returns whether the connection stays open.
static int serve(int fd) {
    ssize_t count = recv(fd, request, sizeof request - 1, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return 1;
    int is_last = count <= 0;
    if (!is_last) {
        request[count] = 0;
        is_last = strstr(request, "Connection: close") != NULL;
        struct stat status;
        int file = open(strtok(request + strlen("GET /"), " "), O_RDONLY);
        if (file < 0 || fstat(file, &status)) err(1, "open");
        count = sprintf(reply, "HTTP/1.1 200 OK\r\nContent-Length: %ld\r\n\r\n", (long)status.st_size);
        count += read(file, reply + count, sizeof reply - count);
        close(file);
        // The last reply shares a segment with the end of the stream.
        send(fd, reply, count, MSG_NOSIGNAL | (is_last ? MSG_MORE : 0));
    }
    if (is_last) close(fd);
    return !is_last;
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (count != 2 || chdir(arguments[1])) errx(1, "give the folder to serve");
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
            if (fd != listener) serve(fd);
            else while ((fd = accept(listener, NULL, NULL)) >= 0) if (serve(fd)) watch(poller, fd);
        }
    }
}
