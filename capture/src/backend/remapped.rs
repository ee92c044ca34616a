//! Finds the file behind text that a running process moved onto huge pages before it was attached to.

use crate::binaries::Image;
use crate::os::process::Region;

/// If a region fills a hole in a loaded binary, gives the region of that binary which it has replaced.
pub fn original_of(pid: i32, regions: &[Region], index: usize) -> Option<Region> {
    let copy = &regions[index];
    let is_another_file = |region: &&Region| region.inode != 0 && region.inode != copy.inode;
    let below = regions[..index].iter().rfind(is_another_file)?;
    let above = regions[index + 1..].iter().find(is_another_file)?;
    // A file that starts anew above the region is mapped twice, and has no hole.
    if below.inode != above.inode || below.path != above.path || above.file_offset == 0 {
        return None;
    }
    let first = regions[..index].iter().rfind(|region| region.inode == below.inode && region.file_offset == 0)?;
    let image = Image::open(format!("/proc/{pid}/root{}", str::from_utf8(&first.path).ok()?).as_ref())?;
    let base = first.addresses.start;
    let file_offset = image.offset_of_pages(copy.addresses.start - base..copy.addresses.end - base)?;
    Some(Region { addresses: copy.addresses.clone(), is_executable: true, file_offset, ..first.clone() })
}
