//! systemd's signals, read on a connection of their own: an unread stream would stall method calls.

use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc::Sender;
use zbus::{Connection, DeserializeDict, Message, MessageStream, Type};

use super::systemd::{BUS_NAME, MANAGER, MANAGER_PATH, Systemd, UNIT, is_bus};

#[derive(Debug)]
pub enum Signal {
    /// `changed_at` tells a real change from the signal that merely looking at a unit can cause.
    Unit { path: String, changed_at: Option<u64> },
    /// Any unit may have changed.
    Everything,
}

#[derive(DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
struct Changed {
    state_change_timestamp_monotonic: Option<u64>,
}

/// Delivers signals until the process ends, and reconnects when the bus restarts.
pub async fn listen<T: From<Signal>>(events: Sender<T>) {
    while Systemd::is_running() {
        if let Err(error) = relay(&events).await {
            tracing::debug!(%error, "lost systemd's signals");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn relay<T: From<Signal>>(events: &Sender<T>) -> zbus::Result<()> {
    let deliver = async |signal: Signal| drop(events.send(signal.into()).await);
    let connection = Systemd::connect().await?;
    let mut messages = MessageStream::from(&connection);
    // On its private socket, systemd sends every signal unasked.
    if is_bus(&connection) {
        add_matches(&connection).await?;
    }
    connection.call_method(Some(BUS_NAME), MANAGER_PATH, Some(MANAGER), "Subscribe", &()).await?;
    deliver(Signal::Everything).await;
    while let Some(message) = messages.next().await {
        if let Some(signal) = interpret(&message?) {
            deliver(signal).await;
        }
    }
    Ok(())
}

async fn add_matches(connection: &Connection) -> zbus::Result<()> {
    let bus = Some("org.freedesktop.DBus");
    for rule in [
        format!("member='PropertiesChanged',arg0='{UNIT}'"),
        "member='UnitFilesChanged'".into(),
        "member='Reloading'".into(),
    ] {
        let rule = format!("type='signal',sender='{BUS_NAME}',{rule}");
        connection.call_method(bus, "/org/freedesktop/DBus", bus, "AddMatch", &rule).await?;
    }
    Ok(())
}

fn interpret(message: &Message) -> Option<Signal> {
    let header = message.header();
    match header.member()?.as_str() {
        "PropertiesChanged" => {
            let body = message.body().deserialize::<(String, Changed, Vec<String>)>().ok();
            if body.as_ref().is_some_and(|(interface, ..)| interface != UNIT) {
                return None;
            }
            let changed_at =
                body.and_then(|(_, changed, _)| changed.state_change_timestamp_monotonic);
            Some(Signal::Unit { path: header.path()?.to_string(), changed_at })
        }
        "UnitFilesChanged" => Some(Signal::Everything),
        "Reloading" => (!message.body().deserialize::<bool>().ok()?).then_some(Signal::Everything),
        _ => None,
    }
}
