//! The user as whom the enforcer speaks to Slurm, and that user's way into a fence.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use crate::input::decode;
use crate::slurm::client::{Client, CommandError};

pub fn own_uid() -> Option<u32> {
    std::fs::metadata("/proc/self").ok().map(|process| process.uid())
}

/// A static binary cannot ask the C library for a user's name.
pub fn own_user() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        decode(&Client::default().run("id", &["-un"]).unwrap_or_default()).trim().to_owned()
    });
    &NAME
}

/// Runs a request that names `fence`, and returns what it printed on standard error. A fence admits only
/// root, and SlurmUser in newer releases. Our own user is added on demand, because Slurm would refuse to
/// create a reservation for a user who has no association.
pub fn request_in(
    client: Client,
    fence: &str,
    program: &str,
    arguments: &[String],
) -> Result<String, CommandError> {
    let arguments = [&[format!("--reservation={fence}")], arguments].concat();
    let outcome = client.run_for_messages(program, &arguments);
    let is_denied = |error: &CommandError| error.failure.to_string().contains("denied to requested reserv");
    let Some(uid) = own_uid().filter(|_| outcome.as_ref().is_err_and(is_denied)) else { return outcome };
    client
        .run("scontrol", &["update".into(), format!("ReservationName={fence}"), format!("Users+={uid}")])?;
    client.run_for_messages(program, &arguments)
}
