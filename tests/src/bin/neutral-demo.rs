//! `neutral-demo FOLDER OUT`: copies FOLDER/profile.ember without what tells of the machine that recorded it.

use emberline_shared::profile::Trust;
use emberline_shared::text::base_name;
use emberline_shared::{bundle, formats};

fn main() {
    let [_, folder, output] = &Vec::from_iter(std::env::args())[..] else { panic!("usage: neutral-demo FOLDER OUT") };
    let mut profile = formats::open(&std::fs::read(format!("{folder}/profile.ember")).unwrap(), &|_| {}).unwrap();
    let neutral = |path: &str| format!("/demo/{}", base_name(path));
    for file in profile.files.rows_mut() {
        if file.path.starts_with(folder) {
            (file.path, file.upstream) = (neutral(&file.path), None);
        } else {
            // With rust-src installed, the compiler names the standard library by where it lies.
            if let Some((_, inside)) = file.path.split_once("/rustlib/src/rust/") {
                file.path = format!("/rustc/{inside}");
            }
            (file.content, file.trust) = (None, Trust::Missing);
            file.evidence =
                "The demo holds only its own source. Your recordings hold that of your libraries too.".into();
        }
    }
    profile.forget_unused_sources();
    profile
        .modules
        .rows_mut()
        .iter_mut()
        .filter(|module| module.path.starts_with(folder))
        .for_each(|module| module.path = neutral(&module.path));
    profile.meta.machine =
        profile.meta.machine.map(|machine| emberline_shared::profile::Machine { host: None, kernel: None, ..machine });
    bundle::write(&profile, std::fs::File::create(output).unwrap()).unwrap();
}
