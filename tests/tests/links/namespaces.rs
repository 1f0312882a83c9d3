//! Two network namespaces, and a link between them. They have no other interface but loopback, and they
//! go when this process does.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};

use bareloop::sim::Congestion;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;

use crate::loads::{Path, QUEUE};

pub const ADDRESSES: [&str; 2] = ["10.77.0.2", "10.77.0.3"];

/// A shell that lives until its input ends, and then ends what it has started.
pub struct Keeper(Child);

impl Keeper {
    /// Returns when `script` has printed a line.
    pub fn start(launcher: &[&str], script: &str) -> Result<Self, String> {
        let script = format!("trap 'kill 0' EXIT; set -e; {script}\nread _");
        let mut command = Command::new("setsid");
        command
            .args(launcher)
            .args(["sh", "-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut keeper =
            Self(command.spawn().map_err(|error| format!("cannot run setsid: {error}"))?);
        let mut line = String::new();
        _ = BufReader::new(keeper.0.stdout.as_mut().unwrap()).read_line(&mut line);
        if line.is_empty() { Err(format!("this has failed: {script}")) } else { Ok(keeper) }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

pub struct Namespace(Keeper);

impl Namespace {
    fn new() -> Self {
        let keeper = Keeper::start(&["unshare", "--net"], "ip link set lo up; echo");
        Self(keeper.expect(
            "real links need iproute2, and the privilege to make network namespaces: run as root",
        ))
    }

    fn id(&self) -> u32 {
        self.0.0.id()
    }

    fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.id())
    }

    /// Moves the calling thread there.
    pub fn enter(&self) {
        let file = File::open(self.path()).unwrap();
        move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    pub fn start(&self, script: &str) -> Keeper {
        Keeper::start(&["nsenter", &format!("--net={}", self.path())], script).unwrap()
    }

    pub fn run(&self, script: &str) {
        self.start(&format!("{script}\necho"));
    }
}

pub struct Network {
    _delay_line: Vec<Keeper>,
    pub ends: [Namespace; 2],
    _folder: TempDir,
}

impl Network {
    pub fn new(path: Path) -> Self {
        let (ends, folder) = ([Namespace::new(), Namespace::new()], TempDir::new().unwrap());
        let mut delay_line = Vec::new();
        if path.round_trip.is_zero() {
            ends[0]
                .run(&format!("ip link add wire type veth peer name wire netns {}", ends[1].id()));
        } else {
            // Not every kernel has netem, so the packets pass through a filter between two taps.
            let [one, other] =
                ["one", "other"].map(|name| folder.path().join(name).display().to_string());
            for (end, socket) in ends.iter().zip([&one, &other]) {
                delay_line.push(end.start(&format!(
                    "command -v vde_switch >/dev/null; sleep inf | vde_switch --sock '{socket}' --tap wire >/dev/null 2>&1 &
                    until [ -S '{socket}/ctl' ] && ip link show wire >/dev/null 2>&1; do kill -0 $!; sleep 0.01; done; echo"
                )));
            }
            let delay = (path.round_trip / 2).as_millis();
            let filter = format!(
                "dpipe vde_plug '{one}' = wirefilter --delay {delay} = vde_plug '{other}' 2>/dev/null & echo"
            );
            delay_line.insert(0, ends[0].start(&filter));
        }
        let congestion = if path.congestion == Congestion::Bbr { "bbr" } else { "reno" };
        for (end, address) in ends.iter().zip(ADDRESSES) {
            end.run(&format!(
                "echo {congestion} >/proc/sys/net/ipv4/tcp_congestion_control
                echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save
                ip address add {address}/24 dev wire
                ip link set wire gso_max_segs 1 up
                tc qdisc add dev wire root tbf rate {}mbit burst 8k latency {}ms
                nft 'add table ip link; add chain ip link in {{ type filter hook input priority 0; }}'",
                path.megabits,
                QUEUE.as_millis(),
            ));
        }
        let network = Self { _delay_line: delay_line, ends, _folder: folder };
        network.set_loss(path.loss_percent);
        network
    }

    pub fn set_loss(&self, percent: u32) {
        let rule = match percent {
            100 => "iifname wire drop".into(),
            _ => format!("iifname wire numgen random mod 100 < {percent} drop"),
        };
        for end in &self.ends {
            end.run(&format!("nft 'flush chain ip link in; add rule ip link in {rule}'"));
        }
    }
}
