//! `docs/guide.md`, held to the programs in `examples/guide`.

use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::*;

const PAGE: &str = include_str!("../../../docs/guide.md");

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each block in `language`, with the text before it.
fn blocks(language: &str) -> Vec<(&'static str, &'static str)> {
    let parts: Vec<_> = PAGE.split("```").collect();
    let block = |pair: &[&'static str]| Some((pair[0], pair.get(1)?.strip_prefix(language)?));
    parts.chunks(2).filter_map(block).collect()
}

#[test]
fn each_piece_of_code_in_the_guide_is_in_the_file_that_it_names() {
    let trimmed = |text: &str| Vec::from_iter(text.trim().lines().map(str::trim)).join("\n");
    assert!(blocks("rust").len() >= 10);
    for (before, code) in blocks("rust") {
        let name = before.rsplit_once("From [`").and_then(|(_, rest)| rest.split('`').next());
        let file = std::fs::read_to_string(root().join(name.unwrap())).unwrap();
        assert!(trimmed(&file).contains(&trimmed(code)), "{name:?} does not have{code}");
    }
}

#[test]
fn each_lesson_that_the_guide_links_to_exists() {
    for link in PAGE.split("#lesson=").skip(1) {
        let lesson = format!("playground/lessons/{}.json", link.split(')').next().unwrap());
        assert!(root().join(&lesson).exists(), "{lesson}");
    }
}

/// The line with the built program in place of its `cargo run`.
fn without_cargo(line: &str) -> String {
    let Some(run) = line.strip_prefix("cargo run ") else { return line.into() };
    let (flags, rest) = run.split_once(" -- ").unwrap_or((run, ""));
    let program = match Vec::from_iter(flags.split(' '))[..] {
        ["--bin", name] => example(name),
        ["--manifest-path", manifest, "--bin", name] => {
            let build = escargot::CargoBuild::new().manifest_path(root().join(manifest));
            build.bin(name).run().unwrap().path().into()
        }
        _ => panic!("{line}"),
    };
    format!("exec '{}' {rest}", program.display())
}

#[test]
#[ignore = "needs nc and openssl"]
fn each_command_in_the_guide_prints_what_the_guide_shows() {
    for (_, session) in blocks("console") {
        let (folder, mut server) = (tempfile::tempdir().unwrap(), None::<Server>);
        for entry in session.replace("\n^C", "\n$ ^C").trim_end().split("\n$ ").skip(1) {
            let entry = format!("{entry}\n");
            let (line, expected) = entry.split_once('\n').unwrap();
            let port = server.as_ref().map_or(0, |server| server.address.port());
            let mut shell = Command::new("sh");
            shell.args(["-c", &without_cargo(&line.replace("7878", &port.to_string()))]);
            shell.env("ADDRESS", "127.0.0.1:0").current_dir(&folder);
            if expected == "listening on 127.0.0.1:7878\n" {
                server = Some(Server::start(&mut shell));
            } else if line == "^C" {
                let server = server.as_mut().unwrap();
                server.signal(Signal::INT);
                assert_eq!((server.next_line() + "\n").as_str(), expected);
                assert!(server.wait().success());
            } else {
                let printed = shell.output().unwrap().stdout;
                assert_eq!(String::from_utf8_lossy(&printed), expected, "{line}");
            }
        }
    }
}
