//! `https`, against curl and openssl.

use std::fs;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use bareloop_tests::certificates::{Identity, authority_pem};

use super::*;

/// A folder with a certificate, its key, their authority, and a root with one small file.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        let (site, identity) = (Self(tempfile::tempdir().unwrap()), Identity::issue());
        fs::create_dir(site.path("root")).unwrap();
        site.write("root/small", "the content");
        site.write("authority.pem", authority_pem());
        site.write("cert.pem", identity.certificate.pem());
        site.write("key.pem", identity.key.serialize_pem());
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn command(&self, certificate: &str, key: &str) -> Command {
        let mut command = command(&format!("https --root root --cert {certificate} --key {key}"));
        command.current_dir(self.0.path());
        command
    }

    fn serve(&self) -> Server {
        Server::start(&mut self.command("cert.pem", "key.pem"))
    }

    /// Runs a client in the folder, and checks that it succeeds.
    fn run(&self, line: &str, input: &str) -> Output {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.0.path()).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }
}

#[test]
#[ignore = "needs curl; `just clients` runs it"]
fn curl_fetches_20_mb_whole_on_both_versions() {
    let (site, contents) = (Site::new(), pattern(1, 20_000_000));
    site.write("root/large", &contents);
    let server = site.serve();
    for version in ["--tlsv1.2 --tls-max 1.2", "--tlsv1.3"] {
        let flags = "--silent --show-error --fail --noproxy * --cacert authority.pem";
        let url = format!("https://{}", server.address);
        let output = site.run(&format!("curl {flags} {version} {url}/large {url}/small"), "");
        assert!(output.stdout == [&contents[..], b"the content"].concat(), "with {version}");
    }
}

#[test]
#[ignore = "needs openssl; `just clients` runs it"]
fn openssl_verifies_the_server_agrees_a_protocol_and_sees_close_notify() {
    let site = Site::new();
    let server = site.serve();
    for (flag, version) in [("-tls1_2", "TLSv1.2"), ("-tls1_3", "TLSv1.3")] {
        let flags = "-CAfile authority.pem -verify_return_error -alpn http/1.1 -ign_eof -msg";
        let line = format!("openssl s_client -connect {} {flags} {flag}", server.address);
        let output = site.run(&line, "GET /small HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
        let text = String::from_utf8_lossy(&output.stdout);
        for expected in [&format!("New, {version}"), "ALPN protocol: http/1.1", "the content"] {
            assert!(text.contains(expected), "no {expected:?} in {text}");
        }
        assert!(text.lines().any(|line| line.contains("<<<") && line.contains("close_notify")));
    }
}

#[test]
fn a_plaintext_request_gets_no_content() {
    let site = Site::new();
    let server = site.serve();
    let (mut stream, mut reply) = (connect(server.address), Vec::new());
    stream.write_all(b"GET /small HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    stream.read_to_end(&mut reply).unwrap();
    // Only a TLS alert, which is one record of type 21.
    assert!(matches!(reply[..], [21, 3, _, 0, 2, _, _]), "{reply:?}");
}

#[test]
fn a_bad_or_mismatched_key_or_certificate_gets_a_message_that_names_the_file() {
    let site = Site::new();
    let pem = |label: &str, body: &str| {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    };
    site.write("other.pem", Identity::issue().key.serialize_pem());
    site.write("junk-key.pem", pem("PRIVATE KEY", "AAAA"));
    site.write("junk-cert.pem", pem("CERTIFICATE", "AAAA"));
    site.write("locked.pem", pem("ENCRYPTED PRIVATE KEY", "AAAA"));
    site.write("cut.pem", &fs::read(site.path("key.pem")).unwrap()[..60]);
    site.write("key.der", Identity::issue().key.serialize_der());
    for (certificate, key, expected) in [
        ("cert.pem", "other.pem", "other.pem: not the key of the first certificate in cert.pem"),
        ("cert.pem", "absent.pem", "absent.pem: No such file"),
        ("cert.pem", "junk-key.pem", "junk-key.pem: not usable"),
        ("cert.pem", "locked.pem", "locked.pem: there is no PEM private key without a passphrase"),
        ("cert.pem", "cut.pem", "cut.pem: its END line is missing"),
        ("cert.pem", "key.der", "key.der: not PEM text"),
        ("key.pem", "cert.pem", "key.pem: there is no PEM certificate"),
        ("junk-cert.pem", "key.pem", "junk-cert.pem: not usable"),
    ] {
        let output = site.command(certificate, key).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.starts_with(&format!("https: {expected}")), "{message}");
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1));
    }
}

#[test]
fn one_file_with_both_parts_and_a_windows_editors_marks_is_read() {
    let site = Site::new();
    let [key, certificate] =
        ["key.pem", "cert.pem"].map(|name| fs::read_to_string(site.path(name)).unwrap());
    site.write("both.pem", format!("\u{feff}{key}\nA note\n{certificate}").replace('\n', "\r\n"));
    let mut server = Server::start(&mut site.command("both.pem", "both.pem"));
    server.signal(rustix::process::Signal::TERM);
    assert!(server.wait().success());
}
