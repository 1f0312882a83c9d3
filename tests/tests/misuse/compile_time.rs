//! Each program is compiled twice. It must pass as it stands, and fail for the stated reason once
//! the misuse is put in, so a case cannot pass by having a typing error.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

const START: &str = "#![allow(unused)]
    use std::{rc::Rc, sync::Arc, thread::spawn, time::Duration};
    use bareloop::{*, file::*, port::*, task::*};
    fn main() { body().unwrap() }
    fn body() -> Result<()> {
        let (mut event_loop, runtime) = EventLoop::new()?.with_runtime(RuntimeConfig::new())?;
        let (handle, port, pool) = (event_loop.handle(), Port::global()?, Pool::global()?);
        let stream = port.adopt(Stream::connect(\"127.0.0.1:1\")?)?;
        let channel = None::<ChannelHandle>.unwrap();";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../core/Cargo.toml");
    let messages = escargot::CargoBuild::new().manifest_path(manifest).exec().unwrap();
    let built = messages.filter_map(|message| {
        let message: serde_json::Value = message.unwrap().decode_custom().unwrap();
        (message["target"]["name"] == "bareloop").then(|| message["filenames"][0].clone())
    });
    built.last().unwrap().as_str().unwrap().into()
});

/// Goes as far as code generation, which is where the checks of sizes are made.
fn compile(body: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let mut rustc = Command::new("rustc")
        .args(["-", "--edition=2024", "--emit=llvm-bc", "--out-dir"])
        .arg(folder.path())
        .arg(format!("--extern=bareloop={}", LIBRARY.display()))
        .arg(format!("-Ldependency={}", LIBRARY.with_file_name("deps").display()))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    write!(rustc.stdin.take().unwrap(), "{START} {body}; Ok(()) }}").unwrap();
    let output = rustc.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
}

/// `$` in `body` stands for `right` and then for `wrong`.
fn refuses(body: &str, [right, wrong]: [&str; 2], reason: &str) {
    compile(&body.replace('$', right)).unwrap_or_else(|complaint| panic!("{complaint}"));
    let complaint = compile(&body.replace('$', wrong)).expect_err(body);
    assert!(complaint.contains(reason), "{body}\n{complaint}");
}

/// As [`refuses`] for many cases in one program, each of which must have an error on its own line.
/// Each is a function, since one error can hide the others in the same body.
fn refuses_each(cases: &[&str], [right, wrong]: [&str; 2], reason: &str) {
    let opening = START[START.find("fn body").unwrap()..].replace('\n', " ");
    let body: String =
        cases.iter().map(|case| format!("\n{{ {opening} {case}; Ok(()) }} }}")).collect();
    compile(&body.replace('$', right)).unwrap_or_else(|complaint| panic!("{complaint}"));
    let complaint = compile(&body.replace('$', wrong)).expect_err(&body);
    for (case, line) in cases.iter().zip(START.lines().count() + 1..) {
        let is_its_own =
            |error: &str| error.contains(reason) && error.contains(&format!("<anon>:{line}:"));
        assert!(complaint.split("\nerror").any(is_its_own), "{case}\n{complaint}");
    }
}

#[test]
fn what_is_tied_to_a_thread_cannot_be_given_to_another() {
    let calls = [
        "handle.post(move |_| drop(value))?",
        "handle.schedule(Duration::ZERO, move |_| drop(value))?",
        "handle.schedule_at_fixed_rate(Duration::ZERO, Duration::ZERO, move |_| _ = value.len())?",
        "handle.schedule_with_fixed_delay(Duration::ZERO, Duration::ZERO, move |_| _ = value.len())?",
        "handle.room()?.then(move |_, _| drop(value))?",
        "channel.post(move |_| drop(value))?",
        "channel.write(value)?",
        "channel.write_message(value)?",
        "runtime.remote().spawn(async move { drop(value) })?",
        "stream.read([0; 8]).then(move |_| drop(value))?",
        "stream.write(value).future()?",
        "stream.write_vectored(vec![value]).future()?",
        "pool.run(move || drop(value)).future()?",
        "pool.call(move || Ok::<_, Error>(drop(value)))",
        "pool.run(|| ()).then(move |_| drop(value))?",
        "pool.run(|| ()).on_loop(&handle, move |_, _| drop(value))?",
        "None::<File>.unwrap().write_at(value, 0).future()?",
        "Server::bind(\":0\")?.serve(move || (value.len(), pipeline::Pipeline::new()).1)?",
        "Server::bind(\":0\")?.serve_async(RuntimeConfig::new(), move |_| (value.len(), async |_| ()).1)?",
        "Server::bind(\":0\")?.on_error(move |_, _| _ = value.len())",
        "Server::bind(\":0\")?.on_start(move |_, _| Ok(_ = value.len()))",
        "Server::bind(\":0\")?.observer(move |_| _ = value.len())",
    ];
    let cases = calls.map(|call| format!("let value: $<[u8]> = [1].into(); {call}"));
    refuses_each(&cases.each_ref().map(String::as_str), ["Arc", "Rc"], "between threads");
}

#[test]
fn what_is_tied_to_a_thread_cannot_come_back_from_another() {
    let cases = [
        "runtime.remote().spawn(async { $::new(1) })?",
        "pool.run(|| $::new(1)).future()?",
        "pool.call(|| Ok::<_, Error>($::new(1)))",
    ];
    refuses_each(&cases, ["Arc", "Rc"], "between threads");
}

/// These are the public types that hold a pointer whose `Send` or `Sync` is written by hand, or
/// that hold a value of the user's.
#[test]
fn only_what_is_safe_to_send_or_share_may_leave_its_thread() {
    let holders = [
        "JoinHandle<$<u8>>",
        "Timeout<std::future::Ready<$<u8>>>",
        "Rejected<$<u8>>",
        "port::Transfer<$<[u8]>>",
        "file::Transfer<$<[u8]>>",
    ];
    let local = [
        "EventLoop",
        "Context<'static>",
        "Channel<'static>",
        "Runtime",
        "AsyncStream",
        "ReadHalf",
        "WriteHalf",
        "AsyncListener",
        "AsyncDatagram",
        "AsyncPipe",
        "Received",
        "Watched<u8>",
    ];
    for bound in ["Send", "Sync"] {
        let check = |name: &str| format!("fn check<T: {bound}>() {{}} check::<{name}>()");
        refuses_each(
            &holders.map(check).each_ref().map(String::as_str),
            ["Arc", "Rc"],
            "between threads",
        );
        let cases = local.map(|name| format!("type Wrong = {name}; {}", check("$")));
        refuses_each(&cases.each_ref().map(String::as_str), ["Handle", "Wrong"], "between threads");
    }
    refuses(
        "fn check<T: Sync>() {} check::<$>()",
        ["StaticMemory<8>", "Memory"],
        "cannot be shared",
    );
}

#[test]
fn a_parker_is_shared_by_its_threads() {
    let parker = "struct Own($<u8>); impl Parker for Own { fn park(&self) {} fn unpark(&self) {} }";
    refuses(parker, ["Arc", "Rc"], "between threads");
}

#[test]
fn what_a_loop_keeps_cannot_borrow_from_the_stack() {
    for call in [
        "event_loop.context().post($ |_| _ = local.len())?",
        "runtime.spawn(async $ { local.len() })?",
        "pool.run($ || local.len()).future()?",
    ] {
        refuses(&format!("let local = vec![1]; {call}"), ["move", ""], "E0373");
    }
    refuses("let mut local = [0; 8]; stream.read($local).future()?", ["", "&mut "], "E0597");
}

#[test]
fn a_context_and_a_channels_input_cannot_outlive_their_callback() {
    let task = "let mut kept: Option<&mut Context<'_>> = None;
        event_loop.context().post(move |context| { kept = $; })?";
    refuses(task, ["None", "Some(context)"], "E0521");
    let handler = "struct Keeper(&'static [u8]);
        impl Handler for Keeper {
            fn read(&mut self, _: &mut Channel<'_>, bytes: &[u8]) -> Result<()> { Ok(self.0 = $) }
        }";
    refuses(handler, ["b\"\"", "bytes"], "lifetime may not live long enough");
}

#[test]
fn what_does_not_fit_its_slot_is_refused() {
    let closure = "let value = [0u8; $]; handle.post(move |_| _ = value.to_vec())?";
    refuses(closure, ["64", "65"], "a closure may capture 64 bytes at most");
    let future = "let value = [0u8; $]; runtime.spawn(async move { value.len() })?";
    refuses(future, ["8000", "9000"], "larger than `RuntimeConfig::future_size`");
    let aligned = "#[repr(align($))] struct Wide(u8); let value = Wide(1);";
    for call in ["handle.post(move |_| drop(value))?", "runtime.spawn(async { drop(value) })?"] {
        refuses(&format!("{aligned} {call}"), ["16", "32"], "aligned to 16 at most");
    }
}

#[test]
fn a_loop_takes_one_runtime() {
    let body = "$.with_runtime(RuntimeConfig::new())?";
    refuses(body, ["EventLoop::new()?", "event_loop"], "a loop can have only one runtime");
}
