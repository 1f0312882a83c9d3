//! UDP and services in a loop that has no heap. `just test` runs this on a build without std, which the
//! workspace's tests cannot have. Only Linux answers at every address of 127.0.0.0/8.
#![cfg(all(target_os = "linux", not(loom)))]

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::time::Duration;

use bareloop::*;

fn bind_to_all() -> (Datagram, u16) {
    let socket = Datagram::bind("0.0.0.0:0").unwrap();
    let port = socket.local_address().unwrap().ip().unwrap().port();
    (socket, port)
}

fn client() -> UdpSocket {
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    client.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    client
}

struct Echo;

impl Handler for Echo {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        if bytes == [LAST] {
            channel.context().stop();
        }
        channel.write(bytes)
    }
}

const LAST: u8 = 9;

#[test]
fn each_reply_leaves_from_the_address_that_was_asked() {
    const CHANNELS: ChannelConfig = ChannelConfig::new().max_connections(1).datagram_batch(4);
    static MEMORY: StaticMemory<
        { LoopConfig::new().memory_size() + CHANNELS.memory_size::<Echo>() },
    > = StaticMemory::new();

    let ((socket, port), client) = (bind_to_all(), client());
    let asked = |number| Ipv4Addr::new(127, 0, 0, number);
    (1..=LAST).for_each(|number| _ = client.send_to(&[number], (asked(number), port)).unwrap());
    let builder = EventLoop::builder().memory(MEMORY.take().unwrap());
    let mut event_loop = builder.serve(CHANNELS, || Echo).unwrap();
    event_loop.context().adopt(socket).unwrap();
    event_loop.run().unwrap();
    for number in 1..=LAST {
        let mut reply = [0];
        let source = client.recv_from(&mut reply).unwrap().1.ip();
        assert_eq!((reply, source), ([number], asked(number).into()));
    }
}

#[test]
fn a_socket_does_not_hear_a_group_that_only_another_has_joined() {
    let (group, loopback) = (Ipv4Addr::new(239, 255, 28, 1), Ipv4Addr::LOCALHOST);
    let ((socket, port), member) = (bind_to_all(), client());
    member.join_multicast_v4(&group, &loopback).unwrap();
    // The sender is bound to loopback, so the datagram takes that interface.
    member.send_to(b"group", (group, port)).unwrap();
    member.send_to(b"own", (loopback, port)).unwrap();
    let mut selector = Selector::new().unwrap();
    selector.register(&socket, 0, Interest::READ, Trigger::Level).unwrap();
    selector.wait(&mut [Event::default()], None).unwrap();
    assert_eq!(socket.receive_from(&mut [0; 8]).unwrap().0, b"own".len());
}

#[test]
fn a_listener_and_a_datagram_socket_each_have_their_own_handler() {
    struct Status;
    impl Handler for Status {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            channel.write(b"up")
        }
    }
    static MEMORY: StaticMemory<{ 2 << 20 }> = StaticMemory::new();

    let (admin, (socket, port)) = (Listener::bind("127.0.0.1:0").unwrap(), bind_to_all());
    let mut stream = TcpStream::connect(admin.local_address().unwrap().ip().unwrap()).unwrap();
    let server = std::thread::spawn(|| {
        let channels = ChannelConfig::new().max_connections(4).shared_chunks(8);
        let builder = EventLoop::builder().memory(MEMORY.take()?);
        let services = Services::new(|| Echo).listen(admin, || Status).datagram(socket, || Echo);
        builder.serve_all(channels, services)?.run()
    });
    let (client, mut reply) = (client(), [0; 2]);
    stream.write_all(b"?").and_then(|()| stream.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"up");
    client.send_to(&[LAST], (Ipv4Addr::LOCALHOST, port)).unwrap();
    assert_eq!((client.recv(&mut reply).unwrap(), reply[0]), (1, LAST));
    server.join().unwrap().unwrap();
}
