// The floor for UDP: answers each datagram with copies of it, as many as its first byte says.
//
// One recvmmsg takes many requests, and one sendmmsg answers them. The kernel cuts a request's copies
// from one message (UDP_SEGMENT), and reads each straight from the request.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netinet/udp.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>

enum { BATCH = 64, LARGEST = 2048, MAX_COPIES = 32 };

static struct {
    unsigned char bytes[LARGEST];
    struct sockaddr_in sender;
    struct iovec room, copies[MAX_COPIES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))];
} places[BATCH];
static struct mmsghdr requests[BATCH], replies[BATCH];

static void prepare_reply(int at) {
    size_t len = requests[at].msg_len, count = places[at].bytes[0];
    if (count > MAX_COPIES) errx(1, "too many copies");
    for (size_t copy = 0; copy < count; copy++)
        places[at].copies[copy] = (struct iovec){places[at].bytes, len};
    struct msghdr *reply = &replies[at].msg_hdr;
    *reply = requests[at].msg_hdr;
    reply->msg_iov = places[at].copies;
    reply->msg_iovlen = count;
    if (count < 2) return;
    reply->msg_control = places[at].control;
    reply->msg_controllen = sizeof places[at].control;
    struct cmsghdr *size = CMSG_FIRSTHDR(reply);
    *size = (struct cmsghdr){CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT};
    *(uint16_t *)CMSG_DATA(size) = len;
}

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0), poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (bind(fd, &address, size) || getsockname(fd, &address, &size) ||
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event))
        err(1, "bind");
    for (int at = 0; at < BATCH; at++) {
        places[at].room = (struct iovec){places[at].bytes, LARGEST};
        requests[at].msg_hdr = (struct msghdr){&places[at].sender, size, &places[at].room, 1};
    }
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);

    for (int count;;) {
        epoll_wait(poller, &event, 1, -1);
        while ((count = recvmmsg(fd, requests, BATCH, MSG_DONTWAIT, NULL)) > 0) {
            for (int at = 0; at < count; at++) prepare_reply(at);
            if (sendmmsg(fd, replies, count, 0) != count) err(1, "sendmmsg");
        }
    }
}
