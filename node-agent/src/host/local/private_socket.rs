//! A relay that lets zbus use systemd's private socket. There, systemd gives a well-known name as the sender,
//! and zbus accepts only a unique name. So the relay replaces the name's first letter with a colon.

use std::io;

use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::UnixStream,
};
use zbus::message::PrimaryHeader;

pub const PATH: &str = "/run/systemd/private";
/// The sender field of a header: its code and type, the name's length, and the name.
const SENDER_FIELD: &[u8] = b"\x07\x01s\0\x18\0\0\0org.freedesktop.systemd1\0";
const NAME_OFFSET: usize = 8;
const FIXED_HEADER: usize = 16;

/// The relay ends when either side closes.
pub async fn connect() -> io::Result<std::os::unix::net::UnixStream> {
    let (mut systemd, (ours, mut relay)) = (UnixStream::connect(PATH).await?, UnixStream::pair()?);
    tokio::spawn(async move {
        let ((from_systemd, mut to_systemd), (mut from_us, to_us)) =
            (systemd.split(), relay.split());
        tokio::select! {
            _ = tokio::io::copy(&mut from_us, &mut to_systemd) => {}
            _ = rewrite_senders(BufReader::new(from_systemd), to_us) => {}
        }
    });
    ours.into_std()
}

async fn rewrite_senders(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> zbus::Result<()> {
    // A message starts with its byte order, and no line of the handshake does.
    while let Some(&first) = from.fill_buf().await?.first() {
        let mut bytes = Vec::new();
        if first == b'l' {
            bytes.resize(FIXED_HEADER, 0);
            from.read_exact(&mut bytes).await?;
            let (header, length) = PrimaryHeader::parse_with_len(&bytes)?;
            bytes.resize(length, 0);
            from.read_exact(&mut bytes[FIXED_HEADER..]).await?;
            let fields = &bytes[..length - header.body_len() as usize];
            if let Some(at) = fields.windows(SENDER_FIELD.len()).position(|it| it == SENDER_FIELD) {
                bytes[at + NAME_OFFSET] = b':';
            }
        } else {
            from.read_until(b'\n', &mut bytes).await?;
        }
        to.write_all(&bytes).await?;
    }
    Ok(())
}
