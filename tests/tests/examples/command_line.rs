use super::*;

/// The one line that a failing command prints.
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), text.lines().count(), output.stdout.len()),
        (Some(1), 1, 0),
        "{text}"
    );
    text
}

#[test]
fn help_lists_the_shared_flags() {
    for server in SERVERS {
        let output = command(server).arg("--help").output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.success()
                && text.contains("--listen ADDR")
                && text.contains("--max-connections N")
        );
    }
}

#[test]
fn a_bad_flag_gets_one_line_that_names_it() {
    let cases = [
        ("--nonsense", "--nonsense"),
        ("stray", "stray"),
        ("--listen", "--listen"),
        ("--listen localhost", "127.0.0.1:8888"),
        ("--listen 127.0.0.1:99999", "--listen"),
        ("--max-connections 0", "--max-connections"),
        ("--max-connections many", "--max-connections"),
        ("--two\nlines", "--two"),
    ];
    for server in SERVERS {
        for (flags, mention) in cases {
            assert!(
                refusal(command(server).args(flags.split(' '))).contains(mention),
                "{server} {flags}"
            );
        }
    }
    assert!(refusal(&mut command("proxy")).contains("--to"));
    assert!(refusal(&mut command("proxy --to localhost")).contains("--to"));
    assert!(refusal(&mut command("inetd")).contains("--run"));
    assert!(refusal(&mut command("echo --threads 0")).contains("--threads"));
    assert!(refusal(&mut command("echo --trigger both")).contains("edge or level"));
    assert!(refusal(&mut command("echo --max-connections 4000000000")).contains("max_connections"));
}

#[test]
fn a_port_in_use_gets_one_line() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for server in SERVERS {
        let text = refusal(command(server).args(["--listen", &address.to_string()]));
        assert!(text.contains(&address.to_string()) && text.contains("already in use"), "{text}");
    }
    if HAS_BARE {
        assert!(
            refusal(Command::new(example("echo-bare")).arg(address.port().to_string()))
                .contains("already in use")
        );
        assert!(refusal(Command::new(example("echo-bare")).arg("65536")).contains("port"));
    }
}

#[test]
fn echo_bare_is_static_and_at_most_64_kib() {
    if HAS_BARE {
        let binary = std::fs::read(example("echo-bare")).unwrap();
        assert!(binary.len() <= 64 * 1024, "{} bytes", binary.len());
        assert!(!binary.windows(4).any(|window| window == b"libc" || window == b"ld-l"));
    }
}

#[test]
fn a_bad_activation_gets_one_line() {
    let listener = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (count, mention) in
        [("one", "numbers"), ("-1", "numbers"), ("4000000000", "descriptor is 4")]
    {
        let variables = format!("LISTEN_PID=$$ LISTEN_FDS={count}");
        let text = refusal(&mut echoes::activated("echo", &variables, listener()));
        assert!(text.contains(mention), "{text}");
    }
}
