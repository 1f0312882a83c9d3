//! Static files: `http` beside nginx and a bare C loop, and `proxy` beside HAProxy with nginx behind both.

use bareloop_tests::server::Server;
use tempfile::TempDir;

use super::Findings;
use super::serving::{MAX_CONNECTIONS, cpu};
use crate::client::{Load, file};
use crate::contestant::Contestant::{self, Bareloop, Epoll, Haproxy, Nginx};
use crate::contestant::example_server;
use crate::options::Options;
use crate::placement::Placement::Together;
use crate::placement::command;
use crate::programs::{self, Program, text, with};
use crate::rounds::{Entrant, enter};
use crate::station::Station;
use crate::target::Bound::AtMost;
use crate::target::Target;

/// A folder whose `root` has the one file.
fn site(size: usize) -> TempDir {
    let (folder, (name, contents)) = (tempfile::tempdir().unwrap(), file(size));
    let root = folder.path().join("root");
    std::fs::create_dir(&root).and_then(|()| std::fs::write(root.join(name), contents)).unwrap();
    folder
}

fn kept_alive(size: usize) -> Load {
    let (connections, rounds) = if size < 1 << 20 { (64, 32) } else { (16, 8) };
    Load::Files { connections, rounds, size }
}

/// `contestants` are bareloop, then its peer, and then any others.
fn compare(
    options: &Options,
    load: Load,
    contestants: &[Contestant],
    program: impl Fn(Contestant) -> Program,
) -> Findings {
    let stations = enter(options, contestants, |who| Station::start(&program(who)?, Together, 0));
    let (table, peer) = (cpu(options, stations, load), contestants[1]);
    let ratio = table.ratio("bareloop", peer.name());
    let target = Target::ratio(&format!("CPU ÷ {}'s", peer.name()), AtMost(1.0), ratio);
    Findings { tables: vec![table], targets: vec![target] }
}

pub fn http<const SIZE: usize>(options: &Options) -> Findings {
    beside_nginx(options, SIZE, kept_alive(SIZE))
}

pub fn visits(options: &Options) -> Findings {
    beside_nginx(options, 4096, Load::Visits { batches: 8, size: 4096 })
}

fn beside_nginx(options: &Options, size: usize, load: Load) -> Findings {
    let folder = site(size);
    let root = text(&folder.path().join("root"));
    // The C loop reads a whole file into one small buffer.
    let contestants =
        if size < 1 << 20 { &[Bareloop, Nginx, Epoll][..] } else { &[Bareloop, Nginx] };
    compare(options, load, contestants, |contestant| match contestant {
        Epoll => Ok(with(programs::c("files-epoll")?, &[&root])),
        Nginx => programs::nginx(folder.path()),
        _ => example_server("http", MAX_CONNECTIONS, &["--root", &root]),
    })
}

/// What the small socket buffers of a budget cost a download.
pub fn budget(options: &Options) -> Findings {
    let folder = site(1 << 20);
    let root = text(&folder.path().join("root"));
    let stations = [("bareloop", &[][..]), ("8 MiB", &["--memory", "8M"])].map(|(name, flags)| {
        let program = example_server("http", 16, &[&["--root", &root], flags].concat());
        Entrant::variant(name, program.and_then(|program| Station::start(&program, Together, 0)))
    });
    Findings { tables: vec![cpu(options, stations.into(), kept_alive(1 << 20))], targets: vec![] }
}

pub fn proxy<const SIZE: usize>(options: &Options) -> Findings {
    let folder = site(SIZE);
    let origin = programs::nginx(folder.path())
        .map(|nginx| Server::start(&mut command(&Together.server(&nginx))));
    compare(options, kept_alive(SIZE), &[Bareloop, Haproxy], |contestant| {
        let to = origin.as_ref().map_err(Clone::clone)?.address.to_string();
        match contestant {
            Haproxy => programs::haproxy(folder.path(), &to),
            _ => example_server("proxy", MAX_CONNECTIONS, &["--to", &to]),
        }
    })
}
