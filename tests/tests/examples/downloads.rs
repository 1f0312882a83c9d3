//! `http --root`: downloads that are resumed, and files that a client has already.

use std::fs;

use super::*;

const FILE: &str = "0123456789";

/// The status, the head and the body of the reply to one request.
fn ask(server: &Server, line: &str, headers: &str) -> (u16, String, String) {
    let mut stream = connect(server.address);
    write!(stream, "{line} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n{headers}\r\n").unwrap();
    let reply = io::read_to_string(stream).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), head.into(), body.into())
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn site() -> (tempfile::TempDir, Server) {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("my docs")).unwrap();
    fs::write(root.path().join("a"), FILE).and(fs::write(root.path().join("empty"), "")).unwrap();
    let server = Server::start(command("http --root").arg(root.path()));
    (root, server)
}

#[test]
fn one_range_gets_its_part_and_any_other_the_whole_file_or_416() {
    let (_root, server) = site();
    for (range, status, content_range, body) in [
        ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
        ("bytes=7-", 206, Some("bytes 7-9/10"), "789"),
        ("bytes=-2", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=-99", 206, Some("bytes 0-9/10"), FILE),
        ("bytes=8-99", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=10-", 416, Some("bytes */10"), "416 Range Not Satisfiable"),
        ("bytes=0-1,4-5", 200, None, FILE),
        ("bytes=5-2", 200, None, FILE),
        ("lines=1-2", 200, None, FILE),
    ] {
        let reply = ask(&server, "GET /a", &format!("Range: {range}\r\n"));
        assert_eq!(
            (reply.0, header(&reply.1, "Content-Range"), &*reply.2),
            (status, content_range, body),
            "{range}"
        );
    }
    assert_eq!(ask(&server, "HEAD /a", "Range: bytes=2-4\r\n").0, 200);
    assert_eq!(ask(&server, "GET /empty", "Range: bytes=0-\r\n").0, 416);
}

#[test]
fn conditions_are_judged_in_their_order_and_a_changed_file_is_sent_whole() {
    let (root, server) = site();
    let (_, head, _) = ask(&server, "GET /a", "");
    let (tag, date) = (header(&head, "ETag").unwrap(), header(&head, "Last-Modified").unwrap());
    let (old, part) = ("Thu, 01 Jan 1998 00:00:00 GMT", "Range: bytes=5-");
    for (conditions, status) in [
        (format!("If-None-Match: \"x\", W/{tag}"), 304),
        ("If-None-Match: *".into(), 304),
        (format!("If-None-Match: \"x\"\r\nIf-Modified-Since: {date}"), 200),
        (format!("If-Modified-Since: {date}"), 304),
        (format!("If-Modified-Since: {old}"), 200),
        ("If-Modified-Since: yesterday".into(), 200),
        (format!("If-Match: \"x\"\r\nIf-Match: {tag}\r\nIf-Unmodified-Since: {old}"), 200),
        (format!("If-Match: W/{tag}"), 412),
        (format!("If-Unmodified-Since: {old}"), 412),
        (format!("If-Range: {tag}\r\n{part}"), 206),
        (format!("If-Range: {date}\r\n{part}"), 206),
        (format!("If-Range: W/{tag}\r\n{part}"), 200),
        (format!("If-Range: {old}\r\n{part}"), 200),
    ] {
        let reply = ask(&server, "GET /a", &format!("{conditions}\r\n"));
        assert_eq!(reply.0, status, "{conditions}");
        assert!(status != 304 || reply.2.is_empty() && header(&reply.1, "ETag") == Some(tag));
    }
    let file = fs::File::options().write(true).open(root.path().join("a")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(ask(&server, "GET /a", &format!("If-Range: {tag}\r\n{part}\r\n")).2, FILE);
}

#[test]
fn a_folder_without_its_slash_is_redirected() {
    let (_root, server) = site();
    let (status, head, _) = ask(&server, "GET /my%20docs?x=1", "");
    assert_eq!((status, header(&head, "Location")), (301, Some("/my%20docs/?x=1")));
    assert_eq!(ask(&server, "GET /my%20docs/", "").0, 404);
}

#[test]
#[ignore = "needs curl; `just clients` runs it"]
fn curl_finishes_a_download_that_was_cut() {
    let ((root, server), contents) = (site(), pattern(1, 3_000_000));
    let partial = root.path().join("partial");
    fs::write(root.path().join("firmware"), &contents)
        .and(fs::write(&partial, &contents[..1_234_567]))
        .unwrap();
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "-C", "-", "-w", "%{size_download}", "-o"])
        .arg(&partial);
    let output = curl.arg(format!("http://{}/firmware", server.address)).output().unwrap();
    assert_eq!(output.stdout, b"1765433");
    assert!(fs::read(partial).unwrap() == contents);
}
