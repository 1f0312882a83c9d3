// The floor for a small static file: the least that a server on epoll can do, if it opens the file
// for each request. It serves the folder that its argument names.
//
// It expects each request in one piece, sends one header, and blocks if a client does not read.
#include "epoll-server.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char request[8 * 1024], reply[64 * 1024];

// Answers a request if one has arrived, and returns whether the connection stays open.
static int serve(int fd, int is_ending) {
    ssize_t count = recv(fd, request, sizeof request - 1, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return 1;
    int is_last = count <= 0;
    if (!is_last) {
        request[count] = 0;
        is_last = is_ending || strstr(request, "Connection: close") != NULL;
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
    if (count != 2 || chdir(arguments[1])) errx(1, "give the folder to serve");
    run(serve, 1);
}
