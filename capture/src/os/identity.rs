//! Tells whether a recording was made by this user on this machine.

use emberline_shared::profile::sha256_hex;

/// A hash that names neither. It takes in the machine's id, which others cannot guess, or else that of its boot.
pub fn of_user_and_machine() -> String {
    let ids = ["/etc/machine-id", "/proc/sys/kernel/random/boot_id"].map(std::fs::read_to_string);
    let machine = ids.into_iter().flatten().find(|id| !id.trim().is_empty());
    // Without one, no recording may pass for this machine's.
    let machine = machine.unwrap_or_else(|| format!("{:?}", getrandom::u64()));
    sha256_hex(format!("emberline {machine} {:?}", std::env::home_dir()).as_bytes())[..32].into()
}
