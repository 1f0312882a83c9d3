//! Which errors of tasks reach the loop's error hook.

use super::*;

/// What the hook hears of a task that returns `outcome`, and whose handle is dropped at once.
fn reports_of_detached<T: 'static>(outcome: T) -> Vec<(Activity, ErrorKind)> {
    let (mut rig, runtime, ..) = async_connection();
    runtime.spawn(async { outcome }).unwrap();
    rig.assert_idle();
    rig.errors.get()
}

// Rule: a failure that nothing awaits is still reported.
#[test]
fn a_detached_tasks_error_is_reported_once() {
    assert_eq!(reports_of_detached(Err::<(), _>(OOPS)), [(Activity::Task, ErrorKind::Other)]);
}

#[test]
fn a_detached_tasks_error_of_any_other_type_is_reported_once() {
    let of_io = reports_of_detached(Err::<(), _>(std::io::Error::other("oops")));
    let of_text = reports_of_detached(Err::<u32, _>(String::from("oops")));
    assert!(matches!(of_io[..], [(Activity::Task, _)]), "{of_io:?}");
    assert!(matches!(of_text[..], [(Activity::Task, _)]), "{of_text:?}");
}

#[test]
fn an_error_is_reported_once_when_the_handle_of_its_failed_task_is_dropped() {
    let (mut rig, runtime, ..) = async_connection();
    let task = runtime.spawn(async { Err::<(), _>(OOPS) }).unwrap();
    rig.assert_idle();
    assert!(task.is_finished() && rig.errors.len() == 0);
    drop(task);
    rig.assert_idle();
    assert_eq!(rig.errors.get(), [(Activity::Task, ErrorKind::Other)]);
}

#[test]
fn an_error_that_is_awaited_is_not_reported() {
    let (mut rig, runtime, ..) = async_connection();
    let task = runtime.spawn(async { Err::<(), _>(OOPS) }).unwrap();
    assert_eq!(rig.event_loop.block_on(task), Ok(Ok(Err(OOPS))));
    rig.assert_idle();
    assert_eq!(rig.errors.get(), []);
}

#[test]
fn a_detached_tasks_success_or_disconnect_is_not_reported() {
    assert_eq!(reports_of_detached(Ok::<_, Error>(())), []);
    assert_eq!(reports_of_detached(Err::<(), _>(disconnect())), []);
}

#[test]
fn the_error_that_ends_a_detached_accept_at_a_shutdown_is_not_reported() {
    let ((mut rig, runtime, ..), failures) = (async_connection(), Log::new());
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    let (mut listener, log) = (runtime.listen(listener).unwrap(), failures.share());
    let accept = async move {
        listener.accept().await.map(drop).inspect_err(|error| log.push(error.kind()))
    };
    runtime.spawn(accept).unwrap();
    rig.assert_idle();
    rig.event_loop.handle().shutdown(QUIET_PERIOD, SHORT_TIMEOUT);
    rig.until(Rig::has_stopped);
    assert_eq!((failures.get(), rig.errors.get()), (vec![ErrorKind::Closed], vec![]));
}
