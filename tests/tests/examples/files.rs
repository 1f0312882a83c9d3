//! `http --root`.

use std::fs;

use super::*;

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n")
}

pub fn head(length: u64, kind: &str) -> String {
    let (time, date) = ("?".repeat(16), "?".repeat(29));
    let version = format!(
        "Cache-Control: no-cache\r\nETag: \"{length:x}-{time}\"\r\nLast-Modified: {date}\r\nAccept-Ranges: bytes"
    );
    format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nContent-Type: {kind}\r\n{version}\r\n{DATE}"
    )
}

fn not_found() -> String {
    let headers = "Content-Length: 13\r\nContent-Type: text/plain; charset=utf-8";
    format!("HTTP/1.1 404 Not Found\r\n{headers}\r\n{DATE}404 Not Found")
}

fn serve(root: &std::path::Path) -> Server {
    Server::start(command("http --root").arg(root))
}

#[test]
fn pipelined_requests_get_their_files_in_order_with_decoded_paths_and_types() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("a b")).unwrap();
    let files = [
        ("/", "index.html", pattern(1, 10), "text/html; charset=utf-8"),
        ("/a%20b/%C3%A9.png?x=1", "a b/é.png", pattern(2, 1_000_000), "image/png"),
        ("/empty.json", "empty.json", Vec::new(), "application/json"),
        ("/unknown", "unknown", pattern(3, 128 * 1024), "application/octet-stream"),
    ];
    files
        .iter()
        .for_each(|(_, name, contents, _)| fs::write(root.path().join(name), contents).unwrap());
    let server = serve(root.path());
    let mut stream = connect(server.address);
    let requests: String =
        files.iter().map(|file| get(file.0).replace("GET", "HEAD") + &get(file.0)).collect();
    stream.write_all(requests.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    for (_, _, contents, kind) in &files {
        expect_dated(
            &stream,
            &[head(contents.len() as u64, kind).repeat(2).as_bytes(), contents].concat(),
        );
    }
    assert_eq!(read_one(&mut stream).unwrap(), 0);
}

#[test]
fn nothing_outside_the_root_is_served() {
    let outer = tempfile::tempdir().unwrap();
    let (root, secret) = (outer.path().join("root"), outer.path().join("root-secret"));
    fs::create_dir(&root).and_then(|()| fs::write(&secret, "secret")).unwrap();
    std::os::unix::fs::symlink(&secret, root.join("link")).unwrap();
    std::os::unix::fs::symlink(outer.path(), root.join("up")).unwrap();
    assert!(Command::new("mkfifo").arg(root.join("fifo")).status().unwrap().success());
    let server = serve(&root);
    let (mut stream, absolute) = (connect(server.address), format!("/{}", secret.display()));
    for path in [
        "/../root-secret",
        "/%2e%2e%2froot-secret",
        &absolute,
        "/link",
        "/up/root-secret",
        "/fifo",
        "/a%00b",
        "/",
        "*",
    ] {
        stream.write_all(get(path).as_bytes()).unwrap();
        expect_dated(&stream, not_found().as_bytes());
    }
    let output = command("http --root").arg(&secret).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--root"));
}

#[test]
fn a_link_that_stays_inside_the_root_is_followed_and_a_folder_gives_its_index() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("docs")).unwrap();
    fs::write(root.path().join("docs/index.html"), "inside").unwrap();
    std::os::unix::fs::symlink("docs", root.path().join("relative")).unwrap();
    std::os::unix::fs::symlink(root.path().join("docs"), root.path().join("absolute")).unwrap();
    let server = serve(root.path());
    let mut stream = connect(server.address);
    for path in ["/docs/", "/relative/index.html", "/absolute/", "HTTPS://a:1/absolute/?x"] {
        stream.write_all(get(path).as_bytes()).unwrap();
        expect_dated(&stream, (head(6, "text/html; charset=utf-8") + "inside").as_bytes());
    }
}

// Rule: `http` checks a path in the call that opens it.
#[test]
fn a_link_that_is_swapped_in_during_requests_never_leads_outside_the_root() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    let outer = tempfile::tempdir().unwrap();
    let [root, secret, plain, spare] =
        ["root", "secret", "plain", "spare"].map(|name| outer.path().join(name));
    fs::create_dir(&root).unwrap();
    fs::write(&secret, "secret").and_then(|()| fs::write(&plain, "public")).unwrap();
    let (server, is_over) = (serve(&root), AtomicBool::new(false));
    let swap = || {
        while !is_over.load(Relaxed) {
            fs::hard_link(&plain, &spare)
                .and_then(|()| fs::rename(&spare, root.join("page")))
                .unwrap();
            std::os::unix::fs::symlink(&secret, &spare)
                .and_then(|()| fs::rename(&spare, root.join("page")))
                .unwrap();
        }
    };
    let ask = || {
        let (mut stream, mut seen) = (connect(server.address), [0, 0]);
        let replies = [head(6, "application/octet-stream") + "public", not_found()];
        while seen[0] + seen[1] < 2000 || seen.contains(&0) {
            let mut status = [0; "HTTP/1.1 200".len()];
            stream
                .write_all(get("/page").as_bytes())
                .and_then(|()| stream.read_exact(&mut status))
                .unwrap();
            let which = usize::from(status.ends_with(b"404"));
            expect_dated(status.chain(&stream), replies[which].as_bytes());
            seen[which] += 1;
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(swap);
        let outcome = scope.spawn(ask).join();
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn a_file_that_shrinks_during_its_download_ends_in_a_reset() {
    let root = tempfile::tempdir().unwrap();
    let file = fs::File::create(root.path().join("big")).unwrap();
    file.set_len(1 << 30).unwrap();
    let server = serve(root.path());
    let mut stream = connect(server.address);
    stream.write_all(get("/big").as_bytes()).unwrap();
    expect(&stream, b"HTTP/1.1 200 OK");
    file.set_len(1 << 20).unwrap();
    let end = io::copy(&mut stream, &mut io::sink());
    assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_file_of_gigabytes_streams_in_constant_memory_and_holds_nobody_up() {
    // Past 4 GiB, and sparse.
    const LENGTH: u64 = (4 << 30) + 5;
    let root = tempfile::tempdir().unwrap();
    std::os::unix::fs::FileExt::write_all_at(
        &fs::File::create(root.path().join("big")).unwrap(),
        b"last!",
        LENGTH - 5,
    )
    .unwrap();
    let server = serve(root.path());
    let (mut stream, mut other) = (connect(server.address), connect(server.address));
    stream.write_all(get("/big").as_bytes()).unwrap();
    expect_dated(&stream, head(LENGTH, "application/octet-stream").as_bytes());
    assert_idle(&server);
    other.write_all(get("/absent").as_bytes()).unwrap();
    expect(&other, b"HTTP/1.1 404");
    let (mut body, mut buffer) = ((&stream).take(LENGTH - 5), vec![0; 1 << 20]);
    while retry(|| body.read(&mut buffer)).unwrap() > 0 {}
    expect(&stream, b"last!");
    assert!(!cfg!(target_os = "linux") || server.status("VmHWM") < 32 * 1024);
}

#[test]
fn a_client_that_resets_during_a_download_gives_up_its_place() {
    let root = tempfile::tempdir().unwrap();
    fs::File::create(root.path().join("big")).unwrap().set_len(1 << 30).unwrap();
    let server = Server::start(command("http --max-connections 1 --root").arg(root.path()));
    for _ in 0..20 {
        let mut stream = connect(server.address);
        stream.write_all(get("/big").as_bytes()).unwrap();
        expect(&stream, b"HTTP/1.1 200 OK");
        reset(stream);
    }
}
