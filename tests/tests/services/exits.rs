//! UDP replies that wait for a batch are sent though the process exits.
#![cfg(target_os = "linux")]

use bareloop::*;

use super::datagrams::client;

/// Runs this test again in a process of its own, where `serve` answers one request with five replies.
fn five_replies_outlast_the_process(serve: impl FnOnce(Datagram)) {
    let Ok(client) = std::env::var("CLIENT") else {
        let client = client();
        let address = client.local_addr().unwrap().to_string();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]).env("CLIENT", address);
        let mut child = again.stdout(std::process::Stdio::null()).spawn().unwrap();
        let server = client.recv_from(&mut [0]).unwrap().1;
        client.send_to(b"?", server).unwrap();
        assert!(child.wait().unwrap().success());
        client.set_nonblocking(true).unwrap();
        return assert_eq!(std::iter::from_fn(|| client.recv(&mut [0]).ok()).count(), 5);
    };
    let socket = Datagram::bind("127.0.0.1:0").unwrap();
    socket.send_to(b"here", &*client).unwrap();
    serve(socket);
    unreachable!("the server exits");
}

fn exit() {
    std::process::exit(0)
}

fn exit_on_another_thread() {
    std::thread::spawn(exit).join().unwrap();
}

fn reply_from_a_task(socket: Datagram, then: fn()) {
    let outcome: Result<()> = task::block_on(async |runtime| {
        let socket = runtime.adopt_datagram(socket)?;
        let (_, sender) = socket.receive_from(&mut [0]).await?;
        for _ in 0..5 {
            socket.send_to(b"bye", sender).await?;
        }
        then();
        Ok(())
    });
    outcome.unwrap();
}

fn reply_from_a_handler(socket: Datagram, then: fn()) {
    struct Last(fn());
    impl Handler for Last {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            (0..5).try_for_each(|_| channel.write(b"bye")).map(|()| self.0())
        }
    }
    let services = Services::new(|| super::Named("")).datagram(socket, move || Last(then));
    Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap().wait().unwrap();
}

#[test]
fn a_task_that_has_awaited_its_sends_can_exit_the_process() {
    five_replies_outlast_the_process(|socket| reply_from_a_task(socket, exit));
}

#[test]
fn a_handler_that_has_written_its_replies_can_exit_the_process() {
    five_replies_outlast_the_process(|socket| reply_from_a_handler(socket, exit));
}

#[test]
fn another_thread_can_exit_the_process_once_a_task_has_replied() {
    five_replies_outlast_the_process(|socket| reply_from_a_task(socket, exit_on_another_thread));
}

#[test]
fn another_thread_can_exit_the_process_once_a_handler_has_replied() {
    five_replies_outlast_the_process(|socket| reply_from_a_handler(socket, exit_on_another_thread));
}

#[test]
#[expect(unsafe_code, reason = "a call of libc")]
fn replies_that_are_written_while_the_process_exits_are_sent_too() {
    static MEETING: std::sync::Barrier = std::sync::Barrier::new(2);
    unsafe extern "C" {
        safe fn atexit(callback: extern "C" fn()) -> i32;
    }
    /// It is registered before the library's, and so runs after that.
    extern "C" fn let_it_write() {
        MEETING.wait();
        MEETING.wait();
    }
    struct Late;
    impl Handler for Late {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            (0..2).try_for_each(|_| channel.write(b"bye"))?;
            let exiting = std::thread::spawn(exit);
            MEETING.wait();
            (0..3).try_for_each(|_| channel.write(b"bye"))?;
            MEETING.wait();
            exiting.join().unwrap();
            Ok(())
        }
    }
    five_replies_outlast_the_process(|socket| {
        atexit(let_it_write);
        let services = Services::new(|| super::Named("")).datagram(socket, || Late);
        Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap().wait().unwrap();
    });
}
