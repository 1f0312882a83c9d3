//! What only a real kernel can show of sockets.

use bareloop::*;

use crate::kind;

fn leave_stale_file(path: &str) {
    // A socket that was never open cannot live on in a child that another test is starting.
    #[cfg(target_os = "linux")]
    rustix::fs::mknodat(rustix::fs::CWD, path, rustix::fs::FileType::Socket, 0o700.into(), 0)
        .unwrap();
    #[cfg(not(target_os = "linux"))]
    drop(Listener::bind(format!("unix:{path}")).unwrap());
}

// Rule: only a stale socket file is replaced.
#[test]
fn a_bind_never_removes_a_file_that_is_not_a_socket() {
    let folder = tempfile::tempdir().unwrap();
    let [file, stale, link] = ["file", "stale", "link"].map(|name| folder.path().join(name));
    let bind = |path: &std::path::Path| Listener::bind(format!("unix:{}", path.display()));
    std::fs::write(&file, "precious").unwrap();
    drop(bind(&stale).unwrap());
    std::os::unix::fs::symlink(&stale, &link).unwrap();
    assert_eq!([kind(bind(&file)), kind(bind(&link))], [Some(ErrorKind::AddressInUse); 2]);
    assert_eq!(std::fs::read(file).unwrap(), b"precious");
    assert!(link.is_symlink());
}

// Rule: only a stale socket file is replaced.
#[test]
fn of_servers_that_start_together_on_a_stale_file_exactly_one_listens() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..100 {
        let path = format!("unix:{}/{round}", folder.path().display());
        leave_stale_file(&path[5..]);
        let gate = std::sync::Barrier::new(3);
        let start = || {
            gate.wait();
            Listener::bind(&path).ok()
        };
        let started = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(start)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(started.iter().flatten().count(), 1);
    }
}

#[test]
fn a_stale_file_is_replaced_whatever_the_neighbours_do_in_its_folder() {
    let (folder, gate) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(4));
    let lock = std::fs::File::open(&folder).unwrap();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let restart = |name| {
        let path = folder.path().join(name);
        leave_stale_file(path.to_str().unwrap());
        gate.wait();
        Listener::bind(format!("unix:{}", path.display())).unwrap();
    };
    std::thread::scope(|scope| {
        ["a", "b", "c", "d"].map(|it| drop(scope.spawn(move || restart(it))))
    });
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 4, "a lock file is left");
}

#[test]
fn credentials_are_those_of_the_peers_process() {
    let (near, _far) = std::os::unix::net::UnixStream::pair().unwrap();
    let Credentials { user, group, process, .. } =
        Stream::try_from(near).unwrap().peer_credentials().unwrap();
    assert_eq!(user, rustix::process::geteuid().as_raw());
    assert_eq!(group, rustix::process::getegid().as_raw());
    assert_eq!(process, cfg!(target_os = "linux").then(std::process::id));
}

#[test]
#[cfg(target_os = "linux")]
fn multicast_options_reach_the_kernel_for_each_family() {
    use DatagramOption::*;

    let sockets = ["127.0.0.1:0", "[::1]:0", ":0"].map(|address| Datagram::bind(address).unwrap());
    let loopback = sockets[0].interface_index("lo").unwrap();
    for option in [MulticastHops(7), MulticastLoop(false), MulticastInterface(loopback)] {
        sockets.iter().for_each(|socket| socket.set_option(option).unwrap());
    }
    let [v4, v6, both] = sockets.each_ref().map(socket2::SockRef::from);
    for socket in [&v4, &both] {
        let found = (socket.multicast_ttl_v4().unwrap(), socket.multicast_loop_v4().unwrap());
        assert_eq!(found, (7, false));
    }
    for socket in [&v6, &both] {
        let found = (socket.multicast_hops_v6().unwrap(), socket.multicast_loop_v6().unwrap());
        assert_eq!((found, socket.multicast_if_v6().unwrap()), ((7, false), loopback));
    }
    assert!(!both.multicast_all_v4().unwrap() && !both.multicast_all_v6().unwrap());
}

// Rule: a connect that reaches itself has failed.
#[test]
#[cfg(target_os = "linux")]
fn a_socket_that_has_connected_to_itself_is_refused() {
    use std::net::SocketAddr;

    use rustix::net::{self, AddressFamily, SocketType};

    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    net::connect(&socket, &net::getsockname(&socket).unwrap()).unwrap();
    let outcome = Stream::try_from(socket).unwrap().is_connected();
    assert_eq!(kind(outcome), Some(ErrorKind::ConnectionRefused));
}
