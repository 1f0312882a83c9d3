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

#[test]
fn a_datagram_socket_that_is_adopted_under_a_budget_gets_one_connections_buffers() {
    let server = || Server::bind("127.0.0.1:0").unwrap().memory_budget(8 << 20);
    let (report, twins) = std::sync::mpsc::channel();
    let bind = move || {
        let socket = Datagram::bind("127.0.0.1:0").unwrap();
        report.send(socket.as_fd().try_clone_to_owned().unwrap()).unwrap();
        socket
    };
    let for_tasks = bind.clone();
    let channels = server().on_start(move |_, context| Ok(context.adopt(bind()).map(drop)?));
    let _channels = channels.serve(|| Named("")).unwrap();
    let tasks = server().serve_async(task::RuntimeConfig::new(), move |runtime| {
        let socket = runtime.adopt_datagram(for_tasks()).unwrap();
        async move |_| _ = socket.local_address()
    });
    let _tasks = tasks.unwrap();
    for twin in twins.iter().take(2) {
        let sizes =
            [sockopt::socket_recv_buffer_size(&twin), sockopt::socket_send_buffer_size(&twin)];
        assert!(sizes.map(Result::unwrap).iter().sum::<usize>() <= 64 * 1024, "{sizes:?}");
    }
}
