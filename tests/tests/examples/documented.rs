//! The figures and lists of `docs/embedding.md`, held to the code.

use bareloop::file::PoolConfig;
use bareloop::port::PortConfig;
use bareloop::task::RuntimeConfig;
use bareloop::{Channel, ChannelConfig, Handler, LoopConfig, Native, Result};
use bareloop_examples::Echo;

const PAGE: &str = include_str!("../../../docs/embedding.md");

#[test]
#[cfg(target_pointer_width = "64")]
fn the_memory_formula_is_within_two_percent() {
    struct Keeper;
    impl Handler for Keeper {
        const MAX_KEPT: usize = 1 << 20;

        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            channel.keep(bytes.len())
        }
    }
    let close = |text: &str, formula: u32, actual: usize| {
        assert!(PAGE.contains(text), "{text}");
        assert!(actual.abs_diff(formula as usize) < actual / 50, "{text}: {formula}, not {actual}");
    };
    for [a, b, c] in [[1, 1, 1], [5000, 1, 1], [1, 5000, 1], [1, 1, 5000]] {
        close(
            "11,760 + 116 × max_tasks + 464 × max_timers + 228 × max_futures",
            11_760 + 116 * a + 464 * b + 228 * c,
            LoopConfig::new().max_tasks(a).max_timers(b).max_futures(c).memory_size(),
        );
        let channels = ChannelConfig::new().max_connections(a).shared_chunks(b).max_marks(c);
        close(
            "channels × (973 + size of the handler + chunk_size)",
            11_200 + 1000 + 64 + a * (973 + 64) + b * (4 + 64) + 176 * c,
            channels.read_size(1000).chunk_size(64).memory_size::<Echo>(),
        );
        let channels = channels.max_connections(a + 1024).shared_inputs(b.min(100));
        close(
            "channels × (28 + 16,384) + shared_inputs × (5 + MAX_KEPT)",
            (a + 1024) * (28 + 16_384) + b.min(100) * (5 + Keeper::MAX_KEPT as u32),
            channels.memory_size::<Keeper>() - channels.memory_size::<Echo>(),
        );
        let runtime = RuntimeConfig::new().max_spawned(a).max_sockets(b).max_sleeps(c);
        close(
            "24,250 + max_spawned × (252 + future_size) + 600 × max_sockets + 60 × max_sleeps",
            24_250 + a * (252 + 64) + 600 * b + 60 * c,
            runtime.max_buffers(0).future_size::<64>().memory_size::<Native>(),
        );
        close(
            "13,770 + 832 × max_sockets + 244 × max_futures, and 2,050 more with kqueue",
            if cfg!(target_os = "linux") { 13_770 } else { 13_770 + 2050 } + 832 * a + 244 * b,
            PortConfig::new().max_sockets(a).max_futures(b).memory_size::<Native>(),
        );
        close(
            "585 + 616 × max_jobs + 28 × max_files",
            585 + 616 * a + 28 * b,
            PoolConfig::new().max_jobs(a).max_files(b).memory_size::<Native>(),
        );
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn echo_bare_serves_under_a_seccomp_filter_of_the_listed_syscalls() {
    use super::*;

    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| Building a loop")).take(3);
    let listed = rows.flat_map(|row| row.split('`').skip(1).step_by(2));
    let rules: Vec<_> =
        listed.chain(["execve"]).map(|name| serde_json::json!({ "syscall": name })).collect();
    let filters = serde_json::json!({
        "main": { "mismatch_action": "kill_process", "match_action": "allow", "filter": rules }
    });
    let (text, machine) = (filters.to_string(), seccompiler::TargetArch::x86_64);
    let filter = seccompiler::compile_from_json(text.as_bytes(), machine).unwrap()["main"].clone();
    let (mut command, install) = (command("echo-bare"), move || {
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
    });
    #[expect(unsafe_code, reason = "the filter is for the child alone")]
    // SAFETY: installing a filter makes two syscalls, and neither allocates nor locks.
    let server = Server::start(unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, install)
    });

    let bytes = pattern(1, 96 << 20);
    let [mut slow, cut] = [(); 2].map(|()| connect(server.address));
    let sent = write_until_refused(&slow, &bytes);
    write_until_refused(&cut, &bytes);
    reset(cut);
    slow.shutdown(Shutdown::Write).unwrap();
    expect(&slow, &bytes[..sent]);
    assert_eq!(read_one(&mut slow).unwrap(), 0);
    echo_rounds(&[connect(server.address)], 3, 10_000);
}
