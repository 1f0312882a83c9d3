//! An axum router, served by hyper.

use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use bareloop::task::{Remote, Runtime, RuntimeConfig};
use bareloop_examples::{Options, run, server};
use bareloop_interop::hyper::Http;
use hyper_util::service::TowerToHyperService;

const HELP: &str = "Serves an axum router in HTTP/1.1, and in HTTP/2 with prior knowledge.

  /           answers at once
  /sleep/MS   answers after that many milliseconds

Usage: http-axum [FLAGS]";

async fn sleep(
    State(remote): State<Remote>,
    Path(millis): Path<u64>,
) -> Result<String, StatusCode> {
    match remote.sleep(Duration::from_millis(millis)).await {
        Ok(()) => Ok(format!("Slept for {millis} ms\n")),
        Err(_) => Err(StatusCode::SERVICE_UNAVAILABLE),
    }
}

fn app(remote: Remote) -> Router {
    Router::new()
        .route("/", get(async || "Hello, World!\n"))
        .route("/sleep/{millis}", get(sleep))
        .with_state(remote)
}

fn main() -> ExitCode {
    run("http-axum", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        let factory = |runtime: Runtime| {
            let (http, app) =
                (Http::new(&runtime), TowerToHyperService::new(app(runtime.remote())));
            async move |stream| http.serve(stream, &app).await
        };
        Ok(server(&options)?.run_async(RuntimeConfig::new(), factory)?)
    })
}
