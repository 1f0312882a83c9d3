//! What UDP takes of a server's memory.

use std::net::UdpSocket;
use std::os::fd::AsFd;

use bareloop::*;
use rustix::net::sockopt;

use super::Named;

fn start(budget: usize, socket: Option<Datagram>) -> Result<RunningServer> {
    let server = Server::bind("127.0.0.1:0")?.memory_budget(budget).max_connections(50);
    match socket {
        Some(socket) => {
            server.serve_all(Services::new(|| Named("")).datagram(socket, || Named("")))
        }
        None => server.serve(|| Named("")),
    }
}

/// The budget that a server asks for when it is given none.
fn least(socket: Option<Datagram>) -> usize {
    let refusal = start(0, socket).unwrap_err().to_string();
    refusal.rsplit(' ').next().unwrap().parse::<usize>().unwrap() * 1024
}

#[test]
fn a_budget_pays_for_a_datagram_service_and_sizes_its_kernel_buffers() {
    let bind = || Datagram::bind("127.0.0.1:0").unwrap();
    let (plain, least) = (least(None), least(Some(bind())));
    // Beside the kernel's buffers, those are the table of askers and the loop's buffers.
    let for_the_kernel = least - plain - (160 + 320) * 1024;
    let socket = bind();
    let twin = UdpSocket::from(socket.as_fd().try_clone_to_owned().unwrap());
    let _server = start(least, Some(socket)).unwrap();
    let sizes = [sockopt::socket_recv_buffer_size(&twin), sockopt::socket_send_buffer_size(&twin)];
    let sizes = sizes.map(Result::unwrap);
    assert!(sizes[0] + sizes[1] <= for_the_kernel && sizes[0] >= 65_536, "{sizes:?}");
}
