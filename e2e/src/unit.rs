//! A service that shows what was done to it.

/// A unit that idles, and logs each start to `/run/NAME.starts`. `extra` goes on in `[Service]`.
pub fn unit_text(extra: &str) -> String {
    format!(
        "[Install]\nWantedBy=multi-user.target\n[Service]\n\
         ExecStartPre=/bin/sh -c 'echo start >>/run/%N.starts'\n\
         ExecStart=/bin/sleep infinity\n{extra}\n"
    )
}

/// For [`unit_text`]: logs each reload to `/run/NAME.reloads`.
pub const RELOADS: &str = "ExecReload=/bin/sh -c 'echo reload >>/run/%N.reloads'";
