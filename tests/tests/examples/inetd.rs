use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, test_kill_process};

use super::*;

fn inetd(line: &str) -> Server {
    Server::start(command("inetd --run").arg(line))
}

/// Reads the line in which a command has printed its process id.
fn read_id(stream: &TcpStream) -> Pid {
    let mut line = String::new();
    BufReader::with_capacity(1, stream).read_line(&mut line).unwrap();
    Pid::from_raw(line.trim().parse().unwrap()).unwrap()
}

/// Even a zombie would still be found.
fn await_reaping(id: Pid) {
    let began = std::time::Instant::now();
    while test_kill_process(id).is_ok() {
        assert!(began.elapsed() < PATIENCE, "the command is still there");
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

#[test]
fn a_client_that_does_not_read_is_pushed_back_on_through_the_command_and_loses_nothing() {
    let (server, bytes) = (inetd("echo $$; exec cat"), pattern(1, 1_000_003).repeat(96));
    let [mut slow, other] = [(); 2].map(|()| connect(server.address));
    let [id, _] = [&slow, &other].map(read_id);
    let sent = write_until_refused(&slow, &bytes);
    assert_idle(&server);
    echo_rounds(&[other], 3, 10_000);
    slow.shutdown(Shutdown::Write).unwrap();
    expect(&slow, &bytes[..sent]);
    assert_eq!(read_one(&mut slow).unwrap(), 0);
    await_reaping(id);
}

#[test]
fn a_command_that_ignores_its_input_still_gets_its_output_through() {
    let server = inetd("exec 0<&-; echo hello; exit 3");
    for _ in 0..20 {
        let (mut client, mut reply) = (connect(server.address), String::new());
        client.write_all(&[0; 20_000]).unwrap();
        client.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, "hello\n");
    }
}

#[test]
fn a_command_that_is_killed_resets_its_client() {
    let server = inetd("echo $$; exec cat");
    let client = connect(server.address);
    rustix::process::kill_process(read_id(&client), Signal::TERM).unwrap();
    assert_eq!(read_one(&client).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_client_that_is_cut_has_its_command_killed_and_reaped_even_while_it_is_paused() {
    for (line, is_paused) in [("echo $$; exec sleep 600", false), ("echo $$; exec yes", true)] {
        let server = inetd(line);
        let client = connect(server.address);
        let id = read_id(&client);
        if is_paused {
            write_until_refused(&client, &vec![0; 96 << 20]);
        }
        reset(client);
        await_reaping(id);
        assert_idle(&server);
    }
}

#[test]
fn a_shutdown_lets_a_running_command_finish() {
    let mut server = inetd("echo $$; sleep 1; wc -c");
    let (mut client, mut reply) = (connect(server.address), String::new());
    read_id(&client);
    server.signal(Signal::TERM);
    assert!((0..6).all(|_| is_silent(&client)));
    client.write_all(b"abc").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
    client.read_to_string(&mut reply).unwrap();
    assert_eq!((reply.trim(), server.wait().code()), ("3", Some(0)));
}

#[test]
fn a_cut_upload_kills_the_whole_pipeline_before_its_input_ends() {
    for is_stopped in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let line = "cat | (sh -c 'echo $PPID' && cat > part && mv part done)";
        let mut server = Server::start(command("inetd --run").arg(line).current_dir(folder.path()));
        let mut client = connect(server.address);
        let stage = read_id(&client);
        client.write_all(b"half").unwrap();
        if is_stopped {
            [Signal::TERM, Signal::INT].into_iter().for_each(|signal| server.signal(signal));
            server.wait();
        }
        reset(client);
        await_death(stage);
        assert!(!folder.path().join("done").exists(), "stopped: {is_stopped}");
    }
}

/// An orphan may stay a zombie for long, since it is not the server's to reap.
fn await_death(id: Pid) {
    let began = std::time::Instant::now();
    let mut ps = Command::new("ps");
    ps.args(["-o", "stat=", "-p", &id.as_raw_nonzero().to_string()]);
    while !matches!(ps.output().unwrap().stdout.trim_ascii(), [] | [b'Z', ..]) {
        assert!(began.elapsed() < PATIENCE, "the command is still there");
    }
}
