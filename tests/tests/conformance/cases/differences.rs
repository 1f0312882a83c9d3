//! Each row of the table in `docs/embedding.md`, held against this kernel's column.

use super::*;

const PAGE: &str = include_str!("../../../../docs/embedding.md");

/// A row's case, and how to find out what this kernel does in it.
type Row = (&'static str, fn(Case) -> String);

const ROWS: [Row; 12] = [
    ("After a reset, a write and then a read", |case| {
        let (near, far) = case.pair();
        case.reset(far, &near);
        format!("{}, {}", said(near.write(b"x"), "sent"), read(&near))
    }),
    ("A read after a FIN and then a reset", |case| {
        let (near, far) = case.pair();
        far.shutdown_output().unwrap();
        case.until(&near, READ, Event::is_read_closed);
        case.reset(far, &near);
        read(&near)
    }),
    ("A read after a TCP peer closed with unread input", |case| {
        read_after_careless_close(&case, case.pair())
    }),
    ("A read after a Unix peer closed with unread input", |case| {
        read_after_careless_close(&case, case.unix_pair())
    }),
    ("`peer_address` after a Unix peer closed", |case| {
        let (near, far) = case.unix_pair();
        drop(near);
        case.until(&far, READ, Event::is_read_closed);
        said(far.peer_address(), "found")
    }),
    ("`accept` of a client that has reset", |case| {
        let listener = case.listen("127.0.0.1:0", SocketOptions::new());
        let (witness, far) = case.pair_on(&listener);
        let client = case.connect(&listener);
        case.until(&client, WRITE, Event::is_writable);
        client.set_options(RESET).unwrap();
        drop(client);
        // Once a later reset has arrived, so has this one.
        case.reset(far, &witness);
        said(listener.accept(), "accepted")
    }),
    ("An IPv4 client of `[::]:PORT`", |case| {
        let listener = case.listen("[::]:0", SocketOptions::new());
        let port = listener.local_address().unwrap().ip().unwrap().port();
        let client = Stream::connect_with(&case.platform, format!("127.0.0.1:{port}"), NO_OPTIONS);
        let connected = client.and_then(|client| {
            case.until(&client, WRITE, Event::is_writable);
            client.is_connected()
        });
        said(connected, "served")
    }),
    ("Listening on `127.0.0.1:P` over `0.0.0.0:P` with `reuse_address(true)`", |case| {
        let first = case.listen("0.0.0.0:0", SocketOptions::new());
        let port = first.local_address().unwrap().ip().unwrap().port();
        let options = SocketOptions::new().reuse_address(true);
        said(Listener::bind_with(&case.platform, format!("127.0.0.1:{port}"), options), "bound")
    }),
    ("`send_to` on a connected socket, to another address", |case| {
        let [sender, peer, other] = [NO_OPTIONS; 3].map(|options| case.datagram(options));
        sender.connect(peer.local_address().unwrap()).unwrap();
        said(sender.send_to(b"x", other.local_address().unwrap()), "sent")
    }),
    ("A datagram larger than the `send_buffer` that you set", |case| {
        let socket = case.datagram(SocketOptions::new().send_buffer(9216));
        said(socket.send_to(&[0; 10_000], socket.local_address().unwrap()), "sent")
    }),
    ("A one-shot event whose data was read before the wait", |mut case| {
        let (near, far) = case.watched_pair(READ, OneShot);
        case.deliver(&far, b"x", &near, 1);
        case.read(&near, 1);
        if case.poll().is_empty() { "dropped" } else { "delivered" }.into()
    }),
    ("Registering a pipe that has no reader, for writing alone", |mut case| {
        let (_, writer) = Pipe::pair_with(&case.platform).unwrap();
        let registered = case.selector.register(&writer, 1, WRITE, Level);
        assert_eq!(case.poll().iter().any(Event::is_hang_up), registered.is_ok());
        said(registered, "a hang-up")
    }),
];

fn said<T>(result: Result<T>, success: &str) -> String {
    kind(result).map_or(success.into(), |kind| format!("`{kind:?}`"))
}

fn read(stream: &Stream<P>) -> String {
    said(stream.read(&mut [0]).inspect(|len| assert_eq!(*len, 0)), "the end")
}

fn read_after_careless_close(case: &Case, (near, far): (Stream<P>, Stream<P>)) -> String {
    case.deliver(&near, b"unread", &far, 6);
    drop(far);
    case.until(&near, READ, Event::is_read_closed);
    read(&near)
}

fn cells(line: &str) -> Vec<&str> {
    line.trim_matches('|').split('|').map(str::trim).collect()
}

// Rule: every difference between kernels that a user can see is in one table of the manual.
#[test]
fn this_kernel_does_what_its_column_of_the_documented_table_says() {
    let mut table = PAGE.lines().skip_while(|line| !line.starts_with("| Case |"));
    let column = cells(table.next().unwrap()).iter().position(|name| *name == name_of_kernel());
    let documented = table.skip(1).take_while(|line| line.starts_with('|')).map(cells);
    let documented = documented.map(|row| (row[0], row[column.unwrap()].to_owned()));
    let found = ROWS.map(|(name, probe)| (name, probe(Case::new())));
    assert_eq!(Vec::from(found), Vec::from_iter(documented));
}
