//! Builds the contestants, each once and only when a row asks for it.
//!
//! A missing compiler or library is a reason to skip. Our own code that fails to build is a
//! failure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// A command line, or the reason that there is none.
pub type Program = Result<Vec<String>, String>;

const NETTY_JARS: [&str; 5] =
    ["netty-buffer", "netty-common", "netty-resolver", "netty-transport", "jctools-core"];

/// A path in the benchmark's workspace.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn output_folder() -> PathBuf {
    source("").ancestors().nth(2).unwrap().join("target/bench")
}

/// Runs a command, and returns what it printed, or else the first line of its complaint.
pub fn output_of(words: &[impl AsRef<str>]) -> Result<String, String> {
    let program = words[0].as_ref();
    let mut command = Command::new(program);
    command.args(words[1..].iter().map(AsRef::as_ref)).stdin(Stdio::null());
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(complaint.lines().next().map_or(format!("{program}: {}", output.status), str::to_owned))
}

/// Appends arguments.
pub fn with(mut words: Vec<String>, arguments: &[impl AsRef<str>]) -> Vec<String> {
    words.extend(arguments.iter().map(|argument| argument.as_ref().to_owned()));
    words
}

pub fn text(path: &Path) -> String {
    path.to_str().expect("a path in UTF-8").to_owned()
}

fn once(name: &str, build: impl FnOnce() -> Program) -> Program {
    static BUILT: Mutex<BTreeMap<String, Program>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(name.into()).or_insert_with(build).clone()
}

/// Where the C and Java peers are built: beside the Rust ones.
fn build_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

fn cargo(manifest: &str, name: &str) -> Program {
    once(name, || {
        let build = escargot::CargoBuild::new().manifest_path(source(manifest)).bin(name).release();
        let binary = build.run().unwrap_or_else(|error| panic!("cannot build {name}: {error}"));
        Ok(vec![text(binary.path())])
    })
}

/// A shipped example, as `cargo build --release` makes it.
pub fn example(name: &str) -> Program {
    let path = source("../../examples/src/bin").join(name);
    if !path.exists() && !path.with_extension("rs").exists() {
        return Err(format!("there is no example called {name}"));
    }
    cargo("../../examples/Cargo.toml", name)
}

pub fn bare_example() -> Program {
    if !cfg!(target_arch = "x86_64") {
        return Err("echo-bare is for x86-64".into());
    }
    cargo("../../examples/bare/Cargo.toml", "echo-bare")
}

pub fn rust(name: &str) -> Program {
    cargo("contestants/Cargo.toml", name)
}

pub fn simulators() -> Program {
    cargo("simulators/Cargo.toml", "seeds")
}

fn compile_c(name: &str, libraries: &[&str]) -> Program {
    let (file, binary) = (source(&format!("contestants/c/{name}.c")), build_folder().join(name));
    let compile = with(vec![], &["cc", "-O2", &text(&file), "-o", &text(&binary)]);
    output_of(&with(compile, libraries)).unwrap_or_else(|error| panic!("{name}: {error}"));
    Ok(vec![text(&binary)])
}

pub fn c(name: &str) -> Program {
    once(name, || output_of(&["cc", "--version"]).and_then(|_| compile_c(name, &[])))
}

pub fn libuv(name: &str) -> Program {
    once(name, || {
        let flags = output_of(&["pkg-config", "--cflags", "--libs", "libuv"])
            .map_err(|error| format!("libuv was not found: {error}"))?;
        compile_c(name, &flags.split_whitespace().collect::<Vec<_>>())
    })
}

fn free_port() -> Result<u16, String> {
    let free = std::net::TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
    Ok(free.map_err(|error| format!("there is no free port: {error}"))?.port())
}

/// A server that prints no `listening on` line. A shell prints one for it, once `probe` succeeds.
fn announced(server: &str, port: u16, probe: &str) -> Vec<String> {
    let script = format!(
        "for try in $(seq 200); do sleep 0.05
            {probe} >/dev/null 2>&1 && exec echo listening on 127.0.0.1:{port}
        done &
        exec {server} >/dev/null"
    );
    with(vec![], &["sh", "-c", &script])
}

/// Redis on a free port of loopback, saving nothing.
pub fn redis() -> Program {
    output_of(&["redis-server", "--version"])
        .and_then(|_| output_of(&["redis-cli", "--version"]))?;
    let port = free_port()?;
    let server = format!("redis-server --bind 127.0.0.1 --port {port} --save ''");
    Ok(announced(&server, port, &format!("redis-cli -h 127.0.0.1 -p {port} ping")))
}

/// mosquitto on a free port. With no settings it listens only on loopback, and takes any client.
pub fn mosquitto() -> Program {
    output_of(&["which", "mosquitto", "nc"])?;
    let port = free_port()?;
    Ok(announced(
        &format!("mosquitto -p {port} 2>/dev/null"),
        port,
        &format!("nc -z 127.0.0.1 {port}"),
    ))
}

/// nginx as one process with `sendfile`, `tcp_nopush` and no access log, on `root` in `folder`.
pub fn nginx(folder: &Path) -> Program {
    nginx_with(folder, "")
}

/// As [`nginx`], with `cert.pem` and `key.pem` in `folder`.
pub fn nginx_with_tls(folder: &Path) -> Program {
    nginx_with(
        folder,
        "ssl; ssl_protocols TLSv1.3; ssl_certificate cert.pem; ssl_certificate_key key.pem",
    )
}

/// `more` follows the address to listen on.
fn nginx_with(folder: &Path, more: &str) -> Program {
    output_of(&["nginx", "-v"])?;
    let (port, folder) = (free_port()?, text(folder));
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let settings = format!(
        "daemon off; master_process off; pid {port}.pid; events {{ worker_connections 1280; }}
        http {{ access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000000; {temporary}
            server {{ listen 127.0.0.1:{port} {more}; root root; }} }}"
    );
    std::fs::write(format!("{folder}/nginx.conf"), settings).map_err(|error| error.to_string())?;
    let server = format!("nginx -e stderr -p '{folder}' -c nginx.conf");
    Ok(announced(&server, port, &format!("test -s '{folder}/{port}.pid'")))
}

/// HAProxy in TCP mode on one thread, with its settings in `folder`.
pub fn haproxy(folder: &Path, to: &str) -> Program {
    output_of(&["haproxy", "-v"])?;
    let (port, settings) = (free_port()?, text(&folder.join("haproxy.cfg")));
    let text = format!(
        "global\n nbthread 1\n maxconn 1024
        listen relay\n mode tcp\n bind 127.0.0.1:{port}\n server origin {to}
         timeout connect 10s\n timeout client 60s\n timeout server 60s\n"
    );
    std::fs::write(&settings, text).map_err(|error| error.to_string())?;
    let is_listening = format!("grep -q '0100007F:{port:04X} 00000000:0000 0A' /proc/net/tcp");
    Ok(announced(&format!("haproxy -db -f '{settings}'"), port, &is_listening))
}

fn java(class: &str, libraries: &str, flags: &[&str]) -> Program {
    once(class, || {
        output_of(&["javac", "-version"])?;
        let file = text(&source(&format!("contestants/java/{class}.java")));
        let classes = text(&build_folder().join("classes"));
        let path = format!("{classes}:{libraries}");
        output_of(&["javac", "-cp", &path, "-d", &classes, &file])
            .unwrap_or_else(|error| panic!("{class}: {error}"));
        // A compiler thread that ended would take its CPU time out of the process's sum.
        let java = ["java", "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads"];
        Ok(with(with(with(vec![], &java), flags), &["-cp", &path, class]))
    })
}

pub fn jdk() -> Program {
    java("EchoJdk", "", &[])
}

pub fn netty() -> Program {
    let jars = std::env::var("NETTY_CLASSPATH")
        .unwrap_or_else(|_| NETTY_JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":"));
    if let Some(jar) = jars.split(':').find(|jar| !Path::new(jar).exists()) {
        return Err(format!("{jar} is missing; install Netty, or set NETTY_CLASSPATH"));
    }
    let flags = [
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
        "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
        "-Dio.netty.tryReflectionSetAccessible=true",
        "-Dio.netty.leakDetection.level=disabled",
        "-Dio.netty.buffer.checkAccessible=false",
        "-Dio.netty.buffer.checkBounds=false",
    ];
    java("EchoNetty", &jars, &flags)
}
